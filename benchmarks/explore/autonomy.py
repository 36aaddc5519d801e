"""How soon an explorer with no outside reward can reach every state near its start.

    uv run python benchmarks/explore/autonomy.py

A learner has *mastered* a world when, for each state within L expected steps of the start, its
`route` truly takes at most 1.2 L. `steps` is the mean of the first such time on a grid that grows
by 10%. The random walk builds the same model and is judged alike; `unfinished` counts its runs
that were cut off at --most steps. `task` is the share of the best value that `solve` then earns
for a reward in a random state of those. `watching` is the share of 20,000 steps spent on the
television. Where every state is within L, `sampler` needs no travel: it is put in each pair in
turn, which shows what even counts can do.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from collections.abc import Callable
from functools import partial

import numpy as np

import regretless as rl
from regretless.explore import Explorer, Learner, QLearning, Run
from regretless.mdp import MDP

SLACK = 1.2


def rooms(side: int, count: int, slip: float) -> MDP:
    layout = rl.envs.rooms(side, count, count)
    return rl.envs.grid(layout, slip=slip, rewards={}, at_goal="move")


# A world, L, and the reset action
CASES: dict[str, tuple[Callable[[], MDP], int, int | None]] = {
    "small": (partial(rooms, 3, 2, 0.0), 12, None),
    "small-slip": (partial(rooms, 3, 2, 0.2), 18, None),
    "four": (partial(rooms, 5, 2, 0.0), 20, None),
    "four-slip": (partial(rooms, 5, 2, 0.2), 30, None),
    "nine": (partial(rooms, 5, 3, 0.0), 20, None),
    "nine-slip": (partial(rooms, 5, 3, 0.2), 20, None),
    "near": (partial(rooms, 5, 5, 0.1), 12, None),
    "reset": (lambda: rl.envs.with_reset(rooms(5, 3, 0.1)), 12, 4),
    "television": (lambda: rl.envs.with_television(rooms(5, 2, 0.0), (2, 2)), 20, None),
}


def ball(world: MDP, radius: float) -> list[int]:
    times = [world.hitting_times(goal)[world.start.argmax()] for goal in range(world.shape[0])]
    return [int(goal) for goal in np.argsort(times)[::-1] if times[goal] <= radius + 1e-9]


def sampled(world: MDP, steps: int, seed: int) -> Learner:
    (states, actions), edges = world.shape, world.transitions.toarray().cumsum(axis=1)
    learner = QLearning(states=states, actions=actions, allowed=world.allowed)
    pairs = np.flatnonzero(world.allowed)
    for step, draw in enumerate(np.random.default_rng(seed).random(steps)):
        pair = pairs[step % len(pairs)]
        after = np.searchsorted(edges[pair], draw * edges[pair, -1], "right")
        learner.observe(*divmod(pair, actions), 0.0, after)
    return learner


def mastery(
    learner: Learner | None, world: MDP, goals: list[int], radius: float, seed: int, most: int
) -> tuple[int, Learner]:
    """The steps that it takes, and the learner as it then is. None stands for the sampler."""
    goals, steps, home = list(goals), len(goals), world.start.argmax()

    def fails(goal: int) -> bool:
        return world.hitting_times(goal, taught.route(goal))[home] > SLACK * radius

    while True:
        if learner is None:
            taught = sampled(world, steps, seed)
        else:
            taught = rl.explore.simulate(learner, world, steps, seed=seed, points=1).learner
        unseen = np.flatnonzero(taught.counts_.sum(axis=0)[goals] == 0)
        missed = goals[unseen[0]] if len(unseen) else next(filter(fails, goals), None)
        if missed is None or steps >= most:
            return steps, taught
        goals.insert(0, goals.pop(goals.index(missed)))  # it is the likeliest to fail again
        steps = min(most, int(steps * 1.1) + 1)


def task_share(taught: Learner, world: MDP, goal: int) -> float:
    task = world.with_rewards(np.arange(world.shape[0]) == goal)
    earned = task.evaluate(taught.solve(task.rewards, 0.95), 0.95)
    return float(earned @ task.start / (task.solve(0.95).values @ task.start))


def share_watching(run: Run) -> float:
    """Of the steps that switch the television on, or are taken in one of its ten channels."""
    visits = run.visits[0]
    return float((visits[:-10, -1].sum() + visits[-10:].sum()) / visits.sum())


def main() -> None:
    args = harness.options(__doc__, CASES, runs=20, most=1_000_000)
    seeds = range(args.seed, args.seed + args.runs)
    for case in args.cases:
        make, radius, reset = CASES[case]
        world = make()
        goals = ball(world, radius)
        learners = {"explorer": Explorer(radius=radius, reset=reset), "walk": QLearning(epsilon=1)}
        if case == "television":
            learners["surprise"] = Explorer(radius=radius, progress=0, surprise=1)
        for name, learner in learners.items():
            runs = [mastery(learner, world, goals, radius, seed, args.most) for seed in seeds]
            steps = np.array([run[0] for run in runs])
            tasks = np.random.default_rng(args.seed).choice(goals, len(runs))
            shares = [task_share(run[1], world, g) for run, g in zip(runs, tasks, strict=True)]
            figures = {"steps": steps.mean(), "error": steps.std() / len(steps) ** 0.5}
            figures |= {"unfinished": int((steps >= args.most).sum()), "task": np.mean(shares)}
            work = partial(rl.explore.simulate, learner, world, 20_000, runs=args.runs)
            seconds, long_run = harness.computed(work)
            if case == "television":
                figures["watching"] = share_watching(long_run)
            sizes = {"states": world.shape[0], "within": len(goals)}
            harness.report(case, name, seconds / args.runs, **sizes, **figures)
        if len(goals) == world.shape[0]:
            steps = np.array([mastery(None, world, goals, radius, s, args.most)[0] for s in seeds])
            error = steps.std() / len(steps) ** 0.5
            harness.report(case, "sampler", 0.0, steps=steps.mean(), error=error)


if __name__ == "__main__":
    main()

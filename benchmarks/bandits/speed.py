# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Time and reward of the default bandits, beside Vowpal Wabbit tuned for each case.

    uv run benchmarks/bandits/speed.py

`reward` is the mean over the seeds, and the time their median. Ours includes building the bandit
and its index, checking its input, and the Python loop.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from statistics import mean, median

from bandits import peer, problems
from bandits.problems import ROUNDS, Problem

import regretless as rl


def learner(case: str, problem: Problem, seed: int) -> rl.bandits.Bandit:
    if problem.offered is not None:
        return rl.bandits.FastLinUCB(catalogue=problem.features, seed=seed)
    return rl.bandits.LinUCB(arms=10 if case == "disjoint" else None, seed=seed)


def one_by_one(case: str, problem: Problem, seed: int) -> list[int]:
    bandit, chosen, rewards = learner(case, problem, seed), [], problem.rewards
    shared, disjoint = case == "shared", case == "disjoint"
    for t, offer in enumerate(problem.features if problem.offered is None else problem.offered):
        if shared:
            choice = bandit.choose(offer)
        else:
            choice = bandit.choose(context=offer) if disjoint else bandit.choose(rows=offer)
        bandit.learn(choice, rewards[t, choice.index])
        chosen.append(choice.index)
    return chosen


def at_once(case: str, problem: Problem, seed: int) -> list[int]:
    key = {"shared": "features", "disjoint": "contexts"}.get(case)
    offers = {key: problem.features} if key else {"rows": problem.offered}
    return rl.bandits.simulate(learner(case, problem, seed), problem.rewards, **offers).indices


def measure(case: str, rounds: int, seed: int) -> dict[str, tuple[float, float]]:
    problem = problems.made_up(case, rounds, seed)
    runs = {
        "vw": peer.play(problem, peer.SETTINGS[case], seed),
        "choose+learn": harness.computed(lambda: one_by_one(case, problem, seed)),
        "simulate": harness.computed(lambda: at_once(case, problem, seed)),
    }
    return {name: (seconds, problem.earned(chosen)) for name, (seconds, chosen) in runs.items()}


def main() -> None:
    args = harness.options(__doc__, ROUNDS, rounds=0, seeds=5)
    for case in args.cases:
        rounds = args.rounds or ROUNDS[case]
        measure(case, 20, args.seed)
        runs = [measure(case, rounds, args.seed + step) for step in range(args.seeds)]
        for name in runs[0]:
            seconds = median(run[name][0] for run in runs)
            harness.report(
                case,
                name,
                seconds,
                microseconds_a_round=1e6 * seconds / rounds,
                speed_up=median(run["vw"][0] / run[name][0] for run in runs),
                reward=mean(run[name][1] for run in runs),
            )


if __name__ == "__main__":
    main()

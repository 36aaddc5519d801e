"""Adaptive cells beside fixed grids on continuous rivers, and on Gymnasium's control tasks.

    uv run python benchmarks/explore/continuous.py --case river

On a river, each of the three fixed-grid learners is reported at its best grid in hindsight, which
is picked on --pilots runs of other seeds. `same` is AdaptiveUCRL with `grid=`; `ucrl` and `psrl`
are the tabular learners on bins, playing the middles of the action bins. `gaps` are the mean sums
of gaps after a hundredth, a tenth and all of the steps. On a Gymnasium task, `first` is the step
of the first termination, and `ended` and `return` are means over the last 20 episodes.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from argparse import Namespace
from functools import partial
from itertools import product

import numpy as np

import regretless as rl
from regretless.explore import PSRL, UCRL, AdaptiveUCRL, Learner
from regretless.explore.continuous.world import as_drift_world
from regretless.mdp import Drift

RIVERS = {
    "river": rl.envs.continuous_riverswim,
    "wide": partial(rl.envs.continuous_riverswim, 0.6, width=0.3, noise=0.1),
    "swift": partial(rl.envs.continuous_riverswim, 0.9, width=0.08, current=0.07, noise=0.03),
}
TASKS = ("MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1")
GRIDS = list(product((4, 8, 12, 16, 24, 32, 48), (2, 4, 8, 16)))


def binned(agent: Learner, river: Drift, count: int, seed: int) -> float:
    """The total reward of a tabular learner that sees only the bin of the state."""
    (bins, strokes), fields = agent.visits_.shape, as_drift_world(river).fields
    middles = ((np.arange(strokes) + 0.5) / strokes * (fields.shape[1] - 1)).round().astype(int)
    table, position, state, total = fields[:, middles].tolist(), 0.0, 0, 0.0
    for noise in np.random.default_rng([seed, 1, 1]).normal(0, river.noise, count).tolist():
        action = agent.act(state)
        move, reward, _ = table[round(position * (len(table) - 1))][action]
        position = min(max(position + move + noise, 0.0), 1.0)
        after = min(int(position * bins), bins - 1)
        agent.observe(state, action, reward, after)
        state, total = after, total + reward
    return total


def regrets(name: str, grid: tuple[int, int], river: Drift, count: int, seeds: range) -> np.ndarray:
    if name == "same":
        learner = AdaptiveUCRL(grid=grid)
        return rl.explore.simulate(learner, river, count, seed=seeds[0], runs=len(seeds)).regrets
    totals = []
    for seed in seeds:
        agent = {"ucrl": UCRL, "psrl": PSRL}[name](states=grid[0], actions=grid[1], seed=seed)
        totals.append(binned(agent, river, count, seed))
    return count * river.gain - np.array(totals)


def summary(values: np.ndarray) -> dict[str, float]:
    return {"regret": values.mean(), "error": values.std() / len(values) ** 0.5}


def swim(case: str, args: Namespace) -> None:
    river, seeds = RIVERS[case](), range(args.seed, args.seed + args.runs)
    rl.explore.simulate(AdaptiveUCRL(), river, 100)
    work = partial(rl.explore.simulate, AdaptiveUCRL(), river, args.steps, seed=args.seed)
    seconds, run = harness.computed(partial(work, runs=args.runs))
    marks = np.interp(args.steps / np.array([100, 10, 1]), run.times, run.gap_curves.mean(axis=0))
    figures = {"gaps": marks.round().tolist(), "pairs": run.learner.pairs_, **summary(run.regrets)}
    harness.report(case, "adaptive", seconds / args.runs, **figures)
    pilots = range(seeds.stop, seeds.stop + args.pilots)
    for name in ("same", "ucrl", "psrl") if args.pilots else ():
        best = min(GRIDS, key=lambda grid: regrets(name, grid, river, args.steps, pilots).mean())
        seconds, lost = harness.computed(partial(regrets, name, best, river, args.steps, seeds))
        harness.report(case, name, seconds / args.runs, grid=best, **summary(lost))


def control(case: str, args: Namespace) -> None:
    import gymnasium

    rows, count = [], args.steps // 2
    for seed in range(args.seed, args.seed + args.runs):
        work = partial(rl.explore.play, AdaptiveUCRL(), gymnasium.make(case), count, seed=seed)
        seconds, played = harness.computed(work)
        first = np.append(played.lengths.cumsum()[played.terminated], np.inf)[0]
        rows.append([seconds, first, played.terminated[-20:].mean(), played.returns[-20:].mean()])
    (seconds, first, ended, total), latest = np.mean(rows, axis=0), np.max(rows, axis=0)[1]
    figures = {"first": first, "latest": latest, "ended": ended, "return": total}
    harness.report(case, "adaptive", seconds, steps=count, **figures)


def main() -> None:
    args = harness.options(__doc__, [*RIVERS, *TASKS], steps=100_000, runs=20, pilots=2)
    for case in args.cases:
        (swim if case in RIVERS else control)(case, args)


if __name__ == "__main__":
    main()

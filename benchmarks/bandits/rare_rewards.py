"""Rare clicks: the defaults, beside textbook LinUCB with the `alpha` that did best in hindsight.

    python benchmarks/bandits/rare_rewards.py [--seeds 20]

Each case gives the arms' chances of a click. In `two kinds`, each of two kinds of visitor prefers
another arm. `lost` is the expected clicks that a run lost, and `stuck` counts the runs that still
chose wrongly in half of their last tenth.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from collections.abc import Callable
from functools import partial

import numpy as np

from regretless import bandits

CASES = {  # the chances, the kinds of visitor, and the rounds
    "two kinds": ([0.04, 0.03], 2, 100_000),
    "one doubled": ([0.002, 0.001], 1, 300_000),
    "five arms": (np.linspace(0.01, 0.03, 5), 1, 60_000),
    "thirty arms": (np.linspace(0.01, 0.03, 30), 1, 100_000),
}
ALPHAS = (0.9, 1.3, 1.8, 2.4)  # in standard deviations of a click


def outcome(make: Callable[..., bandits.Bandit], case: str, seed: int) -> tuple[float, bool]:
    (chances, kinds, rounds), rng = CASES[case], np.random.default_rng(seed)
    visitors = rng.integers(kinds, size=rounds)
    means = np.array([np.roll(chances, kind) for kind in range(kinds)])[visitors]
    clicks, contexts = 1.0 * (rng.random(means.shape) < means), np.eye(kinds)[visitors]
    run = bandits.simulate(make(arms=len(chances), seed=seed), clicks, contexts=contexts)
    lost = means.max(axis=1) - means[np.arange(rounds), run.indices]
    return lost.sum(), np.mean(lost[-rounds // 10 :] > 0) >= 0.5


def main() -> None:
    args = harness.options(__doc__, CASES, seeds=20)
    seeds = range(args.seed, args.seed + args.seeds)
    for case in args.cases:
        spread = np.mean(CASES[case][0]) ** 0.5
        learners = {
            "textbook": [partial(bandits.LinUCB, alpha=a * spread, ridge=1) for a in ALPHAS],
            "LinUCB": [bandits.LinUCB],
            "kalman": [partial(bandits.FastLinUCB, method="kalman")],
            "LinTS": [bandits.LinTS],
        }
        for name, makers in learners.items():
            start = harness.clock()
            runs = np.array([[outcome(make, case, seed) for seed in seeds] for make in makers])
            best = runs[runs[..., 0].mean(axis=1).argmin()]
            seconds = (harness.clock() - start) / len(makers) / len(seeds)
            harness.report(case, name, seconds, lost=best[:, 0].mean(), stuck=int(best[:, 1].sum()))


if __name__ == "__main__":
    main()

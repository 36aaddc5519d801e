"""Rare clicks: the defaults, beside textbook LinUCB with the `alpha` that did best in hindsight.

    python benchmarks/bandits/rare_rewards.py [--seeds 20]

Each case gives the arms' chances of a click. Where there are kinds of visitor, each prefers another
arm. The table has the expected clicks that the textbook lost, and each default's loss as a multiple
of that, with its standard error. A few runs that stay on a wrong arm make much of a mean, so the
textbook, which is cheap, gets five times the runs. It has the same share of uniform choices.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from regretless import bandits

CASES = {  # the chances, the kinds of visitor, and the rounds
    "4% and 3%, two kinds": ([0.04, 0.03], 2, 100_000),
    "0.2% and 0.1%": ([0.002, 0.001], 1, 200_000),
    "8 arms, 0.5% to 1.5%": (np.linspace(0.005, 0.015, 8), 1, 80_000),
    "20 arms, 1% to 4%": (np.linspace(0.01, 0.04, 20), 1, 50_000),
}
LEARNERS = {
    "`LinUCB`": bandits.LinUCB,
    "`FastLinUCB`'s filter": partial(bandits.FastLinUCB, method="kalman"),
    "`LinTS`": bandits.LinTS,
}
ALPHAS = (1.1, 1.5, 1.9, 2.4)  # in standard deviations of a click


@numba.njit
def textbook(chances: np.ndarray, rounds: int, alpha: float, rng: np.random.Generator) -> float:
    """The clicks that LinUCB with a ridge of 1 loses on one kind of visitor."""
    plays, clicks = np.ones(len(chances)), np.zeros(len(chances))
    scores = alpha + 1e-9 * rng.random(len(chances))
    for _ in range(rounds):
        arm = int(rng.random() * len(chances)) if rng.random() < 0.002 else scores.argmax()
        plays[arm] += 1
        clicks[arm] += rng.random() < chances[arm]
        scores[arm] = clicks[arm] / plays[arm] + alpha / np.sqrt(plays[arm]) + 1e-9 * rng.random()
    return ((plays - 1) * (chances.max() - chances)).sum()


def lost(make: Callable[..., bandits.Bandit], case: str, seed: int) -> float:
    (chances, kinds, rounds), rng = CASES[case], np.random.default_rng(seed)
    visitors = rng.integers(kinds, size=rounds)
    means = np.array([np.roll(chances, kind) for kind in range(kinds)])[visitors]
    clicks, contexts = 1.0 * (rng.random(means.shape) < means), np.eye(kinds)[visitors]
    run = bandits.simulate(make(arms=len(chances), seed=seed), clicks, contexts=contexts)
    return (np.max(chances) - means[np.arange(rounds), run.indices]).sum()


def measure(case: str, seeds: range) -> list[object]:
    (chances, kinds, rounds), rng = CASES[case], np.random.default_rng(seeds.stop)
    chances, runs = np.array(chances), range(5 * len(seeds) * kinds)
    best = kinds * min(
        np.mean([textbook(chances, rounds // kinds, alpha, rng) for _ in runs])
        for alpha in np.sqrt(chances.mean()) * np.array(ALPHAS)
    )
    ratios = np.array([[lost(make, case, s) for s in seeds] for make in LEARNERS.values()]) / best
    errors = ratios.std(axis=1) / np.sqrt(len(seeds))
    pairs = zip(ratios.mean(axis=1), errors, strict=True)
    return [case, float(best), *(f"{mean:.2f} ± {error:.2f}" for mean, error in pairs)]


def main() -> None:
    args = harness.options(__doc__, CASES, seeds=20)
    seeds = range(args.seed, args.seed + args.seeds)
    header = ["rates", "clicks that the textbook loses", *LEARNERS]
    harness.table(header, [measure(case, seeds) for case in args.cases])


if __name__ == "__main__":
    main()

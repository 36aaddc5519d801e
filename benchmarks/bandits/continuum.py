"""The continuum-armed bandit beside UCB1 on fixed grids, one decision at a time.

    python benchmarks/bandits/continuum.py [--case parabola] [--rounds 100000] [--noise 0.1]

A seed places the peak. Rewards are 0 or 1 with the case's mean, or with --noise that mean plus
normal noise. `slope` is that of ln regret against ln T over the last two decades: ½ for √T. The
best grid is the one of 3 to 129 points that did best, on average, at each T.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from regretless import bandits

Mean = Callable[[float], float]
# Each is a function of the distance from its peak.
CASES: dict[str, Mean] = {
    "parabola": lambda d: 0.9 - 1.2 * d * d,
    "bell": lambda d: 0.1 + 0.8 * math.exp(-d * d / 0.02),
    "two peaks": lambda d: (
        0.1 + max(0.8 * math.exp(-d * d / 0.005), 0.6 * math.exp(-((d - 0.45) ** 2) / 0.05))
    ),
    "tent": lambda d: 0.9 - d,
    "ripples": lambda d: 0.5 + 0.4 * math.cos(25 * d) * math.exp(-d),
}
GRIDS = (3, 5, 7, 9, 13, 17, 25, 33, 65, 129)


def world(rounds: int, noise: float, seed: int) -> tuple[float, np.ndarray]:
    rng = np.random.default_rng(seed)
    return rng.uniform(0.2, 0.8), rng.normal(0, noise, rounds) if noise else rng.random(rounds)


def continuum(method: str, mean: Mean, rounds: int, noise: float, seed: int) -> np.ndarray:
    """The regret of each round."""
    bandit, means = bandits.Continuum(0.0, 1.0, method=method, seed=seed), []
    peak, draws = world(rounds, noise, seed)
    for draw in draws.tolist():
        choice = bandit.choose()
        means.append(expected := mean(abs(choice.arm - peak)))
        bandit.learn(choice, expected + draw if noise else float(draw < expected))
    return mean(0) - np.array(means)


def grid(points: int, mean: Mean, rounds: int, noise: float, seed: int) -> np.ndarray:
    peak, draws = world(rounds, noise, seed)
    means = np.array([mean(abs((k + 0.5) / points - peak)) for k in range(points)])
    rewards = means + draws[:, None] if noise else draws[:, None] < means
    run = bandits.simulate(bandits.UCB1(arms=points, exploration=0, seed=seed), rewards)
    return mean(0) - means[run.indices]


def curve(play: Callable[[int], np.ndarray], stops: np.ndarray, seeds: range) -> np.ndarray:
    return np.mean([play(seed).cumsum()[stops - 1] for seed in seeds], axis=0)


def main() -> None:
    args = harness.options(
        __doc__, CASES, rounds=100_000, seeds=20, noise=0.0, learners="tree,ucbc,best grid"
    )
    stops, seeds = args.rounds // np.array([100, 10, 1]), range(args.seed, args.seed + args.seeds)
    for case in args.cases:
        setting = CASES[case], args.rounds, args.noise
        for learner in args.learners.split(","):
            plays = [partial(continuum, learner, *setting)]
            if learner == "best grid":
                plays = [partial(grid, points, *setting) for points in GRIDS]
            runs = [harness.computed(partial(curve, play, stops, seeds)) for play in plays]
            regrets = np.min([run[1] for run in runs], axis=0)
            figures = {f"{stop:,}": regret for stop, regret in zip(stops, regrets, strict=True)}
            slope = math.log(regrets[-1] / regrets[0]) / math.log(100)
            harness.report(
                case, learner, runs[0][0] / args.rounds / args.seeds, **figures, slope=slope
            )


if __name__ == "__main__":
    main()

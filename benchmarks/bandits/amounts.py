# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""An amount for each context: `ContextualContinuum`'s defaults, beside Vowpal Wabbit's CATS.

    uv run benchmarks/bandits/amounts.py

The amount is in [0, 1], and the context has five numbers and a label. `price` earns the amount if
a customer buys; `dose` has a narrow peak that moves with the context, and normal noise. `lost` is
the mean reward lost to the best amount, as a share of what uniform amounts lose. CATS takes the
settings that did best on one further seed.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from itertools import product

import numpy as np
from bandits.decide import words
from vowpalwabbit import Workspace

import regretless as rl

GRID = np.linspace(0, 1, 101)
CATS = [
    f"--cats {bins} --bandwidth {1 / bins} --epsilon {epsilon} -l {rate}"
    for bins, epsilon, rate in product((4, 8, 16), (0.05, 0.2), (0.05, 0.5))
]


def mean_reward(case: str, amount: np.ndarray | float, lean: float) -> np.ndarray:
    if case == "price":
        return amount / (1 + np.exp(10 * (amount - lean)))
    return np.exp(-(((amount - lean) / 0.2) ** 2))


def play(case: str, learner: str, rounds: int, seed: int) -> tuple[float, float]:
    rng, seconds, lost, uniform = np.random.default_rng(seed), 0.0, 0.0, 0.0
    if is_ours := learner not in CATS:
        ours = rl.bandits.ContextualContinuum(0, 1, method=learner, seed=seed)
    else:
        vw = Workspace(f"--quiet --min_value 0 --max_value 1 --random_seed {seed} {learner}")
    for x, plan in zip(rng.normal(size=(rounds, 5)), rng.integers(3, size=rounds), strict=True):
        context = {f"x{j}": value for j, value in enumerate(x.tolist())} | {"plan": f"p{plan}"}
        lean, start = (
            0.5 + 0.35 * np.tanh(0.7 * x[0] - 0.4 * x[1] + plan / 2 - 0.5),
            harness.clock(),
        )
        if is_ours:
            amount = (choice := ours.decide(context)).arm
        else:
            amount, density = vw.predict(line := f"| {words(context)}")
        seconds += harness.clock() - start
        mean, means = mean_reward(case, amount, lean), mean_reward(case, GRID, lean)
        paid = amount * (rng.random() * amount < mean) if case == "price" else rng.normal(mean, 0.3)
        start = harness.clock()
        if is_ours:
            ours.learn(choice, paid)
        else:
            vw.learn(f"ca {amount}:{-paid}:{density} {line}")
        seconds += harness.clock() - start
        lost, uniform = lost + means.max() - mean, uniform + means.max() - means.mean()
    return seconds / rounds, lost / uniform


def main() -> None:
    args = harness.options(__doc__, ("price", "dose"), rounds=10_000, seeds=3)
    seeds = range(args.seed, args.seed + args.seeds)
    for case in args.cases:
        cats = min(CATS, key=lambda settings: play(case, settings, args.rounds, seeds.stop)[1])
        for learner in (cats, "lints", "linucb", "fast"):
            runs = np.array([play(case, learner, args.rounds, seed) for seed in seeds])
            harness.report(case, learner, runs[:, 0].min(), lost=runs[:, 1].mean())


if __name__ == "__main__":
    main()

# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Rewards on labelled data, with raw columns: our defaults beside peers that are tuned.

    REGRETLESS_DATA=FOLDER uv run benchmarks/bandits/rewards.py

Each peer takes the settings that did best on one further order of the rows. The textbook formula
and our exact learners get AG News hashed into --exact columns; the others get 2¹⁸ as well.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import os
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import mean
from typing import Any

from bandits import peer, problems
from bandits.problems import Problem

from regretless import bandits

ALPHAS = (0.01, 0.03, 0.1, 0.3, 1.0)
VW = [
    f"-q sa -b 22 --gamma_scale {gamma} -l {rate}"
    for gamma, rate in product((10, 300, 10_000), (0.01, 0.03, 0.1, 0.3, 1))
]


def ours(make: Callable[..., bandits.Bandit], problem: Problem, _: None, seed: int) -> Any:
    return bandits.simulate(make(seed=seed), problem.rewards, contexts=problem.features).indices


def textbook(problem: Problem, alpha: float, _: int) -> Any:
    return problems.textbook(problem, alpha)


def vw(problem: Problem, settings: str, seed: int) -> Any:
    return peer.play(problem, settings, seed)[1]


EXACT = {
    "textbook": (textbook, ALPHAS),
    "LinUCB": (partial(ours, bandits.LinUCB), [None]),
    "LinTS": (partial(ours, bandits.LinTS), [None]),
}
FAST = {
    "vw": (vw, VW),
    "FastLinUCB": (partial(ours, bandits.FastLinUCB), [None]),
    **{
        f"FastLinUCB {method}": (partial(ours, partial(bandits.FastLinUCB, method=method)), [None])
        for method in ("kalman", "gd", "svrg", "sag")
    },
}


def compare(case: str, table: Any, learners: dict[str, Any], seeds: range) -> None:
    spare, *orders = (problems.guessing(*table, seed) for seed in (seeds.stop, *seeds))
    for name, (play, grid) in learners.items():
        scores = [spare.earned(play(spare, each, 0)) if len(grid) > 1 else 0 for each in grid]
        best = grid[scores.index(max(scores))]
        runs = [
            harness.computed(partial(play, problem, best, seed))
            for problem, seed in zip(orders, seeds, strict=True)
        ]
        reward = mean(p.earned(chosen) for p, (_, chosen) in zip(orders, runs, strict=True))
        harness.report(case, name, min(run[0] for run in runs), reward=reward, settings=best)


def main() -> None:
    args = harness.options(
        __doc__, ("mushroom", "pendigits", "ag_news", "ag_news_wide"), seeds=5, exact=1024
    )
    data, seeds = Path(os.environ["REGRETLESS_DATA"]), range(args.seed, args.seed + args.seeds)
    for case in args.cases:
        wide = case == "ag_news_wide"
        table = problems.labelled(data, case, 2**18 if wide else args.exact)
        compare(case, table, FAST if wide else EXACT | FAST, seeds)


if __name__ == "__main__":
    main()

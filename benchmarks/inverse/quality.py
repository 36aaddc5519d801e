"""How right apprenticeship learning is.

    REGRETLESS_DATA=FOLDER uv run benchmarks/inverse/quality.py [--case NAME] [--runs 200]

`coverage` is the share of 95% intervals that hold the true weight. `picture` repeats
examples/apprentice_grid.py in a quarter as many worlds. `mazes` holds out each human maze in turn.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import os
import runpy
from itertools import product
from pathlib import Path

import numpy as np
from inverse.worlds import covered, mazes

import regretless as rl


def coverage(seeds: range) -> None:
    for known in (True, False):
        for steps in (10, 50):
            for covariance in ("outer", "hessian", "sandwich"):
                options = {"known": known, "covariance": covariance, "steps": steps}
                seconds, hits = harness.timed(lambda: [covered(s, **options) for s in seeds])  # noqa: B023
                harness.report("coverage", "LikelihoodIRL", seconds, **options, held=np.mean(hits))


def picture(seeds: range) -> None:
    run = runpy.run_path(str(Path(__file__).parents[2] / "examples/apprentice_grid.py"))["run"]
    seconds, trials = harness.timed(lambda: [run(seed) for seed in seeds[: len(seeds) // 4]])
    for name, arrives in product(trials[0].policies, (True, False)):
        part = [trial for trial in trials if trial.visited[-1] == arrives]
        for moved in (0, 1) if part else ():
            shares = np.array([trial.share(name, moved) for trial in part])
            figures = {"mean": shares.mean(), "least": shares.min(), "95%": np.mean(shares >= 0.95)}
            case = f"{len(part)} worlds whose expert {'reaches' if arrives else 'ignores'} the goal"
            most = max(trial.coverage for trial in part)
            harness.report(case, name, seconds, moved=moved, **figures, covered=most)


def human_mazes(seeds: range) -> None:
    model, features, steps = mazes(Path(os.environ["REGRETLESS_DATA"]) / "human_mazes")
    options = {"state": ["maze", "x", "y"], "group": "maze", "folds": 12, "covariance": "sandwich"}
    seconds, result = harness.timed(
        lambda: rl.inverse.explain(steps, model=model, feature_table=features, **options)
    )
    for name, fit in result.held_out.items():
        figures = {"log_likelihood": fit.log_likelihood.value, "accuracy": fit.accuracy}
        harness.report("mazes", name, seconds, **figures, lead=str(fit.lead))
    print(result)


if __name__ == "__main__":
    cases = {"coverage": coverage, "picture": picture, "mazes": human_mazes}
    args = harness.options(__doc__, cases, runs=200)
    for case in args.cases:
        cases[case](range(args.seed, args.seed + args.runs))

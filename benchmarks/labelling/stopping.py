"""When to stop labelling: total cost beside that of the best stop in hindsight.

    REGRETLESS_DATA=FOLDER python benchmarks/labelling/stopping.py [--classifier svc]

The total is the error rate on a held-out third of the rows, plus cost × labels. Each seed labels on
past its stop. `each_run` divides the mean total by that of every run's own best stop, which knows
the held-out labels and the run's luck. `fixed` divides it by that of the best common stop.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import json

import numpy as np
from labelling.runs import run, table

COSTS = np.array([1e-1, 1e-2, 1e-3, 1e-4, 1e-5])


def main() -> None:
    choices = {"classifier": "logistic", "sampling": "active"}
    args = harness.options(
        __doc__, ("mushroom", "pendigits", "digits", "cancer"), seeds=20, most=3000, **choices
    )
    for case in args.cases:
        data, seeds = table(case), range(args.seed, args.seed + args.seeds)
        labels, errors, gains = np.array([run(*data, args, seed) for seed in seeds]).transpose(
            2, 0, 1
        )
        gains[:, -1] = 0.0
        for cost in COSTS:
            totals, stops = (
                errors + cost * labels,
                (np.arange(args.seeds), (gains < cost).argmax(1)),
            )
            total = totals[stops].mean()
            figures = {"cost": cost, "labels": labels[stops].mean(), "total": total}
            figures |= {
                "each_run": total / totals.min(1).mean(),
                "fixed": total / totals.mean(0).min(),
            }
            print(json.dumps({"case": case} | {k: float(f"{v:.3g}") for k, v in figures.items()}))


if __name__ == "__main__":
    main()

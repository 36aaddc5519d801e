"""Regret after 25, 40 and 60 trials, as a share of that of the better of TPE and `GPSampler`.

    python benchmarks/tune/few_trials.py [--set main] [--keep FOLDER]

A cell has the geometric mean over the objectives, and in brackets the worst of them. Optuna's
`GPSampler` needs PyTorch; `--peers tpe` leaves it out.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import numpy as np
from scipy.stats import gmean
from tune.objectives import NOISE, SETS
from tune.quality import FLOOR, measure

STOPS = [25, 40, 60]


def main() -> None:
    sizes = {"set": "bent", "seeds": 10, "peers": "tpe,gp", "keep": ""}
    args, rows = harness.options(__doc__, sum(SETS.values(), ()), **sizes), []
    for noise in (NOISE, 0.0):
        ours, *peers = (
            np.maximum(measure(tuner, noise, STOPS, args)[0].mean(axis=1), FLOOR)
            for tuner in ("bayes", *args.peers.split(","))
        )
        ratios = ours / np.min(peers, axis=0)
        rows.append([noise, *(f"{gmean(each):.2f} ({each.max():.2f})" for each in ratios.T)])
    harness.table(["noise", *(f"{stop} trials" for stop in STOPS)], rows)


if __name__ == "__main__":
    main()

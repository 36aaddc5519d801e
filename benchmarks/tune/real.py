"""Few trials on real models, beside Optuna's TPE and `GPSampler`.

    python benchmarks/tune/real.py --keep FOLDER [--noisy 0]

Regret is the mean true loss of the answers after 25, 40 and 60 trials, less the lowest true loss
of any answer in the whole run. The table has ours as a share of the better peer's.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import numpy as np
from scipy.stats import gmean
from tune.models import MODELS
from tune.peers import SAMPLERS, kept, optuna, suggested

from regretless.tune import Study

STOPS = (25, 40, 60)


def losses(tuner: str, case: str, noisy: bool, seed: int) -> np.ndarray:
    """The true loss of the answer at each stop. Every tuner meets the same splits in turn."""
    model, found = MODELS[case], []
    if is_peer := tuner in SAMPLERS:
        study = optuna.create_study(sampler=SAMPLERS[tuner](seed=seed))
    else:
        study = Study(model.space, method=tuner, seed=seed)
    for count in range(1, STOPS[-1] + 1):
        trial = study.ask()
        params = suggested(trial, model.space) if is_peer else trial.params
        study.tell(trial, model.loss((1000 * (seed + 1) + count) * noisy, **params))
        if count in STOPS:
            answer = study.best_params if is_peer else study.best().params
            found.append(model.truth(answer, noisy=noisy))
    return np.array(found)


def main() -> None:
    args = harness.options(__doc__, MODELS, seeds=8, noisy=1, peers="tpe,gp", keep="")
    seeds, ratios = range(args.seed, args.seed + args.seeds), []
    for case in args.cases:
        runs = {
            tuner: [kept(args.keep, losses, tuner, case, bool(args.noisy), seed) for seed in seeds]
            for tuner in ("bayes", *args.peers.split(","))
        }
        lowest = np.min(list(runs.values()))
        ours, *peers = np.mean(list(runs.values()), axis=1) - lowest
        ratios.append(ours / np.min(peers, axis=0))
    rows = [[case, *each] for case, each in zip(args.cases, ratios, strict=True)]
    header = ["model", *(f"{stop} trials" for stop in STOPS)]
    harness.table(header, [*rows, ["geometric mean", *gmean(ratios)]])


if __name__ == "__main__":
    main()

"""Few trials on real models, beside Optuna's TPE and `GPSampler`.

    python -m tune.real --keep FOLDER [--noisy 0]

`regret` is the mean true loss of the answers after 25, 40 and 60 trials, less the lowest true loss
of any answer in the whole run. The ratios are to the better of the two peers.
"""

import harness

# isort: split
import json

import numpy as np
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
    args = harness.options(__doc__, MODELS, seeds=8, noisy=1, keep="")
    seeds, ratios = range(args.seed, args.seed + args.seeds), []
    for case in args.cases:
        runs = {
            tuner: [kept(args.keep, losses, tuner, case, bool(args.noisy), seed) for seed in seeds]
            for tuner in ("tpe", "gp", "bayes")
        }
        lowest = np.min(list(runs.values()))
        regrets = {tuner: np.mean(each, axis=0) - lowest for tuner, each in runs.items()}
        ratios.append(regrets["bayes"] / np.minimum(regrets["tpe"], regrets["gp"]))
        line = {tuner: each.round(4).tolist() for tuner, each in regrets.items()}
        print(
            json.dumps({"case": case, **line, "ratios": ratios[-1].round(2).tolist()}), flush=True
        )
    print(json.dumps({"mean_ratios": np.exp(np.log(ratios).mean(axis=0)).round(2).tolist()}))


if __name__ == "__main__":
    main()

"""What stopping poor trials early gains on real models, beside Optuna's TPE with Hyperband.

    python benchmarks/tune/stopping.py [--noisy 0] [--keep FOLDER]

Compute is counted in whole trials: steps trained, over the steps of one trial. "full" trains 60
trials to their end, and "short" 20. "stopped" and "hyperband" get as much compute as "short", and
as many trials as fit. A cell has the mean true loss of the answer, and its standard error.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import sem
from tune.models import MODELS, Model
from tune.peers import kept, optuna, suggested

from regretless.tune import minimize

COMPUTE = 20
Answer = tuple[dict[str, Any], int]


def ours(model: Model, tuner: str, seed: int, noisy: bool) -> Answer:
    left = [COMPUTE * model.steps * (3 if tuner == "full" else 1)]

    def losses(luck: int, **params: Any) -> Iterator[float]:
        for loss in model.losses(luck * noisy, **params):
            left[0] -= 1
            yield loss

    best = minimize(
        losses,
        model.space,
        budget=None,
        seed=seed,
        seed_argument="luck",
        stop_early=tuner == "stopped",
        callback=lambda trial: left[0] <= 0,
    )
    return best.params, len(best.trials)


def hyperband(model: Model, _: str, seed: int, noisy: bool) -> Answer:
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(max_resource=model.steps),
        study_name=str(seed),  # which deals the trials to brackets
    )
    left = COMPUTE * model.steps
    while left > 0:
        trial = study.ask()
        luck = (1000 * (seed + 1) + trial.number) * noisy
        for step, loss in enumerate(model.losses(luck, **suggested(trial, model.space)), 1):
            left -= 1
            trial.report(loss, step)
            if step < model.steps and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, loss)
    return study.best_params, len(study.trials)


def measure(case: str, tuner: str, seed: int, noisy: bool) -> np.ndarray:
    params, trials = (hyperband if tuner == "hyperband" else ours)(MODELS[case], tuner, seed, noisy)
    return np.array([MODELS[case].truth(params, noisy=noisy), trials])


def main() -> None:
    cases = [name for name, model in MODELS.items() if model.steps > 1]
    sizes = {"seeds": 10, "noisy": 1, "tuners": "full,short,stopped,hyperband", "keep": ""}
    args = harness.options(__doc__, cases, **sizes)
    seeds, tuners, rows = range(args.seed, args.seed + args.seeds), args.tuners.split(","), []
    for case in args.cases:
        rows.append([case])
        for tuner in tuners:
            keep = args.keep * (tuner != "stopped")
            runs = [kept(keep, measure, case, tuner, seed, bool(args.noisy)) for seed in seeds]
            losses = np.transpose(runs)[0]
            rows[-1].append(f"{losses.mean():.3f} ± {sem(losses):.3f}")
    harness.table(["model", *tuners], rows)


if __name__ == "__main__":
    main()

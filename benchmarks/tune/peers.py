"""Optuna's trials on the tuning objectives. Its `GPSampler` needs PyTorch."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from tune.objectives import errors, objective

from regretless.tune import Choice, Integer, Real

SAMPLERS = {
    "tpe": optuna.samplers.TPESampler,
    "cmaes": optuna.samplers.CmaEsSampler,
    "gp": optuna.samplers.GPSampler,
}
optuna.logging.set_verbosity(optuna.logging.ERROR)


def kept(folder: str, run: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
    """What `run` gives for these arguments, cached in `folder` if there is one, as it is slow."""
    file = Path(folder, "-".join(map(str, arguments)) + ".npy")
    if folder and file.exists():
        return np.load(file)
    result = run(*arguments)
    if folder:
        file.parent.mkdir(exist_ok=True)
        np.save(file, result)
    return result


def trials(peer: str, case: str, noise: float, budget: int, seed: int) -> np.ndarray:
    """A row for each trial: its point, then its score."""
    d, function = objective(case, seed)
    study = optuna.create_study(sampler=SAMPLERS[peer](seed=seed))
    rows = np.empty((budget, d + 1))
    for row, error in zip(rows, errors(seed, budget, noise), strict=True):
        trial = study.ask()
        row[:d] = [trial.suggest_float(f"x{i}", 0, 1) for i in range(d)]
        row[d] = function(row[:d]) + error
        study.tell(trial, row[d])
    return rows


def suggested(trial: optuna.Trial, space: Mapping[str, Real | Integer | Choice]) -> dict[str, Any]:
    """Optuna's setting for a space of ours."""
    for name, each in space.items():
        if isinstance(each, Choice):
            trial.suggest_categorical(name, each.options)
        else:
            suggest = trial.suggest_int if isinstance(each, Integer) else trial.suggest_float
            suggest(name, each.low, each.high, log=each.log)
    return trial.params

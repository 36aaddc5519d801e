"""Optuna's trials on the tuning objectives."""

from pathlib import Path

import numpy as np
import optuna
from tuning_objectives import errors, objective

SAMPLERS = {"tpe": optuna.samplers.TPESampler, "cmaes": optuna.samplers.CmaEsSampler}
optuna.logging.set_verbosity(optuna.logging.ERROR)


def trials(peer: str, case: str, noise: float, budget: int, seed: int, keep: str) -> np.ndarray:
    """A row for each trial: its point, then its score. They are slow, so `keep` caches them."""
    file = Path(keep, f"{peer}-{case}-{noise}-{budget}-{seed}.npy")
    if keep and file.exists():
        return np.load(file)
    d, function = objective(case, seed)
    study = optuna.create_study(sampler=SAMPLERS[peer](seed=seed))
    rows = np.empty((budget, d + 1))
    for row, error in zip(rows, errors(seed, budget, noise), strict=True):
        trial = study.ask()
        row[:d] = [trial.suggest_float(f"x{i}", 0, 1) for i in range(d)]
        row[d] = function(row[:d]) + error
        study.tell(trial, row[d])
    if keep:
        file.parent.mkdir(exist_ok=True)
        np.save(file, rows)
    return rows

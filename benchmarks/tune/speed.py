"""What the tuner itself costs.

    python benchmarks/tune/speed.py

few       processor microseconds a trial in the first 25, 40 and 60 trials, beside TPE
overhead  microseconds of ask and tell per trial, beside Optuna's default sampler and storages
long      the same in each decade of a long study, and the time to resume and to recommend
busy      the share of time that 50 threads spend in trials of log-normal length
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import time
from collections.abc import Callable
from itertools import pairwise
from tempfile import TemporaryDirectory

import numpy as np
from tune.objectives import NOISE, errors, objective
from tune.quality import cube

from regretless.tune import Study, minimize

CLOCKS = time.perf_counter, time.process_time


def spent(ask: Callable, tell: Callable, case: str, trials: int, seed: int) -> np.ndarray:
    """For each trial, the seconds in ask and tell: on the wall, and of the processor."""
    function, seconds = objective(case, seed)[1], np.zeros((trials, 2))
    for row, error in zip(seconds, errors(seed, trials, NOISE), strict=True):
        start = [clock() for clock in CLOCKS]
        trial, point = ask()
        asked = [clock() for clock in CLOCKS]
        score = float(function(np.array(point)) + error)
        scored = [clock() for clock in CLOCKS]
        tell(trial, score)
        row[:] = np.subtract([clock() for clock in CLOCKS], scored) + np.subtract(asked, start)
    return seconds


def ours(case: str, trials: int, seed: int, path: Path | None) -> np.ndarray:
    with Study(cube(objective(case, seed)[0]), seed=seed, path=path) as study:

        def ask() -> tuple:
            trial = study.ask()
            return trial, list(trial.params.values())

        return spent(ask, study.tell, case, trials, seed)


def theirs(case: str, trials: int, seed: int, path: Path | None) -> np.ndarray:
    from tune.peers import optuna

    sampler, names = optuna.samplers.TPESampler(seed=seed), cube(objective(case, seed)[0])
    study = optuna.create_study(sampler=sampler, storage=path and f"sqlite:///{path}")

    def ask() -> tuple:
        trial = study.ask()
        return trial, [trial.suggest_float(name, 0, 1) for name in names]

    return spent(ask, study.tell, case, trials, seed)


def show(case: str, learner: str, seconds: np.ndarray, **rest: object) -> None:
    wall, processor = 1e6 * seconds.mean(axis=0)
    harness.report(case, learner, seconds[:, 0].sum(), wall_us=wall, cpu_us=processor, **rest)


def few(case: str, seed: int, _: Path) -> None:
    tuners = {"regretless": ours, "optuna": theirs}
    theirs(case, 20, seed, None)
    runs = [[tuner(case, 60, seed + k, None) for tuner in tuners.values()] for k in range(10)]
    for name, seconds in zip(tuners, np.mean(runs, axis=0), strict=True):
        means = {f"first_{count}_us": 1e6 * seconds[:count, 1].mean() for count in (25, 40, 60)}
        harness.report(case, name, seconds[:, 0].sum(), **means)


def overhead(case: str, seed: int, folder: Path) -> None:
    for storage in ("memory", "sqlite"):
        for name, tuner in (("regretless", ours), ("optuna", theirs)):
            tuner(case, 30, seed, None)
            path = folder / f"{case}-{name}.db" if storage == "sqlite" else None
            seconds = tuner(case, 1000, seed, path)
            show(
                case, name, seconds, storage=storage, last_200_cpu_us=1e6 * seconds[800:, 1].mean()
            )


def long(case: str, seed: int, folder: Path) -> None:
    for path in (None, folder / f"{case}-long.db"):
        seconds = ours(case, 100_000, seed, path)
        for first, last in pairwise((0, 1000, 10_000, 100_000)):
            storage = "sqlite" if path else "memory"
            show(case, "regretless", seconds[first:last], storage=storage, up_to=last)
    opening, study = harness.timed(lambda: Study(path=path))
    harness.report(case, "resume", opening + harness.timed(study.ask)[0])
    harness.report(case, "recommend", harness.timed(study.best)[0])


def busy(case: str, seed: int, folder: Path, workers: int = 50) -> None:
    (width, function), spans = objective(case, seed), []

    def trial(luck: int, **params: float) -> float:
        rng = np.random.default_rng(luck)
        start, length = time.perf_counter(), 0.4 * rng.lognormal(0, 0.7)
        time.sleep(length)
        spans.append((start, start + length))
        return function(np.array(list(params.values()))) + rng.normal(0, NOISE)

    options = {"workers": workers, "seed_argument": "luck", "study": folder / f"{case}-busy.db"}
    minimize(trial, cube(width), budget=2000, seed=seed, **options)
    starts, ends = np.array(spans).T

    def share(until: float) -> float:
        return (np.minimum(ends, until) - starts).sum() / workers / (until - starts.min())

    shares = {"until_last_start": share(starts.max()), "whole_run": share(ends.max())}
    harness.report(case, "regretless", ends.max() - starts.min(), **shares)


def main() -> None:
    parts = {"few": few, "overhead": overhead, "long": long, "busy": busy}
    args = harness.options(__doc__, parts, objectives="hartmann6")
    ours("branin", 50, args.seed, None)
    with TemporaryDirectory() as folder:
        for part in args.cases:
            for case in args.objectives.split(","):
                parts[part](case, args.seed, Path(folder))


if __name__ == "__main__":
    main()

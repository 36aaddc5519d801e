"""Tune a function or a program in one call."""

from collections.abc import Callable, Mapping
from typing import Any

from regretless.core.checks import check_fraction
from regretless.core.files import PathLike
from regretless.tune.running.loop import TuningRun
from regretless.tune.space import Parameter, Space
from regretless.tune.study import Study
from regretless.tune.trials import Result


def minimize(
    function: Callable[..., object],
    space: Mapping[str, Parameter],
    *,
    budget: int | None = 100,
    method: str | None = None,
    seed: int | None = None,
    exploration: float | None = None,
    study: PathLike | None = None,
    level: float = 0.95,
    **running: Any,
) -> Result:
    """The setting at which `function(**params)` is lowest on average, with an interval.

    `study` is an SQLite file, which keeps each trial and resumes. `method`, `seed` and
    `exploration` are as for `Study`; `budget` and the other options as for `optimize`.

    >>> from regretless.tune import Integer, Real
    >>> space = {"x": Real(-5, 5), "n": Integer(1, 9)}
    >>> best = minimize(lambda x, n: (x - 2) ** 2 + (n - 7) ** 2, space, budget=80)
    >>> round(best.params["x"], 1), best.params["n"]
    (2.0, 7)
    """
    options = {"method": method, "seed": seed, "exploration": exploration, "path": study}
    return _tune(function, space, "minimize", options, level, running | {"budget": budget})


def maximize(
    function: Callable[..., object],
    space: Mapping[str, Parameter],
    *,
    budget: int | None = 100,
    method: str | None = None,
    seed: int | None = None,
    exploration: float | None = None,
    study: PathLike | None = None,
    level: float = 0.95,
    **running: Any,
) -> Result:
    """As `minimize`, for a score of which more is better."""
    options = {"method": method, "seed": seed, "exploration": exploration, "path": study}
    return _tune(function, space, "maximize", options, level, running | {"budget": budget})


def _tune(
    function: Callable[..., object],
    space: Mapping[str, Parameter],
    direction: str,
    options: dict[str, Any],
    level: float,
    running: dict[str, Any],
) -> Result:
    check_fraction("level", level, zero=False, one=False)
    run = TuningRun(function, Space(space), **running)  # bad options are refused before any file
    with Study(space, direction=direction, **options) as study:
        run.go(study)
        return study.best(level=level)


def optimize(study: Study, function: Callable[..., object], **options: Any) -> None:
    """Run trials of `function`. `study.best()` then has the answer.

    An exception, a NaN or a timeout fails its trial alone. If the first eight all fail, this
    raises `TrialsFailed`. After Ctrl-C, the trials that were running are handed out again.

    budget: trials in the whole study, counting earlier runs and other processes. It is 100 by
        default, and None for no end.
    workers: trials at once. Default: 1, or the size of the executor or the cluster.
    executor, client: run trials on this `Executor`, or on the cluster of this Dask client.
    timeout: seconds for one trial.
    time_limit: seconds after which no more trials start.
    processes: run trials in separate processes, which a timeout kills and a crash does not take
        the tuner with. It is the default where there is a timeout.
    seed_argument: the name under which `function` takes a seed for its own random numbers.
    callback: is given each finished trial, and ends the run by returning True.
    same_objective: go on with a study's file although the objective's code has changed.
    stop_early: whether a trial that gives scores as it trains may be stopped for poor ones. It is
        the default for a generator, which yields them. A `Program` prints them, if you ask.
    """
    TuningRun(function, study.space, **options).go(study)

"""Tune a function or a program in one call."""

import inspect
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.parallel.cluster import DaskExecutor
from regretless.tune.running.loop import Run
from regretless.tune.running.program import Program
from regretless.tune.space import Parameter, Space
from regretless.tune.study import Study
from regretless.tune.trials import Result, Trial, checked_seconds

MOST_WORKERS = 10_000


def minimize(
    function: Callable[..., Any],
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
    function: Callable[..., Any],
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
    function: Callable[..., Any],
    space: Mapping[str, Parameter],
    direction: str,
    options: dict[str, Any],
    level: float,
    running: dict[str, Any],
) -> Result:
    check_fraction("level", level, zero=False, one=False)
    # Bad options are refused before a file is made.
    checked_run(Study(Space(space).parameters), function, **running)
    with Study(space, direction=direction, **options) as study:
        optimize(study, function, **running)
        return study.best(level=level)


def optimize(study: Study, function: Callable[..., Any], **options: Any) -> None:
    """Run trials of `function`, with the options of `checked_run`. `study.best()` has the answer.

    An exception, a NaN or a timeout fails its trial alone. If the first eight all fail, this
    raises `TrialsFailed`. After Ctrl-C, the trials that were running are handed out again.
    """
    checked_run(study, function, **options).go()
    done, failed, _ = study.counts()
    if failed and not done:
        raise study.failure()


def checked_run(
    study: Study,
    function: Callable[..., Any],
    *,
    budget: int | None = 100,
    workers: int | None = None,
    executor: Any = None,
    client: Any = None,
    timeout: float | None = None,
    time_limit: float | None = None,
    processes: bool | None = None,
    seed_argument: str | None = None,
    callback: Callable[[Trial], object] | None = None,
    same_objective: bool = False,
) -> Run:
    """The options of a run.

    budget: trials in the whole study, counting earlier runs and other processes; None for no end.
    workers: trials at once. Default: 1, or the size of the executor or the cluster.
    executor, client: run trials on this `Executor`, or on the cluster of this Dask client.
    timeout: seconds for one trial.
    time_limit: seconds after which no more trials start.
    processes: run trials in separate processes, which a timeout kills and a crash does not take
        the tuner with. It is the default where there is a timeout.
    seed_argument: the name under which `function` takes a seed for its own random numbers.
    callback: is given each finished trial, and ends the run by returning True.
    same_objective: go on with a study's file although the objective's code has changed.
    """
    names = list(study.space.parameters)
    if seed_argument in names:
        raise InputError(f"seed_argument {seed_argument!r} is also a parameter; rename one")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor is {executor!r}; give a concurrent.futures.Executor, or for Dask `client`"
        )
    if executor is not None and client is not None:
        raise InputError("trials run on an executor or through a client; give one of the two")
    executor, elastic = executor if client is None else DaskExecutor(client), workers is None
    if isinstance(function, Program):
        function.check(names, here=executor is None)
    else:
        _check_call(function, [*names, seed_argument] if seed_argument else names)
    if workers is None:
        workers = 1 if executor is None else _size_of(executor)
    if check_count("workers", workers, least=1) > MOST_WORKERS:
        raise InputError(f"workers is {workers:,}; give at most {MOST_WORKERS:,}")
    timeout = checked_seconds("timeout", timeout)
    return Run(
        study=study,
        function=function,
        budget=math.inf if budget is None else check_count("budget", budget, least=1),
        workers=int(workers),
        elastic=elastic,
        executor=executor,
        timeout=timeout,
        time_limit=checked_seconds("time_limit", time_limit),
        processes=timeout is not None if processes is None else processes,
        seed_argument=seed_argument,
        callback=callback,
        same_objective=same_objective,
    )


def _check_call(function: Any, names: list[str]) -> None:
    if not callable(function):
        raise InputError(f"the objective is {function!r:.80}; give a function")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"the objective is called with the keywords {', '.join(names)} ({error}); "
            "give it an argument for each parameter"
        ) from None


def _size_of(executor: Any) -> int:
    """`Executor` has no public way to ask this."""
    if isinstance(executor, DaskExecutor):
        return min(executor.threads(), MOST_WORKERS)
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1

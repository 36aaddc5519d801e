"""Keep workers supplied with trials until the budget is spent."""

import inspect
import logging
import math
import os
import queue
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from regretless.core.checks import check_count, check_flag, check_positive, optional
from regretless.core.errors import InputError
from regretless.parallel.cluster import ClusterLost, DaskExecutor
from regretless.parallel.processes import ChildFailed, WorkerProcesses
from regretless.tune.objectives import attempt
from regretless.tune.objectives.attempt import StoppingRule, TrialOutcome
from regretless.tune.objectives.program import ABSENT, Program
from regretless.tune.running.guard import ObjectiveChanged, ObjectiveGuard
from regretless.tune.space import Space
from regretless.tune.study import Study
from regretless.tune.trials import Trial

if TYPE_CHECKING:
    from distributed import Client

# With this many failures and no success, the fault is the objective's rather than a setting's.
HOPELESS = 8
MOST_WORKERS = 10_000
_REPORT_EVERY = 1.0  # seconds
_EXECUTOR_GONE = (
    "the cluster or executor was lost or shut down. Finished trials are kept; "
    "start it again and resume the study"
)
_log = logging.getLogger("regretless")


class TuningRun:
    """One call of `optimize`, which describes the options. Making it checks them."""

    def __init__(
        self,
        function: Callable[..., object],
        space: Space,
        *,
        budget: int | None = 100,
        workers: int | None = None,
        executor: Executor | None = None,
        client: "Client | None" = None,
        timeout: float | None = None,
        time_limit: float | None = None,
        processes: bool | None = None,
        seed_argument: str | None = None,
        callback: Callable[[Trial], object] | None = None,
        same_objective: bool = False,
        stop_early: bool | None = None,
    ) -> None:
        if seed_argument in space.parameters:
            raise InputError(f"seed_argument {seed_argument!r} is also a parameter; rename one")
        self._executor = _checked_executor(executor, client)
        if isinstance(function, Program):
            function.check(space.parameters, here=self._executor is None)
            self._absent: dict[str, object] = dict.fromkeys(space.parameters, ABSENT)
        else:
            self._absent = _required(function, [*space.parameters, *filter(None, [seed_argument])])
        self._elastic = workers is None  # whether it follows the size of a cluster
        if workers is None:
            workers = min(_size_of(self._executor), MOST_WORKERS)
        self._workers = check_count("workers", workers, least=1, most=MOST_WORKERS)
        self._budget = math.inf if budget is None else check_count("budget", budget, least=1)
        self._timeout = _checked_seconds("timeout", timeout)
        self._time_limit = _checked_seconds("time_limit", time_limit) or math.inf
        self._processes = self._timeout is not None if processes is None else processes
        self._function, self._seed_argument, self._callback = function, seed_argument, callback
        self._same_objective = same_objective
        asked = optional(check_flag)("stop_early", stop_early)
        self._stop_early = not isinstance(function, Program) if asked is None else asked
        self._running: dict[Future[TrialOutcome], Trial] = {}
        self._ended: queue.SimpleQueue[Future[TrialOutcome]] = queue.SimpleQueue()
        self._cleanup, self._failures = ExitStack(), 0
        self._stopping = self._replaced = False
        self._change: ObjectiveChanged | None = None

    def go(self, study: Study) -> None:
        self._began = self._reported = self._counted = time.monotonic()
        self._study, held_before = study, study.held()
        self._guard = ObjectiveGuard(study, self._function, trusting=self._same_objective)
        try:
            with self._cleanup:
                self._cleanup.callback(self._guard.check)
                self._cleanup.callback(lambda: study.release(*study.held() - held_before))
                self._prepare(on_threads=self._executor is None and self._workers > 1)
                if self._executor is None:
                    while trial := self._next():
                        self._record(trial, self._attempt(*self._task(trial)))
                else:
                    self._in_parallel()
        except ClusterLost as error:
            raise InputError(_EXECUTOR_GONE) from error
        if self._change:
            raise self._change
        done, failed, _ = study.counts()
        if failed and not done:
            raise study.failure()

    def _prepare(self, *, on_threads: bool) -> None:
        """Choose where trials run, and the function `_attempt` that runs one there."""
        function = self._function
        if on_threads:
            self._executor = ThreadPoolExecutor(self._workers, "regretless-trial")
            self._cleanup.callback(self._executor.shutdown, wait=False, cancel_futures=True)
        if isinstance(function, Program):
            function.begin(self._timeout, follow=self._stop_early)
            self._cleanup.callback(function.stop)
            self._attempt = partial(attempt.attempt, function)
        elif self._processes:
            call = partial(attempt.attempt_as_tuple, function)
            workers = WorkerProcesses(call, timeout=self._timeout, as_code=attempt)
            self._cleanup.callback(workers.close)
            self._attempt = partial(_in_process, workers)
        else:
            self._attempt = partial(attempt.attempt, function, timeout=self._timeout)

    def _next(self) -> Trial | None:
        # Failures come in sooner than successes, so the trials still running get their say.
        hopeless = self._failures >= HOPELESS and not self._study.counts()[0]
        if hopeless or self._stopping or time.monotonic() - self._began > self._time_limit:
            return None
        self._change = self._change or self._guard.check()
        return None if self._change else self._study.ask_within(self._budget)

    def _task(self, trial: Trial) -> tuple[dict[str, object], StoppingRule | None]:
        """The objective's arguments, and the rule by which the trial may be stopped."""
        rule = self._study.stopping_rule(trial) if self._stop_early else None
        if isinstance(self._function, Program):
            return {"trial": trial.number, "seed": trial.seed} | self._absent | trial.params, rule
        seed = {self._seed_argument: trial.seed} if self._seed_argument else {}
        return self._absent | trial.params | seed, rule

    def _in_parallel(self) -> None:
        try:
            while True:
                self._count_workers()
                while len(self._running) < self._workers and (trial := self._next()):
                    self._submit(trial)
                if not self._running:
                    return
                try:
                    self._collect(self._ended.get(timeout=_REPORT_EVERY))
                except queue.Empty:
                    self._report()
        except BaseException:
            # Keep what has finished; the rest is handed out again on resuming.
            self._callback = None
            for future, trial in list(self._running.items()):
                if not future.cancel() and future.done() and future.exception() is None:
                    self._record(trial, future.result())
            raise

    def _count_workers(self) -> None:
        """Ask a cluster for its size, which also finds out if its scheduler has gone."""
        is_due = time.monotonic() - self._counted > _REPORT_EVERY
        if is_due and isinstance(self._executor, DaskExecutor):
            size, self._counted = min(self._executor.threads(), MOST_WORKERS), time.monotonic()
            self._workers = size if self._elastic else self._workers

    def _submit(self, trial: Trial) -> None:
        assert self._executor is not None
        try:
            future = self._executor.submit(self._attempt, *self._task(trial))
        except BrokenExecutor:
            return self._replace_executor(trial)
        except RuntimeError as error:  # as `Executor` raises after its shutdown
            raise ClusterLost from error
        self._running[future] = trial
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future[TrialOutcome]) -> None:
        trial = self._running[future]
        if future.cancelled():
            raise ClusterLost
        problem = future.exception()
        if isinstance(problem, BrokenExecutor):
            self._replace_executor(trial)
        elif isinstance(problem, Exception):
            self._record(trial, TrialOutcome(None, f"the executor lost it: {problem!r}"))
        else:
            self._record(trial, future.result())
        del self._running[future]

    def _replace_executor(self, trial: Trial) -> None:
        """A crash breaks a whole process pool, and does not tell which trial it was."""
        self._study.release(trial)
        if not self._replaced:
            _log.warning("A crash broke the executor; going on in separate local processes")
            self._replaced = self._processes = True
            self._prepare(on_threads=True)

    def _record(self, trial: Trial, outcome: TrialOutcome) -> None:
        if trial.number not in self._study.held():
            return
        self._study.record(trial, outcome)
        self._failures += outcome.error is not None
        if self._callback and self._callback(self._study.trial(trial.number)) is True:
            self._stopping = True
        if time.monotonic() - self._reported > _REPORT_EVERY:
            self._report()

    def _report(self) -> None:
        self._reported = time.monotonic()
        if _log.isEnabledFor(logging.INFO):
            (done, failed, pending), guess = self._study.counts(), self._study.glance()
            of_budget = f" of {self._budget:,}" * (self._budget < math.inf)
            stopped = self._study.stopped
            parts = [f"{done + failed + stopped:,}{of_budget} trials"]
            parts += [f"{stopped:,} stopped early"] * bool(stopped)
            parts += [f"{failed:,} failed"] * bool(failed) + [f"{pending} running"] * bool(pending)
            parts += [] if guess is None else [f"best about {guess:.4g}"]
            _log.info(", ".join(parts))


def _in_process(
    workers: WorkerProcesses, arguments: dict[str, object], rule: StoppingRule | None
) -> TrialOutcome:
    start = time.perf_counter()
    try:
        return TrialOutcome(*workers(arguments, tuple(rule) if rule else None))
    except ChildFailed as failure:
        return TrialOutcome(None, str(failure), time.perf_counter() - start)


def _checked_executor(executor: Executor | None, client: "Client | None") -> Executor | None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor is {executor!r}; give a concurrent.futures.Executor, or for Dask `client`"
        )
    if executor is not None and client is not None:
        raise InputError("trials run on an executor or through a client; give one of the two")
    return executor if client is None else DaskExecutor(client)


def _checked_seconds(name: str, value: float | None) -> float | None:
    """A limit on time, or None for no limit. Timers overflow far above 10⁹ seconds."""
    return None if value in (None, math.inf) else min(check_positive(name, value), 1e9)


def _required(function: Callable[..., object], names: list[str]) -> dict[str, object]:
    """Check that the objective takes these keywords, and map those with no default to None."""
    if not callable(function):
        raise InputError(f"the objective is {function!r:.80}; give a function")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # some built-in functions have none
        return {}
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"the objective is called with the keywords {', '.join(names)} ({error}); "
            "give it an argument for each parameter"
        ) from None
    taken = inspect.signature(function).parameters  # under any decorator
    return {
        name: None for name in names if name in taken and taken[name].default is taken[name].empty
    }


def _size_of(executor: Executor | None) -> int:
    """How many calls an executor runs at once, which `Executor` has no public way to ask."""
    if executor is None or isinstance(executor, DaskExecutor):
        return executor.threads() if executor else 1
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1

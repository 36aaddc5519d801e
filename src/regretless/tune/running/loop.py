"""Keep workers supplied with trials until the budget is spent."""

import logging
import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from regretless.core.errors import InputError
from regretless.parallel.cluster import ClusterLost, DaskExecutor
from regretless.parallel.processes import ChildFailed, WorkerProcesses
from regretless.tune import attempt as attempt_module
from regretless.tune.attempt import Outcome, attempt
from regretless.tune.book import outcome_of
from regretless.tune.running.guard import Guard, ObjectiveChanged
from regretless.tune.running.program import Program
from regretless.tune.study import Study
from regretless.tune.trials import Trial

# With this many failures and no success, the fault is the objective's rather than a setting's.
HOPELESS = 8
_REPORT_EVERY = 1.0
_log = logging.getLogger("regretless")


class ExecutorGone(InputError):
    """What ran the trials has gone, through no fault of theirs."""

    def __init__(self) -> None:
        super().__init__(
            "the cluster or executor was lost or shut down. Finished trials are kept; "
            "start it again and resume the study"
        )


@dataclass(kw_only=True)
class Run:
    """One call of `optimize`, whose options these are, checked."""

    study: Study
    function: Callable[..., Any]
    budget: float
    workers: int
    elastic: bool  # whether `workers` follows the size of the cluster
    executor: Executor | None
    timeout: float | None
    time_limit: float | None
    processes: bool
    seed_argument: str | None
    callback: Callable[[Trial], object] | None
    same_objective: bool
    _guard: Guard | None = None
    _change: ObjectiveChanged | None = None
    _running: dict[Future[Outcome], Trial] = field(default_factory=dict)
    _ended: "queue.SimpleQueue[Future[Outcome]]" = field(default_factory=queue.SimpleQueue)
    _cleanup: ExitStack = field(default_factory=ExitStack)
    _failures: int = 0
    _stopping: bool = False
    _replaced: bool = False

    def go(self) -> None:
        self._began = self._reported = self._counted = time.monotonic()
        self._worked = self.study.counts()[0] > 0
        held_before = self.study.held()
        if self.study.path is not None:
            self._guard = Guard(self.study, self.function, trusting=self.same_objective)
        with self._cleanup:
            self._cleanup.callback(self._check_objective)
            self._cleanup.callback(lambda: self.study.release(*self.study.held() - held_before))
            if self.executor is None and self.workers > 1:
                self._use_threads()
            self._prepare()
            if self.executor is None:
                while trial := self._next():
                    self._record(trial, self._attempt(self._arguments(trial)))
            else:
                self._in_parallel()
        if self._change and self._stopping:
            raise self._change

    def _check_objective(self) -> None:
        try:
            if self._guard:
                self._guard.check()
        except ObjectiveChanged as change:
            self._change = change

    def _use_threads(self) -> None:
        self.executor = ThreadPoolExecutor(self.workers, "regretless-trial")
        self._cleanup.callback(self.executor.shutdown, wait=False, cancel_futures=True)

    def _prepare(self) -> None:
        self._attempt = partial(attempt, self.function)
        if isinstance(self.function, Program):
            self.function.begin(self.timeout)
            self._cleanup.callback(self.function.stop)
        elif self.processes:
            function = partial(attempt_module.attempt_as_tuple, self.function)
            workers = WorkerProcesses(function, timeout=self.timeout, as_code=attempt_module)
            self._cleanup.callback(workers.close)
            self._attempt = partial(_in_process, workers)
        else:
            self._attempt = partial(self._attempt, timeout=self.timeout)

    def _next(self) -> Trial | None:
        if self._failures >= HOPELESS and not self._worked:
            # Failures come in sooner than successes, so the trials still running get their say.
            self._worked = self.study.counts()[0] > 0
            if not self._worked:
                return None
        self._check_objective()
        self._stopping |= self._change is not None
        if self._stopping or time.monotonic() - self._began > (self.time_limit or math.inf):
            return None
        return self.study.ask_within(self.budget)

    def _arguments(self, trial: Trial) -> dict[str, Any]:
        if isinstance(self.function, Program):
            return {"trial": trial.number, "seed": trial.seed} | trial.params
        return trial.params | ({self.seed_argument: trial.seed} if self.seed_argument else {})

    def _in_parallel(self) -> None:
        try:
            while True:
                self._count_workers()
                while len(self._running) < self.workers and (trial := self._next()):
                    self._submit(trial)
                if not self._running:
                    return
                try:
                    self._collect(self._ended.get(timeout=_REPORT_EVERY))
                except queue.Empty:
                    self._report()
        except BaseException:
            # Keep what has finished; the rest is handed out again on resuming.
            self.callback = None
            for future, trial in list(self._running.items()):
                if not future.cancel() and future.done() and future.exception() is None:
                    self._record(trial, future.result())
            raise

    def _count_workers(self) -> None:
        """Also finds out if the scheduler has gone."""
        if (
            isinstance(self.executor, DaskExecutor)
            and time.monotonic() - self._counted > _REPORT_EVERY
        ):
            try:
                size, self._counted = self.executor.threads(), time.monotonic()
            except ClusterLost as error:
                raise ExecutorGone from error
            self.workers = size if self.elastic else self.workers

    def _submit(self, trial: Trial) -> None:
        assert self.executor is not None
        try:
            future = self.executor.submit(self._attempt, self._arguments(trial))
        except BrokenExecutor:
            return self._replace_executor(trial)
        except (RuntimeError, ClusterLost) as error:  # as `Executor` raises after its shutdown
            raise ExecutorGone from error
        self._running[future] = trial
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future[Outcome]) -> None:
        trial = self._running[future]
        if future.cancelled():
            raise ExecutorGone
        problem = future.exception()
        if isinstance(problem, BrokenExecutor):
            self._replace_executor(trial)
        elif isinstance(problem, Exception):
            self._record(trial, Outcome(None, f"the executor lost it: {problem!r}", None))
        else:
            self._record(trial, future.result())
        del self._running[future]

    def _replace_executor(self, trial: Trial) -> None:
        """A crash breaks a whole process pool, and does not tell which trial it was."""
        self.study.release(trial)
        if not self._replaced:
            _log.warning("A crash broke the executor; going on in separate local processes")
            self._replaced = self.processes = True
            self._use_threads()
            self._prepare()

    def _record(self, trial: Trial, outcome: Outcome) -> None:
        study, (score, error, seconds) = self.study, outcome
        if trial.number not in study.held():
            return
        if error is None:
            score, error = outcome_of(score)
        if score is not None:
            study.tell(trial, score, seconds=seconds)
            self._worked = True
        else:
            study.fail(trial, error, seconds=seconds)
            self._failures += 1
        if self.callback and self.callback(study.trial(trial.number)) is True:
            self._stopping = True
        if time.monotonic() - self._reported > _REPORT_EVERY:
            self._report()

    def _report(self) -> None:
        self._reported = time.monotonic()
        if _log.isEnabledFor(logging.INFO):
            (done, failed, pending), guess = self.study.counts(), self.study.glance()
            parts = [f"{done + failed:,}{f' of {self.budget:,}' * (self.budget < math.inf)} trials"]
            parts += [f"{failed:,} failed"] * bool(failed) + [f"{pending} running"] * bool(pending)
            parts += [] if guess is None else [f"best about {guess:.4g}"]
            _log.info(", ".join(parts))


def _in_process(workers: WorkerProcesses, arguments: dict[str, Any]) -> Outcome:
    start = time.perf_counter()
    try:
        return Outcome(*workers(arguments))
    except ChildFailed as failure:
        return Outcome(None, str(failure), time.perf_counter() - start)

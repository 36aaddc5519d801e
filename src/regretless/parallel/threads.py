"""Run kernels side by side. They release the GIL, so plain threads are enough."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise
from threading import Lock
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from regretless.compiled.kernel import thread_count
from regretless.core.checks import check_count, optional
from regretless.core.errors import InputError
from regretless.core.forks import after_fork

Result = TypeVar("Result")

# Below this many arithmetic operations, waking a thread costs more than it saves.
_WORTH_A_THREAD = 500_000

_within_task = ContextVar("within_task", default=False)
_workers: ContextVar[int | None] = ContextVar("workers", default=None)


class _Shared:
    """What the threads of one process share. The last user of the limit on BLAS lifts it."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(thread_count(), thread_name_prefix="regretless")
        self.lock, self.blas_limit, self.blas_users = Lock(), ExitStack(), 0


_shared = _Shared()


def spread(task: Callable[[int, int], Result], count: int, *, cost: float) -> list[Result]:
    """Call `task(first, last)` on slices that cover range(count); return the results in order.

    `cost` is the rough number of operations per item. NUMBA_NUM_THREADS caps the threads.
    A `spread` within a task runs on that task's thread.
    """
    parts = int(min(allowed_threads(), count, count * cost // _WORTH_A_THREAD))
    if parts <= 1 or _within_task.get():
        return [task(0, count)]

    def run(first: int, last: int) -> Result:
        token = _within_task.set(True)
        try:
            return task(first, last)
        finally:
            _within_task.reset(token)

    own, *rest = pairwise(count * part // parts for part in range(parts + 1))
    others = [_shared.pool.submit(run, *ends) for ends in rest]
    return [run(*own), *(other.result() for other in others)]


def allowed_threads() -> int:
    """How many threads the current job may use."""
    return min(_workers.get() or thread_count(), thread_count())


@contextmanager
def using_workers(workers: int | None, client: object = None) -> Iterator[None]:
    """Check a job's `workers` and `client`, and hold the job to that many threads."""
    if workers is not None and client is not None:
        raise InputError("workers is for this machine, and a cluster has its own; give one of them")
    token = _workers.set(optional(partial(check_count, least=1))("workers", workers))
    try:
        yield
    finally:
        _workers.reset(token)


def summed(task: Callable[[int, int], np.ndarray], count: int, *, cost: float) -> np.ndarray:
    """The sum of what `spread` gives, added in place to its first result."""
    total, *others = spread(task, count, cost=cost)
    for other in others:
        total += other
    return total


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep `spread` and BLAS on the calling thread, which is one of many at work."""
    token = _within_task.set(True)
    try:
        with serial_blas():
            yield
    finally:
        _within_task.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread, for work that mixes many small products with `spread`.

    NumPy and SciPy each bring a pool of BLAS threads that spin between calls and starve the rest.
    """
    shared = _shared
    with shared.lock:
        if not shared.blas_users:
            shared.blas_limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        shared.blas_users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_users -= 1
            if not shared.blas_users:
                shared.blas_limit.close()


def serial_openmp() -> AbstractContextManager[object]:
    """Keep scikit-learn's OpenMP on the calling thread, once it has been imported.

    Its threads gain nothing on small trees, and hang in a forked process.
    """
    return _openmp().limit(limits=1, user_api="openmp")


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return ThreadpoolController()


def _start_afresh() -> None:
    """A forked child has none of its parent's other threads, nor their claims on BLAS."""
    global _shared
    _shared.blas_limit.close()
    _shared = _Shared()


after_fork(_start_afresh)

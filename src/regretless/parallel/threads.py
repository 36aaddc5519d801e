"""Run kernels side by side. They release the GIL, so plain threads are enough."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

from numba import config
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# Below this many arithmetic operations, waking a thread costs more than it saves.
_WORTH_A_THREAD = 500_000

_within_task = ContextVar("within_task", default=False)
# The limit is the whole process's, so the last caller to leave restores it.
_blas_lock, _blas_limit = Lock(), ExitStack()
_blas_users: list[None] = []


def spread(task: Callable[[int, int], Result], count: int, *, cost: float) -> list[Result]:
    """Call `task(first, last)` on slices that cover range(count); return the results in order.

    `cost` is the rough number of operations per item. NUMBA_NUM_THREADS caps the threads.
    A `spread` within a task runs on that task's thread.
    """
    parts = int(min(config.NUMBA_NUM_THREADS, count, count * cost // _WORTH_A_THREAD))
    if parts <= 1 or _within_task.get():
        return [task(0, count)]

    def run(first: int, last: int) -> Result:
        token = _within_task.set(True)
        try:
            return task(first, last)
        finally:
            _within_task.reset(token)

    own, *rest = pairwise(count * part // parts for part in range(parts + 1))
    others = [_pool(os.getpid()).submit(run, *ends) for ends in rest]
    return [run(*own), *(other.result() for other in others)]


def summed(task: Callable[[int, int], Any], count: int, *, cost: float) -> Any:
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
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        _blas_users.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            if not _blas_users:
                _blas_limit.close()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return ThreadpoolController()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, as threads do not survive a fork."""
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS, thread_name_prefix="regretless")

"""Run kernels side by side. They release the GIL, so plain threads are enough."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

from numba import config

Result = TypeVar("Result")

# Below this many arithmetic operations, waking a thread costs more than it saves.
_WORTH_A_THREAD = 500_000


def spread(task: Callable[[int, int], Result], count: int, *, cost: float) -> list[Result]:
    """Call `task(first, last)` on slices that cover range(count); return the results in order.

    `cost` is the rough number of operations per item. NUMBA_NUM_THREADS caps the threads.
    A task must not call `spread` itself.
    """
    parts = int(max(1, min(config.NUMBA_NUM_THREADS, count, count * cost // _WORTH_A_THREAD)))
    own, *rest = pairwise(count * part // parts for part in range(parts + 1))
    others = [_pool(os.getpid()).submit(task, *ends) for ends in rest]
    return [task(*own), *(other.result() for other in others)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, as threads do not survive a fork."""
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS, thread_name_prefix="regretless")

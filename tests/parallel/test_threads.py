import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info

from regretless.parallel.threads import serial_blas, spread, summed


def test_nested_work_covers_every_item_once():
    def inner(first, last):
        return [
            part
            for parts in spread(lambda a, b: range(first + a, first + b), last - first, cost=1e9)
            for part in parts
        ]

    assert [item for part in spread(inner, 101, cost=1e9) for item in part] == list(range(101))


def test_the_parts_of_a_sum_add_up():
    assert summed(lambda first, last: sum(range(first, last)), 101, cost=1e9) == 5050


def test_blas_gets_its_threads_back_when_the_last_caller_leaves():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with serial_blas():
        pass
    before, first, second = threads(), serial_blas(), serial_blas()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert set(threads()) == {1}
    assert threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_threads_and_blas_of_its_own():
    script = """
import os, signal, threading
from threadpoolctl import threadpool_info, threadpool_limits
from regretless.parallel.threads import serial_blas, spread
import scipy.linalg

def hold():
    with serial_blas():
        held.set(), threading.Event().wait()

threadpool_limits(2)
held = threading.Event()
threading.Thread(target=hold, daemon=True).start(), held.wait()
assert len(spread(max, 2, cost=1e9)) == 2
if not os.fork():
    signal.alarm(60)
    with serial_blas():
        assert spread(max, 2, cost=1e9) == [1, 2]
    os._exit({pool["num_threads"] for pool in threadpool_info()} != {2})
os._exit(os.wait()[1] != 0)
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)

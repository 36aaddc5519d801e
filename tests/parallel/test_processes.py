import os
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from regretless import InputError
from regretless.parallel.processes import ChildFailed, WorkerProcesses, process_executor


def test_a_worker_keeps_its_state_and_is_replaced_after_a_crash_or_a_timeout():
    calls = []

    def count(act):
        calls.append(act())
        return len(calls)

    with closing(WorkerProcesses(count, timeout=2)) as workers:
        assert [workers(int), workers(int)] == [1, 2]
        with pytest.raises(ZeroDivisionError):
            workers(lambda: 1 / 0)
        assert workers(int) == 3
        with pytest.raises(ChildFailed, match="status 3"):
            workers(lambda: os._exit(3))
        with pytest.raises(ChildFailed, match="timed out"):
            workers(lambda: time.sleep(600))
        assert workers(int) == 1


def test_what_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent"):
        WorkerProcesses(lambda: lock)


def test_leaving_an_executor_ends_its_calls_and_removes_their_files():
    with process_executor(1) as executor:
        folder = Path(executor.submit(tempfile.mkdtemp).result())
        assert executor.submit(os.getpid).result() != os.getpid()
        sleeper = executor.submit(time.sleep, 600)
    assert isinstance(sleeper.exception(), ChildFailed)
    assert not folder.exists()

"""Call a Python function in other processes, so that a hang or a crash costs one trial."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any

import cloudpickle

from regretless.core.errors import InputError
from regretless.tune.running import attempt, worker
from regretless.tune.running.attempt import Failure, Outcome
from regretless.tune.running.children import Children, deadline, ending

_packing = Lock()


class Isolated:
    """Threads may call it at once: each call takes an idle worker, or starts one.

    Workers are fresh interpreters, as a fork would inherit the locks of BLAS, OpenMP and Polars.
    """

    def __init__(self, function: Callable[..., Any], timeout: float | None) -> None:
        try:
            self._function = _packed(function)
        except Exception as error:
            raise InputError(
                f"the objective cannot be sent to another process ({error}); "
                "make what it needs inside it, or give processes=False"
            ) from error
        self._timeout, self._children = timeout, Children()
        self._idle: list[subprocess.Popen[bytes]] | None = []

    def __getstate__(self) -> dict[str, Any]:
        # No one will stop a copy on an executor's worker, so it keeps no process between calls.
        return vars(self) | {"_idle": None}

    def __call__(self, /, **arguments: Any) -> Any:
        child, healthy = None, False
        with suppress(IndexError):
            child = (self._idle or []).pop()
        try:
            if child is None:
                command = [sys.executable, worker.__file__, *map(str, sys.path)]
                child = self._children.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                if error := _exchange(child, self._function).error:
                    raise Failure(error)
            with deadline(child, self._timeout):
                outcome = _exchange(child, cloudpickle.dumps(arguments))
            healthy = True
        except (EOFError, BrokenPipeError):
            assert child is not None
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)
            raise Failure(f"its process {ending(child.returncode or 0)}") from None
        finally:
            if child and healthy and self._idle is not None:
                self._idle.append(child)
            elif child:
                self._discard(child)
        if outcome.error is not None:
            raise Failure(outcome.error)
        return outcome.score

    def _discard(self, child: subprocess.Popen[bytes]) -> None:
        self._children.end(child)
        for pipe in filter(None, (child.stdin, child.stdout)):
            with suppress(OSError):
                pipe.close()

    def stop(self) -> None:
        self._children.stop()
        for child in self._idle or []:
            self._discard(child)


def _packed(function: Callable[..., Any]) -> bytes:
    """`attempt` goes along as code, which spares the worker from importing regretless."""
    with _packing:
        cloudpickle.register_pickle_by_value(attempt)
        try:
            return cloudpickle.dumps(partial(attempt.attempt, function))
        finally:
            cloudpickle.unregister_pickle_by_value(attempt)


def _exchange(child: subprocess.Popen[bytes], request: bytes) -> Outcome:
    assert child.stdin and child.stdout
    pickle.dump(request, child.stdin)
    child.stdin.flush()
    return Outcome(*pickle.load(child.stdout))

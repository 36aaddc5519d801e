"""Call a Python function in other processes, so that a hang or a crash costs one call."""

import operator
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from tempfile import TemporaryDirectory
from threading import Lock
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

from regretless.core.errors import InputError
from regretless.parallel.processes import worker
from regretless.parallel.processes.children import Child, ChildFailed, Children, deadline, ending

Result = TypeVar("Result")

_packing = Lock()


class WorkerProcesses:
    """Processes that each hold a copy of `function`. Calling this object calls one of them.

    Threads may call it at once: each call takes an idle worker, or starts one. A call raises what
    the function raises, or `ChildFailed` if the worker dies or outlasts the `timeout`. Workers are
    fresh interpreters, as a fork would inherit the locks of BLAS, OpenMP and Polars. They keep
    their temporary files in `scratch`, if it is given. The module `as_code` is sent along, which
    spares them from importing its package.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        timeout: float | None = None,
        scratch: str | None = None,
        as_code: ModuleType | None = None,
    ) -> None:
        try:
            with _packing, ExitStack() as stack:
                if as_code:
                    cloudpickle.register_pickle_by_value(as_code)
                    stack.callback(cloudpickle.unregister_pickle_by_value, as_code)
                self._function = cloudpickle.dumps(function)
        except Exception as error:
            raise InputError(
                f"the function cannot be sent to another process ({error}); "
                "let it make what it needs inside itself"
            ) from error
        self._timeout, self._scratch, self._children = timeout, scratch, Children()
        self._idle: list[Child] | None = []

    def __getstate__(self) -> dict[str, object]:
        # No one will close a copy on another machine, so it keeps no process between calls.
        return vars(self) | {"_idle": None}

    def __call__(self, *arguments: object) -> Any:
        child, healthy = None, False
        with suppress(IndexError):
            child = (self._idle or []).pop()
        try:
            if child is None:
                child = self._start()
                if error := _exchange(child, self._function)[1]:
                    raise ChildFailed(f"its process could not load it: {error!r}")
            with deadline(child, self._timeout):
                result, error = _exchange(child, cloudpickle.dumps(arguments))
            healthy = True
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            assert child is not None
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)
            raise ChildFailed(f"its process {ending(child.returncode or 0)}") from None
        finally:
            if child and healthy and self._idle is not None:
                self._idle.append(child)
            elif child:
                self._discard(child)
        if error:
            raise error
        return result

    def close(self) -> None:
        """End all workers, even in the middle of a call."""
        self._children.stop()
        for child in self._idle or []:
            self._discard(child)

    def _start(self) -> Child:
        command = [sys.executable, worker.__file__, *map(str, sys.path)]
        variables = os.environ | {"TMPDIR": self._scratch} if self._scratch else None
        pipe = subprocess.PIPE
        return self._children.start(command, stdin=pipe, stdout=pipe, env=variables)

    def _discard(self, child: Child) -> None:
        self._children.end(child)
        for pipe in filter(None, (child.stdin, child.stdout)):
            with suppress(OSError):
                pipe.close()


class _ProcessExecutor(ThreadPoolExecutor):
    """Each thread waits for one worker process."""

    def __init__(self, count: int, workers: WorkerProcesses) -> None:
        super().__init__(count, "regretless-worker")
        self._workers = workers

    def submit(
        self, function: Callable[..., Result], /, *arguments: object, **keywords: object
    ) -> Future[Result]:
        return super().submit(self._workers, partial(function, *arguments, **keywords))


@contextmanager
def process_executor(count: int) -> Iterator[Executor]:
    """An executor of `count` processes, which end in mid-call when the block is left."""
    with TemporaryDirectory(prefix="regretless-") as scratch:
        workers = WorkerProcesses(operator.call, scratch=scratch)
        with _ProcessExecutor(count, workers) as executor, closing(workers):
            yield executor


def _exchange(child: Child, request: bytes) -> tuple[object, BaseException | None]:
    assert child.stdin and child.stdout
    pickle.dump(request, child.stdin)
    child.stdin.flush()
    return pickle.load(child.stdout)

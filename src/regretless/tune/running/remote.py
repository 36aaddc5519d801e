"""Run trials on a Dask cluster, whose scheduler gives a dead worker's trials to another."""

import logging
import pickle
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import cloudpickle

from regretless.core.errors import InputError
from regretless.parallel.cluster import check_client


class ExecutorGone(InputError):
    """What ran the trials has gone, through no fault of theirs."""

    def __init__(self) -> None:
        super().__init__(
            "the cluster or executor was lost or shut down. Finished trials are kept; "
            "start it again and resume the study"
        )


class Cluster(Executor):
    """The client stays the caller's, and is left open."""

    def __init__(self, client: Any) -> None:
        self._waiting = not check_client(client)
        self._client, self._executor = client, client.get_executor(pure=False)

    def size(self) -> int:
        """The threads of the workers that are there now, or 1 while there are none."""
        try:
            threads = sum(self._client.nthreads().values()) if self._is_up() else None
        except OSError:
            threads = None
        if threads is None:
            raise ExecutorGone
        if not threads and not self._waiting:
            logging.getLogger("regretless").warning("The cluster has no workers; waiting for one")
        self._waiting = not threads
        return max(threads, 1)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """The call goes as bytes: Dask would read a setting that is a tuple as a task of its own,
        and its scheduler would need the objective's modules."""
        try:
            packed = cloudpickle.dumps(partial(function, *args, **kwargs))
        except Exception as error:
            raise InputError(
                f"the objective cannot be sent to the cluster ({error}); "
                "make what it needs inside it"
            ) from error
        try:
            return self._executor.submit(partial(trial, packed))
        except Exception as error:
            if self._is_up():
                raise
            raise ExecutorGone from error

    def _is_up(self) -> bool:
        return bool(self._client.status == "running")


def trial(packed: bytes) -> Any:
    return pickle.loads(packed)()

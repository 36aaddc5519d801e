"""Run work on a Dask cluster. No other module talks to Dask."""

import logging
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import cloudpickle

from regretless.core.errors import InputError
from regretless.core.extras import require

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE, _WORKER_PATIENCE = 5, 30  # seconds
_SENT_WITH_EACH_TASK = 100_000  # bytes; a larger function is sent once, for all its tasks
_TASKS_A_THREAD = 4  # waiting at a time, so that no thread idles and few results pile up


class ClusterLost(InputError):
    """The scheduler has gone, through no fault of the job's."""

    def __init__(self) -> None:
        super().__init__("the Dask scheduler was lost; start it, and run this again")


@contextmanager
def connected(scheduler: str | None) -> "Iterator[Client | None]":
    """A client of the scheduler at this address, or None if there is no address."""
    if scheduler is None:
        yield None
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler!r}; start one with `dask scheduler`, and "
            "give the address that it prints, such as tcp://127.0.0.1:8786"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_PATIENCE)
        except TimeoutError:
            raise InputError(
                f"the Dask scheduler at {scheduler!r} has no worker; start one with "
                f"`dask worker {scheduler}`"
            ) from None
        yield client


class DaskExecutor(futures.Executor):
    """The workers of a Dask client, which stays the caller's and is left open.

    Functions travel as bytes. Dask would otherwise read a tuple among the arguments as a task of
    its own, and its scheduler would need the function's modules. If a worker dies, Dask runs its
    tasks elsewhere. `start` gives Dask's own futures, and dropping one cancels its task.
    """

    def __init__(self, client: "Client") -> None:
        self._dask = require("distributed", "dask")
        if not isinstance(client, self._dask.Client) or client.asynchronous:
            raise InputError(f"client is {client!r:.80}; give a blocking distributed.Client")
        if client.status != "running":
            raise InputError(f"client is {client.status}; connect a new one")
        self._client, self._had_workers = client, True
        self._executor = client.get_executor(pure=False)
        self.threads()

    def threads(self) -> int:
        """How many threads the workers have now, or 1 while there are no workers."""
        count = sum(self._threads_by_worker().values())
        if self._had_workers and not count:
            logging.getLogger("regretless").warning("The cluster has no workers; waiting for one")
        self._had_workers = bool(count)
        return max(count, 1)

    def submit(
        self, function: Callable[..., Result], /, *arguments: object, **keywords: object
    ) -> futures.Future[Result]:
        work = _packed(partial(function, *arguments, **keywords))
        with self._explaining_losses():
            return self._executor.submit(partial(_unpack_and_call, work))

    def in_order(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """As the built-in `map`. Only a few items are sent ahead of the result being read."""
        work, ahead = self._shared(function), _TASKS_A_THREAD * max(self.threads(), 2)
        running: deque[Future] = deque()
        try:
            for item in items:
                running += self.apply(_perform_on_packed, [work], [_packed(item)])
                if len(running) > ahead:
                    yield self.result(running.popleft())
            while running:
                yield self.result(running.popleft())
        finally:
            running.clear()  # a traceback must not keep the work alive
            del work

    def start(
        self,
        function: Callable[..., object],
        tasks: Sequence[Sequence[object]],
        *,
        evenly: bool = False,
    ) -> "list[Future]":
        """Call `function` with each list of arguments, in which a future stands for its result.

        Tasks go to the workers that hold their data or, with `evenly`, to each worker in turn.
        """
        work = self._shared(function) if len(tasks) > 1 else _packed(function)
        name = getattr(getattr(function, "func", function), "__name__", "regretless")
        threads = self._threads_by_worker() if evenly and len(tasks) > 1 else {}
        turns = sorted((k, worker) for worker, count in threads.items() for k in range(count))
        if not turns:
            return self.apply(_perform, [work] * len(tasks), tasks, name=name)
        started: dict[int, Future] = {}
        for first, (_, worker) in enumerate(turns[: len(tasks)]):
            places = range(first, len(tasks), len(turns))
            wish = {"workers": [worker], "allow_other_workers": True}
            own = [tasks[place] for place in places]
            sent = self.apply(_perform, [work] * len(own), own, name=name, **wish)
            started.update(zip(places, sent, strict=True))
        return [started[place] for place in range(len(tasks))]

    def apply(
        self,
        function: Callable[..., object],
        *columns: Sequence[object],
        name: str = "regretless",
        **options: object,
    ) -> "list[Future]":
        """As Dask's `Client.map`, for a small function of ours. Its dashboard shows `name`."""
        batch = uuid4().hex
        keys = [f"{name}-{batch}-{k}" for k in range(len(columns[0]))]
        with warnings.catch_warnings(), self._explaining_losses():
            warnings.filterwarnings("ignore", "Sending large graph")  # a model, and meant
            return self._client.map(function, *columns, key=keys, **options)

    def result(self, future: "Future") -> Any:
        with self._explaining_losses():
            return future.result()

    def first_finished(self, running: "Iterable[Future]") -> "set[Future]":
        """Wait until at least one of these has finished, and return those that have."""
        with self._explaining_losses(), self._client.as_current():
            return self._dask.wait(list(running), return_when="FIRST_COMPLETED").done

    def _shared(self, function: Callable[..., object]) -> "bytes | Future":
        """A large function goes as a task, so that the scheduler can replace a lost copy."""
        work = _packed(function)
        return work if len(work) <= _SENT_WITH_EACH_TASK else self.apply(bytes, [work])[0]

    def _threads_by_worker(self) -> dict[str, int]:
        if self._client.status != "running":
            raise ClusterLost
        with self._explaining_losses():
            return self._client.nthreads()

    @contextmanager
    def _explaining_losses(self) -> Iterator[None]:
        try:
            yield
        except self._dask.KilledWorker as error:
            raise InputError(
                "several Dask workers died on the same part of the job; give each more memory"
            ) from error
        except Exception as error:
            lost = isinstance(error, futures.CancelledError | OSError)
            if lost or self._client.status != "running":
                raise ClusterLost from error
            raise


def _packed(value: object) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(
            f"the work cannot be sent to the cluster ({error}); "
            "let your function make what it needs inside itself"
        ) from error


def _unpack_and_call(work: bytes) -> object:
    return pickle.loads(work)()


def _perform(work: bytes, arguments: list[object]) -> object:
    from regretless.parallel.threads import one_thread  # slow to import, for a command's start

    with one_thread():  # the worker's own threads are the parallelism
        return pickle.loads(work)(*arguments)


def _perform_on_packed(work: bytes, item: bytes) -> object:
    return _perform(work, [pickle.loads(item)])

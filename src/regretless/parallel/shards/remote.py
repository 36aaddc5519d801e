"""A pool on a Dask cluster."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle

from regretless.parallel.cluster import check_client, naming_losses
from regretless.parallel.shards.lazy import Lazy
from regretless.parallel.shards.pools import Function, Held, Pool, Tasks
from regretless.parallel.threads import one_thread

_ADDED_AT_ONCE = 16
_SENT_WITH_EACH_TASK = 100_000  # bytes


class Cluster(Pool):
    """Stores values on Dask's workers, which spill them to disk and rebuild those that are lost."""

    def __init__(self, client: Any) -> None:
        check_client(client)
        self.client = client

    def call(self, function: Function, tasks: Tasks) -> Iterator[Any]:
        return self._results(self._submit(function, tasks))

    def totals(
        self, function: Function, tasks: Tasks, groups: Sequence[int], add: Function
    ) -> dict[int, Any]:
        sums: dict[int, list[Any]] = {}
        for group, future in zip(groups, self._submit(function, tasks), strict=True):
            sums.setdefault(group, []).append(future)
        for group, parts in sums.items():
            while len(parts) > 1:
                firsts = range(0, len(parts), _ADDED_AT_ONCE)
                batches = [parts[first : first + _ADDED_AT_ONCE] for first in firsts]
                parts = self._map(partial(_add_parcels, add), batches)
            sums[group] = parts
        return dict(zip(sums, self._results([last for (last,) in sums.values()]), strict=True))

    def store(self, function: Function, tasks: Tasks, count: int) -> list[list[Held]]:
        # Later passes go to what is stored here, so each fold must be shared out evenly.
        wholes = [w for w in self._submit(function, tasks, spread=True) for _ in range(count)]
        parts = self._map(_take, wholes, [*range(count)] * len(tasks), priority=1)
        return [[*map(Held, parts[at : at + count])] for at in range(0, len(parts), count)]

    def fetch(self, values: Sequence[Held]) -> Iterator[Any]:
        return self._results([value.place for value in values])

    def _submit(self, function: Function, tasks: Tasks, *, spread: bool = False) -> list[Any]:
        """Tasks go to their data, unless they are `spread` over the workers in turn."""
        # As bytes, Dask neither looks inside the work nor encodes it again for each task.
        work: Any = cloudpickle.dumps(function)
        if len(tasks) > 1 and len(work) > _SENT_WITH_EACH_TASK:
            (work,) = self._map(bytes, [work])
        arguments = [[a.place if isinstance(a, Held) else _Parcel(a) for a in t] for t in tasks]
        if not spread or len(tasks) == 1:
            return self._map(_perform, [work] * len(tasks), arguments)
        with naming_losses():
            threads = self.client.nthreads()
        turns = sorted((k, worker) for worker, count in threads.items() for k in range(count))
        futures: list[Any] = [None] * len(tasks)
        for first, (_, worker) in enumerate(turns[: len(tasks)] or [(0, None)]):
            own = slice(first, None, len(turns) or 1)
            wish = {"workers": [worker], "allow_other_workers": True} if worker else {}
            futures[own] = self._map(_perform, [work] * len(arguments[own]), arguments[own], **wish)
        return futures

    def _map(self, function: Function, *arguments: Sequence[Any], **options: Any) -> list[Any]:
        name = uuid4().hex
        keys = [f"regretless-{name}-{k}" for k in range(len(arguments[0]))]
        return self.client.map(function, *arguments, key=keys, **options)

    def _results(self, futures: list[Any]) -> Iterator[Any]:
        try:
            for future in futures:
                with naming_losses():
                    result = future.result()
                yield result.value
        finally:
            futures.clear()  # a traceback must not keep the work alive


class _Parcel:
    """Tells Dask a value's size, from which it decides what to spill and what to move."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _size(self.value)


def _size(value: Any) -> int:
    if isinstance(value, Lazy):  # it answers to any attribute
        return 8
    if isinstance(value, bytes):
        return len(value)
    if hasattr(value, "nbytes"):
        return int(value.nbytes)
    if hasattr(value, "estimated_size"):
        return int(value.estimated_size())
    if is_dataclass(value) or hasattr(value, "indptr"):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(_size, value)) if isinstance(value, list | tuple) else 8


def _perform(work: bytes, arguments: list[_Parcel]) -> _Parcel:
    with one_thread():  # the worker's own threads are the parallelism
        return _Parcel(pickle.loads(work)(*(argument.value for argument in arguments)))


def _take(whole: _Parcel, place: int) -> _Parcel:
    return _Parcel(whole.value[place])


def _add_parcels(add: Function, parcels: list[_Parcel]) -> _Parcel:
    return _Parcel(add(*(parcel.value for parcel in parcels)))

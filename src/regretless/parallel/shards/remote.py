"""A pool on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from regretless.parallel.cluster import DaskExecutor
from regretless.parallel.shards.pools import Held, Pool, Result, Tasks

if TYPE_CHECKING:
    from distributed import Client, Future

_ADDED_AT_ONCE = 16


class Cluster(Pool):
    """Stores values on Dask's workers, which spill them to disk and rebuild those that are lost."""

    def __init__(self, client: "Client") -> None:
        self.client, self._dask = client, DaskExecutor(client)

    def call(self, function: Callable[..., Result], tasks: Tasks) -> Iterator[Result]:
        return self._results(self._start(function, tasks))

    def totals(
        self,
        function: Callable[..., Result],
        tasks: Tasks,
        groups: Sequence[int],
        add: Callable[..., Result],
    ) -> dict[int, Result]:
        sums: dict[int, list[Future]] = {}
        for group, future in zip(groups, self._start(function, tasks), strict=True):
            sums.setdefault(group, []).append(future)
        for group, parts in sums.items():
            while len(parts) > 1:
                firsts = range(0, len(parts), _ADDED_AT_ONCE)
                batches = [parts[first : first + _ADDED_AT_ONCE] for first in firsts]
                parts = self._dask.start(partial(_on_parcels, add), batches)
            sums[group] = parts
        return dict(zip(sums, self._results([last for (last,) in sums.values()]), strict=True))

    def store(
        self, function: Callable[..., Iterable[object]], tasks: Tasks, count: int
    ) -> list[list[Held]]:
        # Later passes go to what is stored here, so each fold must be shared out evenly.
        wholes = [w for w in self._start(function, tasks, evenly=True) for _ in range(count)]
        parts = self._dask.apply(_take, wholes, [*range(count)] * len(tasks), priority=1)
        return [[*map(Held, parts[at : at + count])] for at in range(0, len(parts), count)]

    def fetch(self, values: Sequence[Held]) -> Iterator[Any]:
        return self._results([value.place for value in values])

    def _start(
        self, function: Callable[..., object], tasks: Tasks, *, evenly: bool = False
    ) -> "list[Future]":
        arguments = [[a.place if isinstance(a, Held) else _Parcel(a) for a in t] for t in tasks]
        return self._dask.start(partial(_on_parcels, function), arguments, evenly=evenly)

    def _results(self, futures: "list[Future]") -> Iterator[Any]:
        try:
            for future in futures:
                yield self._dask.result(future).value
        finally:
            futures.clear()  # a traceback must not keep the work alive


class _Parcel:
    """Tells Dask a value's size, from which it decides what to spill and what to move."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _size(self.value)


def _size(value: object) -> int:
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


def _on_parcels(function: Callable[..., object], *parcels: _Parcel) -> _Parcel:
    return _Parcel(function(*(parcel.value for parcel in parcels)))


def _take(whole: _Parcel, place: int) -> _Parcel:
    return _Parcel(whole.value[place])

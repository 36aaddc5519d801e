"""Passes over shards. What comes back is small: a sum, or a summary of each shard."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

from regretless.parallel.shards.lazy import PerShard, Shard
from regretless.parallel.shards.pools import Held, Pool


@dataclass(frozen=True)
class Shared:
    """A part of a sum that is the same in every shard, and so is not added up."""

    value: Any

    def __add__(self, other: "Shared") -> "Shared":
        return self


class Shards:
    """Some shards, in order. Their `labels` say what the caller needs to know of each.

    A `function` is called on each shard with that shard's values of the `arguments`. Shards with no
    `pool` are resident: they stay in memory, and remember the values that they work out.
    """

    def __init__(
        self, pool: Pool | None, shards: Sequence[Any], labels: Sequence[Any], pilot_size: int
    ) -> None:
        self.pool, self.shards, self.labels, self.pilot_size = pool, shards, labels, pilot_size

    def __len__(self) -> int:
        return len(self.shards)

    def select(self, places: Iterable[int]) -> Self:
        chosen = [(self.shards[place], self.labels[place]) for place in places]
        some = copy(self)
        some.shards, some.labels = [pair[0] for pair in chosen], [pair[1] for pair in chosen]
        return some

    @property
    def pilot(self) -> Self:
        """The first few, which fit in memory together. Choices that need no more are made there."""
        return self if len(self) <= self.pilot_size else self.select(range(self.pilot_size))

    def each(self, function: Callable[..., Any], *arguments: PerShard) -> list[Any]:
        if self.pool is None:
            return [function(*shard[list(arguments)]) for shard in self.shards]
        return list(self.pool.call(partial(_apply, function, arguments), self._tasks))

    def sum(self, function: Callable[..., Any], *arguments: PerShard) -> Any:
        """Tuples, lists and dicts add up item by item."""
        return self.sums([0] * len(self), function, *arguments)[0]

    def sums(
        self, groups: Sequence[int], function: Callable[..., Any], *arguments: PerShard
    ) -> dict[int, Any]:
        """A sum for each group of shards, in one pass."""
        if self.pool is None:
            return Pool.add_up(groups, self.each(function, *arguments), add)
        return self.pool.totals(partial(_apply, function, arguments), self._tasks, groups, add)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(shards, *arguments)` in one place, with these shards resident there."""
        if self.pool is None:
            return function(self, *arguments)
        empty = self.select([])
        empty.pool, empty.labels = None, self.labels
        work = partial(_run, function, empty, arguments)
        return next(iter(self.pool.call(work, [tuple(self.shards)])))

    def keep(self, values: list[PerShard], *, in_pilot: list[PerShard]) -> None:
        """Store just these values from now on, so that no later pass works them out again."""
        if self.pool is not None:
            tasks = [(shard, place < self.pilot_size) for place, shard in enumerate(self.shards)]
            stored = self.pool.store(partial(_keep, values, in_pilot), tasks, 1)
            self.shards = [shard for (shard,) in stored]

    @property
    def _tasks(self) -> list[tuple[Held]]:
        return [(shard,) for shard in self.shards]


ALONE = Shards(None, [Shard({})], [None], 1)  # for plain arrays in place of recipes


def add(*parts: Any) -> Any:
    first = parts[0]
    if type(first) in (tuple, list):
        return type(first)(add(*items) for items in zip(*parts, strict=True))
    if type(first) is dict:
        return {key: add(*(part[key] for part in parts)) for key in first}
    return reduce(lambda total, part: total + part, parts)


def _apply(function: Callable[..., Any], arguments: tuple[PerShard, ...], kept: dict) -> Any:
    return function(*Shard(kept)[list(arguments)])


def _run(function: Callable[..., Any], empty: Shards, arguments: tuple, *kept: dict) -> Any:
    resident = copy(empty)
    resident.shards = [Shard(values) for values in kept]
    return function(resident, *arguments)


def _keep(values: list, in_pilot: list, kept: dict, is_pilot: bool) -> list[dict]:
    return [Shard(kept).only(values + in_pilot * is_pilot)]

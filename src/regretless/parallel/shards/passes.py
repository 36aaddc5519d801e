"""Passes over shards. What comes back is small: a sum, or a summary of each shard."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from regretless.parallel.shards.pools import Held, Pool

Shard = TypeVar("Shard")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Shards(Generic[Shard]):
    """Some shards, in order, each of which belongs to a group.

    Shards with no `pool` are resident: a pass gets the very objects, so they can cache what they
    work out. Otherwise the pool holds them, and each pass gets a shallow copy.
    """

    def __init__(
        self, pool: Pool | None, shards: Sequence[Shard | Held], groups: Sequence[int]
    ) -> None:
        self.pool, self.groups = pool, groups
        self.shards: Sequence[Any] = shards

    def __len__(self) -> int:
        return len(self.shards)

    def each(
        self,
        function: Callable[Concatenate[Shard, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> list[Result]:
        """Return `function(shard, *arguments)` for each shard."""
        if self.pool is None:
            return [function(shard, *arguments, **options) for shard in self.shards]
        return list(self.pool.call(partial(_apply, function, arguments, options), self._tasks))

    def sum(
        self,
        function: Callable[Concatenate[Shard, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Return the sum of what `each` would give; see `add`."""
        return self._totals([0] * len(self), partial(_call, function, arguments, options))[0]

    def sum_by_group(
        self,
        function: Callable[Concatenate[Shard, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> dict[int, Result]:
        """As `sum`, for each group, in one pass."""
        return self._totals(self.groups, partial(_call, function, arguments, options))

    def run(
        self,
        function: Callable[Concatenate[Self, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Return `function(shards, *arguments)`, worked out where these shards are resident."""
        if self.pool is None:
            return function(self, *arguments, **options)
        work = partial(_run, partial(_call, function, arguments, options), self._emptied())
        return next(iter(self.pool.call(work, [tuple(self.shards)])))

    def stored(
        self, function: Callable[[Shard], tuple[Shard, Result]], places: Iterable[int]
    ) -> tuple[list[Shard | Held], list[Result]]:
        """For the shards at these places, keep a new shard in the same way, and fetch a summary."""
        if self.pool is None:
            pairs = [function(self.shards[place]) for place in places]
            return [shard for shard, _ in pairs], [summary for _, summary in pairs]
        tasks = [(self.shards[place],) for place in places]
        held = self.pool.store(partial(_apply, function, (), {}), tasks, 2)
        return [pair[0] for pair in held], list(self.pool.fetch([pair[1] for pair in held]))

    def _emptied(self) -> Self:
        """A copy that refers to no pool, and so can be sent to a worker."""
        empty = copy(self)
        empty.pool, empty.shards = None, []
        return empty

    def _totals(self, groups: Sequence[int], work: Callable[[Shard], Result]) -> dict[int, Result]:
        if self.pool is None:
            return Pool.add_up(groups, map(work, self.shards), add)
        return self.pool.totals(partial(_apply, work, (), {}), self._tasks, groups, add)

    @property
    def _tasks(self) -> list[tuple[Held]]:
        return [(shard,) for shard in self.shards]


def add(*parts: Result) -> Result:
    """Add numbers or arrays. Lists and tuples, named ones too, add up item by item."""
    first: Any = parts[0]
    if isinstance(first, tuple | list):
        items = [add(*items) for items in zip(*parts, strict=True)]
        rebuild: Callable[[list], Any] = getattr(first, "_make", type(first))
        return rebuild(items)
    return reduce(lambda total, part: total + part, parts[1:], first)


def others(sums: dict[int, Result], group: int) -> Result:
    """The total of the sums of all groups but one."""
    return add(*(part for key, part in sums.items() if key != group))


def _call(
    function: Callable[..., Result], arguments: tuple, options: dict, shard: object
) -> Result:
    return function(shard, *arguments, **options)


def _apply(
    function: Callable[..., Result], arguments: tuple, options: dict, shard: object
) -> Result:
    return function(copy(shard), *arguments, **options)


def _run(work: Callable[[Shards], Result], empty: Shards, *shards: object) -> Result:
    resident = copy(empty)
    resident.shards = [copy(shard) for shard in shards]
    return work(resident)

"""Values that each shard has its own of, held as the recipe that makes them.

A recipe is small, so it can be sent to where the shard is. It is worked out anew in each pass,
unless the shard stays in memory between passes.
"""

import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias
from uuid import uuid4
from weakref import WeakKeyDictionary

PerShard: TypeAlias = Any  # a `Lazy`, or a plain value that serves every shard


def _forward(function: Callable[..., Any]) -> Callable[..., "Lazy"]:
    return lambda *arguments: Lazy(function, arguments)


def _backward(function: Callable[..., Any]) -> Callable[..., "Lazy"]:
    return lambda one, other: Lazy(function, (other, one))


class Lazy:
    """`function(*arguments)`. Arithmetic, attributes, items and calls give further recipes."""

    __array_ufunc__ = __iter__ = None

    def __init__(self, function: Any, arguments: tuple[Any, ...], key: Hashable = None) -> None:
        self._function, self._arguments, self._key = function, arguments, key or uuid4().int

    def __getattr__(self, name: str) -> "Lazy":
        if name.startswith("_"):
            raise AttributeError(name)
        return Lazy(getattr, (self, name))

    def __bool__(self) -> bool:
        raise TypeError("each shard has its own value; reduce it with a pass")

    __call__, __getitem__ = _forward(operator.call), _forward(operator.getitem)
    __add__, __radd__ = _forward(operator.add), _backward(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _backward(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _backward(operator.mul)
    __truediv__ = _forward(operator.truediv)


def lazy(function: Callable[..., Any], *arguments: Any) -> PerShard:
    """The call as a recipe; or its result, if no argument depends on the shard."""
    if any(isinstance(argument, Lazy) for argument in arguments):
        return Lazy(function, arguments)
    return function(*arguments)


def named(name: str) -> PerShard:
    """What each shard was given under this name."""
    return Lazy(None, (), name)


class Shard:
    """The values that it `kept`, and what follows from them while their recipes are in use."""

    def __init__(self, kept: dict[Hashable, Any]) -> None:
        self.kept = kept
        self._known: WeakKeyDictionary[Lazy, Any] = WeakKeyDictionary()

    def __getitem__(self, value: PerShard) -> Any:
        if type(value) is list:
            return [self[item] for item in value]
        if not isinstance(value, Lazy):
            return value
        if value._key in self.kept or value._function is None:
            return self.kept[value._key]
        if value not in self._known:
            self._known[value] = value._function(*self[list(value._arguments)])
        return self._known[value]

    def only(self, values: list[PerShard]) -> dict[Hashable, Any]:
        """What a shard must keep to have these values."""
        return {value._key: self[value] for value in values if isinstance(value, Lazy)}

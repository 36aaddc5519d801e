"""A few named numbers that Python and kernels both read and write."""

from typing import Any, ClassVar, Self

import numpy as np

_Void: Any = np.void  # NumPy lets records have subclasses, though its type stubs do not


class Struct(_Void):
    """A NumPy record, declared by annotations of `float`, `int` or `bool`. Fields start at zero.

    A kernel takes it by reference. That costs 4 µs a call, so a call that handles a single step
    passes `struct.base` instead, which is an array with the struct as its one element.

    >>> class Count(Struct):
    ...     steps: int
    ...     total: float
    >>> count = Count(steps=2)
    >>> count.total += 0.5
    >>> count.as_dict()
    {'steps': 2, 'total': 0.5}
    """

    _DTYPE: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        cls._DTYPE = np.dtype((cls, np.dtype(list(cls.__annotations__.items()), align=True)))
        for name in cls.__annotations__:
            setattr(cls, name, _field(name))

    def __new__(cls, **values: float) -> Self:
        struct = np.zeros(1, cls._DTYPE)[0]
        for name, value in values.items():
            struct[name] = value
        return struct

    def __init__(self, **values: float) -> None:
        pass

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuilt, (type(self), self.as_dict())

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return type(self)(**self.as_dict())

    def as_dict(self) -> dict[str, float]:
        """Return the values as Python numbers, by name."""
        return dict(zip(type(self).__annotations__, self.item(), strict=True))


def _field(name: str) -> property:
    return property(lambda struct: struct[name], lambda struct, new: struct.__setitem__(name, new))


def _rebuilt(cls: type[Struct], values: dict[str, float]) -> Struct:
    return cls(**values)

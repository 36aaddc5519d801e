"""The types in which a class declares what it saves. `regretless.core.storage` shows their use.

Wherever a type is asked for, it may be one of the classes below or a Python type: `int`, `float`,
`str`, `bool`, `None`, a stored class, and `list[...]`, `tuple[...]`, `dict[...]` and `A | B` of
these. A plain `float` may be NaN or infinite.

An axis is a fixed size, None for any size, or a name. A name stands for the same size throughout
one object, and "name+1" for one more than that.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import DTypeLike

from regretless.core.checks import Check

Axis = int | str | None
Sizes = dict[str, int]
Schema = dict[str, object]  # from each name in the file to a type or a `Field`
State = dict[str, Any]  # from each name in the file to its value


class SchemaError(ValueError):
    """A part of a saved object is not what its class declares."""


def expect(holds: object, part: str) -> None:
    """Refuse a loaded object unless `holds`. This is for relations that no type can state."""
    if not holds:
        raise SchemaError(f"{part} does not fit the rest")


class Type:
    """How one kind of value goes into a file, and what it must satisfy when it comes back."""

    def write(self, value: Any) -> object:
        """Return the value as arrays, numbers, text, stored objects and containers of these."""
        return value

    def read(self, saved: Any, sizes: Sizes) -> object:
        """Check what `write` gave, note the sizes of its named axes, and return the value."""
        raise NotImplementedError


@dataclass(frozen=True)
class Number(Type):
    """An `int` or a `float` from `least` to `most`. It is never NaN, and by default finite."""

    kind: type[int] | type[float] = float
    least: float = -math.inf
    most: float = math.inf
    finite: bool = True

    def read(self, saved: Any, sizes: Sizes) -> object:
        number: Any = _Instance(self.kind).read(saved, sizes)
        expect(self.least <= number <= self.most, repr(number))
        expect(not self.finite or abs(number) < math.inf, repr(number))
        return number


COUNT = Number(int, 0, 2**62)


@dataclass(frozen=True)
class Size(Type):
    """A whole number that is the size of a named axis."""

    axis: str
    least: int = 0

    def read(self, saved: Any, sizes: Sizes) -> object:
        size: Any = Number(int, self.least, 2**62).read(saved, sizes)
        _match((size,), (self.axis,), sizes)
        return size


@dataclass(frozen=True)
class Checked(Type):
    """Whatever passes one of the checks of `regretless.core.checks`."""

    check: Check

    def read(self, saved: Any, sizes: Sizes) -> object:
        return self.check("it", saved)


class Array(Type):
    """A NumPy array of this dtype and shape, which comes back in C order.

    `dtype` may be `np.floating` or `np.integer`, for any width. An array of records is saved field
    by field under the fields' names, so their order and padding are free to change.

    finite: whether NaN and infinities are refused.
    least, most: limits on the values.
    below: an axis, declared earlier, into which the values index. `least` is then 0 by default.
    empty: whether the array may have no elements.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        *shape: Axis,
        finite: bool = True,
        least: float | None = None,
        most: float | None = None,
        below: str | None = None,
        empty: bool = True,
    ) -> None:
        self.dtype: Any = dtype if dtype is np.floating or dtype is np.integer else np.dtype(dtype)
        self.shape, self.finite, self.below, self.empty = shape, finite, below, empty
        self.least, self.most = 0 if below and least is None else least, most
        self._fields = self.dtype.names if isinstance(self.dtype, np.dtype) else None

    def write(self, value: Any) -> object:
        return {name: np.asarray(value[name]) for name in self._fields} if self._fields else value

    def read(self, saved: Any, sizes: Sizes) -> object:
        if not self._fields:
            return self._read_numbers(saved, self.dtype, self.shape, sizes)
        _expect_names(saved, set(self._fields))
        records = np.zeros(np.shape(saved[self._fields[0]])[: len(self.shape)], self.dtype)
        _match(records.shape, self.shape, sizes)
        for name in self._fields:
            column = records[name]
            column[...] = self._read_numbers(saved[name], column.dtype, column.shape, sizes)
        return records

    def _read_numbers(
        self, array: Any, dtype: DTypeLike, shape: tuple[Axis, ...], sizes: Sizes
    ) -> np.ndarray:
        expect(isinstance(array, np.ndarray), f"a {type(array).__name__} for an array")
        expect(np.issubdtype(array.dtype, dtype), f"an array of {array.dtype}")
        _match(array.shape, shape, sizes)
        expect(array.size or self.empty, "an empty array")
        most = sizes[self.below] - 1 if self.below else self.most
        expect(not self.finite or np.isfinite(array).all(), "a value that is not finite")
        expect(self.least is None or (array >= self.least).all(), f"a value below {self.least}")
        expect(most is None or (array <= most).all(), f"a value above {most}")
        return np.asarray(array, order="C")


@dataclass(frozen=True)
class SparseMatrix(Type):
    """A SciPy `csr_array` of finite floats, whose indices are sure to be in range."""

    rows: Axis = None
    columns: Axis = None

    def write(self, value: Any) -> object:
        parts = {name: getattr(value, name) for name in ("data", "indices", "indptr")}
        return parts | {"columns": value.shape[1]}

    def read(self, saved: Any, sizes: Sizes) -> object:
        from scipy import sparse  # slow to import

        parts = Record(
            {
                "columns": Size("columns"),
                "data": Array(np.floating, "entries"),
                "indices": Array(np.integer, "entries", below="columns"),
                "indptr": Array(np.integer, None, empty=False),
            }
        )
        columns, data, indices, indptr = parts.read(saved, {}).values()
        expect(indptr[0] == 0 and indptr[-1] == len(data), "the rows' ends")
        expect((indptr[:-1] <= indptr[1:]).all(), "the rows' ends")
        shape = len(indptr) - 1, columns
        _match(shape, (self.rows, self.columns), sizes)
        return sparse.csr_array((data, indices, indptr), shape=shape)


@dataclass(frozen=True)
class ListOf(Type):
    """A list of values of one type. With `make=tuple` it comes back as a tuple."""

    item: object
    length: Axis = None
    make: type = list

    def write(self, value: Any) -> object:
        return self.make(map(as_type(self.item).write, value))

    def read(self, saved: Any, sizes: Sizes) -> object:
        expect(isinstance(saved, list | tuple), f"a {type(saved).__name__} for a list")
        _match((len(saved),), (self.length,), sizes)
        item = as_type(self.item)
        return self.make(item.read(part, sizes) for part in saved)


@dataclass(frozen=True)
class Labels(Type):
    """A list or tuple of distinct labels, which are all text or all numbers."""

    length: Axis = None
    of_column: bool = False  # then they have one type, and whole numbers fit in 64 bits

    def read(self, saved: Any, sizes: Sizes) -> object:
        expect(isinstance(saved, list | tuple) and len(set(saved)) == len(saved), "a label")
        _match((len(saved),), (self.length,), sizes)
        numbers = (isinstance(label, int | float) and not math.isnan(label) for label in saved)
        expect(all(isinstance(label, str) for label in saved) or all(numbers), "a label")
        if self.of_column:
            expect(len(set(map(type, saved))) <= 1, "a label")
            expect(all(abs(label) < 2**64 for label in saved if type(label) is int), "a label")
        return saved


@dataclass(frozen=True)
class Maybe(Type):
    """A value of this type, or None."""

    present: object

    def write(self, value: Any) -> object:
        return None if value is None else as_type(self.present).write(value)

    def read(self, saved: Any, sizes: Sizes) -> object:
        return None if saved is None else as_type(self.present).read(saved, sizes)


class OneOf(Type):
    """The first of these types that fits. Each must be one that is written as it is."""

    def __init__(self, *choices: object) -> None:
        self.choices = [as_type(choice) for choice in choices]

    def read(self, saved: Any, sizes: Sizes) -> object:
        for choice in self.choices[:-1]:
            try:
                value = choice.read(saved, attempt := dict(sizes))
            except ValueError:
                continue
            sizes.update(attempt)
            return value
        return self.choices[-1].read(saved, sizes)


@dataclass(frozen=True)
class Field:
    """A type, and the attribute that holds the value if that differs from its name in the file."""

    attribute: str
    type: object
    fitted: bool = False


def once_fitted(**types: object) -> Schema:
    """Fields that are either all there or all absent. `weights` is the attribute `weights_`."""
    return {
        name: replace(kind if isinstance(kind, Field) else Field(f"{name}_", kind), fitted=True)
        for name, kind in types.items()
    }


class Record(Type):
    """A group of named fields, which shares its axes with the object that holds it.

    The value is a dict with the file's names for keys. With `make`, such as a NamedTuple or a
    dataclass, it is an object with the fields' attributes.
    """

    def __init__(
        self, schema: Mapping[str, object], make: Callable[..., object] | None = None
    ) -> None:
        self.fields = {
            name: kind if isinstance(kind, Field) else Field(name, kind)
            for name, kind in schema.items()
        }
        self.make = make
        self._types = {name: as_type(field.type) for name, field in self.fields.items()}

    def state_of(self, owner: object) -> State:
        """Collect the fields' values from the attributes of `owner`."""
        return {
            name: getattr(owner, field.attribute)
            for name, field in self.fields.items()
            if not field.fitted or hasattr(owner, field.attribute)
        }

    def write(self, value: Any) -> State:
        state = self.state_of(value) if self.make else value
        return {name: self._types[name].write(part) for name, part in state.items()}

    def read(self, saved: Any, sizes: Sizes) -> Any:
        always = {name for name, field in self.fields.items() if not field.fitted}
        if not (isinstance(saved, dict) and saved.keys() == always):
            _expect_names(saved, set(self.fields))
        state = {}
        for name in filter(saved.__contains__, self.fields):
            try:
                state[name] = self._types[name].read(saved[name], sizes)
            except ValueError as error:
                raise SchemaError(f"{name}: {error}") from error
        if self.make is None:
            return state
        return self.make(**{self.fields[name].attribute: part for name, part in state.items()})


def as_type(declared: Any) -> Type:
    """Turn a Python type into the `Type` that checks it."""
    origin, parts = get_origin(declared), get_args(declared)
    if isinstance(declared, Type):
        return declared
    if origin is UnionType:
        return OneOf(*parts)
    if origin is list or (origin is tuple and parts[-1] is Ellipsis):
        return ListOf(parts[0], make=origin)
    if origin is tuple:
        return _Tuple(parts)
    if origin is dict:
        return _Dict(ListOf(_Tuple(parts)))
    if declared is None or isinstance(declared, type):
        return _Instance(declared or NoneType)
    raise TypeError(f"{declared!r} is not a type that a schema can hold")


@dataclass(frozen=True)
class _Instance(Type):
    cls: type

    def read(self, saved: Any, sizes: Sizes) -> object:
        value = saved.item() if isinstance(saved, np.generic) else saved
        if self.cls is float and type(value) is int:
            return float(value)
        if not isinstance(value, self.cls):
            raise SchemaError(f"{value!r:.60} is not of type {self.cls.__name__}")
        return value


class _Tuple(Type):
    def __init__(self, parts: tuple[object, ...]) -> None:
        self.parts = [as_type(part) for part in parts]

    def write(self, value: Any) -> object:
        return tuple(kind.write(part) for kind, part in zip(self.parts, value, strict=True))

    def read(self, saved: Any, sizes: Sizes) -> object:
        expect(isinstance(saved, list | tuple) and len(saved) == len(self.parts), "a tuple")
        return tuple(kind.read(part, sizes) for kind, part in zip(self.parts, saved, strict=True))


@dataclass(frozen=True)
class _Dict(Type):
    pairs: Any

    def write(self, value: Any) -> object:
        return dict(self.pairs.write(value.items()))

    def read(self, saved: Any, sizes: Sizes) -> object:
        expect(isinstance(saved, dict), f"a {type(saved).__name__} for a dict")
        return dict(self.pairs.read(list(saved.items()), sizes))


def _expect_names(saved: object, names: set[str]) -> None:
    if not isinstance(saved, dict):
        raise SchemaError(f"{saved!r:.60} is not a group of fields")
    if odd := saved.keys() ^ names:
        raise SchemaError(f"fields are missing or unknown: {', '.join(sorted(map(str, odd)))}")


def _match(shape: tuple[int, ...], axes: tuple[Axis, ...], sizes: Sizes) -> None:
    fits = len(shape) == len(axes)
    for size, axis in zip(shape, axes, strict=False):
        if isinstance(axis, str):
            name, _, more = axis.partition("+")
            own = size - int(more or 0)
            fits &= 0 <= own == sizes.setdefault(name, own)
        else:
            fits &= axis in (None, size)
    expect(fits, f"the shape {shape}")

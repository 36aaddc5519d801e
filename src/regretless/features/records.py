"""Plain dicts as hashed rows, without Polars. A flat dict gets the columns of `hash_table`."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from math import hypot
from numbers import Real
from operator import itemgetter
from struct import Struct
from typing import TypeGuard

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.rows import Csr
from regretless.rows.hashing import START, column_of, fold

Record = Mapping[str, object]
_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # values, columns, and the rows' bounds

LARGEST = 1e50
DEEPEST = 32
_LEAST, _LARGEST_WHOLE = -LARGEST, 2**53  # for quick comparisons within a type
_REMEMBERED, _LONGEST_REMEMBERED = 2**16, 100  # labels, and characters in one
_MANY, _NUMBERS = 8, frozenset((int, float))


class RecordHasher:
    """Hashes dicts into `width` columns, and remembers the columns of the names that it has met.

    | value | entry |
    | a number | that number, in the column of the name |
    | text, true or false | 1, in the column of "name=text" |
    | None or NaN | 1, in the column of "name=" |
    | a dict | its fields, named "name.field" |
    | a list | each text as a tag, "name=text"; number i as "name.i"; each dict as above |
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self._numbers: dict[str, int] = {}
        self._labels: dict[str, dict[str, int]] = {}
        self._others: dict[tuple[str, type, object], tuple[int, float]] = {}
        self._remembered = 0

    def row(self, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """The rising columns of one dict, and its values in them, of which none is zero."""
        columns: list[int] = []
        values: list[float] = []
        self._add_record(record, columns, values)
        data, indices = _arrays(values, columns)
        size = _tidy_row(data, indices, 0, len(columns), 0)
        return (indices, data) if size == len(columns) else (indices[:size], data[:size])

    def rows(self, records: Sequence[Record]) -> Csr:
        """The `row` of each dict."""
        data, indices, indptr = self._by_field(records) or self._by_record(records)
        size, shape = _tidy(data, indices, indptr), (len(records), self.width)
        return Csr(data[:size], indices[:size], indptr.view(np.uint64), shape)

    def _by_record(self, records: Sequence[Record]) -> _Entries:
        columns: list[int] = []
        values: list[float] = []
        ends = [0]
        for record in records:
            self._add_record(record, columns, values)
            ends.append(len(columns))
        return *_arrays(values, columns), np.array(ends, np.int64)

    def _by_field(self, records: Sequence[Record]) -> _Entries | None:
        """A third quicker, where all dicts have the same fields of known labels or numbers."""
        count, width = len(records), len(records[0]) if records else 0
        if count < _MANY or width < 2 or sum(map(len, records)) != count * width:
            return None
        columns: list[int] = [0] * (count * width)
        values: list[float] = [1.0] * (count * width)
        try:
            fields = zip(*map(itemgetter(*records[0]), records), strict=True)
            for place, (name, cells) in enumerate(zip(records[0], fields, strict=True)):
                if type(cells[0]) is str:
                    columns[place::width] = itemgetter(*cells)(self._labels[name])
                elif _NUMBERS.issuperset(map(type, cells)) and hypot(*cells) <= LARGEST:
                    columns[place::width] = [self._numbers[name]] * count
                    values[place::width] = cells
                else:
                    return None
        except (KeyError, TypeError, OverflowError):
            return None
        return *_arrays(values, columns), np.arange(0, len(columns) + 1, width)

    def _add_fields(
        self,
        record: Record,
        columns: list[int],
        values: list[float],
        prefix: str = "",
        depth: int = 0,
    ) -> None:
        numbers, labels = self._numbers, self._labels
        for name, value in record.items():
            if prefix:
                name = f"{prefix}{name}"
            try:
                if type(value) is str:
                    columns.append(labels[name][value])
                    values.append(1.0)
                    continue
                if (type(value) is float and _LEAST <= value <= LARGEST) or (
                    type(value) is int and abs(value) < _LARGEST_WHOLE
                ):
                    columns.append(numbers[name])
                    values.append(value)
                    continue
            except KeyError:
                pass
            self._add_value(str(name), value, columns, values, depth)

    _add_record: Callable[..., None] = _add_fields  # for a whole dict, which a subclass may rewrite

    def _add_value(
        self, name: str, value: object, columns: list[int], values: list[float], depth: int
    ) -> None:
        """The slower route, for what is nested, missing, or met for the first time."""
        if depth > DEEPEST:
            raise InputError(f"field {name!r:.80} is nested over {DEEPEST} deep; flatten it")
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if value is None or type(value) is str or isinstance(value, int | float):
            known = self._others.get((name, type(value), value))
            column, number = known or self._entry(name, value)
        elif isinstance(value, list | tuple | set | frozenset):
            tags = self._labels.get(name, {})
            for place, part in enumerate(() if self._ignores(name) else value):
                if type(part) is str and part in tags:
                    columns.append(tags[part])
                    values.append(1.0)
                else:
                    is_tag = isinstance(part, str | bool | Mapping)
                    self._add_value(
                        name if is_tag else f"{name}.{place}", part, columns, values, depth + 1
                    )
            return
        elif isinstance(value, Mapping):
            if not self._ignores(name):
                self._add_fields(value, columns, values, f"{name}.", depth + 1)
            return
        else:
            column, number = self._entry(name, _plain(name, value))
        columns.append(column)
        values.append(number)

    def _ignores(self, name: str) -> bool:
        return False

    def _read(self, name: str, value: str | float | None) -> str | float | None:
        """A single value as a label, as a number, or as None if it is missing."""
        return str(value).lower() if isinstance(value, bool) else value

    def _entry(self, name: str, value: str | float | None) -> tuple[int, float]:
        """The column and number of a single value, which are remembered for next time."""
        if self._ignores(name):
            return 0, 0.0
        is_nan = isinstance(value, float) and np.isnan(value)
        read = self._read(name, None if is_nan else value)
        self._remembered = (self._remembered + 1) % _REMEMBERED
        if not self._remembered:
            for known in (self._labels, self._numbers, self._others):
                known.clear()
        is_short = len(name) + len(read if isinstance(read, str) else "") < _LONGEST_REMEMBERED
        if read is None or isinstance(read, str):
            entry = column_named(f"{name}={read or ''}", self.width), 1.0
        elif abs(read) <= LARGEST:
            entry = column_named(name, self.width), float(read)
        else:
            raise InputError(
                f"field {name!r:.80} is not a finite number within ±{LARGEST:g}; correct it, "
                "or give None if it is missing"
            )
        if is_short and not is_nan:
            if read is value and not isinstance(value, str | None):
                self._numbers[name] = entry[0]
            elif isinstance(value, str) and isinstance(read, str):
                self._labels.setdefault(name, {})[value] = entry[0]
            else:
                self._others[name, type(value), value] = entry
        return entry


def _arrays(values: list[float], columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Packing takes a third of the time that NumPy takes to read a list."""
    data, indices = np.empty(len(values)), np.empty(len(values), np.uint32)
    pack_values, pack_columns = _packers(len(values))
    pack_values(data, 0, *values)
    pack_columns(indices, 0, *columns)
    return data, indices


@lru_cache(maxsize=1024)
def _packers(count: int) -> tuple[Callable[..., None], Callable[..., None]]:
    return Struct(f"{count}d").pack_into, Struct(f"{count}I").pack_into


def is_records(table: object) -> TypeGuard[Sequence[Record]]:
    """Whether this is a list of dicts."""
    return isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table)


def _plain(name: str, value: object) -> str | float:
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, str) or hasattr(value, "isoformat"):  # a date or time
        return str.__str__(value) if isinstance(value, str) else str(value)
    raise InputError(
        f"field {name!r:.80} is a {type(value).__name__}; give text, a number, a list or a dict"
    )


def column_named(name: str, width: int) -> int:
    """The column of a name."""
    return _column(np.frombuffer(name.encode(errors="surrogatepass"), np.uint8), width)


@kernel(allocates=False)
def _column(text: np.ndarray, width: int) -> int:
    state = START
    for place in range(len(text)):
        state = fold(state, text[place])
    return int(column_of(state, width))


@kernel(allocates=False)
def _tidy(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> int:
    size = first = indptr[0]
    for i in range(1, len(indptr)):
        size = _tidy_row(data, indices, first, indptr[i], size)
        indptr[i], first = size, indptr[i]
    return size


@kernel(allocates=False)
def _tidy_row(data: np.ndarray, indices: np.ndarray, first: int, last: int, size: int) -> int:
    """Sort some entries by Shell's method, add up their repeats and drop their zeros.

    What remains is moved up to follow the first `size` entries. Return where it ends.
    """
    gap = (last - first) // 8 | 1
    while gap:
        for k in range(first + gap, last):
            column, value, place = indices[k], data[k], k
            while place - gap >= first and indices[place - gap] > column:
                indices[place], data[place] = indices[place - gap], data[place - gap]
                place -= gap
            indices[place], data[place] = column, value
        gap = gap // 3 | 1 if gap > 1 else 0
    total = 0.0
    for k in range(first, last):
        total += data[k]
        if k + 1 == last or indices[k + 1] != indices[k]:
            indices[size], data[size] = indices[k], total
            size, total = size + (total != 0), 0.0
    return size

"""One row on its own, for calls that handle a single step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import by_class, kernel
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.rows.ops import dot
from regretless.rows.storages import Csr, Dense, Matrix, Rows, as_floats

_CSR = (sparse.csr_array, sparse.csr_matrix)
_DOUBLE = np.dtype(np.float64)
_INDICES = (np.dtype(np.int64), np.dtype(np.int32))
_NO_VALUES = np.zeros(0)
_LONGEST_SORT = 512


class Ones(NamedTuple):
    """A row of `width` zeros with ones at `columns`; far cheaper to make than a sparse matrix."""

    columns: Sequence[int] | np.ndarray
    width: int


Row = Matrix | Ones  # one state's features, as a user gives them
BareRow = np.ndarray | tuple[np.ndarray, np.ndarray]  # a vector, or columns and their values


def as_one_row(row: Row, name: str) -> Matrix:
    """A vector, `Ones` or a matrix of one row, as a matrix of one row."""
    if isinstance(row, Ones):
        columns, width = np.asarray(row.columns), check_count("width", row.width, least=1)
        if columns.ndim != 1 or (len(columns) and columns.dtype.kind not in "iu"):
            raise InputError(f"{name} has columns {row.columns!r}; give a list of whole numbers")
        parts = (np.ones(len(columns)), columns.astype(np.int64), [0, len(columns)])
        return sparse.csr_array(parts, shape=(1, width))
    matrix: Any = row if sparse.issparse(row) else as_floats(row, name)
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, matrix.shape[0]))
    if matrix.ndim != 2 or matrix.shape[0] != 1:
        raise InputError(f"{name} has shape {matrix.shape}; give the features of one state")
    return matrix


def quick_row(row: Any, width: int) -> BareRow | None:
    """Return a row in the form that `single_row` takes, or None if it needs the general way.

    The arrays have the usual dtypes and layout, as any other would have each kernel compiled again.
    """
    kind = type(row)
    if kind is np.ndarray and row.dtype is _DOUBLE and row.flags.carray:
        return row if row.ndim == 1 else None
    if kind is Ones:
        columns = np.asarray(row.columns)
        usable = row.width == width and columns.ndim == 1 and columns.dtype.kind in "iu"
        return (_plain(columns, _INDICES), _NO_VALUES) if usable else None
    if kind in _CSR:
        usable = row.shape in ((1, width), (width,)) and row.data.dtype.kind in "fiub"
        if not (usable and len(row.indices) == len(row.data) == row.indptr[-1]):
            return None
        return _plain(row.indices, _INDICES), _plain(row.data, (_DOUBLE,))
    try:
        vector = np.asarray(row.to_numpy() if hasattr(kind, "to_numpy") else row)
    except (TypeError, ValueError):
        return None
    return vector.astype(_DOUBLE) if vector.ndim == 1 and vector.dtype.kind in "fiub" else None


def _plain(array: np.ndarray, dtypes: tuple[np.dtype, ...]) -> np.ndarray:
    return array if array.dtype in dtypes and array.flags.carray else array.astype(dtypes[0])


def values_of(row: Row, table: np.ndarray, count: int) -> np.ndarray | None:
    """One state times the first `count` rows of `table`; None if it needs the general way."""
    bare, values = quick_row(row, table.shape[1]), np.empty(count)
    return values if bare is not None and _products(bare, table, values) else None


def _dense_row(row: np.ndarray, width: int) -> tuple[Dense, bool]:
    poison = 0.0
    for j in range(len(row)):
        poison += row[j] * 0.0
    return Dense(row[np.newaxis]), len(row) == width and poison == 0


def _sparse_row(row: tuple[np.ndarray, np.ndarray], width: int) -> tuple[Csr, bool]:
    return _merged(row[0], row[1], width)


@by_class(lambda kind, _: _dense_row if kind is np.ndarray else _sparse_row)
def single_row(row: BareRow, width: int) -> tuple[Rows, bool]:
    """Inside a kernel: a vector or (columns, values) as rows, and whether it is fit for use.

    Empty `values` stand for ones. Columns may come in any order, and repeats add up.
    """
    raise TypeError("single_row works only inside a kernel")


@kernel
def _products(row: BareRow, table: np.ndarray, values: np.ndarray) -> bool:
    rows, usable = single_row(row, table.shape[1])
    usable &= len(values) <= len(table)
    for k in range(len(values) if usable else 0):
        values[k] = dot(rows, 0, table[k])
    return usable


@kernel
def _merged(columns: np.ndarray, values: np.ndarray, width: int) -> tuple[Csr, bool]:
    count, used = len(columns), 0
    space = np.empty(2 * count + 2, np.uint64)  # an allocation costs as much as the sort
    indptr, data = space[:2], space[2 : count + 2].view(np.float64)
    indices = space[count + 2 :].view(np.uint32)
    fit = count <= _LONGEST_SORT and (len(values) == 0 or len(values) == count)
    for k in range(count if fit else 0):
        column, value = columns[k], values[k] if len(values) else 1.0
        fit &= 0 <= column < width and np.isfinite(value)
        # An insertion sort, which costs nothing where the columns already rise.
        place = used
        while place and indices[place - 1] >= column:
            place -= 1
        if place < used and indices[place] == column:
            data[place] += value
            continue
        for later in range(used, place, -1):
            indices[later], data[later] = indices[later - 1], data[later - 1]
        indices[place], data[place] = column, value
        used += 1
    indptr[0], indptr[1] = 0, used
    return Csr(data, indices, indptr, (1, width)), fit

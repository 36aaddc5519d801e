"""One row on its own, for calls that handle a single step."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from scipy import sparse

from regretless.compiled.kernel import OPTIONS, kernel
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.rows.storages import Csr, Dense, Rows, as_floats

_CSR = (sparse.csr_array, sparse.csr_matrix)
_NO_VALUES = np.zeros(0)
_LONGEST_SORT = 512


class Ones(NamedTuple):
    """A row of `width` zeros with ones at `columns`; far cheaper to make than a sparse matrix."""

    columns: Any
    width: int


def as_one_row(row: Any, name: str) -> Any:
    """A vector, `Ones` or a matrix of one row, as a matrix of one row."""
    if isinstance(row, Ones):
        columns, width = np.asarray(row.columns), check_count("width", row.width, least=1)
        if columns.ndim != 1 or (len(columns) and columns.dtype.kind not in "iu"):
            raise InputError(f"{name} has columns {row.columns!r}; give a list of whole numbers")
        parts = (np.ones(len(columns)), columns.astype(np.int64), [0, len(columns)])
        return sparse.csr_array(parts, shape=(1, width))
    matrix = row if sparse.issparse(row) else as_floats(row, name)
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, matrix.shape[0]))
    if matrix.ndim != 2 or matrix.shape[0] != 1:
        raise InputError(f"{name} has shape {matrix.shape}; give the features of one state")
    return matrix


def bare_row(row: Any, width: int) -> Any:
    """A row in the form that `single_row` takes, or None if it needs the general way."""
    kind = type(row)
    if kind is Ones and row.width == width:
        columns = np.asarray(row.columns)
        if columns.ndim == 1 and columns.dtype.kind == "i" and len(columns) <= _LONGEST_SORT:
            return columns, _NO_VALUES
    elif kind in _CSR and row.shape in ((1, width), (width,)):
        columns, values = row.indices, row.data
        stored = len(columns) == len(values) == row.indptr[-1]
        if stored and values.dtype.kind in "fiub" and len(columns) <= _LONGEST_SORT:
            return columns, values.astype(np.float64, copy=False)
    elif kind is list or kind is tuple or (kind is np.ndarray and row.dtype.kind in "fiub"):
        try:
            vector = np.asarray(row, np.float64)
        except (TypeError, ValueError):
            return None
        return vector if vector.ndim == 1 else None
    return None


def single_row(row: Any, width: int) -> tuple[Rows, bool]:
    """Inside a kernel: a vector or (columns, values) as rows, and whether it is fit for use.

    Empty `values` stand for ones. Columns may come in any order, and repeats add up.
    """
    raise TypeError("single_row works only inside a kernel")


@overload(single_row, jit_options=OPTIONS)
def _single_row(row: Any, width: Any) -> Any:
    def dense(row: Any, width: Any) -> Any:
        values, poison = np.ascontiguousarray(row), 0.0
        for j in range(len(values)):
            poison += values[j] * 0.0
        return Dense(np.expand_dims(values, 0)), len(values) == width and poison == 0

    def compressed(row: Any, width: Any) -> Any:
        return _merged(row[0], row[1], width)

    return dense if isinstance(row, types.Array) else compressed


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

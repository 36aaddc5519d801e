"""The three storages, and the checks that make a user's matrix safe for kernels."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.core.errors import InputError
from regretless.rows.transposing import in_c_order

Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix  # or a data frame
CheckedMatrix: TypeAlias = Any  # an array or a SciPy sparse array; the latter has no static type

_DOUBLE = np.dtype(np.float64)


class Dense(NamedTuple):
    """Every entry, in C order."""

    data: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape[0], self.data.shape[1]


class Csr(NamedTuple):
    """The non-zero entries. Indices are unsigned, which spares Numba a test for wrap-around."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]


class Binary(NamedTuple):
    """The places of the ones."""

    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]


Rows = Dense | Csr | Binary


class Blocked(NamedTuple):
    """A view of `rows` in which row i is moved right by blocks[i] whole widths."""

    rows: Rows
    blocks: np.ndarray
    width: int
    shape: tuple[int, int]


def as_rows(matrix: Matrix, name: str = "features", *, largest: float = math.inf) -> Rows:
    """Check an array or a SciPy sparse matrix and wrap it, copying only where needed."""
    if type(matrix) is not np.ndarray and sparse.issparse(matrix):
        return _sparse_rows(matrix, name, largest)
    data = as_floats(matrix, name)
    if data.ndim != 2:
        raise InputError(f"{name} has shape {data.shape}; give a matrix with a row per sample")
    if (place := first_beyond(data, largest)) is not None:
        row, column = divmod(place, data.shape[1])
        raise _unusable(name, row, column, data[row, column], largest)
    return Dense(data)


def as_matrix(rows: Rows) -> CheckedMatrix:
    """The array or SciPy matrix that `rows` stand for. It may share their memory."""
    if isinstance(rows, Dense):
        return rows.data
    data = rows.data if isinstance(rows, Csr) else np.ones(len(rows.indices))
    index = np.int32 if max(rows.shape[1], len(data)) < 2**31 else np.int64
    return sparse.csr_array(
        (data, rows.indices.astype(index), rows.indptr.astype(index)), shape=rows.shape
    )


def as_csr(rows: Rows) -> Csr:
    """The same rows with their values spelt out."""
    if isinstance(rows, Dense):
        rows = _sparse_rows(sparse.csr_array(rows.data), "features")
    if isinstance(rows, Binary):
        return Csr(np.ones(len(rows.indices)), rows.indices, rows.indptr, rows.shape)
    return rows


def _sparse_rows(matrix: sparse.sparray, name: str, largest: float = math.inf) -> Csr | Binary:
    if matrix.ndim != 2 or matrix.shape[1] >= 2**32:
        raise InputError(f"{name} has shape {matrix.shape}; give a matrix under 2³² columns wide")
    matrix = matrix.tocsr()
    count, width = matrix.shape
    indptr = matrix.indptr
    if (
        len(indptr) != count + 1
        or indptr[0] != 0
        or (indptr[1:] < indptr[:-1]).any()
        or indptr[-1] > min(len(matrix.indices), len(matrix.data))
    ):
        raise InputError(f"{name}: indptr does not describe {count} rows; rebuild the matrix")
    indices = matrix.indices[: indptr[-1]]
    if len(indices) and (indices.min() < 0 or indices.max() >= width):
        place = np.flatnonzero((indices < 0) | (indices >= width))[0]
        raise InputError(
            f"{name}, row {_row_of(indptr, place)}: column {indices[place]} is outside "
            f"0..{width - 1}; widen the matrix or correct the index"
        )
    # A new wrapper, because SciPy's own flag goes stale when a user edits the indices.
    data = as_floats(matrix.data[: indptr[-1]], name)
    matrix = sparse.csr_array((data, indices, indptr), shape=matrix.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    data, indices = matrix.data, np.ascontiguousarray(matrix.indices)
    indices = indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32)
    indptr = matrix.indptr.astype(np.uint64)
    if (data == 1).all():
        return Binary(indices, indptr, (count, width))
    if (place := first_beyond(data, largest)) is not None:
        raise _unusable(name, _row_of(indptr, place), indices[place], data[place], largest)
    return Csr(data, indices, indptr, (count, width))


def as_floats(values: Any, name: str) -> np.ndarray:
    """An array in C order, of float32 if `values` is, and else of float64."""
    if type(values) is np.ndarray and values.dtype is _DOUBLE:
        return in_c_order(values)
    try:
        # Left to NumPy, a pandas frame is first searched for columns named like its protocols.
        array = np.asarray(values.to_numpy() if hasattr(type(values), "iloc") else values)
        if array.dtype.kind == "c":
            raise TypeError("complex values")
        if array.dtype != np.float32:
            array = np.asarray(array, np.float64, order="K" if array.dtype == float else "C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of real numbers ({error}); encode it") from error
    return in_c_order(array)


def first_beyond(data: np.ndarray, largest: float = math.inf) -> int | None:
    """The flat place of the first value that is not finite, or is above `largest` in size."""
    # One pass at memory speed clears most data. Unlike `@`, this is silent on overflow.
    if float(np.vdot(data, data)) < largest * largest:
        return None
    places = np.flatnonzero(~np.isfinite(data) | (abs(data) > np.float64(largest)))
    return int(places[0]) if len(places) else None


def _row_of(indptr: np.ndarray, place: int) -> int:
    return int(np.searchsorted(indptr, place, side="right")) - 1


def _unusable(name: str, row: int, column: int, value: float, largest: float) -> InputError:
    fault = "is not finite; fill or drop it"
    if math.isfinite(value):
        fault = f"is beyond ±{largest:g}; use larger units"
    return InputError(f"{name}, row {row}, column {column}: {value} {fault}")

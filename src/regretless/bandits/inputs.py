"""Checks of what users pass, quick enough to run at every decision.

A matrix comes out as a C-ordered float64 array or as `Csr` rows of float64.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from regretless.bandits.converting import as_dense, as_sparse
from regretless.bandits.model import LARGEST
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.rows import Csr, as_rows
from regretless.rows.storages import as_csr, as_floats

Matrix = np.ndarray | Csr

_FLOAT, _INDICES = np.dtype(np.float64), (np.dtype(np.int32), np.dtype(np.int64))
_CSR = (sparse.csr_array, sparse.csr_matrix)
_SPARSE = (sparse.sparray, sparse.spmatrix)


def matrix(value: Any, name: str, wanted: type | None = None) -> Matrix:
    """The values of a dense matrix are left to `check_values`, or to a kernel.

    It comes out as the `wanted` kind of `Matrix` where that is quick.
    """
    if type(value) is np.ndarray and value.dtype is _FLOAT and value.flags.c_contiguous:
        array = value
    elif isinstance(value, _SPARSE):
        return _sparse(value, name, wanted is np.ndarray)
    else:
        array = floats(value, name)
    if array.ndim != 2:
        if not array.size:
            return np.empty((0, 0))
        raise InputError(f"{name} has shape {array.shape}; give a matrix, with a row for each")
    return (as_sparse(array) or array) if wanted is Csr else array


def single_row(value: Any, name: str, wanted: type | None = None) -> Matrix:
    """As `matrix`, for a vector or a matrix of one row."""
    if type(value) is not np.ndarray and not isinstance(value, _SPARSE):
        value = floats(value, name)
    shape = value.shape
    if len(shape) != 1 and (len(shape) != 2 or shape[0] != 1):
        raise InputError(f"{name} has shape {shape}; give one row of numbers")
    is_vector = len(shape) == 1 and type(value) is np.ndarray
    return matrix(value[None] if is_vector else value, name, wanted)


def checked_matrix(value: Any, name: str) -> Matrix:
    rows = matrix(value, name)
    check_values(rows, name)
    return rows


def floats(value: Any, name: str) -> np.ndarray:
    if hasattr(value, "to_numpy"):  # a frame or series, which NumPy is slow to recognise
        value = value.to_numpy()
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return np.asarray(value, _FLOAT, "C")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; fill or drop them")
    return as_floats(value, name).astype(np.float64, copy=False)


def check_values(rows: Matrix | None, name: str) -> None:
    """Sparse rows were checked when they were made."""
    if isinstance(rows, np.ndarray) and not all_between(rows.reshape(-1), -LARGEST, LARGEST):
        *where, column = np.argwhere(~(np.abs(rows) <= LARGEST))[0]
        words = ("round", "row")[2 - len(where) :]
        place = "".join(f"{word} {index}, " for word, index in zip(words, where, strict=True))
        raise _unusable(
            f"{name}, {place}{'column' if where else 'entry'} {column}", rows[*where, column]
        )


def checked_reward(reward: Any) -> float:
    if isinstance(reward, np.ndarray | np.generic) and reward.size == 1:
        reward = reward.item()
    if not isinstance(reward, int | Real):
        raise InputError(f"reward is {reward!r}; give one number")
    if not -LARGEST <= reward <= LARGEST:  # type: ignore[operator]
        raise _unusable("reward", reward)
    return float(reward)


def whole_numbers(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} is ragged; give each round as many as the others") from None
    if array.dtype.kind not in "iu" and array.size:
        raise InputError(f"{name} holds {array.dtype} values; give whole numbers")
    return np.asarray(array, np.int64, order="C")


def positive(name: str, value: Any, *, zero: bool = False) -> float | None:
    """An option that may be left at None."""
    if value is None:
        return None
    if isinstance(value, Real) and (1 / LARGEST <= float(value) <= LARGEST or (zero and not value)):
        return float(value)
    raise InputError(f"{name} is {value!r}; give a positive number{' or 0' * zero}, or None")


def _sparse(value: Any, name: str, dense: bool) -> Matrix:
    shape, parts = value.shape, _parts(value)
    shape = shape if len(shape) == 2 else (1, shape[0])
    if parts is not None and dense and (array := as_dense(*parts, shape)) is not None:
        return array
    if parts is not None and _is_sound(*parts, *shape):
        data, indices, indptr = parts
        unsigned = indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32)
        return Csr(data, unsigned, indptr.astype(np.uint64), shape)
    rows = as_csr(as_rows(value if value.ndim == 2 else value.reshape(shape), name))
    rows = rows._replace(data=rows.data.astype(np.float64, copy=False))
    if not all_between(rows.data, -LARGEST, LARGEST):
        place = np.abs(rows.data).argmax()
        row = np.searchsorted(rows.indptr, place, side="right") - 1
        raise _unusable(f"{name}, row {row}, column {rows.indices[place]}", rows.data[place])
    if (kept := rows.data != 0).all():
        return rows
    # Models know a row again by its entries, so stored zeros would make it another row.
    indptr = np.append(0, kept.cumsum()).astype(np.uint64)[rows.indptr]
    return Csr(rows.data[kept], rows.indices[kept], indptr, rows.shape)


def _parts(value: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The data, indices and indptr of a CSR matrix, or of a row that was indexed out of one."""
    if type(value) in _CSR:
        data, indices, indptr = value.data, value.indices, value.indptr
    elif type(value) is sparse.coo_array and value.ndim == 1:
        data, (indices,) = value.data, value.coords
        indptr = np.array([0, len(data)], indices.dtype)
    else:
        return None
    if (
        data.ndim == indices.ndim == indptr.ndim == 1
        and data.dtype.kind in "biuf"
        and indices.dtype is indptr.dtype in _INDICES
        and value.shape[-1] < 2**32
    ):
        plain = np.ascontiguousarray
        return plain(data, _FLOAT), plain(indices), plain(indptr)
    return None


def _unusable(place: str, value: Any) -> InputError:
    if abs(value) < np.inf:
        return InputError(f"{place}: {value} is beyond ±{LARGEST:g}; use larger units")
    return InputError(f"{place}: {value} is not finite; fill or drop it")


@kernel
def all_between(values: np.ndarray, low: float, high: float) -> bool:
    within = True
    for place in range(len(values)):
        within &= (low <= values[place]) & (values[place] <= high)
    return within


@kernel
def _is_sound(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, count: int, width: int
) -> bool:
    """Whether these are the parts of a matrix with rising columns and usable non-zeros."""
    if len(indptr) != count + 1 or indptr[0] != 0 or not indptr[-1] == len(data) == len(indices):
        return False
    for i in range(count):
        first, last = indptr[i], indptr[i + 1]
        if not first <= last <= len(indices):
            return False
        columns, rising = indices[first:last], True
        for k in range(len(columns) - 1):
            rising &= columns[k] < columns[k + 1]
        if not rising or (len(columns) and not 0 <= columns[0] <= columns[-1] < width):
            return False
    usable = True
    for k in range(len(data)):
        usable &= (data[k] != 0) & (abs(data[k]) <= LARGEST)
    return usable

"""Operations on one row, for use inside kernels. Only `length` and `entry` know the storage."""

from typing import Any

import numpy as np
from numba.extending import overload

from regretless.kernel import OPTIONS, inline
from regretless.rows.storages import Binary, Csr, Dense, Rows

_INLINE = {"forceinline": True, **OPTIONS}


def length(rows: Rows, i: int) -> int:
    """The number of stored entries in row i."""
    raise TypeError("length works only inside a kernel")


def entry(rows: Rows, i: int, k: int) -> tuple[int, float]:
    """The column and value of row i's stored entry k. Columns rise with k."""
    raise TypeError("entry works only inside a kernel")


# Numba compares the signatures of an overload and its body, annotations included.
@overload(length, jit_options=_INLINE)
def _length(rows: Any, i: Any) -> Any:
    def dense(rows: Any, i: Any) -> Any:
        return rows.data.shape[1]

    def compressed(rows: Any, i: Any) -> Any:
        return np.int64(rows.indptr[np.uint64(i) + np.uint64(1)] - rows.indptr[np.uint64(i)])

    return dense if rows.instance_class is Dense else compressed


@overload(entry, jit_options=_INLINE)
def _entry(rows: Any, i: Any, k: Any) -> Any:
    def dense(rows: Any, i: Any, k: Any) -> Any:
        return np.uint64(k), rows.data[np.uint64(i), np.uint64(k)]

    def csr(rows: Any, i: Any, k: Any) -> Any:
        place = rows.indptr[np.uint64(i)] + np.uint64(k)
        return rows.indices[place], rows.data[place]

    def binary(rows: Any, i: Any, k: Any) -> Any:
        return rows.indices[rows.indptr[np.uint64(i)] + np.uint64(k)], np.float32(1)

    return {Dense: dense, Csr: csr, Binary: binary}[rows.instance_class]


@inline
def dot(rows: Rows, i: int, weights: np.ndarray) -> float:
    """Row i times `weights`, summed in the wider of their two precisions."""
    total = weights.dtype.type(0)
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        total += value * weights[j]
    return total


@inline
def add_scaled(rows: Rows, i: int, scale: float, weights: np.ndarray) -> None:
    """weights += scale × row i."""
    factor = weights.dtype.type(scale)
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        weights[j] += factor * value


@inline
def squared_norm(rows: Rows, i: int) -> float:
    """The sum of squares of row i."""
    total = 0.0
    for k in range(length(rows, i)):
        value = entry(rows, i, k)[1]
        total += value * value
    return total

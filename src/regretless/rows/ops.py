"""Operations on one row, for use inside kernels. Only `length` and `entry` know the storage."""

from typing import Any

import numpy as np
from numba.extending import overload

from regretless.compiled.kernel import OPTIONS, inline
from regretless.rows.storages import Binary, Blocked, Csr, Dense, Rows

_INLINE = {"forceinline": True, **OPTIONS}
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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

    def blocked(rows: Any, i: Any) -> Any:
        return length(rows.rows, i)

    return {Dense: dense, Blocked: blocked}.get(rows.instance_class, compressed)


@overload(entry, jit_options=_INLINE)
def _entry(rows: Any, i: Any, k: Any) -> Any:
    def dense(rows: Any, i: Any, k: Any) -> Any:
        return np.uint64(k), rows.data[np.uint64(i), np.uint64(k)]

    def csr(rows: Any, i: Any, k: Any) -> Any:
        place = rows.indptr[np.uint64(i)] + np.uint64(k)
        return rows.indices[place], rows.data[place]

    def binary(rows: Any, i: Any, k: Any) -> Any:
        return rows.indices[rows.indptr[np.uint64(i)] + np.uint64(k)], np.float32(1)

    def blocked(rows: Any, i: Any, k: Any) -> Any:
        j, value = entry(rows.rows, i, k)
        return np.uint64(rows.blocks[np.uint64(i)] * rows.width) + np.uint64(j), value

    return {Dense: dense, Csr: csr, Binary: binary, Blocked: blocked}[rows.instance_class]


def underlying(rows: Any) -> Any:
    """The storage behind `rows`, inside a kernel or outside."""
    return rows.rows if isinstance(rows, Blocked) else rows


@overload(underlying, jit_options=_INLINE)
def _underlying(rows: Any) -> Any:
    def blocked(rows: Any) -> Any:
        return rows.rows

    def plain(rows: Any) -> Any:
        return rows

    return blocked if rows.instance_class is Blocked else plain


def stored_as(rows: Any, storage: type) -> bool:
    """Whether the underlying storage is this one. Inside a kernel it is a constant."""
    return isinstance(underlying(rows), storage)


@overload(stored_as, jit_options=_INLINE)
def _stored_as(rows: Any, storage: Any) -> Any:
    kind = rows[0] if rows.instance_class is Blocked else rows
    answer = kind.instance_class is storage.instance_class

    def constant(rows: Any, storage: Any) -> Any:
        return answer

    return constant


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


@inline
def fingerprint(rows: Rows, i: int) -> float:
    """A 52-bit hash of row i, the same in every storage."""
    total = np.uint64(0)
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        bits = np.float64(value).view(np.uint64)
        total += scramble(bits + np.uint64(j) * _GOLDEN) if value != 0 else np.uint64(0)
    return float(total >> np.uint64(12))


@inline
def scramble(bits: Any) -> Any:
    """Mix 64 bits, as the SplitMix64 generator does (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def draw(seed: int, turn: int, count: int) -> int:
    """A uniform number in range(count) that depends only on `seed` and `turn`."""
    bits = scramble(np.uint64(seed) + np.uint64(turn) * _GOLDEN)
    return int(np.int64(bits >> np.uint64(11)) * 2.0**-53 * count)

"""Operations on one row, for use inside kernels. Only `length` and `entry` know the storage."""

from collections.abc import Callable

import numpy as np

from regretless.compiled.kernel import by_class, inline
from regretless.rows.storages import Binary, Blocked, Csr, Dense, Rows

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _dense_length(rows: Dense, i: int) -> int:
    return rows.data.shape[1]


def _compressed_length(rows: Csr | Binary, i: int) -> np.int64:
    return np.int64(rows.indptr[np.uint64(i) + np.uint64(1)] - rows.indptr[np.uint64(i)])


def _blocked_length(rows: Blocked, i: int) -> int:
    return length(rows.rows, i)


_LENGTHS = {Dense: _dense_length, Blocked: _blocked_length}


@by_class(lambda storage, _: _LENGTHS.get(storage, _compressed_length))
def length(rows: Rows, i: int) -> int:
    """The number of stored entries in row i."""
    raise TypeError("length works only inside a kernel")


def _dense_entry(rows: Dense, i: int, k: int) -> tuple[np.uint64, float]:
    return np.uint64(k), rows.data[np.uint64(i), np.uint64(k)]


def _csr_entry(rows: Csr, i: int, k: int) -> tuple[int, float]:
    place = rows.indptr[np.uint64(i)] + np.uint64(k)
    return rows.indices[place], rows.data[place]


def _binary_entry(rows: Binary, i: int, k: int) -> tuple[int, np.float32]:
    return rows.indices[rows.indptr[np.uint64(i)] + np.uint64(k)], np.float32(1)


def _blocked_entry(rows: Blocked, i: int, k: int) -> tuple[np.uint64, float]:
    j, value = entry(rows.rows, i, k)
    return np.uint64(rows.blocks[np.uint64(i)] * rows.width) + np.uint64(j), value


_ENTRIES = {Dense: _dense_entry, Csr: _csr_entry, Binary: _binary_entry, Blocked: _blocked_entry}


@by_class(lambda storage, *_: _ENTRIES[storage])
def entry(rows: Rows, i: int, k: int) -> tuple[int, float]:
    """The column and value of row i's stored entry k. Columns rise with k."""
    raise TypeError("entry works only inside a kernel")


@by_class(lambda storage: (lambda rows: rows.rows) if storage is Blocked else lambda rows: rows)
def underlying(rows: Rows | Blocked) -> Rows:
    """The storage behind `rows`, inside a kernel or outside."""
    return rows.rows if isinstance(rows, Blocked) else rows


def _stored_as(found: type, wanted: type) -> Callable[..., bool]:
    if found is Blocked:
        return lambda rows, storage: stored_as(rows.rows, storage)
    answer = found is wanted
    return lambda rows, storage: answer


@by_class(_stored_as)
def stored_as(rows: Rows | Blocked, storage: type) -> bool:
    """Whether the underlying storage is this one. Inside a kernel it is a constant."""
    return isinstance(underlying(rows), storage)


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
def scramble(bits: np.uint64) -> np.uint64:
    """Mix 64 bits, as the SplitMix64 generator does (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def draw(seed: int, turn: int, count: int) -> int:
    """A uniform number in range(count) that depends only on `seed` and `turn`."""
    bits = scramble(np.uint64(seed) + np.uint64(turn) * _GOLDEN)
    return int(np.int64(bits >> np.uint64(11)) * 2.0**-53 * count)

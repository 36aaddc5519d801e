"""Build new rows from old ones: pick rows and columns, cross two tables, spell out the zeros.

The caller vouches for every index.
"""

from typing import Any

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.rows.ops import entry, length, scramble
from regretless.rows.storages import Csr, Rows

_EVERY = np.empty(0, np.int64)


def picked(rows: Rows, picks: np.ndarray, columns: np.ndarray | None = None) -> Csr:
    """The non-zeros of rows[picks][:, columns], in float64. `columns` rise."""
    parts = _pick(rows, picks, _EVERY if columns is None else columns, columns is None)
    return Csr(*parts, (len(picks), rows.shape[1] if columns is None else len(columns)))


def crossed(left: Csr, right: Csr, partners: np.ndarray, products: int) -> Csr:
    """Row i of `left`, then its products with row partners[i] of `right`.

    The products take `products` columns, and are hashed into them if they need more.
    """
    return Csr(*_cross(left, right, partners, products), (len(partners), left.shape[1] + products))


@kernel
def _pick(
    rows: Rows, picks: np.ndarray, columns: np.ndarray, every: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room = 0
    for i in picks:
        room += length(rows, i)
    data, indices = np.empty(room), np.empty(room, np.uint32)
    indptr, size = np.zeros(len(picks) + 1, np.uint64), 0
    for turn, i in enumerate(picks):
        for k in range(length(rows, i)):
            stored, value = entry(rows, i, k)
            j: Any = np.int64(stored)
            if not every:
                j = _find(columns, j)
            data[size], indices[size] = value, j
            size += value != 0 and j >= 0
        indptr[turn + 1] = size
    return data[:size], indices[:size], indptr


@kernel
def _find(rising: np.ndarray, value: int) -> int:
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < value else (low, middle)
    return low if low < len(rising) and rising[low] == value else -1


@kernel
def _cross(
    left: Csr, right: Csr, partners: np.ndarray, products: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indptr, size = np.zeros(len(partners) + 1, np.uint64), 0
    for i, partner in enumerate(partners):
        size += length(left, i) * (1 + length(right, partner))
        indptr[i + 1] = size
    data, indices, size = np.empty(size), np.empty(size, np.uint32), 0
    hashed = float(left.shape[1]) * right.shape[1] > products
    for i, partner in enumerate(partners):
        for k in range(length(left, i)):
            j, value = entry(left, i, k)
            data[size], indices[size] = value, j
            size += 1
            for other in range(length(right, partner)):
                column, factor = entry(right, partner, other)
                pair = np.uint64(j) * np.uint64(right.shape[1]) + np.uint64(column)
                if hashed:
                    pair = (scramble(pair) >> np.uint64(32)) * np.uint64(products) >> np.uint64(32)
                data[size], indices[size] = value * factor, left.shape[1] + np.int64(pair)
                size += 1
    return data, indices, indptr


@kernel
def spelt_out(rows: Csr) -> np.ndarray:
    """The rows as a dense array."""
    out = np.zeros(rows.shape)
    for i in range(len(out)):
        for k in range(length(rows, i)):
            j, value = entry(rows, i, k)
            out[i, j] += value
    return out

"""Build new rows from some rows and columns of old ones.

The caller vouches for every index.
"""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.compiled.records import Index
from regretless.rows.ops import entry, length
from regretless.rows.storages import Csr, Rows

_EVERY = np.empty(0, np.int64)


def picked(rows: Rows, picks: np.ndarray, columns: np.ndarray | None = None) -> Csr:
    """The non-zeros of rows[picks][:, columns], in float64. `columns` rise."""
    parts = _pick(rows, picks, _EVERY if columns is None else columns, columns is None)
    return Csr(*parts, (len(picks), rows.shape[1] if columns is None else len(columns)))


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
            j: Index = np.int64(stored)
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

"""Bring a matrix to C order. NumPy's copy is up to 15 times slower where columns alias in cache."""

import numpy as np

from regretless.compiled.kernel import kernel

_WORTH_A_KERNEL = 1 << 16  # entries
_STRIP = 512  # rows


def in_c_order(array: np.ndarray) -> np.ndarray:
    """The array itself, or a copy."""
    if array.flags.c_contiguous:
        return array
    if array.ndim != 2 or array.size < _WORTH_A_KERNEL or not array.flags.f_contiguous:
        return np.ascontiguousarray(array)
    columns, rows = array.T, np.empty(array.shape, array.dtype)
    columns.flags.writeable = False  # as pandas gives them, so that one compilation serves both
    _transpose(columns, rows)
    return rows


@kernel
def _transpose(columns: np.ndarray, rows: np.ndarray) -> None:
    count, width = rows.shape
    for first in range(0, count, _STRIP):
        start, stop = np.uint64(first), np.uint64(min(count, first + _STRIP))
        for left in range(0, width - 3, 4):
            for i in range(start, stop):
                for k in range(4):
                    rows[i, np.uint64(left + k)] = columns[np.uint64(left + k), i]
        for j in range(width - width % 4, width):
            for i in range(start, stop):
                rows[i, j] = columns[j, i]

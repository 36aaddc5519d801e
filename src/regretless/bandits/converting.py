"""One offer from sparse to dense, or back, in a single call that also checks it.

These return None for what is large or at all odd. The general route then takes it, or says why not.
"""

import numpy as np

from regretless.bandits.model import LARGEST
from regretless.compiled.kernel import kernel
from regretless.rows import Csr

_MOST_VALUES = 2**20


def as_dense(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> np.ndarray | None:
    """The parts are a SciPy matrix's, and are not trusted. Their values are left unchecked."""
    if shape[0] * shape[1] > _MOST_VALUES:
        return None
    out = np.zeros(shape)
    return out if _scatter(data, indices, indptr, out) else None


def as_sparse(array: np.ndarray) -> Csr | None:
    """The non-zeros of a float64 matrix, if all its values are usable."""
    size = array.size
    if size > _MOST_VALUES:
        return None
    data, indices = np.empty(size), np.empty(size, np.uint32)
    indptr = np.zeros(len(array) + 1, np.uint64)
    size = _gather(array, data, indices, indptr)
    return Csr(data[:size], indices[:size], indptr, array.shape) if size >= 0 else None


@kernel
def _scatter(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, out: np.ndarray) -> bool:
    count, width = out.shape
    if len(indptr) != count + 1 or indptr[0] != 0 or not indptr[-1] == len(data) == len(indices):
        return False
    for i in range(count):
        if not indptr[i] <= indptr[i + 1] <= len(data):
            return False
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            if not 0 <= indices[k] < width:
                return False
            out[i, np.uint64(indices[k])] += data[k]
    return True


@kernel
def _gather(array: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> int:
    """Return the number of non-zeros, or −1."""
    size, usable = np.uint64(0), True
    for i in range(len(array)):
        for j in range(array.shape[1]):
            value = array[i, j]
            data[size], indices[size] = value, j
            size += np.uint64(value != 0)
            usable &= abs(value) <= LARGEST
        indptr[i + 1] = size
    return int(np.int64(size)) if usable else -1

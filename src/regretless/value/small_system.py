"""The direct solve of a small, well-conditioned system in one call.

Through NumPy and LAPACK it is some twenty calls, which take longer than summing a short batch.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.compiled.vectors import LANES, load, splat, store, total
from regretless.rows.ops import draw

LARGEST = 128  # unknowns; beyond this LAPACK's blocked LU is faster

# How far A⁻¹ may stretch a random vector. It is far below the point where LAPACK's route gives up.
_MOST_GROWTH = 1e7


@kernel
def solve_small(
    sums: np.ndarray,
    target: np.ndarray,
    live: np.ndarray,
    scales: np.ndarray,
    ridge: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Write the `live` weights, and return the relative size of a step of iterative refinement.

    Return NaN if the system is not clearly regular. The scaling is that of `Scaled`.
    """
    size = len(live)
    padded = -(-size // LANES) * LANES
    matrices, vectors = np.zeros((3, size, padded)), np.zeros((3, padded))
    matrix, lower, upper = matrices[0], matrices[1], matrices[2]
    given, x, other = vectors[0], vectors[1], vectors[2]
    largest = 1.0
    for i in range(size):
        for j in range(size):
            matrix[i, j] = sums[np.uint64(live[i]), np.uint64(live[j])] * scales[j] * scales[i]
        matrix[i, i] += ridge[i]
        largest = max(largest, abs(matrix[i, i]))
        for j in range(size):
            upper[i, j] = matrix[i, j]
        given[i] = draw(0, i, 2**30) / 2**29 - 1
    order = _factor(lower, upper)
    if not _solve(lower, upper, order, given, other) * largest < _MOST_GROWTH:
        return np.nan
    for i in range(size):
        given[i] = target[live[i]] * scales[i]
    length = _solve(lower, upper, order, given, x)
    for i in range(size):
        weights[live[i]] = x[i] * scales[i]
        given[i] -= _inner(matrix, i * padded, x, 0, size)
    return _solve(lower, upper, order, given, other) / length


@inline
def _factor(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Eliminate in `upper` with partial pivoting, and return the order of its rows."""
    size, padded = upper.shape
    order = np.empty(size, np.uint32)
    for k in range(size):
        order[k] = k
    for k in range(size):
        best, most, column = k, 0.0, np.uint64(k)
        for place in range(k, size):
            value = abs(upper[order[np.uint64(place)], column])
            if value > most:
                best, most = place, value
        order[k], order[best] = order[best], order[k]
        pivot = order[k]
        inverse = 1 / upper[pivot, k]
        for i in range(k + 1, size):
            row = order[np.uint64(i)]
            multiple = upper[row, column] * inverse
            for j in range((k + 1) // LANES * LANES, padded, LANES):
                taken = splat(multiple) * load(upper, pivot * padded + j)
                store(upper, row * padded + j, load(upper, row * padded + j) - taken)
            lower[row, column], upper[row, column] = multiple, 0
    return order


@kernel
def _solve(
    lower: np.ndarray, upper: np.ndarray, order: np.ndarray, given: np.ndarray, x: np.ndarray
) -> float:
    """x = A⁻¹ `given`; return its length."""
    size, padded = upper.shape
    x[:] = 0
    for k in range(size):
        x[k] = given[order[k]] - _inner(lower, order[k] * padded, x, 0, k)
    for k in range(size - 1, -1, -1):
        rest, x[k] = x[k], 0
        x[k] = (rest - _inner(upper, order[k] * padded, x, k, size)) / upper[order[k], k]
    return math.sqrt(_inner(x, 0, x, 0, size))


@inline
def _inner(matrix: np.ndarray, start: int, x: np.ndarray, first: int, last: int) -> float:
    """A row times x, over the vectors that hold columns first..last."""
    sums = splat(0.0)
    for j in range(first // LANES * LANES, last, LANES):
        sums = sums + load(matrix, start + j) * load(x, j)
    return total(sums)

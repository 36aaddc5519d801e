"""Many rows times half of a symmetric matrix, which is all that their covariances need.

Write M = H + Hᵀ, where H has M's tiles below the diagonal and half of those on it. With h = Hᵀz,

    zᵀM z′ = hᵀz′ + h′ᵀz

so d²/2 products for each row give every pair's covariance.
"""

import numpy as np

from regretless.bandits.compiling import inlined, nested
from regretless.compiled.vectors import LANES, load, splat, store, total
from regretless.rows.symmetric import place_of

TOGETHER = 4  # rows whose sums fit in the registers, and share each value that is read
_GROUP = 16  # rows that stay in the cache while the matrix goes by
_SPARSE = 4  # skipping zeros pays if fewer than one value in this many is left


@nested
def half_products(matrix: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = rows H. The number of rows is a multiple of `TOGETHER`."""
    for start in range(0, len(rows), _GROUP):
        group, sums = rows[start : start + _GROUP], out[start : start + _GROUP]
        if _is_sparse(group):
            for row in range(len(group)):
                _sparse_half(matrix, group[row], sums[row])
        else:
            for first in range(0, rows.shape[1], LANES):
                for row in range(0, len(group), TOGETHER):
                    _add_band(matrix, first, group[row:], sums[row:])


@inlined
def covariance(rows: np.ndarray, halves: np.ndarray, i: int, j: int) -> float:
    """rows[i]ᵀ M rows[j], from their `half_products`."""
    width = rows.shape[1]
    one = other = splat(0.0)
    for column in range(0, width, LANES):
        one = one + load(halves, i * width + column) * load(rows, j * width + column)
        other = other + load(halves, j * width + column) * load(rows, i * width + column)
    return total(one + other)


@inlined
def _is_sparse(rows: np.ndarray) -> bool:
    """Judged by the first row."""
    used = 0
    for j in range(rows.shape[1]):
        used += rows[0, j] != 0
    return used * _SPARSE < rows.shape[1]


@inlined
def _add_band(matrix: np.ndarray, first: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Add what H's rows from `first` on give to four rows. The diagonal tile starts its sums."""
    width, tile = rows.shape[1], place_of(first, 0)
    for column in range(0, first, LANES):
        sums = (
            load(out, column),
            load(out, column + width),
            load(out, column + 2 * width),
            load(out, column + 3 * width),
        )
        sums = _add_tile(matrix, tile + column * LANES, rows, first, sums)
        for row in range(TOGETHER):
            store(out, column + row * width, sums[row])
    zero = splat(0.0)
    sums = _add_tile(matrix, tile + first * LANES, rows, first, (zero, zero, zero, zero))
    for row in range(TOGETHER):
        store(out, first + row * width, sums[row] * splat(0.5))


@inlined
def _add_tile(matrix: np.ndarray, tile: int, rows: np.ndarray, first: int, sums: tuple) -> tuple:
    a, b, c, d = sums
    for lane in range(LANES):
        values, j = load(matrix, tile + lane * LANES), np.uint64(first + lane)
        a, b = a + values * splat(rows[0, j]), b + values * splat(rows[1, j])
        c, d = c + values * splat(rows[2, j]), d + values * splat(rows[3, j])
    return a, b, c, d


@inlined
def _sparse_half(matrix: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0.0
    for i in range(len(row)):
        if row[i] != 0:
            start, last = place_of(i, 0), i - i % LANES
            for column in range(0, last + 1, LANES):
                weight = splat(row[i] if column < last else row[i] / 2)
                store(
                    out, column, load(out, column) + weight * load(matrix, start + column * LANES)
                )

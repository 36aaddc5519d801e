"""Products of narrow dense matrices, a tile of rows at a time.

Its caller fills a tile with whatever it needs, while the rows are in the cache. That saves the
temporaries and the repacking of BLAS, and memory is read while the last tile is multiplied.
A tile keeps each `LANES` columns together, row after row.
"""

import numpy as np

from regretless.compiled.hints import prefetch, unowned
from regretless.compiled.kernel import inline, kernel
from regretless.compiled.vectors import LANES, Vector, aligned_zeros, load, splat, store

HEIGHT = 64  # rows
WIDEST = 512  # columns; beyond this BLAS is as fast
FEWEST = 50_000  # entries; on fewer, NumPy loses under 100 µs and needs no compiling

_BAND = 6  # rows of a product that are summed at once: they fill AVX2's registers


def new_tile(width: int) -> np.ndarray:
    """Zeros with room for a last band to overhang."""
    return aligned_zeros((width + 2 * LANES) * HEIGHT)


def new_product(height: int, width: int) -> np.ndarray:
    """Zeros for `multiply` to add to, rounded up to whole blocks."""
    return np.zeros((-(-height // _BAND) * _BAND, -(-width // LANES) * LANES))


@inline
def place_of(row: int, column: int) -> int:
    return (column // LANES * HEIGHT + row) * LANES + column % LANES


@inline
def add_at(array: np.ndarray, place: int, vector: Vector) -> None:
    store(array, place, load(array, place) + vector)


@kernel
def multiply(
    left: np.ndarray,
    right: np.ndarray,
    count: int | np.int64,
    product: np.ndarray,
    lower: np.bool_,
    soon: tuple[np.ndarray, np.ndarray, int, int],
) -> None:
    """product += leftᵀ right, over the first `count` rows; if `lower`, up to the diagonal at least.

    `soon` is two matrices and the start and stop of their flat entries to prefetch. Give `lower` as
    `np.bool_`, since Numba compiles a kernel anew for a literal.
    """
    left, right, product, (one, other, place, stop) = unowned((left, right, product, soon))
    height, width = product.shape
    share = (1 + lower) * (stop - place) * _BAND * LANES // product.size + 1
    for j in range(0, height, _BAND):
        for k in range(0, min(width, j + _BAND) if lower else width, LANES):
            until = min(stop, place + share)
            while place < until:
                prefetch(one, place)
                prefetch(other, place)
                place += LANES
            _add_block(left, right, count, j, k, product)


@inline
def _add_block(
    left: np.ndarray, right: np.ndarray, count: int | np.int64, j: int, k: int, product: np.ndarray
) -> None:
    a = b = c = d = e = f = splat(0.0)
    for row in range(count):
        across = load(right, k * HEIGHT + row * LANES)
        a = a + _repeated(left, row, j) * across
        b = b + _repeated(left, row, j + 1) * across
        c = c + _repeated(left, row, j + 2) * across
        d = d + _repeated(left, row, j + 3) * across
        e = e + _repeated(left, row, j + 4) * across
        f = f + _repeated(left, row, j + 5) * across
    for offset, sums in enumerate((a, b, c, d, e, f)):
        add_at(product, (j + offset) * product.shape[1] + k, sums)


@inline
def _repeated(tile: np.ndarray, row: int, column: int) -> Vector:
    return splat(tile[np.uint64(place_of(0, column) + row * LANES)])

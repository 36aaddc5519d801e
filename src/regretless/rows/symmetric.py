"""Symmetric matrices kept as the 8 × 8 tiles of their lower half, one after another.

That halves the memory that a product reads. Vectors are padded with zeros to whole tiles.
"""

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.compiled.vectors import LANES, load, splat, store, total

_TILE = LANES * LANES


def packed_size(width: int) -> int:
    """The number of values that hold a matrix of this padded width."""
    return width * (width + LANES) // 2


@inline
def place_of(i: int, j: int) -> int:
    """Where entry (i, j) is, for j ≤ i."""
    band = i // LANES
    return (band * (band + 1) // 2 + j // LANES) * _TILE + i % LANES * LANES + j % LANES


@kernel
def pack(lower: np.ndarray, matrix: np.ndarray) -> None:
    """Fill `matrix` from the lower triangle of a square array."""
    for i in range(len(lower)):
        for j in range(0, i + 1, LANES):
            place = place_of(i, j)
            for lane in range(min(LANES, len(lower) - j)):
                matrix[place + lane] = lower[max(i, j + lane), min(i, j + lane)]


@inline
def _rows_mixed(matrix: np.ndarray, tile: int, x: np.ndarray, first: int) -> float:
    """The sum of a tile's rows, weighted by x[first : first + LANES]."""
    mixed = load(matrix, tile) * splat(x[np.uint64(first)])
    for row in range(1, LANES):
        mixed = mixed + load(matrix, tile + row * LANES) * splat(x[np.uint64(first + row)])
    return mixed


@inline
def quadratic(matrix: np.ndarray, x: np.ndarray) -> float:
    """xᵀ M x."""
    on, off, tile = splat(0.0), splat(0.0), 0
    for first in range(0, len(x), LANES):
        for column in range(0, first, LANES):
            off = off + _rows_mixed(matrix, tile, x, first) * load(x, column)
            tile += _TILE
        on = on + _rows_mixed(matrix, tile, x, first) * load(x, first)
        tile += _TILE
    return total(on + off + off)


@kernel
def sparse_quadratic(matrix: np.ndarray, x: np.ndarray, columns: np.ndarray) -> float:
    """xᵀ M x, where x is zero outside the rising `columns`."""
    result = 0.0
    for count, i in enumerate(columns):
        across = 0.0
        for j in columns[:count]:
            across += matrix[place_of(i, j)] * x[j]
        result += x[i] * (2 * across + matrix[place_of(i, i)] * x[i])
    return result


@kernel
def product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out = M x."""
    band = 0
    for first in range(0, len(x), LANES):
        for column in range(0, first, LANES):
            mixed = _rows_mixed(matrix, band + column * LANES, x, first)
            store(out, column, load(out, column) + mixed)
        for row in range(LANES):
            across = splat(0.0)
            for column in range(0, first + LANES, LANES):
                across = across + load(matrix, band + (column + row) * LANES) * load(x, column)
            out[first + row] = total(across)
        band += (first + LANES) * LANES


@kernel
def subtract_square(matrix: np.ndarray, x: np.ndarray) -> None:
    """M −= x xᵀ."""
    place = 0
    for first in range(0, len(x), LANES):
        for column in range(0, first + LANES, LANES):
            right = load(x, column)
            for row in range(LANES):
                store(matrix, place, load(matrix, place) - splat(x[np.uint64(first + row)]) * right)
                place += LANES


@inline
def inner(x: np.ndarray, y: np.ndarray) -> float:
    """xᵀ y, over the length of the padded x."""
    sums = splat(0.0)
    for first in range(0, len(x), LANES):
        sums = sums + load(x, first) * load(y, first)
    return total(sums)


@inline
def add_multiple(x: np.ndarray, scale: float, out: np.ndarray) -> None:
    """out += scale × x, over the length of the padded x."""
    for first in range(0, len(x), LANES):
        store(out, first, load(out, first) + splat(scale) * load(x, first))


@kernel
def half_product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out = Hᵀx, where M = H + Hᵀ, in time that follows the non-zeros of x.

    H has M's tiles below the diagonal and half of those on it. So xᵀM x′ = outᵀx′ + out′ᵀx.
    """
    for column in range(0, len(x), LANES):
        store(out, column, splat(0.0))
    for first in range(0, len(x), LANES):
        used = False
        for row in range(LANES):
            used |= x[np.uint64(first + row)] != 0
        for column in range(0, (first + LANES) * used, LANES):
            mixed = _rows_mixed(matrix, place_of(first, column), x, first)
            store(out, column, load(out, column) + mixed * splat(1.0 if column < first else 0.5))

"""ZᵀZ and Zᵀy in float64, where Z is X with some columns replaced by mixtures of them all."""

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import inline, kernel
from regretless.compiled.vectors import LANES, load, load_first, splat, store, total
from regretless.parallel.threads import summed
from regretless.rows.tiles import FEWEST, HEIGHT, WIDEST, multiply, new_product, new_tile, place_of


def gram_sums(
    matrix: np.ndarray | sparse.csr_array,
    targets: np.ndarray,
    replaced: np.ndarray,
    mixtures: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`matrix` is sparse, or an array in C order. Its columns `replaced` become X `mixtures`."""
    (count, width), dense = matrix.shape, isinstance(matrix, np.ndarray)

    def by_tiles(first: int, last: int) -> np.ndarray:
        product, fresh = new_product(width + 1, width), np.empty((len(replaced), HEIGHT))
        terms = matrix, targets, replaced, np.ascontiguousarray(mixtures.T)
        _tile_sums(*terms, first, last, new_tile(width + 1), product, fresh)
        return product[: width + 1, :width]

    if dense and width <= WIDEST and matrix.size >= FEWEST:
        sums = summed(by_tiles, count, cost=width**2 / 2)
        return np.tril(sums[:width]) + np.tril(sums[:width], -1).T, sums[width]
    gram, moments = np.zeros((width, width)), np.zeros(width)
    step = max(4096, 4 * width) if dense else 2**22 // (len(replaced) + 1)
    for first in range(0, count, step):
        part = _mixed(
            matrix[first : first + step].astype(np.float64, copy=False), replaced, mixtures
        )
        square = part.T @ part
        gram += square if dense else square.toarray()
        moments += part.T @ targets[first : first + step]
    return gram, moments


def _mixed(
    part: np.ndarray | sparse.csr_array, replaced: np.ndarray, mixtures: np.ndarray
) -> np.ndarray | sparse.csr_array:
    if not len(replaced):
        return part
    if isinstance(part, np.ndarray):
        result = part.copy()
        result[:, replaced] = part @ mixtures
        return result
    mixing = np.eye(len(mixtures))
    mixing[:, replaced] = mixtures
    return part @ sparse.csr_array(mixing)


@kernel
def _tile_sums(
    rows: np.ndarray,
    targets: np.ndarray,
    replaced: np.ndarray,
    mixtures: np.ndarray,
    first: int,
    last: int,
    tile: np.ndarray,
    product: np.ndarray,
    fresh: np.ndarray,
) -> None:
    """Add the lower half of [Z y]ᵀ Z to `product`. Here each mixture is a row."""
    width = rows.shape[1]
    for start in range(first, last, HEIGHT):
        count = min(HEIGHT, last - start)
        for k in range(0, width, LANES):
            for row in range(count):
                values = load_first(rows, (start + row) * width + k, width - k)
                store(tile, k * HEIGHT + row * LANES, values)
        _replace(tile, replaced, mixtures, fresh)
        for row in range(count):
            tile[place_of(row, width)] = targets[start + row]
        soon = (rows, rows, (start + HEIGHT) * width, min(last, start + 2 * HEIGHT) * width)
        multiply(tile, tile, count, product, np.bool_(True), soon)


@inline
def _replace(
    tile: np.ndarray, replaced: np.ndarray, mixtures: np.ndarray, fresh: np.ndarray
) -> None:
    width = mixtures.shape[1]
    for m in range(len(replaced)):
        for row in range(0, HEIGHT, 4):
            a = b = c = d = splat(0.0)
            for k in range(0, width, LANES):
                weights, place = (
                    load_first(mixtures, m * width + k, width - k),
                    k * HEIGHT + row * LANES,
                )
                a = a + weights * load(tile, place)
                b = b + weights * load(tile, place + LANES)
                c = c + weights * load(tile, place + 2 * LANES)
                d = d + weights * load(tile, place + 3 * LANES)
            for offset, sums in enumerate((a, b, c, d)):
                fresh[m, row + offset] = total(sums)
    for m in range(len(replaced)):
        for row in range(HEIGHT):
            tile[np.uint64(place_of(0, replaced[m]) + row * LANES)] = fresh[m, row]

"""A, b and the columns' sums of squares in one pass, for dense rows without traces or ratios.

This is the common case, and on narrow rows every further pass would cost as much as the product.
"""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import LANES, load_first, splat, store
from regretless.parallel.threads import summed
from regretless.rows import tiles
from regretless.rows.outer import blocks
from regretless.rows.tiles import HEIGHT, add_at, multiply, new_product, new_tile
from regretless.rows.transitions import Transitions


def dense_sums(data: Transitions, discount: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return A, b and the sum of squares of each column."""
    rows, next_rows, width = data.rows[0], data.next_rows[0], data.width
    carry = discount * ~data.terminated

    def by_tiles(first: int, last: int) -> np.ndarray:
        product, moments = new_product(width, width), new_product(2, width)
        space = new_tile(width), new_tile(width), product, moments
        _tile_sums(rows, next_rows, data.rewards, carry, first, last, *space)
        return np.vstack([product[:width, :width], moments[:2, :width]])

    if width <= tiles.WIDEST and rows.size >= tiles.FEWEST:
        sums = summed(by_tiles, len(rows), cost=width * width)
        return sums[:width], sums[width], sums[width + 1]
    sums, (target, squares) = np.zeros((width, width)), np.zeros((2, width))
    with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses sums that overflow
        for part in blocks(len(data), width):
            block = rows[part].astype(np.float64, copy=False)
            changes = next_rows[part] * -carry[part, None]
            changes += block
            sums += block.T @ changes
            target += data.rewards[part] @ block
            squares += np.einsum("ij,ij->j", block, block)
    return sums, target, squares


@kernel
def _tile_sums(
    rows: np.ndarray,
    next_rows: np.ndarray,
    rewards: np.ndarray,
    carry: np.ndarray,
    first: int,
    last: int,
    features: np.ndarray,
    changes: np.ndarray,
    product: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add A to `product`, and b and the squares to `moments`, through tiles of φ and φ − γφ′."""
    width = rows.shape[1]
    for start in range(first, last, HEIGHT):
        count = min(HEIGHT, last - start)
        for k in range(0, width, LANES):
            target = squares = splat(0.0)
            for row in range(count):
                i, place = np.uint64(start + row), k * HEIGHT + row * LANES
                here = load_first(rows, (start + row) * width + k, width - k)
                ahead = load_first(next_rows, (start + row) * width + k, width - k)
                store(features, place, here)
                store(changes, place, here - splat(carry[i]) * ahead)
                target, squares = target + splat(rewards[i]) * here, squares + here * here
            add_at(moments, k, target)
            add_at(moments, moments.shape[1] + k, squares)
        soon = (rows, next_rows, (start + HEIGHT) * width, min(last, start + 2 * HEIGHT) * width)
        multiply(features, changes, count, product, np.bool_(False), soon)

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
    width = data.width
    rows, next_rows, ended = data.rows[0], data.next_rows[0], data.terminated

    def narrow(first: int, last: int) -> np.ndarray:
        return _tile_sums(rows, next_rows, data.rewards, ended, discount, first, last)

    if width <= tiles.WIDEST:
        sums = summed(narrow, len(rows), cost=width * width)
        return sums[:width], sums[width], sums[width + 1]
    parts = list(blocks(len(data), width))
    sums, product, target = np.zeros((width, width)), np.empty((width, width)), np.zeros(width)
    changes, squares = np.empty((parts[0].stop, width)), np.zeros(width)
    for part in parts:
        block = rows[part]
        _changes(block, next_rows[part], ended[part], discount, changes, squares)
        block = block.astype(np.float64, copy=False)
        sums += np.matmul(block.T, changes[: len(block)], out=product)
        target += data.rewards[part] @ block
    return sums, target, squares


@kernel
def _changes(
    rows: np.ndarray,
    next_rows: np.ndarray,
    terminated: np.ndarray,
    discount: float,
    changes: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Write φ − γφ′ and add up the squares."""
    for i in range(len(rows)):
        carry = 0.0 if terminated[i] else discount
        for j in range(len(squares)):
            value = np.float64(rows[i, j])
            changes[i, j] = value - carry * next_rows[i, j]
            squares[j] += value * value


@kernel
def _tile_sums(
    rows: np.ndarray,
    next_rows: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    discount: float,
    first: int,
    last: int,
) -> np.ndarray:
    """A, with b and the squares as two more rows."""
    width = rows.shape[1]
    features, changes = new_tile(width), new_tile(width)
    product, moments = new_product(width, width), new_product(2, width)
    for start in range(first, last, HEIGHT):
        count = min(HEIGHT, last - start)
        for k in range(0, width, LANES):
            target = squares = splat(0.0)
            for row in range(count):
                i, place = np.uint64(start + row), k * HEIGHT + row * LANES
                here = load_first(rows, (start + row) * width + k, width - k)
                ahead = load_first(next_rows, (start + row) * width + k, width - k)
                store(features, place, here)
                store(changes, place, here - splat(discount * (1 - terminated[i])) * ahead)
                target, squares = target + splat(rewards[i]) * here, squares + here * here
            add_at(moments, k, target)
            add_at(moments, moments.shape[1] + k, squares)
        soon = (rows, next_rows, (start + HEIGHT) * width, min(last, start + 2 * HEIGHT) * width)
        multiply(features, changes, count, product, np.bool_(False), soon)
    sums = np.empty((width + 2, width))
    for j in range(width + 2):
        for k in range(width):
            sums[j, k] = product[j, k] if j < width else moments[j - width, k]
    return sums

"""A, b and the columns' sums of squares in one pass, for dense rows without traces or ratios.

This is the common case, and on narrow rows every further pass would cost as much as the product.
"""

import numpy as np

from regretless.kernel import inline, kernel
from regretless.rows.outer import blocks
from regretless.threads import spread
from regretless.transitions import Transitions

_NARROW = 7
_TILE = 128


def dense_sums(data: Transitions, discount: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width = data.width
    rows, next_rows, ended = data.rows[0], data.next_rows[0], data.terminated

    def narrow(first: int, last: int) -> np.ndarray:
        sums, part = np.zeros((width + 2, width)), slice(first, last)
        _add_tiles(rows[part], next_rows[part], data.rewards[part], ended[part], discount, sums)
        return sums

    if width <= _NARROW:
        sums = np.sum(spread(narrow, len(data), cost=width * width), axis=0)
        return sums[:width], sums[width], sums[width + 1]
    parts = list(blocks(len(data), width))
    sums, product, target = np.zeros((width, width)), np.empty((width, width)), np.zeros(width)
    changes, squares = np.empty((parts[0].stop, width)), np.zeros((-(-_TILE * 4 // width), width))
    for part in parts:
        block = rows[part]
        _changes(block, next_rows[part], ended[part], discount, changes, squares)
        block = block.astype(np.float64, copy=False)
        sums += np.matmul(block.T, changes[: len(block)], out=product)
        target += data.rewards[part] @ block
    return sums, target, squares.sum(axis=0)


@kernel
def _changes(
    rows: np.ndarray,
    next_rows: np.ndarray,
    terminated: np.ndarray,
    discount: float,
    changes: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Write φ − γφ′ and add up the squares, taking as many rows at a time as `squares` has."""
    here, ahead, out, sums = rows.ravel(), next_rows.ravel(), changes.ravel(), squares.ravel()
    for first in range(0, len(here), len(sums)):
        start = np.uint64(first)
        for k in range(np.uint64(min(len(sums), len(here) - first))):
            value = np.float64(here[start + k])
            out[start + k] = value - discount * ahead[start + k]
            sums[k] += value * value
    for i in range(len(rows)):
        for j in range(rows.shape[1] if terminated[i] else 0):
            changes[i, j] = rows[i, j]


@kernel
def _add_tiles(
    rows: np.ndarray,
    next_rows: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    discount: float,
    sums: np.ndarray,
) -> None:
    """Turn each tile of rows on its side, so that vector instructions run along the columns."""
    width = rows.shape[1]
    left, right, carry = np.zeros((width, _TILE)), np.zeros((width + 1, _TILE)), np.zeros(_TILE)
    for first in range(0, len(rows), _TILE):
        start, count = np.uint64(first), np.uint64(min(_TILE, len(rows) - first))
        if count < _TILE:
            left[:] = 0
        for t in range(count):
            carry[t] = 0.0 if terminated[start + t] else discount
            right[width, t] = rewards[start + t]
        for j in range(width):
            for t in range(count):
                left[j, t] = rows[start + t, j]
                right[j, t] = rows[start + t, j] - carry[t] * next_rows[start + t, j]
        for j in range(width):
            for k in range(width):
                sums[j, k] += _inner(left, j, right, k)
            sums[width, j] += _inner(left, j, right, width)
            sums[width + 1, j] += _inner(left, j, left, j)


@inline
def _inner(left: np.ndarray, j: int, right: np.ndarray, k: int) -> float:
    total = 0.0
    for t in range(_TILE):
        total += left[j, t] * right[k, t]
    return total

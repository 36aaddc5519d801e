"""Random numbers and legal points of the unit cube, for kernels.

Each trial has a stream of its own, so a resumed study draws what an unbroken one would.
"""

import math
from functools import lru_cache

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.rows.ops import scramble

# Columns of `Space.grid`.
LEVELS, UNORDERED, LOG_START, LOG_END = range(4)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def stream(seed: int, number: int) -> np.ndarray:
    state = np.empty(1, np.uint64)
    state[0] = scramble(scramble(np.uint64(seed) + _GOLDEN) + np.uint64(number))
    return state


@inline
def uniform(state: np.ndarray) -> float:
    state[0] += _GOLDEN
    return ((scramble(state[0]) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def bell(state: np.ndarray) -> float:
    """Nearly normal, with mean 0 and variance 1."""
    return 2 * (uniform(state) + uniform(state) + uniform(state)) - 3


@kernel
def snap(grid: np.ndarray, point: np.ndarray) -> None:
    """Move `point` to the nearest setting that the space allows."""
    for axis in range(len(point)):
        place = min(point[axis], 1.0) if point[axis] > 0 else 0.0
        levels, start, end = grid[axis, LEVELS], grid[axis, LOG_START], grid[axis, LOG_END]
        if levels:
            place = (min(math.floor(place * levels), levels - 1) + 0.5) / levels
        elif end > start:
            value = math.exp(start + place * (end - start))
            whole = np.rint(min(max(value, math.exp(start) + 0.5), math.exp(end) - 0.5))
            place = (math.log(whole) - start) / (end - start)
        point[axis] = place


@kernel
def anywhere(grid: np.ndarray, seed: int, number: int) -> np.ndarray:
    state, point = stream(seed, number), np.empty(len(grid))
    for axis in range(len(point)):
        point[axis] = uniform(state)
    snap(grid, point)
    return point


def spread_out(grid: np.ndarray, seed: int, number: int, block: int) -> np.ndarray:
    """The point of this number in a sequence of Latin hypercubes, each of `block` points."""
    point = _hypercube(seed, number // block, len(grid), block)[:, number % block].copy()
    snap(grid, point)
    return point


@lru_cache(maxsize=16)
def _hypercube(seed: int, turn: int, width: int, block: int) -> np.ndarray:
    ranks, offsets = np.random.default_rng([seed, turn]).random((2, width, block))
    return (ranks.argsort().argsort() + offsets) / block

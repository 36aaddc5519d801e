"""Random numbers and legal points of the unit cube, for kernels.

Each trial has a stream of its own, so a resumed study draws what an unbroken one would.
"""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.rows.ops import scramble

# A space's `grid` has a row for each axis, with these columns: its number of levels, or 0 if it is
# continuous; whether its levels have no order; and the ends of an integer's log scale. Pairs of
# columns follow, padded with zeros: 1 + an axis that it depends on, and a place there that lets it
# exist. The pairs of one such axis stand together.
LEVELS, UNORDERED, LOG_START, LOG_END, CONDITIONS = range(5)
_MOST_LISTED = 100_000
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
def nearly_normal(state: np.ndarray) -> float:
    """Nearly normal, with mean 0 and variance 1."""
    return 2 * (uniform(state) + uniform(state) + uniform(state)) - 3


@kernel
def is_active(grid: np.ndarray, axis: int, point: np.ndarray) -> bool:
    """Whether the conditions of this axis hold at `point`."""
    parent, holds = 0, True
    for column in range(CONDITIONS, grid.shape[1], 2):
        if grid[axis, column] != parent:
            if not holds or not grid[axis, column]:
                break
            parent, holds = int(grid[axis, column]), False
        holds = holds or abs(point[parent - 1] - grid[axis, column + 1]) < 1e-12
    return holds


@inline
def _snapped(grid: np.ndarray, axis: int, place: float) -> float:
    place = min(place, 1.0) if place > 0 else 0.0
    levels, start, end = grid[axis, LEVELS], grid[axis, LOG_START], grid[axis, LOG_END]
    if levels:
        return (min(math.floor(place * levels), levels - 1) + 0.5) / levels
    if end > start:
        value = math.exp(start + place * (end - start))
        whole = np.rint(min(max(value, math.exp(start) + 0.5), math.exp(end) - 0.5))
        return (math.log(whole) - start) / (end - start)
    return place


@kernel
def snap(grid: np.ndarray, point: np.ndarray) -> None:
    """Move `point` to the nearest setting that the space allows.

    An axis whose conditions fail rests in its middle, so that each setting has just one point.
    """
    for axis in range(len(point)):
        point[axis] = _snapped(grid, axis, point[axis])
    for axis in range(len(point) if grid.shape[1] > CONDITIONS else 0):
        if not is_active(grid, axis, point):
            point[axis] = _snapped(grid, axis, 0.5)


@kernel
def random_point(grid: np.ndarray, seed: int, number: int) -> np.ndarray:
    state, point = stream(seed, number), np.empty(len(grid))
    for axis in range(len(point)):
        point[axis] = uniform(state)
    snap(grid, point)
    return point


def is_finite(grid: np.ndarray) -> bool:
    """Whether no axis is continuous."""
    return bool(((grid[:, LEVELS] > 0) | (grid[:, LOG_END] > grid[:, LOG_START])).all())


def every_point(grid: np.ndarray) -> np.ndarray | None:
    """All the settings of a space, or None if there are too many to list."""
    places = []
    for levels, start, end in grid[:, [LEVELS, LOG_START, LOG_END]]:
        if 0 < levels <= _MOST_LISTED:
            places.append((np.arange(levels) + 0.5) / levels)
        elif end > start and math.exp(end) - math.exp(start) <= _MOST_LISTED:
            wholes = np.arange(round(math.exp(start) + 0.5), round(math.exp(end) + 0.5))
            places.append((np.log(wholes) - start) / (end - start))
        else:
            return None
    if math.prod(map(len, places)) > _MOST_LISTED:
        return None
    points = np.array(list(product(*places)))
    for point in points:
        snap(grid, point)
    return np.unique(points, axis=0)


def latin_hypercube(grid: np.ndarray, seed: int, number: int, block: int) -> np.ndarray:
    """The point of this number in a sequence of Latin hypercubes, each of `block` points.

    An axis with fewer levels than that goes through all of them before it repeats one.
    """
    levels = tuple(grid[:, LEVELS].astype(int).tolist())
    point = _hypercube(seed, number // block, levels, block)[:, number % block].copy()
    snap(grid, point)
    return point


@lru_cache(maxsize=16)
def _hypercube(seed: int, turn: int, levels: tuple[int, ...], block: int) -> np.ndarray:
    ranks, offsets = np.random.default_rng([seed, turn]).random((2, len(levels), block))
    places = (ranks.argsort().argsort() + offsets) / block
    for axis, count in enumerate(levels):
        if 0 < count < block:
            rounds = np.random.default_rng([seed, turn, axis]).random((block // count + 1, count))
            places[axis] = (rounds.argsort().ravel()[:block] + 0.5) / count
    return places


@kernel
def around(grid: np.ndarray, centres: np.ndarray, count: int, state: np.ndarray) -> np.ndarray:
    """Settings near the `centres`, more of them near the first, each moved on some of its axes."""
    points = np.empty((count, len(grid)))
    for point in points:
        centre = centres[int(len(centres) * uniform(state) ** 2)]
        reach, share = 0.6 * 0.03 ** (uniform(state) ** 2), uniform(state) ** 2
        surely = int(len(grid) * uniform(state))
        for axis in range(len(grid)):
            point[axis] = centre[axis]
            if axis == surely or uniform(state) < share:
                step = max(reach, 1 / grid[axis, LEVELS] if grid[axis, LEVELS] else 0.0)
                point[axis] += step * nearly_normal(state)
                if grid[axis, UNORDERED]:
                    point[axis] = uniform(state)
        snap(grid, point)
    return points

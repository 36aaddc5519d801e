"""Kernels of the tree of cells: send a trial down, split a leaf, and descend by UCT.

Low scores are good. A node is a row of `links` and of `sums`; a node's two children are
neighbours. A leaf's trials form a chain through `following`. An ordered axis is cut in two, and an
unordered one into an option and the rest.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.tune.search.cube import LEVELS, LOG_END, LOG_START, UNORDERED, snap, uniform

AXIS, CHILD, PARENT, FIRST, COUNT, PENDING, DUE = range(7)
CUT, MEAN, SQUARES = range(3)
# Every cell is held to vary by at least this share of the whole tree's deviation.
_FLOOR = 0.1


@inline
def child_of(
    links: np.ndarray, sums: np.ndarray, grid: np.ndarray, node: int, x: np.ndarray
) -> int:
    axis, cut = links[node, AXIS], sums[node, CUT]
    return links[node, CHILD] + (x[axis] != cut if grid[axis, UNORDERED] else x[axis] > cut)


@inline
def count_in(links: np.ndarray, sums: np.ndarray, node: int, score: float) -> None:
    links[node, COUNT] += 1
    change = score - sums[node, MEAN]
    sums[node, MEAN] += change / links[node, COUNT]
    sums[node, SQUARES] += change * (score - sums[node, MEAN])


@kernel
def box(links: np.ndarray, sums: np.ndarray, grid: np.ndarray, node: int) -> np.ndarray:
    """The lower and upper corners of a cell. An unordered axis is whole, or at one option."""
    corners = np.zeros((2, len(grid)))
    corners[1] = 1.0
    while node:
        parent = links[node, PARENT]
        axis, cut, upper = links[parent, AXIS], sums[parent, CUT], node > links[parent, CHILD]
        if not upper:
            corners[1, axis] = min(corners[1, axis], cut)
        if upper != bool(grid[axis, UNORDERED]):
            corners[0, axis] = max(corners[0, axis], cut)
        node = parent
    return corners


@inline
def widest_of(corners: np.ndarray) -> int:
    widest = 0
    for axis in range(corners.shape[1]):
        if corners[1, axis] - corners[0, axis] > corners[1, widest] - corners[0, widest]:
            widest = axis
    return widest


@kernel
def _best_cut(
    grid: np.ndarray, points: np.ndarray, scores: np.ndarray, members: np.ndarray, mean: float
) -> tuple[int, float]:
    """The cut that lowers the variance most, weighted to wide axes; axis -1 if all are alike."""
    best, best_axis, best_cut, count = -1.0, -1, 0.0, len(members)
    for axis in range(len(grid)):
        centre, low, high = 0.0, 1.0, 0.0
        for trial in members:
            place = points[trial, axis]
            centre, low, high = centre + place / count, min(low, place), max(high, place)
        if low == high:
            continue
        unordered = grid[axis, UNORDERED]
        # Of an unordered axis, try the options of a few of the members.
        for attempt in range(min(count, int(grid[axis, LEVELS]), 8) if unordered else 1):
            cut = points[members[attempt], axis] if unordered else centre
            below, excess = 0, 0.0
            for trial in members:
                inside = points[trial, axis] == cut if unordered else points[trial, axis] <= cut
                below += inside
                excess += inside * (scores[trial] - mean)
            if 0 < below < count:
                gain = (excess**2 / (below * (count - below)) + 1e-300) * math.sqrt(high - low)
                if gain > best:
                    best, best_axis, best_cut = gain, axis, cut
    return best_axis, best_cut


@kernel
def add(
    links: np.ndarray,
    sums: np.ndarray,
    following: np.ndarray,
    size: int,
    grid: np.ndarray,
    points: np.ndarray,
    scores: np.ndarray,
    first: int,
    last: int,
    leaf_size: int,
    halving: bool,
) -> int:
    """Send trials first..last down, split the leaves that fill, and return the number of nodes.

    No leaf is left empty, so there are fewer than twice as many nodes as trials.
    """
    node = 0
    for trial in range(first, last):
        node = 0
        count_in(links, sums, node, scores[trial])
        while links[node, CHILD]:
            node = child_of(links, sums, grid, node, points[trial])
            count_in(links, sums, node, scores[trial])
        following[trial], links[node, FIRST] = links[node, FIRST], trial
    fresh = size
    while True:
        count = links[node, COUNT]
        if count >= max(leaf_size, links[node, DUE]):
            members, trial = np.empty(count, np.int64), links[node, FIRST]
            for place in range(count):
                members[place], trial = trial, following[trial]
            axis, cut = _best_cut(grid, points, scores, members, sums[node, MEAN])
            if halving:
                corners = box(links, sums, grid, node)
                widest, below = widest_of(corners), 0
                middle = (corners[0, widest] + corners[1, widest]) / 2
                for trial in members:
                    below += points[trial, widest] <= middle
                if 0 < below < count and not grid[widest, UNORDERED]:
                    axis, cut = widest, middle
            # A leaf of one repeated setting is looked at again when it has grown by half.
            links[node, DUE] = count + 1 + count // 2
            if axis >= 0:
                links[node, AXIS], links[node, CHILD], sums[node, CUT] = axis, size, cut
                links[size, PARENT] = links[size + 1, PARENT] = node
                size += 2
                for trial in members:
                    child = child_of(links, sums, grid, node, points[trial])
                    count_in(links, sums, child, scores[trial])
                    following[trial], links[child, FIRST] = links[child, FIRST], trial
        if fresh == size:
            return size
        node, fresh = fresh, fresh + 1


@kernel
def mark(
    links: np.ndarray, sums: np.ndarray, grid: np.ndarray, pending: np.ndarray, change: int
) -> None:
    """Count trials that are still running as visits, or with a `change` of -1 take that back."""
    for trial in range(len(pending)):
        node = 0
        links[0, PENDING] += change
        while links[node, CHILD]:
            node = child_of(links, sums, grid, node, pending[trial])
            links[node, PENDING] += change


@inline
def whole_variance(links: np.ndarray, sums: np.ndarray) -> float:
    """Of all scores. If they are alike the bonus alone has to decide, and any size will do."""
    whole = sums[0, SQUARES] / max(links[0, COUNT] - 1, 1)
    return whole if whole > 0 else 1 + sums[0, MEAN] ** 2


@kernel
def descend(
    links: np.ndarray,
    sums: np.ndarray,
    exploration: float,
    own_variance: bool,
    jitter: float,
    state: np.ndarray,
    node: int,
) -> int:
    """The leaf reached from `node` by taking, at each node, the child with the least

        mean − exploration × deviation × √(ln visits of the parent / visits).

    The deviation is the whole tree's or, with `own_variance`, the cell's, shrunk to its parent's.
    With it, a pending trial also counts as an average score in a cell that is better than that.
    `jitter` scales each bonus at random, so that repeated descents differ.
    """
    variance = whole = whole_variance(links, sums)
    while links[node, CHILD]:
        logarithm = math.log(max(links[node, COUNT] + links[node, PENDING], 2))
        least, chosen, chosen_variance = math.inf, links[node, CHILD], variance
        for child in range(links[node, CHILD], links[node, CHILD] + 2):
            count, own = links[child, COUNT], whole
            if own_variance:
                own = max((sums[child, SQUARES] + 2 * variance) / (count + 1), _FLOOR**2 * whole)
            bonus = exploration * math.sqrt(own * logarithm / (count + links[child, PENDING]))
            mean, pending = sums[child, MEAN], links[child, PENDING]
            if own_variance and mean < sums[0, MEAN]:
                mean += (sums[0, MEAN] - mean) * pending / (count + pending)
            bound = mean - bonus * (1 + (jitter + 1e-9) * (2 * uniform(state) - 1))
            if bound < least:
                least, chosen, chosen_variance = bound, child, own
        node, variance = chosen, chosen_variance
    return node


@kernel
def sample(
    links: np.ndarray,
    sums: np.ndarray,
    grid: np.ndarray,
    points: np.ndarray,
    leaf: int,
    halving: bool,
    state: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw a setting in a leaf; with `halving`, in the half that its last trial is not in."""
    corners = box(links, sums, grid, leaf)
    if halving and links[leaf, COUNT]:
        axis = widest_of(corners)
        if not grid[axis, LEVELS] and grid[axis, LOG_START] == grid[axis, LOG_END]:
            middle = (corners[0, axis] + corners[1, axis]) / 2
            corners[int(points[links[leaf, FIRST], axis] > middle), axis] = middle
    # Rounding, or an option that went to another cell, can put a draw outside.
    for _ in range(8):
        for axis in range(len(out)):
            out[axis] = corners[0, axis] + uniform(state) * (corners[1, axis] - corners[0, axis])
        snap(grid, out)
        node = leaf
        while node and child_of(links, sums, grid, links[node, PARENT], out) == node:
            node = links[node, PARENT]
        if not node:
            return
        axis = links[links[node, PARENT], AXIS]
        corners[0, axis] = corners[1, axis] = points[links[leaf, FIRST], axis]


@kernel
def draw(
    links: np.ndarray,
    sums: np.ndarray,
    grid: np.ndarray,
    points: np.ndarray,
    pending: np.ndarray,
    exploration: float,
    halving: bool,
    state: np.ndarray,
    count: int,
) -> np.ndarray:
    """A point from each of `count` descents. The first is exact, and the rest are jittered."""
    drawn = np.empty((count, len(grid)))
    mark(links, sums, grid, pending, 1)
    for row in range(count):
        leaf = descend(links, sums, exploration, not halving, min(row, 1.0), state, 0)
        sample(links, sums, grid, points, leaf, halving, state, drawn[row])
    mark(links, sums, grid, pending, -1)
    return drawn

"""Draw the cells of a continuous world anew from its history, finer where there is evidence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import kernel, lean_kernel
from regretless.explore.common.counts import MOVE, add_step, doubled
from regretless.explore.continuous.cells import ACTION_LEAST, CELL, NODE, PAIR, CellModel, locate

# A box of width w along an axis is halved after *_SOON/w² steps on evidence, or *_LATE/w³ without.
_STATE_SOON, _STATE_LATE, _STATE_LEAST = 0.25, 1.0, 8
_ACTION_SOON, _ACTION_LATE = 0.25, 1.0
_TELLING_SHARE = 0.2  # a cell is then about twice as wide as the scatter of a step
_FEW_ACTIONS = 4
_SIGNIFICANT = 2.0**2


class SplitEvidence(NamedTuple):
    """For each box and axis: its `steps`, its `width`, and the `share` of the variance of a
    signal that halving it would explain."""

    steps: np.ndarray
    width: np.ndarray
    share: np.ndarray


# Which axes each box may be cut along, and at what fraction of its width
SplitRule = Callable[[SplitEvidence], tuple[np.ndarray, np.ndarray | float]]


def _state_rule(actions: int, seen: SplitEvidence) -> tuple[np.ndarray, float]:
    """The evidence is that the place in a cell still shows in the next state.

    With many discrete actions it waits longer, as each new cell has to try them all.
    """
    needed = np.where(seen.share > _TELLING_SHARE, _STATE_SOON, _STATE_LATE / seen.width)
    steps = seen.steps / max(actions / _FEW_ACTIONS, 1)
    return steps >= np.maximum(needed / seen.width**2, _STATE_LEAST), 0.5


def _action_rule(seen: SplitEvidence) -> tuple[np.ndarray, float]:
    """The evidence is that the halves differ significantly in what they earn."""
    telling = seen.share * seen.steps > _SIGNIFICANT
    needed = np.where(telling, _ACTION_SOON, _ACTION_LATE / seen.width)
    return seen.steps >= np.maximum(needed / seen.width**2, ACTION_LEAST), 0.5


def _grid_rule(parts: int, seen: SplitEvidence) -> tuple[np.ndarray, np.ndarray]:
    inside = np.rint(seen.width * parts)
    return inside > 1, inside // 2 / inside


class BoxTrees(NamedTuple):
    """Leaves are numbered tree by tree."""

    nodes: np.ndarray
    boxes: np.ndarray  # of the leaves
    roots: np.ndarray  # of the leaves
    leaves: np.ndarray  # of the points


def grow(
    points: np.ndarray, signals: np.ndarray, roots: np.ndarray, trees: int, rule: SplitRule
) -> BoxTrees:
    """Cut unit cubes, level by level, along the widest axis that `rule` permits."""
    axes, where, done = points.shape[1], roots.copy(), 0
    boxes, owners = np.tile([[0.0], [1.0]], (trees, 1, axes)), np.arange(trees)
    levels = []
    while len(boxes):
        widths, nodes = boxes[:, 1] - boxes[:, 0], np.zeros(len(boxes), NODE)
        steps, share = _evidence(points, signals, where, done, boxes.mean(axis=1))
        permitted, fraction = rule(SplitEvidence(steps[:, None], widths, share))
        axis = (permitted * widths * (1 + share / 2)).argmax(axis=1)
        cutting = np.flatnonzero(permitted.any(axis=1))
        nodes["axis"] = np.where(permitted.any(axis=1), axis, -1)
        nodes["cut"] = (boxes[:, 0] + widths * fraction)[np.arange(len(boxes)), axis]
        nodes["below"][cutting] = done + len(boxes) + 2 * np.arange(len(cutting))
        _descend(points, where, done, nodes)
        levels.append((nodes, boxes, owners))
        done, lower = done + len(boxes), 2 * np.arange(len(cutting))
        boxes, owners = boxes[cutting].repeat(2, axis=0), owners[cutting].repeat(2)
        boxes[lower, 1, axis[cutting]] = boxes[lower + 1, 0, axis[cutting]] = nodes["cut"][cutting]
    nodes, boxes, owners = map(np.concatenate, zip(*levels, strict=True))
    tips = np.flatnonzero(nodes["axis"] < 0)
    tips = tips[np.argsort(owners[tips], kind="stable")]
    nodes["below"][tips] = np.arange(len(tips))
    return BoxTrees(nodes, boxes[tips], owners[tips], nodes["below"][where])


@kernel
def _evidence(
    points: np.ndarray, signals: np.ndarray, where: np.ndarray, done: int, middles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count, axes = middles.shape
    steps, sums, share = np.zeros(count), np.zeros((count, axes, 5)), np.zeros((count, axes))
    for i in range(len(where)):
        box = where[i] - done
        if box >= 0:
            for j in range(axes):
                if steps[box] == 0:
                    sums[box, j, 4] = signals[i, j]  # so that a constant has no variance at all
                signal, upper = signals[i, j] - sums[box, j, 4], points[i, j] >= middles[box, j]
                sums[box, j, 0] += signal
                sums[box, j, 1] += signal * signal
                sums[box, j, 2] += upper
                sums[box, j, 3] += upper * signal
            steps[box] += 1
    for box in range(count):
        for j in range(axes):
            n, total, uppers = steps[box], sums[box, j, 0], sums[box, j, 2]
            spread = sums[box, j, 1] - total * total / max(n, 1)
            if 0 < uppers < n and spread > 0:
                excess = sums[box, j, 3] - total * uppers / n
                share[box, j] = min(excess * excess * n / (uppers * (n - uppers)) / spread, 1.0)
            elif n > 0 and not 0 < uppers < n:
                share[box, j] = 1.0  # an empty half is worth setting apart
    return steps, share


@lean_kernel
def _descend(points: np.ndarray, where: np.ndarray, done: int, nodes: np.ndarray) -> None:
    for i in range(len(where)):
        if where[i] >= done and nodes[where[i] - done].axis >= 0:
            node = nodes[where[i] - done]
            where[i] = node.below + (points[i, node.axis] >= node.cut)


@kernel
def cells_of(nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
    cells = np.empty(len(points), np.int64)
    for i in range(len(points)):
        cells[i] = locate(nodes, points[i])
    return cells


@lean_kernel
def _recount(model: CellModel, places: np.ndarray, rewards: np.ndarray, afters: np.ndarray) -> None:
    clock = model.clock[0]
    while clock.time < len(places):
        t = clock.time
        if not add_step(clock, model.pairs[places[t]], model.moves, rewards[t], afters[t]):
            return


def redraw(old: CellModel, grid: tuple[int, int] | None) -> CellModel:
    """New cells, with the counts of the whole history and the old cells' values."""
    clock, action_axes = old.clock.copy(), old.boxes.shape[2]
    steps, actions = old.history[: clock["time"][0]], int(clock["actions"][0])
    axes = (steps.shape[1] - action_axes - 2) // 2
    states, nexts, played, outcomes = (
        np.ascontiguousarray(part) for part in np.split(steps, [axes, 2 * axes, -2], axis=1)
    )
    widths = np.ptp(states, axis=0) if len(states) else np.ones(1)
    clock["unseen"] = 1 - widths[widths > 0].prod()  # nothing is to be found along a constant axis
    rewards, ended = outcomes[:, 0].copy(), outcomes[:, 1] != 0
    adaptive: list[SplitRule] = [partial(_state_rule, actions), _action_rule]
    rules = [partial(_grid_rule, parts) for parts in grid] if grid else adaptive
    tree = grow(states, nexts, np.zeros(len(steps), np.int64), 1, rules[0])
    count = len(tree.boxes)
    cells = np.zeros(count + 1, CELL)
    cells[:-1] = old.cells[cells_of(old.nodes, tree.boxes.mean(axis=1))]
    afters = np.where(ended, count, cells_of(tree.nodes, nexts))
    if actions:
        owners, places = np.arange(count).repeat(actions), tree.leaves * actions + played[:, 0]
        boxes = np.tile(np.arange(actions, dtype=float).repeat(2), count).reshape(-1, 2, 1)
    else:
        earned = rewards + clock["discount"] * cells["value"][afters] - cells["value"][tree.leaves]
        signals = earned[:, None].repeat(action_axes, axis=1)
        _, boxes, owners, places = grow(played, signals, tree.leaves, count, rules[1])
    cells["count"] = np.bincount(owners, minlength=count + 1)
    cells["first"] = cells["best"] = cells["count"].cumsum() - cells["count"]
    clock["time"] = clock["used"] = clock["deadline"] = 0
    pairs, moves = np.zeros(len(owners), PAIR), np.zeros(max(len(old.moves), 64), MOVE)
    new = CellModel(clock, tree.nodes, cells, pairs, moves, boxes, old.history)
    while True:
        _recount(new, places.astype(np.int64), rewards, afters)
        if clock["time"][0] == len(steps):
            return new
        new = new._replace(moves=doubled(new.moves))

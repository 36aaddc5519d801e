"""What a learner of a continuous world knows, cell by cell, and how it plans.

States and continuous actions are scaled to unit cubes on the way in; rewards stay as they are.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from numba import from_dtype, types

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.memory import MOVE, NEVER, PAIR, record, record_kind, row, rows_fit, within
from regretless.rows.ops import draw

# `actions` counts the discrete actions, and is 0 for a box. The cells are drawn anew when `due`,
# and all values are swept at the `deadline`. `ended` says that some step has terminated. No reward
# is thought to be above `high`, none was above `paid`, and no tried pair is worth more than `top`.
# With no `optimism`, an untried pair is taken to lead to the `bottom`.
HEAD = record_kind(
    "actions time used rounds due deadline ended salt work",
    "discount horizon optimism high low paid top bottom",
)
# A point goes on to node `below`, or to the next if it is past the `cut` along `axis`. A leaf has
# axis −1, and `below` is its cell.
NODE = record_kind("axis below", "cut")
# Its pairs are pairs[first : first + count]. The last cell has none: it follows termination.
# The best tried pair, with no bonus of its own, is worth `plain` more than the cell's `value`.
# The `variance` of a step's outcome is pooled over its pairs.
CELL = record_kind("first count best", "value change plain variance")
ACTION_LEAST = 8  # steps, before a box of actions is cut
_SOONEST = 0.85  # of `due`, so that the history grows by 2% at least between drawings
_FACES = 2**53
_WIDTH = 0.1  # times ln t: the square of the standard errors that are added
_HOPE = 0.1  # of a visit
_DOUBT = 10.0  # the steps for which the highest reward is hoped for, as far as it was never paid
_NARROW, _OVERHANG = 0.5, 3.0  # of an axis of the actions, and of such a box's width
_SWEEPS = 60
_STEP = 0.85  # below 1, so that a periodic model converges too


class Map(NamedTuple):
    head: np.ndarray
    nodes: np.ndarray
    cells: np.ndarray
    pairs: np.ndarray
    moves: np.ndarray
    boxes: np.ndarray  # pairs × (low, high) × the action's axes
    history: np.ndarray  # a row for each step: state, next state, action, reward, terminated


KINDS = HEAD, NODE, CELL, PAIR, MOVE


@lean_inline
def locate(nodes: np.ndarray, point: np.ndarray) -> int:
    node = nodes[0]
    while node.axis >= 0:
        node = nodes[np.uint64(node.below + (point[np.uint64(node.axis)] >= node.cut))]
    return node.below


@lean_inline
def choose(known: Map, state: np.ndarray, action: np.ndarray) -> None:
    """Fill in `action`: a point drawn from the best box, or the number of the best action.

    The best action is often at a limit, which no halving reaches. So a narrow box at a limit
    draws from beyond it too, and then plays the limit itself.
    """
    now, cell = known.head[0], known.cells[np.uint64(locate(known.nodes, state))]
    if now.time >= now.deadline:
        plan(now, known.cells, known.pairs, known.moves)
    if known.pairs[cell.best].visits >= known.pairs[cell.best].limit:
        cell.value = _back_up(now, cell, known.cells, known.pairs, known.moves)
    for j in range(len(action)):
        low, high = known.boxes[cell.best, 0, j], known.boxes[cell.best, 1, j]
        beyond = _OVERHANG * (high - low) * (high - low <= _NARROW)
        least, most = low - beyond * (low == 0), high + beyond * (high == 1)
        share = draw(now.salt, now.time * len(action) + j, _FACES) / _FACES
        action[j] = min(max(least + (most - least) * share, low), high)


@lean_inline
def count_step(known: Map, step: np.ndarray) -> None:
    """Count a row of the history. `moves` must have room for twice the cells."""
    now, cells, boxes = known.head[0], known.cells, known.boxes
    axes = (len(step) - boxes.shape[2] - 2) // 2
    cell, reward = cells[np.uint64(locate(known.nodes, step))], step[len(step) - 2]
    after = len(cells) - 1 if step[len(step) - 1] else locate(known.nodes, step[axes:])
    place = cell.best
    if not _holds(boxes, place, step[2 * axes :]):
        for place in range(cell.first, cell.first + cell.count):
            if _holds(boxes, place, step[2 * axes :]):
                break
    if now.time < len(known.history):
        for j in range(len(step)):
            known.history[now.time, j] = step[j]
    if reward > now.high or (after == len(cells) - 1 and not now.ended):
        now.deadline = now.time
    now.ended |= after == len(cells) - 1
    now.low, now.high = min(now.low, reward), max(now.high, reward)
    now.paid = max(now.paid, reward) if now.time else reward
    record(now, known.pairs[place], known.moves, reward, after)
    # A new cell has one box, and so no choice to learn from: once it is in use, draw again soon.
    busy = known.pairs[place].visits >= ACTION_LEAST + now.time // 1000
    if cell.count == 1 and not now.actions and busy and now.time >= _SOONEST * now.due:
        now.due = now.time


@lean_inline
def _holds(boxes: np.ndarray, place: int, action: np.ndarray) -> bool:
    inside = True
    for j in range(boxes.shape[2]):
        inside &= boxes[place, 0, j] <= action[j] <= boxes[place, 1, j]
    return inside


@lean_kernel
def plan(now: Any, cells: np.ndarray, pairs: np.ndarray, moves: np.ndarray) -> None:
    """Sweep from the last values, until they settle or the round's share of work is spent.

    Where nothing has ended, the slowest mode is a constant, and MacQueen's shift removes it.
    """
    now.discount = 1 - 1 / (now.horizon if now.horizon > 0 else 100 + math.sqrt(now.time) / 4)
    tolerance = 1e-3 * (now.high - now.low)
    for _ in range(_SWEEPS):
        low, high, now.top = np.inf, -np.inf, 0.0 if now.ended else -np.inf
        now.bottom = np.inf
        for cell in cells[: len(cells) - 1]:
            now.top, now.bottom = max(now.top, cell.value + cell.plain), min(now.bottom, cell.value)
        now.top = now.top if now.top > -np.inf else cells[0].value
        for cell in cells[: len(cells) - 1]:
            cell.change = _back_up(now, cell, cells, pairs, moves) - cell.value
            cell.value += cell.change if now.ended else 0.0
            low, high = min(low, cell.change), max(high, cell.change)
        now.work += now.used
        if now.ended:
            low, high = min(low, 0.0), max(high, 0.0)
        else:
            level = (low + high) / 2
            shift = level / (1 - now.discount)
            for cell in cells[: len(cells) - 1]:
                cell.value += _STEP * (cell.change - level) + shift
            now.top += shift
        if high - low <= tolerance:
            break
    now.rounds += 1
    now.deadline = now.time + 1 + len(cells) // 4 + now.time // 100


@lean_kernel
def _back_up(now: Any, cell: Any, cells: np.ndarray, pairs: np.ndarray, moves: np.ndarray) -> float:
    """Pick the cell's best pair, and return its optimistic value.

    That is the mean of r + γV′, plus a multiple of its standard error, plus a fraction of a
    visit that paid the most and led to the top. The cell's variance stands in for the degree of
    freedom that the mean uses up, so that one unlucky step does not condemn a pair.
    """
    best, plain, dream = -np.inf, -np.inf, now.high + now.discount * now.top
    dream += 0.0 if now.ended else _DOUBT * (now.high - now.paid)
    dream = dream if now.optimism > 0 else now.low + now.discount * now.bottom
    pooled = freedom = 0.0
    width = now.optimism * _WIDTH * math.log(now.time + 2)
    for place in range(cell.first, cell.first + cell.count):
        pair, worth = pairs[np.uint64(place)], dream
        if pair.visits > 0:
            ahead = squares = 0.0
            for k in row(pair):
                rise = cells[np.uint64(moves[k].after)].value - cell.value
                ahead += moves[k].count * rise
                squares += moves[k].count * rise * rise
            share = 1 / pair.visits
            scatter = max(squares + pair.squares - (ahead**2 + pair.total**2) * share, 0.0)
            pooled, freedom = pooled + scatter, freedom + pair.visits - 1
            worth = pair.first + pair.total * share + now.discount * (cell.value + ahead * share)
            hope, room = now.optimism * _HOPE, max(dream - worth, 0.0)
            bonus = (math.sqrt(width * (scatter + cell.variance)) + room * hope) * share
            plain, worth = max(plain, worth), worth + min(bonus, room)
        if worth > best or (worth == best and pair.visits < pairs[cell.best].visits):
            best, cell.best = worth, place
    chosen, cell.plain = pairs[cell.best], plain - best
    cell.variance = pooled / max(freedom, 1.0)
    chosen.limit = chosen.visits + 1 + chosen.visits // 16
    return best


def sound(known: Map, state_axes: int, count: int, axes: int) -> bool:
    """Whether every number that a kernel uses as a place is one, for `count` discrete actions."""
    head, nodes, cells, pairs, moves, boxes, history = known
    leaf, real, (time, due) = nodes["axis"] < 0, cells[:-1], head[["time", "due"]][0].item()
    return (
        [table.ndim for table in known] == [1, 1, 1, 1, 1, 3, 2]
        and (len(head), head["actions"][0]) == (1, count)
        and 0 <= time < due
        and (due == NEVER or len(history) == time > due / 2 - 16)
        and history.shape[1] == 2 * state_axes + axes + 2
        and bool(np.isfinite(history).all())
        and (not count or within(history[:, -3], 0, count - 1))
        and boxes.shape == (len(pairs), 2, axes)
        and within(boxes, 0, max(count - 1, 1 - bool(count)))
        and len(nodes) > 0
        and within(nodes["axis"], -1, state_axes - 1)
        and within(nodes["below"][leaf], 0, len(real) - 1)
        and within(nodes["below"][~leaf], np.flatnonzero(~leaf) + 1, len(nodes) - 2)
        and within(real["count"], 1, len(pairs))
        and within(real["first"], 0, len(pairs) - real["count"])
        and within(real["best"], real["first"], real["first"] + real["count"] - 1)
        and rows_fit(pairs, moves, int(head["used"][0]), len(cells))
    )


@lean_inline
def needs_room(known: Map) -> bool:
    now = known.head[0]
    return now.time >= now.due or now.used > len(known.moves) - 2 * len(known.cells)


@lean_kernel
def _choose(
    head: Any,
    nodes: Any,
    cells: Any,
    pairs: Any,
    moves: Any,
    boxes: Any,
    history: Any,
    state: Any,
    action: Any,
) -> None:
    choose(Map(head, nodes, cells, pairs, moves, boxes, history), state, action)


@lean_kernel
def _count(
    head: Any, nodes: Any, cells: Any, pairs: Any, moves: Any, boxes: Any, history: Any, step: Any
) -> bool:
    known = Map(head, nodes, cells, pairs, moves, boxes, history)
    count_step(known, step)
    return needs_room(known)


@cache
def entry_points() -> tuple[Callable[..., None], Callable[..., bool]]:
    """Kernels for one signature: working out the types of records takes longer than the step."""
    real = types.float64
    tables = (*(from_dtype(kind)[::1] for kind in KINDS), real[:, :, ::1], real[:, ::1])
    return (
        cast(Any, _choose).compile((*tables, real[::1], real[::1])),
        cast(Any, _count).compile((*tables, real[::1])),
    )

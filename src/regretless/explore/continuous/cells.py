"""What a learner of a continuous world knows, cell by cell, and how it plans.

States and continuous actions are scaled to unit cubes on the way in; rewards stay as they are.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.core.schema import Array, Record, expect
from regretless.explore.common.counts import (
    MOVE,
    NEVER,
    PAIR_COUNTS,
    RESOLUTION,
    add_step,
    counts_fit,
    moves_of,
    record_type,
    within,
)
from regretless.rows.ops import draw

# `actions` counts the discrete actions, and is 0 for a box. The cells are drawn anew when `due`,
# and all values are swept at the `deadline`. `ended` says that some step has terminated. Rewards
# are thought to run from `low` to `high`, which are only guesses if `guessing`. None was above
# `paid`. No tried pair is worth more than `top`. With no `optimism`, an untried pair is taken to
# lead to the `bottom`. A share `unseen` of the box of states lies beyond all that were seen.
# `used`, `key` and `work` are as in the tabular learners' clock.
CLOCK = record_type(
    "actions time used rounds due deadline ended guessing key work",
    "discount horizon optimism high low paid top bottom unseen",
)
# A point goes on to node `below`, or to the next if it is past the `cut` along `axis`. A leaf has
# axis −1, and `below` is its cell.
NODE = record_type("axis below", "cut")
# A cell's pairs are pairs[first : first + count]. The last cell has none: it follows termination.
# The best tried pair, with no bonus of its own, is worth `greedy` more than the cell's `value`.
# The `variance` of a step's outcome is pooled over its pairs.
CELL = record_type("first count best", "value change greedy variance")
PAIR = record_type(*PAIR_COUNTS)

ACTION_LEAST = 8  # steps, before a box of actions is cut
_SOONEST = 0.85  # of `due`, so that the history grows by 2% at least between drawings
_BONUS = 0.1  # times ln t: the square of the standard errors that are added
_IDEAL_VISITS = 0.1  # the imagined visits of each pair that paid the most and led to the top
_HOPEFUL_STEPS = (
    10.0  # the steps for which the highest reward is hoped for, as far as it was never paid
)
_NARROW, _OVERHANG = 0.5, 3.0  # of an axis of the actions, and of such a box's width
# With no range of rewards it hopes for the best seen, plus so many times their spread. The first
# hope fades as the states are explored, and halves after so many steps. Less of it misses a prize
# that is 200 times a nearer reward.
_FIRST_HOPE, _LAST_HOPE, _HOPE_HALVES = 200.0, 0.1, 3000
_MOST_SWEEPS = 60
_DAMPING = 0.85  # below 1, so that a periodic model converges too


class CellModel(NamedTuple):
    clock: np.ndarray
    nodes: np.ndarray
    cells: np.ndarray
    pairs: np.ndarray
    moves: np.ndarray
    boxes: np.ndarray  # pairs × (low, high) × the action's axes
    history: np.ndarray  # a row for each step: state, next state, action, reward, terminated


MODEL_SCHEMA = Record(
    {
        "clock": Array(CLOCK, 1, finite=False),
        "nodes": Array(NODE, None, empty=False),
        "cells": Array(CELL, None, finite=False, empty=False),
        "pairs": Array(PAIR, "pairs", finite=False),
        "moves": Array(MOVE, None),
        "boxes": Array(float, "pairs", 2, None),
        "history": Array(float, None, None),
    },
    make=CellModel,
)


@lean_inline
def locate(nodes: np.ndarray, point: np.ndarray) -> int:
    """The cell that holds a point."""
    node = nodes[0]
    while node.axis >= 0:
        node = nodes[np.uint64(node.below + (point[np.uint64(node.axis)] >= node.cut))]
    return node.below


@lean_inline
def choose(model: CellModel, state: np.ndarray, action: np.ndarray) -> None:
    """Fill in `action`: a point drawn from the best box, or the number of the best action.

    The best action is often at a limit, which no halving reaches. So a narrow box at a limit
    draws from beyond it too, and then plays the limit itself.
    """
    clock, cell = model.clock[0], model.cells[np.uint64(locate(model.nodes, state))]
    if clock.time >= clock.deadline:
        plan(clock, model.cells, model.pairs, model.moves)
    if model.pairs[cell.best].visits >= model.pairs[cell.best].limit:
        cell.value = _back_up(clock, cell, model.cells, model.pairs, model.moves)
    for j in range(len(action)):
        low, high = model.boxes[cell.best, 0, j], model.boxes[cell.best, 1, j]
        beyond = _OVERHANG * (high - low) * (high - low <= _NARROW)
        least, most = low - beyond * (low == 0), high + beyond * (high == 1)
        share = draw(clock.key, clock.time * len(action) + j, RESOLUTION) / RESOLUTION
        action[j] = min(max(least + (most - least) * share, low), high)


@lean_inline
def count_step(model: CellModel, step: np.ndarray) -> bool:
    """Count a row of the history; return whether the model now `needs_room`."""
    clock, cells, boxes = model.clock[0], model.cells, model.boxes
    axes = (len(step) - boxes.shape[2] - 2) // 2
    cell, reward = cells[np.uint64(locate(model.nodes, step))], step[len(step) - 2]
    after = len(cells) - 1 if step[len(step) - 1] else locate(model.nodes, step[axes:])
    place = cell.best
    if not _holds(boxes, place, step[2 * axes :]):
        for place in range(cell.first, cell.first + cell.count):
            if _holds(boxes, place, step[2 * axes :]):
                break
    if clock.time < len(model.history):
        for j in range(len(step)):
            model.history[clock.time, j] = step[j]
    if after == len(cells) - 1 and not clock.ended:
        clock.ended, clock.deadline = True, clock.time
    _note_reward(clock, reward)
    add_step(clock, model.pairs[place], model.moves, reward, after)
    # A new cell has one box, and so no choice to learn from: once it is in use, draw again soon.
    busy = model.pairs[place].visits >= ACTION_LEAST + clock.time // 1000
    if cell.count == 1 and not clock.actions and busy and clock.time >= _SOONEST * clock.due:
        clock.due = clock.time
    return needs_room(model)


@lean_inline
def _note_reward(clock: Struct, reward: float) -> None:
    """With no range given, hope for rewards some way beyond those seen, in their own units."""
    clock.paid = max(clock.paid, reward) if clock.time else reward
    clock.low = min(clock.low, reward) if clock.time or not clock.guessing else reward
    high = max(clock.high, reward)
    if clock.guessing:
        early = (
            _FIRST_HOPE * min(3 * clock.unseen, 1.0) ** 2 / (1 + (clock.time / _HOPE_HALVES) ** 2)
        )
        hope = (_LAST_HOPE + early) * (clock.paid - clock.low)
        if hope == 0 and not clock.ended:  # all rewards were equal, so any hope will do
            hope = abs(clock.paid) if clock.paid else 1.0
        high = clock.paid + hope
    if abs(high - clock.high) > (0.1 * (high - clock.low) if clock.guessing else 0.0):
        clock.deadline = clock.time
    clock.high = high


@lean_inline
def _holds(boxes: np.ndarray, place: int, action: np.ndarray) -> bool:
    inside = True
    for j in range(boxes.shape[2]):
        inside &= boxes[place, 0, j] <= action[j] <= boxes[place, 1, j]
    return inside


@lean_kernel
def plan(clock: Struct, cells: np.ndarray, pairs: np.ndarray, moves: np.ndarray) -> None:
    """Sweep from the last values, until they settle or the round's share of work is spent.

    Where nothing has ended, the slowest mode is a constant, and MacQueen's shift removes it.
    """
    clock.discount = 1 - 1 / (
        clock.horizon if clock.horizon > 0 else 100 + math.sqrt(clock.time) / 4
    )
    tolerance = 1e-3 * (clock.high - clock.low)
    for _ in range(_MOST_SWEEPS):
        low, high, clock.top = np.inf, -np.inf, 0.0 if clock.ended else -np.inf
        clock.bottom = np.inf
        for cell in cells[: len(cells) - 1]:
            clock.top, clock.bottom = (
                max(clock.top, cell.value + cell.greedy),
                min(clock.bottom, cell.value),
            )
        clock.top = clock.top if clock.top > -np.inf else cells[0].value
        for cell in cells[: len(cells) - 1]:
            cell.change = _back_up(clock, cell, cells, pairs, moves) - cell.value
            cell.value += cell.change if clock.ended else 0.0
            low, high = min(low, cell.change), max(high, cell.change)
        clock.work += clock.used
        if clock.ended:
            low, high = min(low, 0.0), max(high, 0.0)
        else:
            level = (low + high) / 2
            shift = level / (1 - clock.discount)
            for cell in cells[: len(cells) - 1]:
                cell.value += _DAMPING * (cell.change - level) + shift
            clock.top += shift
        if high - low <= tolerance:
            break
    clock.rounds += 1
    clock.deadline = clock.time + 1 + len(cells) // 4 + clock.time // 100


@lean_kernel
def _back_up(
    clock: Struct, cell: Struct, cells: np.ndarray, pairs: np.ndarray, moves: np.ndarray
) -> float:
    """Pick the cell's best pair, and return its optimistic value.

    That is the mean of r + γV′, plus a multiple of its standard error, plus a fraction of a
    visit that paid the most and led to the top. The cell's variance stands in for the degree of
    freedom that the mean uses up, so that one unlucky step does not condemn a pair.
    """
    best, greedy, ideal = -np.inf, -np.inf, clock.high + clock.discount * clock.top
    ideal += 0.0 if clock.ended else _HOPEFUL_STEPS * (clock.high - clock.paid)
    ideal = ideal if clock.optimism > 0 else clock.low + clock.discount * clock.bottom
    pooled = freedom = 0.0
    width = clock.optimism * _BONUS * math.log(clock.time + 2)
    for place in range(cell.first, cell.first + cell.count):
        pair, q = pairs[np.uint64(place)], ideal
        if pair.visits > 0:
            ahead = squares = 0.0
            for k in moves_of(pair):
                rise = cells[np.uint64(moves[k].after)].value - cell.value
                ahead += moves[k].count * rise
                squares += moves[k].count * rise * rise
            share = 1 / pair.visits
            scatter = max(squares + pair.squares - (ahead**2 + pair.total**2) * share, 0.0)
            pooled, freedom = pooled + scatter, freedom + pair.visits - 1
            q = pair.first + pair.total * share + clock.discount * (cell.value + ahead * share)
            weight, shortfall = clock.optimism * _IDEAL_VISITS, max(ideal - q, 0.0)
            bonus = (math.sqrt(width * (scatter + cell.variance)) + shortfall * weight) * share
            greedy, q = max(greedy, q), q + min(bonus, shortfall)
        if q > best or (q == best and pair.visits < pairs[cell.best].visits):
            best, cell.best = q, place
    chosen, cell.greedy = pairs[cell.best], greedy - best
    cell.variance = pooled / max(freedom, 1.0)
    chosen.limit = chosen.visits + 1 + chosen.visits // 16
    return best


def check_model(model: CellModel, state_axes: int, count: int, axes: int) -> None:
    """Refuse a loaded model on which a kernel would read out of bounds, for `count` actions."""
    (clock,), nodes, cells, pairs, moves, boxes, history = model
    leaf, real, time, due = nodes["axis"] < 0, cells[:-1], clock["time"], clock["due"]
    expect(clock["actions"] == count and boxes.shape[2] == axes, "the actions")
    expect(within(boxes, 0, max(count - 1, 1 - bool(count))), "the actions")
    expect(0 <= time < due and (due == NEVER or len(history) == time > due / 2 - 16), "the time")
    expect(history.shape[1] == 2 * state_axes + axes + 2, "the history")
    expect(not count or within(history[:, -3], 0, count - 1), "the history")
    expect(within(nodes["axis"], -1, state_axes - 1), "the tree")
    expect(within(nodes["below"][leaf], 0, len(real) - 1), "the tree")
    expect(within(nodes["below"][~leaf], np.flatnonzero(~leaf) + 1, len(nodes) - 2), "the tree")
    expect(within(real["count"], 1, len(pairs)), "a cell")
    expect(within(real["first"], 0, len(pairs) - real["count"]), "a cell")
    expect(within(real["best"], real["first"], real["first"] + real["count"] - 1), "a cell")
    expect(counts_fit(pairs, moves, int(clock["used"]), len(cells)), "a count")


@lean_inline
def needs_room(model: CellModel) -> bool:
    """Whether the cells are due to be drawn anew, or the next step's move might not fit."""
    clock = model.clock[0]
    return clock.time >= clock.due or clock.used > len(model.moves) - 2 * len(model.cells)

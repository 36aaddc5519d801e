"""Deciding, learning and the loop over rounds, written once for every model."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regretless.bandits.engine.changes import watch
from regretless.bandits.engine.exploration import (
    chance_in_slot,
    drawn,
    order_nan_last,
    share_among_best,
    uniform,
)
from regretless.bandits.engine.model import CHOOSE, LOOK, RANK, Model, Offer, Sheet
from regretless.bandits.offers.matrices import NO_IDS, Matrix, Row, blank, copied_row, row_of
from regretless.compiled.kernel import by_class, kernel
from regretless.compiled.records import Struct, pinned
from regretless.rows import Csr

Result = TypeVar("Result")

# What `learn` and `play` ask of Python: nothing; to prepare and call again; to tend the model.
DONE, RETRY, TEND = range(3)

# What `play` does with a round. It decides and learns the reward of its OWN choice; decides and
# learns ALL logged rewards; learns only where its choice MATCHED the logged one; learns NONE; is
# only TAUGHT the logged reward; or only gives its CHANCES.
OWN, ALL, MATCHED, NONE, TAUGHT, CHANCES = range(6)

# What came of a round. The last four are for a logged one.
TRACE = np.dtype(
    [
        ("chosen", "i8"),
        ("probability", "f8"),
        ("target", "f8"),  # the chance of the logged place
        ("expected", "f8"),  # the prediction for the bandit's own choice, over its chances
        ("predicted", "f8"),  # that for the logged place
        ("accepted", "i8"),  # whether the choice matched the logged one and was not thinned out
    ]
)


class Task(NamedTuple):
    """What `play` is told about each round. With OWN, `rewards` has one for each place.

    The slots of one list are rounds of their own, and none is learned before all are decided.
    """

    mode: int
    rewards: np.ndarray
    logged: np.ndarray = np.empty(0, np.int64)  # the place that was chosen; with NONE, or −1
    limits: np.ndarray = np.empty((0, 3))  # the chance to accept a match; the range of predictions
    slots: np.ndarray = np.empty(0, np.int64)  # empty unless the rounds are lists' slots
    ends: np.ndarray = np.empty(0, np.int64)  # empty, or the round after each one's request


@by_class(lambda model, *_: model.score)
def _score(model: tuple, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
    raise TypeError("this works only inside a kernel")


@by_class(lambda model, *_: getattr(model, "share", share_among_best))
def _share(model: tuple, sheet: Sheet, count: int, exploration: float) -> None:
    raise TypeError("this works only inside a kernel")


@by_class(lambda model, *_: model.update)
def _update(
    model: tuple, state: Struct, row: Row, context: Row, slot: int, reward: float, note: int
) -> bool:
    raise TypeError("this works only inside a kernel")


def _dense_rows(features: Matrix, i: int, contexts: Matrix, t: int) -> tuple[Matrix, Row, Row]:
    return features[i:], features[i], contexts[t]


def _sparse_rows(features: Csr, i: int, contexts: Csr, t: int) -> tuple[Matrix, Row, Row]:
    later = Csr(features.data, features.indices, features.indptr[i:], features.shape)
    return later, row_of(features, np.uint64(i)), row_of(contexts, np.uint64(t))


@by_class(lambda storage, *_: _sparse_rows if storage is Csr else _dense_rows)
def _rows_at(features: Matrix, i: int, contexts: Matrix, t: int) -> tuple[Matrix, Row, Row]:
    """The features from row i on, that row alone, and context t."""
    raise TypeError("this works only inside a kernel")


# The models' kernels are found by their classes, so a change to any of them makes these stale.
_generic = kernel(allocates=False, calls_into="regretless.bandits")


@_generic
def decide(
    model: tuple, sheet: Sheet, offer: Offer, count: int, purpose: int
) -> tuple[int, float, float, int]:
    """Score an offer and, to CHOOSE, draw a place. Return it, its chance, its mean and the note.

    The place is −1 if Python must prepare first.
    """
    state = sheet.state[0]
    if count > len(sheet.means) or not _score(model, sheet, offer, count, purpose):
        return -1, 0.0, 0.0, 0
    _share(model, sheet, count, state.exploration)
    place = drawn(sheet.chances, count, uniform(state)) if purpose == CHOOSE else 0
    chance = sheet.chances[place] if sheet.chances[place] < 1 else 1.0
    return place, chance, sheet.means[place] + state.origin, state.note


@_generic
def learn(
    model: tuple, record: np.ndarray, row: Row, context: Row, slot: int, reward: float, note: int
) -> int:
    """Learn one reward, unless the status that is returned is RETRY."""
    state = record[0]
    if state.learned >= state.due:  # `maintain` was interrupted
        return RETRY
    if state.learned == 0 and state.adaptive:
        state.origin = reward
    reward -= state.origin
    state.lowest = min(state.lowest, reward)
    state.highest = max(state.highest, reward)
    if not _update(model, state, row, context, slot, reward, note):
        return RETRY
    state.learned += 1
    state.weight += 1
    return TEND if state.detects or state.learned >= state.due else DONE


@kernel
def _judge(sheet: Sheet, count: int, task: Task, t: int, result: Struct) -> None:
    """Set a decision beside the logged one."""
    state, chances, logged = sheet.state[0], sheet.chances, task.logged[t]
    if len(task.slots):
        order_nan_last(sheet.scores, count)
        for place in range(count):
            slot = task.slots[t]
            chances[place] = chance_in_slot(sheet.scores, count, state.exploration, place, slot)
        result.chosen = drawn(chances, count, uniform(state))
    result.target, result.expected = chances[logged] if logged >= 0 else 0.0, 0.0
    for place in range(count):
        mean = min(max(sheet.means[place] + state.origin, task.limits[t, 1]), task.limits[t, 2])
        result.expected += chances[place] * mean
        if place == logged:
            result.predicted = mean
    result.accepted = uniform(state) < task.limits[t, 0] and result.chosen == logged


@_generic
def play(
    model: tuple,
    sheet: Sheet,
    detector: np.ndarray,
    offers: Offer,
    starts: np.ndarray,
    task: Task,
    trace: np.ndarray,
    decided: int,
    learned: int,
) -> tuple[int, int, int, int]:
    """Go on through the rounds until Python is needed. `offers` has a context for each.

    Return a status, the round that it is about, and how many are now decided and learned. With
    CHANCES, each place's chance is written over the task's rewards.
    """
    state, (features, rows, contexts, slots), mode = sheet.state[0], offers, task.mode
    purpose = LOOK if mode == CHANCES else RANK if len(task.slots) else CHOOSE
    while learned < len(trace):
        if mode != TAUGHT and decided < (task.ends[learned] if len(task.ends) else learned + 1):
            t, first, last = decided, starts[decided], starts[decided + 1]
            own, _, context = _rows_at(features, 0 if len(rows) else first, contexts, t)
            offer = Offer(own, rows[first:last], context, slots[first:last])
            place, chance, _, _ = decide(model, sheet, offer, last - first, purpose)
            if place < 0:
                return RETRY, t, decided, learned
            trace[t].chosen, trace[t].probability, decided = place, chance, decided + 1
            if mode == CHANCES:
                for place in range(last - first):
                    task.rewards[first + place] = sheet.chances[place]
            elif mode != OWN:
                _judge(sheet, last - first, task, t, trace[t])
            continue
        t = learned
        if mode not in (NONE, CHANCES) and (mode != MATCHED or trace[t].accepted):
            place = starts[t] + (trace[t].chosen if mode == OWN else task.logged[t])
            _, row, context = _rows_at(features, rows[place] if len(rows) else place, contexts, t)
            slot = slots[place] if len(slots) else 0
            reward = task.rewards[place if mode == OWN else t]
            note = state.note if mode in (OWN, MATCHED) else 1
            if learn(model, sheet.state, row, context, slot, reward, note) == RETRY:
                return RETRY, t, decided, learned
            if state.detects:
                watch(detector, sheet.state, reward)
        learned += 1
        if state.learned >= state.due:
            return TEND, t, decided, learned
    return DONE, 0, decided, learned


_COMPILED: dict[tuple[object, type], Callable[..., Any]] = {}


def compiled(function: Callable[..., Result], model: Model) -> Callable[..., Result]:
    """`decide`, `learn` or `play` for this kind of model, without Numba's search for the types.

    The caller vouches for the type, order and dimensions of every array.
    """
    if (function, model.Arrays) not in _COMPILED:
        rows, task = blank(1, model.dense), Task(0, np.empty(0))
        row = copied_row(rows, 0)
        offers = Offer(rows, NO_IDS, rows, NO_IDS)
        examples: dict[object, tuple] = {
            decide: (model.sheet, offers._replace(context=row), 0, 0),
            learn: (model.record, row, row, 0, 0.0, 0),
            play: (model.sheet, model.detector, offers, NO_IDS, task, np.empty(0, TRACE), 0, 0),
        }
        call = pinned(partial(function), model.arrays, *examples[function])
        _COMPILED[function, model.Arrays] = call.func
    return _COMPILED[function, model.Arrays]

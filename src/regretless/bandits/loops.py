"""Deciding, learning and the loop over rounds, written once for every model.

`score(model, offer, t, first, count, purpose)` looks at `count` places of the offer from `first`
on, in context t. It returns a status and a row for each place: its mean, then one or more scores.
Each column of scores is a vote for its largest.

`update(model, row, context, slot, reward, note)` learns, and returns a status.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from regretless.bandits.compiling import inlined, nested
from regretless.bandits.counting import Counts, score_counts, update_counts
from regretless.bandits.exact.kernels import (
    Exact,
    Sampled,
    score_exact,
    score_sampled,
    update_exact,
)
from regretless.bandits.kalman.kernels import Kalman, row_of, score_kalman
from regretless.bandits.kalman.learning import update_kalman
from regretless.bandits.model import CHOOSE, DONE, MAINTAIN, RETRY, Offer
from regretless.bandits.phases import Phases, score_phases, update_phases
from regretless.bandits.pinning import opened
from regretless.bandits.tracking import Tracking, score_tracking, update_tracking
from regretless.compiled.hints import unowned
from regretless.compiled.kernel import OPTIONS, kernel
from regretless.rows.ops import draw

_KERNELS: dict[type, tuple[Any, Any]] = {
    Exact: (score_exact, update_exact),
    Sampled: (score_sampled, update_exact),
    Kalman: (score_kalman, update_kalman),
    Tracking: (score_tracking, update_tracking),
    Phases: (score_phases, update_phases),
    Counts: (score_counts, update_counts),
}
_INLINE = {"forceinline": True, **OPTIONS}

# What a loop learns from.
OWN, ALL, MATCHED, NONE, TEACH = range(5)
# The columns of a trace.
INDEX, PROBABILITY, TARGET, EXPECTED, PREDICTED, ACCEPTED = range(6)


class Task(NamedTuple):
    """OWN has a reward for each place. The others have one for each round, of its logged place.

    ALL learns from every logged round, after deciding it, and TEACH without deciding. MATCHED
    learns where the choice is the logged one, with a chance. `limits` has a row for each round:
    that chance, and the least and most that a prediction may be.
    """

    mode: int
    starts: np.ndarray
    rewards: np.ndarray
    logged: np.ndarray
    limits: np.ndarray


def _score(model: Any, offer: Any, t: Any, first: Any, count: Any, purpose: Any) -> Any:
    raise TypeError("only inside a kernel")


def _update(model: Any, row: Any, context: Any, slot: Any, reward: Any, note: Any) -> Any:
    raise TypeError("only inside a kernel")


def _row(rows: Any, i: Any) -> Any:
    raise TypeError("only inside a kernel")


@overload(_score, jit_options=OPTIONS, strict=False)
def _pick_score(model: Any, offer: Any, t: Any, first: Any, count: Any, purpose: Any) -> Any:
    return _KERNELS[model.instance_class][0]


@overload(_update, jit_options=OPTIONS, strict=False)
def _pick_update(model: Any, row: Any, context: Any, slot: Any, reward: Any, note: Any) -> Any:
    return _KERNELS[model.instance_class][1]


@overload(_row, jit_options=_INLINE)
def _pick_row(rows: Any, i: Any) -> Any:
    def dense(rows: Any, i: Any) -> Any:
        return rows[i]

    def compressed(rows: Any, i: Any) -> Any:
        return row_of(rows, i)

    return dense if isinstance(rows, types.Array) else compressed


@inlined
def uniform(state: Any) -> float:
    state.draws += 1
    return draw(state.seed, state.draws, 2**53) * 2.0**-53


@kernel
def chances_of(scores: np.ndarray, exploration: float) -> np.ndarray:
    """Each place's probability: its share of the votes, with ties split, above the floor."""
    count, voters = len(scores), scores.shape[1] - 1
    if voters > 1:
        return _chances_by_vote(scores, exploration)
    best, ties = -np.inf, 0
    for place in range(count):
        if scores[place, 1] >= best:
            best, ties = scores[place, 1], 1 + ties * (scores[place, 1] == best)
    chances, share = np.empty(count), (1 - exploration) / (ties or count)
    for place in range(count):
        chances[place] = exploration / count + share * (ties == 0 or scores[place, 1] == best)
    return chances


@nested
def _chances_by_vote(scores: np.ndarray, exploration: float) -> np.ndarray:
    """Each loop runs along the voters without a branch, so that it takes vector instructions."""
    count, voters, first = len(scores), np.uint64(scores.shape[1] - 1), np.uint64(1)
    best, shares, chances = np.empty(voters), np.empty(voters), np.empty(count)
    for voter in range(voters):
        best[voter], shares[voter] = -np.inf, 0.0
    for place in range(count):
        for voter in range(voters):
            score, held = scores[place, first + voter], best[voter]
            shares[voter] = 1.0 if score > held else shares[voter] + (score == held)
            best[voter] = max(held, score)
    abstained = 0.0  # a voter who has only NaN prefers no place
    for voter in range(voters):
        abstained += shares[voter] == 0
        shares[voter] = 1 / max(shares[voter], 1.0)
    for place in range(count):
        votes = abstained / count
        for voter in range(voters):
            votes += shares[voter] * (scores[place, first + voter] == best[voter])
        chances[place] = exploration / count + (1 - exploration) * votes / voters
    return chances


@nested
def drawn(chances: np.ndarray, point: float) -> int:
    last = 0
    for place in range(len(chances)):
        if chances[place] > 0:
            last, point = place, point - chances[place]
            if point < 0:
                break
    return last


@kernel
def look(pinned: Any, offer: Offer, count: int, purpose: int) -> tuple[int, np.ndarray]:
    """The status and scores of one offer."""
    return _score(opened(pinned), offer, 0, 0, count, purpose)


@kernel
def decide(pinned: Any, offer: Offer, count: int) -> tuple[int, float, float, int]:
    """Return the place, its probability, its mean and the note. The place is −1 for RETRY."""
    model, offer = opened(pinned), unowned(offer)
    state = model.state[0]
    status, scores = _score(model, offer, 0, 0, count, np.int64(CHOOSE))
    if status != DONE:
        return -1, 0.0, 0.0, 0
    chances = chances_of(scores, state.exploration)
    place = drawn(chances, uniform(state))
    return place, min(chances[place], 1.0), scores[place, 0] + state.origin, state.note


@kernel
def absorb(pinned: Any, row: Any, context: Any, slot: int, reward: float, note: int) -> int:
    """Learn one reward. After RETRY nothing was learned; after MAINTAIN it was."""
    model = opened(pinned)
    state = model.state[0]
    if state.learned >= state.due:  # a `maintain` was interrupted
        return RETRY
    if state.learned == 0 and state.adaptive:
        state.origin = reward
    if _update(model, row, context, slot, reward - state.origin, note) != DONE:
        return RETRY
    state.learned += 1
    state.weight += 1
    return MAINTAIN if state.learned >= state.due else DONE


@inlined
def _record(
    state: Any, task: Task, t: int, scores: np.ndarray, chances: np.ndarray, trace: np.ndarray
) -> None:
    """Judge a decision against the logged one."""
    logged, expected = task.logged[t], 0.0
    for place in range(len(chances)):
        mean = scores[place, 0] + state.origin
        scores[place, 0] = min(max(mean, task.limits[t, 1]), task.limits[t, 2])
        expected += chances[place] * scores[place, 0]
    trace[t, TARGET], trace[t, EXPECTED] = chances[logged], expected
    trace[t, PREDICTED] = scores[logged, 0]
    trace[t, ACCEPTED] = uniform(state) < task.limits[t, 0] and trace[t, INDEX] == logged


@kernel
def play(
    pinned: Any, offer: Offer, task: Task, trace: np.ndarray, start: int, decided: bool
) -> tuple[int, int, bool]:
    """Run the rounds from `start`, which may be `decided` already, until Python is needed.

    Return a status, and where to go on from.
    """
    model, offer, task, trace = opened(pinned), unowned(offer), unowned(task), unowned(trace)
    state, (features, rows, contexts, slots), mode = model.state[0], offer, task.mode
    for t in range(start, len(task.starts) - 1):
        first, count = task.starts[t], task.starts[t + 1] - task.starts[t]
        if mode != TEACH and not (decided and t == start):
            status, scores = _score(model, offer, t, first, count, np.int64(CHOOSE))
            if status != DONE:
                return status, t, False
            chances = chances_of(scores, state.exploration)
            chosen = drawn(chances, uniform(state))
            trace[t, INDEX], trace[t, PROBABILITY] = chosen, min(chances[chosen], 1.0)
            if mode != OWN:
                _record(state, task, t, scores, chances, trace)
        if mode == NONE or (mode == MATCHED and not trace[t, ACCEPTED]):
            continue
        place = first + (int(trace[t, INDEX]) if mode == OWN else task.logged[t])
        row = _row(features, rows[place] if len(rows) else place)
        slot, reward = slots[place] if len(slots) else 0, task.rewards[place if mode == OWN else t]
        note = state.note if mode in (OWN, MATCHED) else 1
        status = absorb(pinned, row, _row(contexts, t), slot, reward, note)
        if status != DONE:
            return status, t + (status == MAINTAIN), status == RETRY
    return DONE, len(task.starts) - 1, False

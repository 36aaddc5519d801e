"""One step of any learner. Python and the compiled simulation call the same kernels."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import numpy as np
from numba import from_dtype, types

from regretless.compiled.kernel import kernel, lean_inline, lean_kernel
from regretless.explore import plans
from regretless.explore.changes import track
from regretless.explore.curiosity import appraise, seek
from regretless.explore.memory import (
    CURIOUS,
    EXPLICIT,
    HEAD,
    MOVE,
    PAIR,
    POSTERIOR,
    Q_LEARNING,
    RMAX,
    STATE,
    Memory,
    record,
)
from regretless.explore.notes import KINDS, Notes, cramped

LEARNED, NO_ROOM, IMPOSSIBLE = range(3)


@lean_inline
def planned(
    head: np.ndarray, states: np.ndarray, pairs: np.ndarray, moves: np.ndarray, state: int
) -> int:
    """The policy's action, or −1 if the round is over."""
    action = states[np.uint64(state)].action
    if action < 0 or head[0].time >= head[0].deadline:
        return -1
    pair = pairs[np.uint64(state * head[0].actions + action)]
    return action if pair.visits < pair.limit else -1


@kernel
def replan(memory: Memory, rng: np.random.Generator, state: int) -> int:
    """Start a round, and give its first action."""
    now = memory.head[0]
    if now.method == EXPLICIT:
        least = plans.least_tried(memory, state)
        if memory.pairs[least].visits < now.known:
            return least - state * now.actions
    action = -1
    if now.method == Q_LEARNING:
        action = plans.pick_at_random(memory, rng, state)
    elif now.method == POSTERIOR:
        plans.plan_on_a_draw(memory, rng)
    elif now.method == RMAX:
        plans.plan_rmax(memory)
    elif now.method == EXPLICIT:
        plans.plan_explicitly(memory)
    else:
        plans.plan_optimistically(memory)
    now.rounds, now.began = now.rounds + 1, now.time
    return action if action >= 0 else memory.states[state].action


@lean_inline
def learn(
    head: np.ndarray,
    states: np.ndarray,
    pairs: np.ndarray,
    moves: np.ndarray,
    state: int,
    action: int,
    reward: float,
    after: int,
) -> int:
    now, reached = head[0], states[np.uint64(after)]
    pair = pairs[np.uint64(state * now.actions + action)]
    if not pair.allowed or reached.action < 0:
        return IMPOSSIBLE
    if not record(now, pair, moves, reward, after):
        return NO_ROOM
    if now.method == Q_LEARNING:
        target = reward - now.initial + now.discount * reached.value
        plans.update_q(now, states, pairs, state, action, target)
    return LEARNED


@lean_inline
def follow_up(
    now: Any,
    pairs: np.ndarray,
    moves: np.ndarray,
    notes: Notes,
    state: int,
    action: int,
    reward: float,
    after: int,
) -> None:
    """Bring the notes up to date with a step that was learned."""
    place = state * now.actions + action
    if now.method == CURIOUS:
        appraise(now, pairs[place], moves, notes.spots, state, after)
    elif now.changes:
        track(now, pairs, moves, notes, place, reward, after)


@lean_inline
def sought(
    head: np.ndarray,
    states: np.ndarray,
    pairs: np.ndarray,
    moves: np.ndarray,
    spots: np.ndarray,
    state: int,
) -> int:
    """An explorer's action, or −1 in a state that never occurs."""
    if states[state].action >= 0:
        action = seek(head[0], pairs, moves, spots, state)
        if action >= 0 and pairs[state * head[0].actions + action].allowed:
            states[state].action = action
    return states[state].action


@lean_kernel
def _learn_and_note(
    head: np.ndarray,
    states: np.ndarray,
    pairs: np.ndarray,
    moves: np.ndarray,
    watches: np.ndarray,
    recent: np.ndarray,
    trail: np.ndarray,
    restarts: np.ndarray,
    spots: np.ndarray,
    state: int,
    action: int,
    reward: float,
    after: int,
) -> int:
    if cramped(head[0], trail, restarts):
        return NO_ROOM
    outcome = learn(head, states, pairs, moves, state, action, reward, after)
    if outcome == LEARNED:
        notes = Notes(watches, recent, trail, restarts, spots)
        follow_up(head[0], pairs, moves, notes, state, action, reward, after)
    return outcome


def bound(memory: Memory, notes: Notes) -> tuple[Callable[..., int], Callable[..., int]]:
    """A learner's two calls: state → action or −1, and a step → its outcome."""
    tables, curious = memory[:4], memory.head["method"][0] == CURIOUS
    noting = bool(curious or memory.head["changes"][0])
    choose, take_in = _entry_points(bool(curious), noting)
    return (
        partial(choose, *tables, *([notes.spots] if curious else [])),
        partial(take_in, *tables, *(notes if noting else ())),
    )


@cache
def _entry_points(curious: bool, noting: bool) -> tuple[Callable[..., int], Callable[..., int]]:
    """Kernels for one signature: working out the types of records takes longer than the step."""
    tables, whole = [from_dtype(kind)[::1] for kind in (HEAD, STATE, PAIR, MOVE)], types.int64
    extra, step = [from_dtype(kind)[::1] for kind in KINDS], (whole, whole, types.float64, whole)
    choose = (sought, extra[-1:]) if curious else (planned, [])
    take_in = (_learn_and_note, extra) if noting else (learn, [])
    return (
        cast(Any, choose[0]).compile((*tables, *choose[1], whole)),
        cast(Any, take_in[0]).compile((*tables, *take_in[1], *step)),
    )

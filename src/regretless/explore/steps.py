"""One step of any learner. Python and the compiled simulation call the same kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np
from numba import from_dtype, types

from regretless.explore import plans
from regretless.explore.memory import (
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
from regretless.kernel import kernel, lean_inline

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


@cache
def entry_points() -> tuple[Callable[..., int], Callable[..., int]]:
    """`planned` and `learn` for one signature: working out the types of records takes longer
    than the step itself."""
    tables, whole = [from_dtype(kind)[::1] for kind in (HEAD, STATE, PAIR, MOVE)], types.int64
    return (
        cast(Any, planned).compile((*tables, whole)),
        cast(Any, learn).compile((*tables, whole, whole, types.float64, whole)),
    )

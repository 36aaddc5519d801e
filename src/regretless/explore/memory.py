"""What a learner knows, as tables of records that kernels read and write.

Rewards are scaled to [0, 1] on the way in. A pair is state × actions + action.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.core.errors import InputError

UCRL_KL, UCRL_L1, POSTERIOR, RMAX, EXPLICIT, Q_LEARNING, CURIOUS = range(7)
STEADY, RESTART, WINDOW, DETECT = range(4)
NEVER = 2**62
DAMAGED = "its counts do not fit together; restore it from a copy"


def record_kind(whole: str, real: str) -> np.dtype:
    kinds = {np.int64: whole, np.float64: real}
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()])


# The round in progress began at `began` and ends by `deadline`. `used` places of `moves` are
# taken; `choices` pairs are allowed. The real numbers, but for `gain`, are the learner's options.
# The counts are of the steps from `since` on. The next probe or survey is `due`; `salt` seeds
# the draws that cannot afford a generator. See `Notes` for the rest.
HEAD = record_kind(
    "method actions choices time rounds began deadline used settled work "
    "changes since due salt restarted oldest newest width home reset",
    "gain delta growth span prior sparse_rewards known horizon threshold epsilon discount initial "
    "switches window probing radius discovery novelty progress surprise",
)
# `action` is the policy, or −1 for a state that never occurs. The rest is the planner's.
STATE = record_kind("action", "value change earlier escape")
# The round ends when the pair to be played has `limit` visits; it was planned with `counted`.
# Its successors are moves[begin : begin + length], in a block with `room` for more. Rewards are
# summed less the `first`, so that a constant one has no variance at all. In the plan it pays `pay`,
# and is worth at most `ceiling`.
PAIR = record_kind(
    "visits limit begin length room allowed counted",
    "first total squares reward radius multiplier pay ceiling",
)
# A successor seen `count` times, which the plan reaches with `chance`.
MOVE = record_kind("after count", "chance")
# A move that the plan imagines, to any state.
JUMP = record_kind("after", "chance")


class Memory(NamedTuple):
    head: np.ndarray
    states: np.ndarray
    pairs: np.ndarray
    moves: np.ndarray
    jumps: np.ndarray  # pairs × a few


_KINDS = Memory(HEAD, STATE, PAIR, MOVE, JUMP)  # type: ignore[arg-type]


def blank(allowed: np.ndarray, method: int, jumps: int, options: dict[str, float]) -> Memory:
    (states, actions), pairs = allowed.shape, allowed.size
    shapes = 1, states, pairs, 64, (pairs, jumps)
    memory = Memory(*map(np.zeros, shapes, _KINDS))
    outline = {"method": method, "actions": actions, "choices": allowed.sum()}
    for name, value in ({"home": -1, "reset": -1} | options | outline).items():
        memory.head[name] = value
    memory.states["action"] = np.where(allowed.any(axis=1), allowed.argmax(axis=1), -1)
    memory.pairs["allowed"], memory.pairs["counted"] = allowed.reshape(-1), -1
    return memory


def to_columns(tables: Iterable[np.ndarray]) -> list[dict[str, np.ndarray]]:
    return [{name: table[name].copy() for name in table.dtype.names or ()} for table in tables]


def tables_from(tables: list[dict[str, np.ndarray]], kinds: Iterable[Any]) -> list[np.ndarray]:
    parts = []
    for columns, kind in zip(tables, kinds, strict=True):
        parts.append(np.zeros(columns[kind.names[0]].shape, kind))
        for name in kind.names:
            parts[-1][name] = columns[name]
    return parts


def within(values: np.ndarray, low: Any, high: Any) -> bool:
    return bool(((values >= low) & (values <= high)).all())


def rows_fit(pairs: np.ndarray, moves: np.ndarray, used: int, states: int) -> bool:
    """Whether each pair's block lies in `moves`, apart from the others, and names real states."""
    blocks = np.sort(pairs[pairs["room"] > 0][["begin", "room"]], order="begin")
    return (
        0 <= used <= len(moves) > 0
        and within(pairs["room"], 0, 2 * states)
        and within(pairs["length"], 0, pairs["room"].clip(max=states))
        and within(pairs["begin"], 0, used - pairs["room"])
        and within(blocks["room"][:-1], 0, np.diff(blocks["begin"]))
        and within(moves["after"], 0, states - 1)
    )


def from_columns(tables: list[dict[str, np.ndarray]]) -> Memory:
    """Rebuild what `to_columns` gave, checking every number that a kernel uses as a place."""
    head, states, pairs, moves, jumps = memory = Memory(*tables_from(tables, _KINDS))
    count, actions, used = len(states), int(head["actions"][0]), int(head["used"][0])
    sound = (
        [table.ndim for table in memory] == [1, 1, 1, 1, 2]
        and len(pairs) == len(jumps) == count * actions > 0 < jumps.shape[1]
        and within(head["time"], 0, NEVER)
        and within(states["action"], -1, actions - 1)
        and _plays_allowed(states["action"], pairs["allowed"].reshape(count, -1) != 0)
        and not pairs["length"][pairs["allowed"] == 0].any()
        and rows_fit(pairs, moves, used, count)
        and within(jumps["after"], 0, count - 1)
    )
    if not sound:
        raise InputError(DAMAGED)
    return memory


def _plays_allowed(policy: np.ndarray, allowed: np.ndarray) -> bool:
    played = allowed[np.arange(len(policy)), policy]
    return bool(np.where(policy < 0, ~allowed.any(axis=1), played).all())


@lean_inline
def row(pair: Any) -> range:
    """The places of a pair's successors, unsigned, which spares Numba a test for wrap-around."""
    return range(np.uint64(pair.begin), np.uint64(pair.begin + pair.length))


@lean_inline
def mean_reward(pair: Any) -> float:
    return min(max(pair.first + pair.total / max(pair.visits, 1), 0.0), 1.0)


@lean_inline
def two_rewards(pair: Any) -> tuple[float, float]:
    """Rewards of just two values with the pair's mean and variance: `low`, and a share of ones."""
    n, mean = max(pair.visits, 1), mean_reward(pair)
    variance = min(max(pair.squares / n - (pair.total / n) ** 2, 0.0), mean * (1 - mean))
    if variance == 0:
        return mean, 0.0
    return max(mean - variance / (1 - mean), 0.0), variance / (variance + (1 - mean) ** 2)


@lean_inline
def record(head: Any, pair: Any, moves: np.ndarray, reward: float, after: int) -> bool:
    """Count one step. False, with nothing changed, if `moves` needs more room."""
    place: Any = -1
    for k in row(pair):
        place = np.int64(k) if moves[k].after == after else place
    if place < 0:
        if pair.length == pair.room:
            room = max(1, 2 * pair.length)
            if head.used + room > len(moves):
                return False
            for j in range(pair.length):
                moves[head.used + j] = moves[pair.begin + j]
            pair.begin, pair.room, head.used = head.used, room, head.used + room
        if pair.visits == 0:
            pair.first = reward
        place, pair.length = pair.begin + pair.length, pair.length + 1
        moves[place].after, moves[place].count, moves[place].chance = after, 0, 0.0
    moves[np.uint64(place)].count += 1
    pair.visits += 1
    pair.total += reward - pair.first
    pair.squares += (reward - pair.first) ** 2
    head.time += 1
    return True

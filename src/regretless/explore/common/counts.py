"""Counts of the steps that a learner has seen, in memory that grows with the distinct moves.

A pair is a state with an action, and a move is a pair with a next state.
"""

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.kernel import lean_inline
from regretless.compiled.records import Struct

NEVER = 2**62  # a time or a count that no run reaches
RESOLUTION = 2**53  # of a uniform draw


def record_type(whole: str = "", real: str = "") -> np.dtype:
    """A record with whole and real fields of these names, which spaces separate."""
    kinds = {np.int64: whole, np.float64: real}
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()])


# A pair's moves are moves[begin : begin + length], in a block of some `capacity`. Its rewards are
# summed less the `first`, so that a constant reward has no variance at all. The learner plans
# again when it is about to play a pair that has `limit` visits.
PAIR_COUNTS = "visits limit begin length capacity", "first total squares"
# A move to the state `after` was seen `count` times, and the learner gives it this `chance`.
MOVE = record_type("after count", "chance")


@lean_inline
def moves_of(pair: Struct) -> range:
    """The places of a pair's moves, unsigned, which spares Numba a test for wrap-around."""
    return range(np.uint64(pair.begin), np.uint64(pair.begin + pair.length))


@lean_inline
def add_step(clock: Struct, pair: Struct, moves: np.ndarray, reward: float, after: int) -> bool:
    """Count one step. Return False, with nothing changed, if `moves` is too short for that.

    `clock.time` counts the steps, and `clock.used` the places of `moves` that are taken.
    """
    place = np.int64(-1)
    for k in moves_of(pair):
        place = np.int64(k) if moves[k].after == after else place
    if place < 0:
        if pair.length == pair.capacity:
            capacity = max(1, 2 * pair.length)
            if clock.used + capacity > len(moves):
                return False
            for j in range(pair.length):
                moves[clock.used + j] = moves[pair.begin + j]
            pair.begin, pair.capacity, clock.used = clock.used, capacity, clock.used + capacity
        if pair.visits == 0:
            pair.first = reward
        place, pair.length = pair.begin + pair.length, pair.length + 1
        moves[place].after, moves[place].count, moves[place].chance = after, 0, 0.0
    moves[np.uint64(place)].count += 1
    pair.visits += 1
    pair.total += reward - pair.first
    pair.squares += (reward - pair.first) ** 2
    clock.time += 1
    return True


def doubled(table: np.ndarray) -> np.ndarray:
    """The table, followed by as many zeros."""
    return np.concatenate([table, np.zeros_like(table)])


def within(values: np.ndarray, low: ArrayLike, high: ArrayLike) -> bool:
    return bool(((values >= low) & (values <= high)).all())


def counts_fit(pairs: np.ndarray, moves: np.ndarray, used: int, states: int) -> bool:
    """Whether each pair's block lies in `moves`, apart from the others, and holds real counts."""
    blocks = np.sort(pairs[pairs["capacity"] > 0][["begin", "capacity"]], order="begin")
    return (
        0 <= used <= len(moves) > 0
        and within(pairs["capacity"], 0, 2 * states)
        and within(pairs["length"], 0, pairs["capacity"].clip(max=states))
        and within(pairs["begin"], 0, used - pairs["capacity"])
        and within(blocks["capacity"][:-1], 0, np.diff(blocks["begin"]))
        and within(moves["after"], 0, states - 1)
        and within(pairs["visits"], 0, NEVER)
        and within(moves["count"], 0, NEVER)
    )

"""What some learners keep beside their counts. A table that a learner does not use is empty."""

from typing import Any, NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.core.errors import InputError
from regretless.explore.memory import (
    CURIOUS,
    DAMAGED,
    DETECT,
    RESTART,
    WINDOW,
    Memory,
    record_kind,
    tables_from,
    within,
)

SCALES = 4
_LEAST_TRAIL = 4096


def _with_scales(kind: np.dtype, names: str) -> np.dtype:
    return np.dtype([*kind.descr, *((name, np.float64, (SCALES,)) for name in names.split())])


# A pair's tests for change. Its rewards, as coins, gave `ones`, and of late the `share`. It had
# `seen` visits at the last probe. Its successors are recent[begin : begin + length].
WATCH = _with_scales(record_kind("begin length seen ones", ""), "share reward_odds move_odds")
RECENT = _with_scales(record_kind("after count", ""), "share")
# A step in the sliding window.
STEP = record_kind("pair after", "reward")
# An explorer needs at least `hops` steps, and `reach` on average, from its start to this state.
# The rest serves one search: the round it was `found` in, how many `steps` away, by which `first`
# action, and whether it is `waiting` in the `queue`.
SPOT = record_kind("found first waiting queue", "hops reach steps")


class Notes(NamedTuple):
    watches: np.ndarray
    recent: np.ndarray
    trail: np.ndarray  # the window is trail[oldest:newest]
    restarts: np.ndarray  # the times of the first `restarted`
    spots: np.ndarray


KINDS = Notes(WATCH, RECENT, STEP, record_kind("time", ""), SPOT)  # type: ignore[arg-type]


def _sizes(memory: Memory) -> tuple[int, ...]:
    changes, curious = memory.head["changes"][0], memory.head["method"][0] == CURIOUS
    return (
        len(memory.pairs) * (changes == DETECT),
        len(memory.moves) * (changes == DETECT),
        _LEAST_TRAIL * (changes == WINDOW),
        8 * (changes in (DETECT, RESTART)),
        len(memory.states) * curious,
    )


def blank_notes(memory: Memory) -> Notes:
    notes = Notes(*map(np.zeros, _sizes(memory), KINDS))
    notes.spots["hops"] = notes.spots["reach"] = np.inf
    return notes


@lean_inline
def cramped(now: Any, trail: np.ndarray, restarts: np.ndarray) -> bool:
    """Whether one more step might not fit."""
    if now.changes == WINDOW:
        return now.newest >= len(trail)
    return now.changes != 0 and now.restarted >= len(restarts)


def roomier(memory: Memory, notes: Notes) -> tuple[Memory, Notes]:
    """Enlarge whichever tables are nearly full."""
    now = memory.head[0]
    if now["used"] > len(memory.moves) - 2 * len(memory.states):
        memory = memory._replace(moves=doubled(memory.moves))
        notes = notes._replace(recent=doubled(notes.recent))
    if now["restarted"] == len(notes.restarts):
        notes = notes._replace(restarts=doubled(notes.restarts))
    if now["changes"] == WINDOW and now["newest"] == len(notes.trail):
        kept = notes.trail[now["oldest"] :]
        notes = notes._replace(trail=np.append(kept, np.zeros(len(kept) + _LEAST_TRAIL, STEP)))
        now["oldest"], now["newest"] = 0, len(kept)
    return memory, notes


def doubled(table: np.ndarray) -> np.ndarray:
    return np.concatenate([table, np.zeros_like(table)])


def notes_from(columns: list[dict[str, np.ndarray]], memory: Memory) -> Notes:
    """Rebuild saved notes, checking every number that a kernel uses as a place."""
    watches, recent, trail, restarts, spots = notes = Notes(*tables_from(columns, KINDS))
    now, sizes, states = memory.head[0], _sizes(memory), len(memory.states)
    sound = (
        all(table.ndim == 1 for table in notes)
        and 0 <= now["changes"] <= DETECT
        and (len(watches), len(recent), len(spots)) == (*sizes[:2], sizes[4])
        and 0 <= now["oldest"] <= now["newest"] <= len(trail)
        and within(trail["pair"], 0, len(memory.pairs) - 1)
        and 0 <= now["restarted"] <= len(restarts) >= sizes[3]
        and (not len(watches) or np.array_equal(watches["begin"], memory.pairs["begin"]))
        and -1 <= now["home"] < states
        and -1 <= now["reset"] < now["actions"]
        and now["rounds"] >= 0
    )
    if not sound:
        raise InputError(DAMAGED)
    spots["found"] = 0
    return notes

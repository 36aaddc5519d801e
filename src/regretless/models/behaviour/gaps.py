"""Find where an action is never taken, although it is common next door.

Smooth models blur such edges, and they are usually rules: no credit under 18, no upgrade on the
top plan. A gap is a range of one column, within all rows or those with one label.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.schema import Array, Schema, Size, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.coding import Coding

_MOST_CONTEXTS = 64  # label values within which gaps are sought
_MOST_LEVELS = 64  # wider labels are left to the behaviour model
_SURPRISE = 5.0  # −ln of the chance that any gap is mere luck


@stored("offline.Gaps")
@dataclass(frozen=True, eq=False)
class Gaps(Stored):
    """Each gap: `action` is off where low < column < high and the context has its code."""

    _SCHEMA: ClassVar[Schema] = {
        "actions": Size("actions"),
        "places": Array(np.int64, "gaps", 4, least=-1),
        "ranges": Array(np.float32, "gaps", 2, finite=False),
    }

    actions: int
    places: np.ndarray  # action, column, context column (−1 for all rows), context code
    ranges: np.ndarray  # low, high

    @classmethod
    def find(
        cls, coding: Coding, values: np.ndarray, actions: np.ndarray, count: int, rate: float = 1.0
    ) -> Self:
        """`rate` is a probability to which an action is known to fall without being ruled out."""
        numbers = len(coding.numbers)
        labels = [j for j in range(numbers, len(values)) if coding.size(j) <= _MOST_LEVELS]
        contexts = [
            (j, code) for j in sorted(labels, key=coding.size) for code in range(coding.size(j))
        ]
        contexts = [(-1, 0), *contexts[:_MOST_CONTEXTS]]
        columns = [*range(numbers), *labels]
        needed = _SURPRISE + np.log(2 * count * len(contexts) * max(len(columns), 1))
        by_action = np.argsort(actions.astype(np.uint16), kind="stable")
        places, ranges = [], []
        for context, code in contexts:
            rows = by_action if context < 0 else by_action[values[context, by_action] == code]
            taken = actions[rows]
            for column in columns:
                if column != context and len(rows):
                    search = _number_gaps if column < numbers else _label_gaps
                    for action, low, high in search(values[column].take(rows), taken, needed, rate):
                        places.append((action, column, context, code))
                        ranges.append((low, high))
        return cls(
            count,
            np.array(places, np.int64).reshape(-1, 4),
            np.array(ranges, np.float32).reshape(-1, 2),
        )

    def blocked(self, values: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        """Rows × actions: not allowed, or in a gap unless that would leave no action."""
        out = np.zeros((values.shape[1], self.actions), bool) if allowed is None else ~allowed
        if len(self.places):
            block_gaps(values, self.places, self.ranges, out)
        return out

    def check_fits(self, columns: int, actions: int) -> None:
        """Refuse loaded gaps that were not found among so many columns and actions."""
        expect(self.actions == actions, "the count of actions")
        expect((self.places[:, :2] >= 0).all(), "a gap")
        expect((self.places[:, :3] < [actions, columns, columns]).all(), "a gap")


@kernel
def block_gaps(values: np.ndarray, places: np.ndarray, ranges: np.ndarray, out: np.ndarray) -> None:
    inside = np.zeros(out.shape, np.bool_)
    for gap in range(len(places)):
        action, column, context, code = places[gap]
        for i in range(len(out)):
            if ranges[gap, 0] < values[column, i] < ranges[gap, 1]:
                inside[i, action] |= context < 0 or values[context, i] == code
    for i in range(len(out)):
        is_open = False
        for action in range(out.shape[1]):
            is_open |= not (out[i, action] or inside[i, action])
        for action in range(out.shape[1]):
            out[i, action] |= is_open and inside[i, action]


def _number_gaps(
    column: np.ndarray, actions: np.ndarray, needed: float, rate: float
) -> list[tuple[int, float, float]]:
    """Below an action's least value and above its greatest. Rows come sorted by action."""
    firsts = np.flatnonzero(np.diff(actions, prepend=-1))
    lows, highs = np.fmin.reduceat(column, firsts), np.fmax.reduceat(column, firsts)
    ordered = np.sort(column)
    below = np.searchsorted(ordered, lows)
    up_to = np.searchsorted(ordered, highs, side="right")
    above = np.searchsorted(ordered, np.inf) - up_to
    surprise = _surprise(np.add.reduceat(~np.isnan(column), firsts, dtype=int), up_to - below, rate)
    taken = actions[firsts]
    gaps = [(taken[k], -np.inf, lows[k]) for k in np.flatnonzero(below * surprise > needed)]
    return gaps + [(taken[k], highs[k], np.inf) for k in np.flatnonzero(above * surprise > needed)]


def _label_gaps(
    column: np.ndarray, actions: np.ndarray, needed: float, rate: float
) -> list[tuple[int, float, float]]:
    counts = np.bincount(
        actions * _MOST_LEVELS + column.astype(int), minlength=(actions[-1] + 1) * _MOST_LEVELS
    ).reshape(-1, _MOST_LEVELS)
    sizes = counts.sum(axis=0)
    surprise = _surprise(counts.sum(axis=1), (counts > 0) @ sizes, rate)
    gaps = np.argwhere((counts == 0) & (surprise[:, None] * sizes > needed))
    return [(action, code - 0.5, code + 0.5) for action, code in gaps]


def _surprise(taken: np.ndarray, chances: np.ndarray, rate: float) -> np.ndarray:
    """−ln of the chance that a row goes without the action, at its rate where it does occur."""
    return -np.log1p(-np.clip((taken - 1) / (chances + 1.0), 0, rate))

"""Find where an action is never taken, although it is common next door.

Smooth models blur such edges, and they are usually rules: no credit under 18, no upgrade on the
top plan. A gap is a range of one column, within all rows or those with one label.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.core.storage import stored
from regretless.features.table.coding import Coding

_MOST_CONTEXTS = 64  # label values within which gaps are sought
_MOST_LEVELS = 64  # wider labels are left to the behaviour model
_SURPRISE = 5.0  # −ln of the chance that any gap is mere luck


@stored("offline.Gaps")
@dataclass(frozen=True, eq=False)
class Gaps:
    """Each gap: `action` is off where low < column < high and the context has its code."""

    actions: int
    places: np.ndarray  # action, column, context column (−1 for all rows), context code
    ranges: np.ndarray  # low, high

    @classmethod
    def find(cls, coding: Coding, values: np.ndarray, actions: np.ndarray, count: int) -> Self:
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
                    for action, low, high in search(values[column].take(rows), taken, needed):
                        places.append((action, column, context, code))
                        ranges.append((low, high))
        return cls(
            count, np.array(places, int).reshape(-1, 4), np.array(ranges, np.float32).reshape(-1, 2)
        )

    def mask(self, values: np.ndarray) -> np.ndarray:
        """Actions × rows: true in a gap."""
        inside = np.zeros((self.actions, values.shape[1]), bool)
        for (action, column, context, code), (low, high) in zip(
            self.places, self.ranges, strict=True
        ):
            here = (low < values[column]) & (values[column] < high)
            inside[action] |= here if context < 0 else here & (values[context] == code)
        return inside

    def blocked(self, values: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        """Actions × rows: not allowed, or in a gap unless that would leave no action."""
        forbidden = False if allowed is None else ~allowed.T
        blocked = self.mask(values) | forbidden
        return np.where(blocked.all(axis=0), forbidden, blocked)


def _number_gaps(
    column: np.ndarray, actions: np.ndarray, needed: float
) -> list[tuple[int, float, float]]:
    """Below an action's least value and above its greatest. Rows come sorted by action."""
    firsts = np.flatnonzero(np.diff(actions, prepend=-1))
    lows, highs = np.fmin.reduceat(column, firsts), np.fmax.reduceat(column, firsts)
    ordered = np.sort(column)
    below = np.searchsorted(ordered, lows)
    up_to = np.searchsorted(ordered, highs, side="right")
    above = np.searchsorted(ordered, np.inf) - up_to
    surprise = _surprise(np.add.reduceat(~np.isnan(column), firsts, dtype=int), up_to - below)
    taken = actions[firsts]
    gaps = [(taken[k], -np.inf, lows[k]) for k in np.flatnonzero(below * surprise > needed)]
    return gaps + [(taken[k], highs[k], np.inf) for k in np.flatnonzero(above * surprise > needed)]


def _label_gaps(
    column: np.ndarray, actions: np.ndarray, needed: float
) -> list[tuple[int, float, float]]:
    counts = np.bincount(
        actions * _MOST_LEVELS + column.astype(int), minlength=(actions[-1] + 1) * _MOST_LEVELS
    ).reshape(-1, _MOST_LEVELS)
    sizes = counts.sum(axis=0)
    surprise = _surprise(counts.sum(axis=1), (counts > 0) @ sizes)
    gaps = np.argwhere((counts == 0) & (surprise[:, None] * sizes > needed))
    return [(action, code - 0.5, code + 0.5) for action, code in gaps]


def _surprise(taken: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """−ln of the chance that a row goes without the action, at its rate where it does occur."""
    return -np.log1p(-np.maximum(taken - 1, 0) / (chances + 1.0))

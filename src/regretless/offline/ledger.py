"""Sum terms by group of units, which is all that a mean and its interval need of the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regretless.offline.data.dealing import FOLDS
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import GROUPS, Steps
from regretless.offline.means import Mean
from regretless.parallel.shards import PerShard, lazy


class Entries:
    """Where one shard's rows are booked: by group, and by whether they are `fresh`."""

    def __init__(self, steps: Steps, fresh: np.ndarray | bool, groups: int) -> None:
        self.steps, self.fresh, self.groups = steps, steps.own & fresh, groups
        self._firsts = np.flatnonzero(steps.position == 0)
        self._slots = steps.groups[self._firsts] + groups * self.fresh[self._firsts].astype(int)

    def __call__(self, terms: np.ndarray) -> np.ndarray:
        by_unit = np.add.reduceat(terms, self._firsts)
        return np.bincount(self._slots, by_unit, 2 * self.groups).reshape(2, -1)

    def sizes(self, sizes: np.ndarray) -> np.ndarray:
        """Σ size² and Σ size over the fresh rows; see `typical`."""
        sizes = sizes * self.fresh
        return np.array([sizes @ sizes, sizes.sum()])


class Ledger:
    """Its sums are folds × (learned from, fresh) × groups."""

    def __init__(self, folds: Folds, steps: PerShard, fresh: PerShard) -> None:
        groups = min(GROUPS, (1 + max(t.units for t in folds.labels)) * len(folds) + FOLDS)
        self.folds, self.entries = folds, lazy(Entries, steps, fresh, groups)
        books = self.book(
            folds.numbers, lambda e: {"starts": e(e.steps.start), "rows": e.fresh.sum()}
        )
        self.starts, self.fresh_rows = books["starts"], int(books["rows"])
        self.fresh_starts = self.starts * np.array([[0], [1]])

    @property
    def judging(self) -> list[int]:
        """The folds that have fresh units."""
        return np.flatnonzero(self.fresh_starts.any(axis=(1, 2))).tolist()

    def starts_in(self, folds: list[int]) -> np.ndarray:
        return self.starts * np.isin(np.arange(FOLDS), folds)[:, None, None]

    def book(self, folds: list[int], figures: Callable[..., Any], *arguments: PerShard) -> Any:
        """One pass of `figures(entries, *arguments)`, a dict or a list of them, over some folds.

        What `entries` booked is kept apart by fold, and all else is added up.
        """
        sums = self.folds.among(folds).by_fold(figures, self.entries, *arguments)
        return _stacked(sums)

    def held(self, sums: np.ndarray, doubt: float = 0.0) -> Mean:
        """The mean over the fresh units."""
        return Mean.of(sums, self.fresh_starts, doubt)


def _stacked(sums: dict[int, Any]) -> Any:
    first = next(iter(sums.values()))
    if isinstance(first, list | dict):
        keys = range(len(first)) if isinstance(first, list) else first
        items = [_stacked({fold: part[key] for fold, part in sums.items()}) for key in keys]
        return items if isinstance(first, list) else dict(zip(keys, items, strict=True))
    if np.ndim(first) < 2:
        return sum(sums.values())
    return np.array([sums.get(fold, np.zeros_like(first)) for fold in range(FOLDS)])

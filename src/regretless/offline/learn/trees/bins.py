"""Cut each state column into bins, list its splits, and put a set of its bins into words.

The bins depend on the state alone, so no reward can leak through them. In every column bin 0 holds
the missing values, and the last bin always goes to a split's second child.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.features.table.coding import Coding
from regretless.offline.rules import none_of
from regretless.policies.tree import Split

MOST_BINS = 100
_MOST_LABELS = 64  # the commonest; the rest share a bin
_ALL_SUBSETS = 6  # bins of labels, up to which every subset is tried
_MOST_ORDERS = 4


@dataclass(frozen=True, eq=False)
class NumberBins:
    """Bin b holds the numbers from thresholds[b − 2] to just below thresholds[b − 1]."""

    name: str
    thresholds: list[float]  # in the column's own units, with as few digits as will do
    edges: np.ndarray  # the same, as `Coding` gives them
    has_missing: bool
    first_of_two: int | None  # n, if it holds only the whole numbers n and n + 1, such as 0 and 1
    has_many_labels = False

    @classmethod
    def fit(cls, coding: Coding, column: int, values: np.ndarray, most: int) -> Self:
        """A column with few values gets a bin for each, and others get about equal bins."""
        centre, unit = coding.centres[column], coding.units[column]
        seen = np.sort(values[~np.isnan(values)])
        distinct = np.unique(seen)
        lows, highs = distinct[:-1], distinct[1:]
        if len(distinct) > most:
            count = min(most, max(16, int(len(seen) ** 0.5)))
            places = (np.arange(1, count)[:, None] + [-0.3, 0.3]) * len(seen) / count
            lows, highs = seen[places.astype(int)].T
            # A value that fills a whole bin gets a threshold on each side.
            tied = np.unique(distinct.searchsorted(lows[lows == highs]))
            around = np.intersect1d(np.append(tied - 1, tied), np.arange(len(distinct) - 1))
            lows, highs = (
                np.append(lows[lows < highs], distinct[around]),
                np.append(highs[lows < highs], distinct[around + 1]),
            )
        found = (_roundest(*ends, centre, unit) for ends in zip(lows, highs, strict=True))
        thresholds = sorted({threshold for threshold in found if threshold is not None})
        edges = ((np.array(thresholds) - centre) / unit).astype(np.float32)
        least = round(float(distinct[0]) * unit + centre) if len(distinct) == 2 else 0
        pair = ((least + np.arange(2.0) - centre) / unit).astype(np.float32)
        first_of_two = least if np.array_equal(distinct, pair) else None
        return cls(coding.names[column], thresholds, edges, len(seen) < len(values), first_of_two)

    @property
    def size(self) -> int:
        return len(self.thresholds) + 2

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), 0, 1 + self.edges.searchsorted(values, side="right"))

    def walk(self, means: np.ndarray | None = None) -> list[int]:
        """Up through the thresholds, and then down again with the missing values."""
        up = list(range(2, self.size))
        return [*up, 1, *(-move for move in reversed(up))] if self.has_missing else up

    def split(self, inside: np.ndarray) -> Split:
        below = np.count_nonzero(inside[1:])
        threshold = self.thresholds[below - 1] if below else None
        return Split(self.name, threshold, (), bool(inside[0]), self.words(inside))

    def words(self, inside: np.ndarray) -> str:
        """For neighbouring bins, with or without the missing values."""
        name, (present,) = self.name, np.nonzero(inside[1:])
        if not len(present):
            return f"{name} is missing"
        if len(present) == self.size - 1:
            return f"{name} is not missing"
        first, last = present[[0, -1]]
        ends = ["", *(repr(number).removesuffix(".0") for number in self.thresholds), ""]
        low, high = ends[first], ends[last + 1]
        if self.first_of_two is not None:
            text = f"{name} is {self.first_of_two + int(first)}"
        elif first == 0:
            text = f"{name} < {high}"
        else:
            text = f"{name} ≥ {low}" if inside[-1] else f"{low} ≤ {name} < {high}"
        return text + " or missing" * bool(inside[0] and self.has_missing)


@dataclass(frozen=True, eq=False)
class LabelBins:
    """Common labels have a bin each. Unseen ones join the last: the rest, or the commonest."""

    name: str
    labels: list[str]  # of the bins from 1 on; one short if the last bin has several
    places: np.ndarray  # each code's bin; the last entry is for the code −1 of an unseen label
    has_missing: bool

    @classmethod
    def fit(cls, coding: Coding, column: int, values: np.ndarray, most: int) -> Self:
        levels = coding.levels[column - len(coding.numbers)]
        counts = np.bincount(values[values >= 0].astype(int), minlength=coding.size(column))
        order = np.argsort(-counts[: len(levels)], kind="stable").tolist()
        most = min(most, _MOST_LABELS)
        named = sorted(order[:most]) if len(order) > most else [*sorted(order[1:]), *order[:1]]
        places = np.full(coding.size(column) + 1, max(len(named) + (len(order) > most), 1))
        places[named], places[len(levels)] = np.arange(1, len(named) + 1), 0
        labels = [levels[code] for code in named]
        return cls(coding.names[column], labels, places, bool(counts[len(levels)]))

    @property
    def size(self) -> int:
        return int(self.places[-1]) + 1

    @property
    def has_many_labels(self) -> bool:
        return self.size - 1 + self.has_missing > _ALL_SUBSETS

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.places[values.astype(int)]

    def walk(self, means: np.ndarray | None = None) -> list[int]:
        """Every subset of a few labels, in Gray's order. Of more labels, each one against the rest.

        `means` are bins × actions. With them, many labels are also cut in the order of each action.
        """
        free = list(range(2 - self.has_missing, self.size))
        if not self.has_many_labels:
            lowest = [(step & -step).bit_length() - 1 for step in range(1, 2 ** len(free))]
            return [free[k] * (-1 if step >> k + 1 & 1 else 1) for step, k in enumerate(lowest, 1)]
        runs = [[move] for move in free]
        if means is not None:
            for action in np.argsort(-means.var(axis=0))[: min(means.shape[1] - 1, _MOST_ORDERS)]:
                order = sorted([*free, self.size], key=lambda move: means[move - 1, action])
                last = order.index(self.size)
                runs += [order[:last], order[:last:-1]]
        return [move for run in runs for move in (*run, *(-move for move in reversed(run)))]

    def split(self, inside: np.ndarray) -> Split:
        return Split(self.name, None, self._among(inside), bool(inside[0]), self.words(inside))

    def words(self, inside: np.ndarray) -> str:
        """The shorter of the lists of what is inside and what is not."""
        own, others = (
            [*self._among(side), *["missing"] * bool(side[0] and self.has_missing)]
            for side in (inside, ~inside)
        )
        if inside[-1] and (len(self.labels) < self.size - 1 or len(own) > max(len(others), 2)):
            return none_of(self.name, others)
        return f"{self.name} is {' or '.join(own)}"

    def _among(self, inside: np.ndarray) -> tuple[str, ...]:
        return tuple(sorted(x for x, holds in zip(self.labels, inside[1:], strict=False) if holds))


Bins = NumberBins | LabelBins


def fit_bins(coding: Coding, values: np.ndarray, most: int) -> list[Bins]:
    """`values` are columns × rows, from `coding`. A column gets about `most` bins at most."""
    return [
        (NumberBins if j < len(coding.numbers) else LabelBins).fit(coding, j, column, most)
        for j, column in enumerate(values)
    ]


def _roundest(low: float, high: float, centre: float, unit: float) -> float | None:
    """The number of fewest digits whose coded value is above `low` and at most `high`."""
    start, end = (float(value) * unit + centre for value in (low, high))
    coarsest = -math.ceil(math.log10(max(abs(start), abs(end), 1e-300)))
    for digits in range(coarsest, coarsest + 18):
        for near in ((start + end) / 2, end):
            threshold = round(float(near), digits) + 0.0
            if low < np.float32((threshold - centre) / unit) <= high:
                return threshold
    return None

"""Find the tree whose leaves' actions have the greatest sum of scores (Athey and Wager 2021).

Columns come in bins, and a split is a set of one column's bins. A column's splits are listed as a
*walk*: each step adds one bin to the set or takes one out, so a split's sums follow from the last
one's. Thresholds, both sides for missing values, and subsets of labels are all such walks.

At depth 2 the sums over each pair of columns' bins settle every tree on that pair, so the rows are
read once for each pair, and the search is exact (Demirović et al. 2022). A deeper tree tries the
most promising roots in turn, as many as it can afford, and its last two levels are exact again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from regretless.compiled.kernel import kernel, lean_inline
from regretless.parallel.threads import spread

_DEEP_WORK = 4e8  # additions that a tree of depth 3 or 4 may spend on trying roots
_FEWEST_ROOTS, _MOST_SUBTREES = 2, 64


class Cut(NamedTuple):
    """The rows whose bin of `column` is `inside` go to the first child."""

    column: int
    inside: np.ndarray  # a flag for each bin


Cuts = dict[int, Cut]  # by node. The root is 1, and the children of n are 2n and 2n + 1.


@dataclass(frozen=True, eq=False)
class TreeSearch:
    """Some rows, and the splits that a tree may make of them."""

    bins: np.ndarray  # columns × rows, uint8
    scores: np.ndarray  # rows × (actions + 1); the last entry is 1, and counts the rows
    sizes: np.ndarray  # how many bins each column has
    walks: np.ndarray  # columns × steps: bin + 1 to add it, −(bin + 1) to take it out, 0 at the end
    smallest: int  # rows in a leaf
    penalty: float  # what each split takes off the sum

    @classmethod
    def of(
        cls,
        bins: np.ndarray,
        scores: np.ndarray,
        sizes: Sequence[int],
        walks: Sequence[Sequence[int]],
        smallest: int = 1,
        penalty: float = 0.0,
    ) -> Self:
        """`scores` are rows × actions."""
        steps = np.zeros((len(walks), max(map(len, walks), default=0) + 1), np.int16)
        for row, walk in zip(steps, walks, strict=True):
            row[: len(walk)] = walk
        counted = np.ones((len(scores), scores.shape[1] + 1))
        counted[:, :-1] = scores
        bins = np.ascontiguousarray(bins, np.uint8)
        return cls(bins, counted, np.array(sizes, np.int64), steps, smallest, penalty)

    def best(self, depth: int) -> tuple[float, Cuts]:
        """Return the best tree of at most this depth that was found, with its sum of scores."""
        steps = np.count_nonzero(self.walks)
        work = (len(self.bins) ** 2 * len(self.scores) / 2 + 6 * steps**2) * self.scores.shape[1]
        subtrees = min(_DEEP_WORK / (work + 1), _MOST_SUBTREES)
        roots = max(_FEWEST_ROOTS, int(subtrees ** (1 / max(depth - 2, 1))))
        return self._best(depth, 1, roots)

    def _best(self, depth: int, node: int, roots: int) -> tuple[float, Cuts]:
        best: tuple[float, Cuts] = float(self.scores[:, :-1].sum(axis=0).max()), {}
        if not depth or not len(self.bins) or len(self.scores) < 2 * self.smallest:
            return best
        totals = self._one_level() if depth == 1 else self._two_levels
        for cut in self._promising(totals, roots if depth > 2 else 1):
            inside = cut.inside[self.bins[cut.column]]
            first, yes = self._among(inside)._best(depth - 1, 2 * node, roots)
            second, no = self._among(~inside)._best(depth - 1, 2 * node + 1, roots)
            if first + second - self.penalty > best[0]:
                best = first + second - self.penalty, {node: cut} | yes | no
        return best

    def _among(self, rows: np.ndarray) -> "TreeSearch":
        bins, scores = self.bins.compress(rows, axis=1), self.scores.compress(rows, axis=0)
        return replace(self, bins=bins, scores=scores)

    def _one_level(self) -> np.ndarray:
        """For each column and step, the sum of the tree that has only that split."""
        totals = np.full(self.walks.shape, -np.inf)
        _single_splits(self.bins, self.scores, self.sizes, self.walks, self.smallest, totals)
        return totals

    @cached_property
    def _two_levels(self) -> np.ndarray:
        """For each column and step, the sum of the best tree of depth 2 with that root."""
        pairs = np.column_stack(np.triu_indices(len(self.bins)))
        parts = self.bins, self.scores, self.sizes, self.walks, self.smallest, self.penalty

        def children(first: int, last: int) -> np.ndarray:
            best = np.full((*self.walks.shape, 2), -np.inf)
            _best_children(*parts, pairs[first:last], best)
            return best

        return np.max(spread(children, len(pairs), cost=self.scores.size), axis=0).sum(axis=2)

    def _promising(self, totals: np.ndarray, count: int) -> Iterator[Cut]:
        """Each column's best split, then each one's second best, and so on, for variety."""
        ranks = np.argsort(np.argsort(-totals, axis=1, kind="stable"), axis=1)
        order = np.lexsort((-totals.ravel(), ranks.ravel()))
        for place in order[totals.ravel()[order] > -np.inf][:count].tolist():
            column, step = divmod(place, totals.shape[1])
            yield Cut(column, walked(self.walks[column, : step + 1], self.sizes[column]))


def walked(moves: np.ndarray, size: int) -> np.ndarray:
    """Which of so many bins are in the set after these moves."""
    return np.bincount(abs(moves) - 1, minlength=size) % 2 == 1


@kernel
def _single_splits(
    bins: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
    walks: np.ndarray,
    smallest: int,
    out: np.ndarray,
) -> None:
    width = scores.shape[1]
    for column in range(len(bins)):
        sums, total, inside = np.zeros((sizes[column], width)), np.zeros(width), np.zeros(width)
        for i in range(len(scores)):
            for a in range(width):
                sums[bins[column, i], a] += scores[i, a]
                total[a] += scores[i, a]
        for step, move in enumerate(walks[column]):
            if move:
                out[column, step] = _step(sums, move, total, inside, smallest)


@kernel
def _best_children(
    bins: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
    walks: np.ndarray,
    smallest: int,
    penalty: float,
    pairs: np.ndarray,
    best: np.ndarray,
) -> None:
    """Raise best[column, step, side] to what a split on the pair's other column earns there."""
    width = scores.shape[1]
    for pair in range(len(pairs)):
        j, k = pairs[pair, 0], pairs[pair, 1]
        sums = np.zeros((sizes[j], sizes[k], width))
        for i in range(len(scores)):
            first, second = bins[j, i], bins[k, i]
            for a in range(width):
                sums[first, second, a] += scores[i, a]
        _walk_roots(sums, walks[j], walks[k], smallest, penalty, best[j])
        if j != k:
            _walk_roots(
                sums.transpose(1, 0, 2).copy(), walks[k], walks[j], smallest, penalty, best[k]
            )


@kernel
def _walk_roots(
    sums: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    smallest: int,
    penalty: float,
    best: np.ndarray,
) -> None:
    """`sums` are by the root's bin, the child's bin and the action."""
    count, size, width = sums.shape
    sides, totals, inside = np.zeros((2, size, width)), np.zeros((2, width)), np.zeros(width)
    for root in range(count):
        _add(sums[root], 1.0, sides[1], totals[1])
    for step, move in enumerate(roots):
        if not move:
            break
        sign = 1.0 if move > 0 else -1.0
        _add(sums[abs(move) - 1], sign, sides[0], totals[0])
        _add(sums[abs(move) - 1], -sign, sides[1], totals[1])
        for side in range(2):
            own, total, value = sides[side], totals[side], best[step, side]
            if total[-1] >= smallest:
                for a in range(width - 1):
                    value = max(value, total[a])
                inside[:] = 0.0
                for child in children:
                    if not child:
                        break
                    value = max(value, _step(own, child, total, inside, smallest) - penalty)
                best[step, side] = value


@lean_inline
def _add(part: np.ndarray, sign: float, sums: np.ndarray, total: np.ndarray) -> None:
    for b in range(len(part)):
        for a in range(len(total)):
            sums[b, a] += sign * part[b, a]
            total[a] += sign * part[b, a]


@lean_inline
def _step(
    sums: np.ndarray, move: int, total: np.ndarray, inside: np.ndarray, smallest: int
) -> float:
    """Move one bin's sums in or out, and return what the best action of each side earns."""
    sign, place, actions = (1.0 if move > 0 else -1.0), abs(move) - 1, len(total) - 1
    first = second = -np.inf
    for a in range(actions):
        inside[a] += sign * sums[place, a]
        first, second = max(first, inside[a]), max(second, total[a] - inside[a])
    inside[actions] += sign * sums[place, actions]
    return first + second if smallest <= inside[actions] <= total[actions] - smallest else -np.inf

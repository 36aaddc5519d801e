"""The best tree that meets a budget.

A price on spending finds two trees, one just within the budget and one just over it. A tree takes
whole leaves, so the first may leave much unspent. Each then has its last splits moved or added to,
so as to earn the most within the budget, and the better one is kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.offline.learn.trees.bins import Bins
from regretless.offline.learn.trees.fitting import BinnedTree, Rows, nodes_of, smallest_leaf
from regretless.offline.learn.trees.search import Cut, walked
from regretless.policies.tree import Leaf, leaf_probabilities, leaves_of

_PRICES = 8  # that are tried
_ADJUSTMENTS = 2
_ROUNDING = 1e-9
_ALLOWANCES = 6  # that are tried
_NEAR, _OVER = 0.03, 0.01  # shares of the room above the least spend: left unspent, and overspent
_NO_TREE = "no tree of this depth was found that meets the budget; raise the budget"


def allowance_for(overspend: Callable[[float], float], least: float) -> float:
    """How much more than the budget a tree may spend in the logged states, to meet it in its own.

    In a sequential log a tree leads to other states than the logged ones. `overspend` gives, for
    an allowance, by how much the best tree then passes the budget. No tree fits one below `least`.
    """
    low, high, allowance = least, np.inf, 0.0
    within: dict[float, float] = {}  # for each allowance that met the budget, by how much it missed
    for attempt in range(_ALLOWANCES):
        over = overspend(allowance)
        if over <= -_OVER * least:
            low, within[allowance] = allowance, abs(over)
            if over >= _NEAR * least:
                break
        else:
            high = allowance
        # Above the least spend, the two spends are about in proportion. But a small step often
        # gives the same tree again, so the smallest step doubles each time.
        ratio, step = -least / max(over - least, -least / 2, _ROUNDING), _NEAR * 2**attempt
        ratio = min(ratio, 1 - step) if over > 0 else max(ratio, 1 + step)
        allowance = least + (allowance - least) * ratio
        if not low < allowance < high:
            allowance = (low + high) / 2 if high < np.inf else low
    if not within:
        raise InputError(_NO_TREE)
    return min(within, key=within.__getitem__)


class _Change(NamedTuple):
    earned: float
    tree: BinnedTree


@dataclass(frozen=True, eq=False)
class BudgetSearch:
    """`excess` is rows × actions: the spend less the budget, times the row's weight."""

    rows: Rows
    excess: np.ndarray
    columns: Sequence[Bins]
    depth: int
    exploration: float

    def best(self) -> BinnedTree:
        over = BinnedTree.fit(self.rows, self.columns, self.depth)
        if self._sums(over)[1] <= self._slack:
            return over
        within = BinnedTree({}, {1: self._by(-self.excess)})
        unit = abs(self.rows.scores.mean(axis=0)).max() + self.rows.scores.std()
        unit /= np.ptp(self.excess, axis=1).mean() or 1.0
        low, high = 1e-4 * unit, 1e2 * unit
        for _ in range(_PRICES):
            price = (low * high) ** 0.5
            priced = self.rows._replace(scores=self.rows.scores - price * self.excess)
            tree = BinnedTree.fit(priced, self.columns, self.depth)
            if self._sums(tree)[1] <= self._slack:
                within, high = tree, price
            else:
                over, low = tree, price
        best = max(map(self._adjusted, (within, over)), key=lambda change: change.earned)
        if best.earned == -np.inf:
            raise InputError(_NO_TREE)
        return best.tree.with_effects(self.rows)

    @property
    def _slack(self) -> float:
        return _ROUNDING * float(abs(self.excess).sum())

    def _by(self, merits: np.ndarray) -> Leaf:
        order = np.argsort(-merits.sum(axis=0), kind="stable")
        return Leaf(order, self.rows.tried, np.zeros(len(order)))

    def _terms(self, chances: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What each row earns, and its excess."""
        parts = self.rows.scores[rows], self.excess[rows]
        return np.array([np.einsum("ia,ia->i", chances, part) for part in parts])

    def _row_terms(self, tree: BinnedTree) -> np.ndarray:
        return self._terms(tree(self.rows.bins.T, self.rows.allowed, self.exploration))

    def _sums(self, tree: BinnedTree) -> np.ndarray:
        return self._row_terms(tree).sum(axis=1)

    def _adjusted(self, tree: BinnedTree) -> _Change:
        """The tree after its best changes. It earns −∞ if none meets the budget."""
        earned, excess = self._sums(tree)
        best = _Change(earned if excess <= self._slack else -np.inf, tree)
        for _ in range(_ADJUSTMENTS):
            best = max([best, *self._changes(best.tree)], key=lambda change: change.earned)
        return best

    def _changes(self, tree: BinnedTree) -> Iterator[_Change]:
        """For each place that can take a last split, and each pair of leaves, the best split."""
        nodes, terms = nodes_of(tree.cuts, self.rows.bins.T), self._row_terms(tree)
        places = [node for node in tree.leaves if node < 2**self.depth]
        places += [node for node in tree.cuts if len(leaves_of(tree.cuts, node)) == 2]
        for node in places:
            below = leaves_of(tree.cuts, node)
            here = np.flatnonzero(np.isin(nodes, below))
            elsewhere = terms.sum(axis=1) - terms[:, here].sum(axis=1)
            extremes = self._by(-self.excess[here]), self._by(self.rows.scores[here])
            # Of leaves that begin with the same action, the tree's own is kept.
            options = {
                own.ranking[0]: own for own in (*extremes, *map(tree.leaves.__getitem__, below))
            }
            rest = {k: leaf for k, leaf in tree.leaves.items() if k not in below}
            for yes, no in permutations(options.values(), 2):
                earned, cut = self._best_cut(here, yes, no, elsewhere)
                if cut is not None:
                    leaves = rest | {2 * node: yes, 2 * node + 1: no}
                    yield _Change(earned, BinnedTree(tree.cuts | {node: cut}, leaves))

    def _best_cut(
        self, here: np.ndarray, yes: Leaf, no: Leaf, elsewhere: np.ndarray
    ) -> tuple[float, Cut | None]:
        parts = np.ones(len(here)), self.rows.allowed[here], self.exploration
        first, second = (self._terms(leaf_probabilities({1: x}, *parts), here) for x in (yes, no))
        start, changes = elsewhere + second.sum(axis=1), [*(first - second), None]
        smallest, slack = smallest_leaf(len(self.excess)), self._slack
        best: tuple[float, Cut | None] = -np.inf, None
        for j, (column, bins) in enumerate(zip(self.columns, self.rows.bins[here].T, strict=True)):
            walk = np.array(column.walk(), int)
            sums = np.array([np.bincount(bins, change, column.size) for change in changes])
            gains, spent, counts = (sums[:, abs(walk) - 1] * np.sign(walk)).cumsum(axis=1)
            fits = (start[1] + spent <= slack) & (
                np.minimum(counts, len(here) - counts) >= smallest
            )
            if fits.any():
                step = int(np.where(fits, gains, -np.inf).argmax())
                if start[0] + gains[step] > best[0]:
                    best = start[0] + gains[step], Cut(j, walked(walk[: step + 1], column.size))
        return best

"""From the rows' scores to a tree: screen the columns, search, prune, and rank the actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from regretless.offline.learn.trees.bins import MOST_BINS, Bins
from regretless.offline.learn.trees.search import Cut, Cuts, TreeSearch
from regretless.policies.tree import Leaf, leaf_probabilities, leaves_of, route

MOST_COLUMNS = 40  # that are searched; of more, those along which the scores vary most
_SCAN_WORK = 2.5e7  # (columns × bins)² × actions
_PASS_WORK = 2e9  # pairs of columns × rows × actions
_EVIDENT = 2.0  # standard errors by which a tree must beat a simpler one
_PENALTY = 0.25  # standard errors of an action's sum that a split costs, so that ties go to fewer
_GROUPED = 3.0  # z-score of a column of many labels, from which they may be put in groups
_FEWEST_ROWS = 5  # in a leaf


class Rows(NamedTuple):
    """What a tree is learned from."""

    bins: np.ndarray  # rows × columns
    scores: np.ndarray  # rows × actions: the lead over the logged policy, times the weight
    weights: np.ndarray  # rows × 1
    allowed: np.ndarray  # rows × actions
    untried: np.ndarray  # rows × actions: allowed, but the log does not try it there

    @property
    def tried(self) -> np.ndarray:
        """For each action, whether the log tries it in all of these rows that allow it."""
        return np.count_nonzero(self.untried, axis=0) == 0

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(part.compress(rows, axis=0) for part in self))


@dataclass(frozen=True, eq=False)
class BinnedTree:
    """A tree on the bins of a log's columns."""

    cuts: Cuts
    leaves: dict[int, Leaf]

    @classmethod
    def fit(cls, rows: Rows, columns: Sequence[Bins], depth: int) -> Self:
        """Where a leaf's action is forbidden, the search counts on the best overall that is not."""
        overall = _leaf(rows, None)
        scores = rows.scores
        if not rows.allowed.all():
            scores = np.where(rows.allowed, scores, _earned(rows, overall)[:, None])
        cuts = _simplest(rows.bins.T, scores, columns, depth)
        nodes, leaves = nodes_of(cuts, rows.bins.T), {}
        for node in leaves_of(cuts):
            first = scores[nodes == node].sum(axis=0).argmax()
            ranking = np.append(first, overall.ranking[overall.ranking != first])
            leaves[node] = _leaf(rows.take(nodes == node), ranking)
        return cls(cuts, leaves)

    def with_effects(self, rows: Rows) -> "BinnedTree":
        """The same decisions, with what these rows say of each leaf's actions."""
        nodes = nodes_of(self.cuts, rows.bins.T)
        effects = {node: _leaf(rows.take(nodes == node), None).effects for node in self.leaves}
        return BinnedTree(
            self.cuts, {k: replace(x, effects=effects[k]) for k, x in self.leaves.items()}
        )

    def earned(self, rows: Rows) -> float:
        """The sum of the scores of its actions."""
        return float(np.vdot(self(rows.bins.T, rows.allowed, 0.0), rows.scores))

    def __call__(
        self, bins: np.ndarray, allowed: np.ndarray | None, exploration: float
    ) -> np.ndarray:
        """The probabilities, rows × actions, from columns × rows."""
        return leaf_probabilities(self.leaves, nodes_of(self.cuts, bins), allowed, exploration)


def nodes_of(cuts: Cuts, bins: np.ndarray) -> np.ndarray:
    return route(cuts, lambda cut: cut.inside[bins[cut.column]], bins.shape[1])


def smallest_leaf(rows: int) -> int:
    return max(_FEWEST_ROWS, int(rows**0.5 / 2))


def affordable_bins(columns: int, actions: int) -> int:
    """How many bins each column may have."""
    most = (_SCAN_WORK / (actions + 1)) ** 0.5 / np.clip(columns, 1, MOST_COLUMNS)
    return int(np.clip(most, 16, MOST_BINS))


def _search(
    bins: np.ndarray, scores: np.ndarray, columns: Sequence[Bins], depth: int
) -> tuple[TreeSearch, list[int]]:
    """Return the search, and the places of the columns that it has."""
    scores, room = scores - scores.mean(axis=1, keepdims=True), len(columns)
    if depth > 1:
        room = int(np.clip((2 * _PASS_WORK / scores.size) ** 0.5, 6, MOST_COLUMNS))
    profiles = {
        j: _profile(bins[j], scores, column.size)
        for j, column in enumerate(columns)
        if room < len(columns) or column.has_many_labels
    }
    kept = list(range(len(columns)))
    if room < len(columns):
        kept = sorted(sorted(kept, key=lambda j: -profiles[j][1])[:room])
    means = {j: mean for j, (mean, strength) in profiles.items() if strength > _GROUPED}
    walks, sizes = [columns[j].walk(means.get(j)) for j in kept], [columns[j].size for j in kept]
    penalty = _PENALTY * float(scores.var(axis=0).mean() * len(scores)) ** 0.5
    return TreeSearch.of(
        bins[kept], scores, sizes, walks, smallest_leaf(len(scores)), penalty
    ), kept


def _simplest(bins: np.ndarray, scores: np.ndarray, columns: Sequence[Bins], depth: int) -> Cuts:
    """The best tree of each depth, pruned, replaces a simpler one if it is evidently better.

    Pruning alone is not enough: levels that only fit noise also pull the root away from the truth.
    """
    search, kept = _search(bins, scores, columns, depth)
    cuts, earned = _pruned({}, bins, scores)
    for level in range(1, depth + 1):
        found = {n: Cut(kept[cut.column], cut.inside) for n, cut in search.best(level)[1].items()}
        deeper, more = _pruned(found, bins, scores)
        if _is_evident(more, earned):
            cuts, earned = deeper, more
        elif level > 2:  # each further level takes about four times as long
            break
    return cuts


def _is_evident(better: np.ndarray, worse: np.ndarray) -> bool:
    """Whether the lead of one list of rows' scores over another is more than luck or rounding."""
    leads = (better - worse)[better != worse]
    error = leads.std() * len(leads) ** 0.5 if len(leads) else 0.0
    return bool(leads.sum() > _EVIDENT * error + 1e-9 * abs(worse).sum())


def _profile(bins: np.ndarray, scores: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Each bin's mean scores, shrunk toward all rows', and a z-score of how much they vary.

    That is the greater of two: between all the bins, and between the two sides of a threshold.
    """
    rows, counts = len(scores), np.bincount(bins, minlength=size)[:, None]
    sums = np.column_stack([np.bincount(bins, own, size) for own in scores.T])
    squares = np.column_stack([np.bincount(bins, own**2, size) for own in scores.T])
    mean = sums.sum(axis=0) / rows
    variance = max(float((squares.sum(axis=0) / rows - mean**2).sum()), 1e-300)
    sums -= counts * mean
    freedom = max(int(np.count_nonzero(counts)) - 1, 1)
    between = ((sums**2 / counts.clip(1)).sum() / variance - freedom) / (2 * freedom) ** 0.5
    below = counts.cumsum()
    sides = (sums.cumsum(axis=0) ** 2).sum(axis=1) * rows / (below * (rows - below)).clip(1)
    return sums / (counts + _FEWEST_ROWS), max(between, (sides.max() / variance) ** 0.5 - 1)


def _pruned(cuts: Cuts, bins: np.ndarray, scores: np.ndarray) -> tuple[Cuts, np.ndarray]:
    """From the leaves up, drop each subtree whose lead over a single action may be luck.

    Return what is left, and each row's score under it.
    """
    nodes, kept = nodes_of(cuts, bins), dict(cuts)

    def prune(node: int) -> np.ndarray:
        """Return each row's score under what is left of this subtree, 0 for rows outside it."""
        here = np.isin(nodes, leaves_of(cuts, node))
        plain = here * scores[:, (here @ scores).argmax()]
        if node not in cuts:
            return plain
        earned = prune(2 * node) + prune(2 * node + 1)
        if _is_evident(earned, plain):
            return earned
        for below in [k for k in kept if k >> max(k.bit_length() - node.bit_length(), 0) == node]:
            del kept[below]
        return plain

    return kept, prune(1)


def _leaf(rows: Rows, ranking: np.ndarray | None) -> Leaf:
    """Rank the actions by their mean lead where they are allowed, unless `ranking` earns more."""
    offered = rows.allowed * 1.0
    usual = (offered * rows.scores).sum(axis=1, keepdims=True) / offered.sum(axis=1, keepdims=True)
    sizes = (offered * rows.weights).sum(axis=0).clip(1e-300)
    leads, effects = ((offered * x).sum(axis=0) / sizes for x in (rows.scores - usual, rows.scores))
    order = np.lexsort((-leads, ~rows.allowed.any(axis=0)))
    leaf = Leaf(order, rows.tried, effects)
    if ranking is None or rows.allowed.all():
        return leaf
    return max(leaf, replace(leaf, ranking=ranking), key=lambda own: _earned(rows, own).sum())


def _earned(rows: Rows, leaf: Leaf) -> np.ndarray:
    return rows.scores[np.arange(len(rows.scores)), leaf.chosen(rows.allowed)]

"""Learn a tree on a log, with the trees of the folds that stand in for it when it is judged."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.judge.protocol import Candidate
from regretless.offline.learn.budget import Pricing
from regretless.offline.learn.trees.bins import Bins, LabelBins, fit_bins
from regretless.offline.learn.trees.budget import BudgetSearch, allowance_for
from regretless.offline.learn.trees.fitting import BinnedTree, Rows, affordable_bins
from regretless.offline.learn.trees.search import Cut
from regretless.offline.logged import LoggedPolicy
from regretless.policies.tree import Split, leaves_of, route

MOST_ROWS = 2_000_000  # that a tree is learned on; all rows judge it
_MOST_CELLS = 20_000_000  # rows × (actions + columns / 8)
_BINNED_ROWS = 20_000  # of each fold, from which the bins are chosen
_SAMPLE = 1_000  # rows of each fold
_EXPLORED = 0.05  # the largest share of a budget that exploration may take
_MOST_RIVALS = 10**9  # past this, a level is 1 to within rounding
_CONTENDING = 4.0  # standard errors behind the best action

progress = logging.getLogger("regretless")


class Budget(NamedTuple):
    """The most that a decision may spend on average. `pricing` knows what a policy spends."""

    most: float
    pricing: Pricing


@dataclass(frozen=True, eq=False)
class TreeProposal:
    """`tree` was learned on all folds, and `candidate` is what the judge is given for it."""

    tree: BinnedTree
    columns: list[Bins]
    exploration: float
    shipped: Column[np.ndarray]  # the probabilities of `tree` itself
    candidate: Candidate
    contenders: int  # a tree won against one action; one action, against those that came near it

    @property
    def splits(self) -> dict[int, Split]:
        """A split names no label that an earlier one has sent elsewhere."""
        splits = {}
        for node, (j, inside) in self.tree.cuts.items():
            if isinstance(column := self.columns[j], LabelBins):
                inside = inside & self._reaching(node).get(j, True)
            splits[node] = column.split(inside)
        return splits

    @property
    def conditions(self) -> list[tuple[str, ...]]:
        """In words, for each leaf, in the order in which they are read."""
        return [
            tuple(self.columns[j].words(bins) for j, bins in self._reaching(leaf).items())
            for leaf in leaves_of(self.tree.cuts)
        ]

    @property
    def rival_leaves(self) -> int:
        """About how many unlike leaves, each with its action, the search chose among."""
        actions = len(next(iter(self.tree.leaves.values())).ranking)
        depth = max(self.tree.leaves).bit_length() - 1
        return min(actions * (2 * len(self.columns)) ** depth, _MOST_RIVALS)

    def places(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Each row's place in `conditions`, from the state's values, columns × rows."""

        def passes(cut: Cut) -> np.ndarray:
            return cut.inside[self.columns[cut.column](values[cut.column])]

        nodes = route(self.tree.cuts, passes, len(positions))
        return (nodes[:, None] == leaves_of(self.tree.cuts)).argmax(axis=1)

    def _reaching(self, node: int) -> dict[int, np.ndarray]:
        """For each column that is tested on the way to a node, which of its bins lead there."""
        bins: dict[int, np.ndarray] = {}
        for level in range(node.bit_length() - 1, 0, -1):
            cut, fails = self.tree.cuts[node >> level], bool(node >> level - 1 & 1)
            bins[cut.column] = (cut.inside ^ fails) & bins.get(cut.column, True)
        return bins


@dataclass(frozen=True, eq=False)
class TreeLearner:
    """`scores` are rows × actions, from models that did not see the row's fold."""

    state: Features
    logged: LoggedPolicy
    scores: Column[np.ndarray]
    depth: int
    budget: Budget | None

    def learn(self, data: Folds, pilot: Folds, exploration: float) -> TreeProposal:
        progress.info("Searching for the best tree of depth %d", self.depth)
        columns = pilot.run(_choose_bins, self.state, self.logged.actions)
        bins = Column(_bins, columns, self.state.values)
        most = min(MOST_ROWS, _MOST_CELLS / (self.logged.actions + len(columns) / 8))
        parts = data.each(self._rows, bins, data.total.reward_spread, most / data.total.rows)
        *arrays, excess, folds = map(np.concatenate, zip(*parts, strict=True))
        rows = Rows(*arrays)
        if not len(folds):
            raise InputError("no decision's outcome is in the log, so no tree can be learned")
        if self.budget is not None:
            exploration = _with_room(rows, excess, exploration)

        def fit(kept: np.ndarray, allowance: float = 0.0) -> BinnedTree:
            """It may spend `allowance` more than the budget in the logged states."""
            own = rows.take(kept)
            if self.budget is None:
                return BinnedTree.fit(own, columns, self.depth)
            over = excess[kept] - allowance * own.weights
            return BudgetSearch(own, over, columns, self.depth, exploration).best()

        def on_all_rows(tree: BinnedTree) -> Column[np.ndarray]:
            return Column(_probabilities, bins, dict.fromkeys(data.numbers, tree), exploration)

        allowance = 0.0
        if (budget := self.budget) is not None and budget.pricing.is_sequential:

            def overspend(allowance: float) -> float:
                policy = on_all_rows(fit(folds >= 0, allowance))
                return pilot.run(_spent, budget.pricing, policy) - budget.most

            allowance = allowance_for(overspend, _least_excess(rows, excess, exploration))
        tree = fit(folds >= 0, allowance)
        shipped = on_all_rows(tree)
        if not tree.cuts:  # as in `choose_policy`, one action is judged on all rows
            contenders = _contenders(rows.scores)
            return TreeProposal(tree, columns, exploration, shipped, Candidate(shipped), contenders)
        trees = {fold: fit(folds != fold, allowance) for fold in data.numbers}
        sums = pilot.sum(_compare, bins, self.logged, tree, [*trees.values()], exploration)
        held_out = Column(_probabilities, bins, trees, exploration)
        # The tree's lead on the rows that it saw is part luck, and part what more rows taught it.
        lead = tree.earned(rows) - sum(trees[k].earned(rows.take(folds == k)) for k in trees)
        instability = sums.disagreement / (sums.departure + 1e-12)
        candidate = Candidate(held_out, instability, lead / rows.weights.sum())
        return TreeProposal(tree, columns, exploration, shipped, candidate, 2)

    def _rows(
        self, batch: Batch, bins: Column[np.ndarray], penalty: float, share: float
    ) -> list[np.ndarray]:
        """The arrays of `Rows`, the excess of the spend, and the fold, for a share of the batch.

        An action that the log does not try in a state is taken to lose `penalty` there.
        """
        steps, scores, logged = batch.steps, batch[self.scores], self.logged
        allowed = np.ones(scores.shape, bool) if batch.allowed is None else batch.allowed
        untried = (logged.untried(batch, allowed * 1.0) > 0.5) & allowed
        usual = np.einsum("ia,ia->i", scores, batch[logged.probabilities])
        weights = steps.reach[:, None]
        leads = weights * np.where(untried, -penalty, scores - usual[:, None])
        excess = np.zeros((len(batch), 0))
        if self.budget is not None:
            excess = weights * (batch[self.budget.pricing.spending.expected] - self.budget.most)
        rows = Rows(batch[bins].T, leads, weights, allowed, untried)
        kept = (steps.weights * steps.reach > 0) & (np.arange(len(batch)) < share * len(batch))
        return [*rows.take(kept), excess[kept], np.full(kept.sum(), batch.fold, np.int8)]


class _Departures(NamedTuple):
    """Both are in the units in which they add to the variance of the ratios."""

    disagreement: float  # Σ (the sampling variance of π) / b
    departure: float  # Σ (π − b)² / b


def _choose_bins(pilot: Folds, state: Features, actions: int) -> list[Bins]:
    values = np.hstack(pilot.each(lambda batch: batch[state.values][:, :_BINNED_ROWS]))
    return fit_bins(state.view.coding, values, affordable_bins(len(values), actions))


def _bins(batch: Batch, columns: list[Bins], values: Column[np.ndarray]) -> np.ndarray:
    out = np.empty(batch[values].shape, np.uint8)
    for row, column, own in zip(out, columns, batch[values], strict=True):
        row[:] = column(own)
    return out


def _spent(pilot: Folds, pricing: Pricing, policy: Column[np.ndarray]) -> float:
    return pricing.spent(pilot, policy)[0]


def _least_excess(rows: Rows, excess: np.ndarray, exploration: float) -> float:
    """The mean, if each row gets its cheapest action but for this share of exploration."""
    offered = np.where(rows.allowed, excess, np.nan)
    least, explored = np.nanmin(offered, axis=1).sum(), np.nanmean(offered, axis=1).sum()
    return float((least + exploration * (explored - least)) / rows.weights.sum())


def _with_room(rows: Rows, excess: np.ndarray, exploration: float) -> float:
    """A tight budget cuts exploration, so that it takes little of what there is to spend."""
    least, explored = (_least_excess(rows, excess, share) for share in (0.0, 1.0))
    if explored <= 0 or explored <= least:
        return exploration
    return float(min(exploration, _EXPLORED * max(-least, 0.0) / (explored - least)))


def _contenders(scores: np.ndarray) -> int:
    behind = scores[:, [scores.sum(axis=0).argmax()]] - scores
    errors = behind.std(axis=0) / len(scores) ** 0.5
    return int(np.count_nonzero(behind.mean(axis=0) <= _CONTENDING * errors))


def _probabilities(
    batch: Batch, bins: Column[np.ndarray], trees: dict[int, BinnedTree], exploration: float
) -> np.ndarray:
    return trees[batch.fold](batch[bins], batch.allowed, exploration)


def _compare(
    batch: Batch,
    bins: Column[np.ndarray],
    logged: LoggedPolicy,
    final: BinnedTree,
    trees: list[BinnedTree],
    exploration: float,
) -> _Departures:
    usual, allowed = batch[logged.probabilities][:_SAMPLE], batch.allowed
    sample = batch[bins][:, :_SAMPLE], None if allowed is None else allowed[:_SAMPLE], exploration
    shipped, policies = final(*sample), np.array([tree(*sample) for tree in trees])
    inverse = 1 / usual.clip(1e-6)
    # The folds share most of their rows. Fits on fresh logs would be this much further apart.
    spread = (len(trees) - 1) ** 0.5 * ((policies - shipped) ** 2).mean(axis=0)
    return _Departures(
        (spread * inverse).sum(), (((policies - usual) ** 2).mean(0) * inverse).sum()
    )

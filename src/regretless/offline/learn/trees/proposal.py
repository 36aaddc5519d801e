"""Learn a tree on a log, with the trees of the folds that stand in for it when it is judged."""

import logging
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.judge.protocol import Candidate
from regretless.offline.learn.trees.bins import Bins, fit_bins
from regretless.offline.learn.trees.fitting import BinnedTree, Rows, affordable_bins, nodes_of
from regretless.offline.logged import LoggedPolicy
from regretless.policies.tree import Split, leaves_of

MOST_ROWS = 2_000_000  # that a tree is learned on; all rows judge it
_MOST_CELLS = 20_000_000  # rows × (actions + columns / 8)
_BINNED_ROWS = 20_000  # of each fold, from which the bins are chosen
_SAMPLE = 1_000  # rows of each fold
_CONTENDING = 4.0  # standard errors behind the best action

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class TreeProposal:
    """`tree` was learned on all folds, and `candidate` is what the judge is given for it."""

    tree: BinnedTree
    columns: list[Bins]
    bins: Column[np.ndarray]  # columns × rows
    candidate: Candidate
    probabilities: Column[np.ndarray]  # of `tree` itself
    contenders: int  # if it is one action, judged on all rows: how many others might have won

    @classmethod
    def learn(
        cls,
        data: Folds,
        pilot: Folds,
        state: Features,
        logged: LoggedPolicy,
        scores: Column[np.ndarray],
        depth: int,
        exploration: float,
    ) -> Self:
        """`scores` are rows × actions, from models that did not see the row's fold."""
        progress.info("Searching for the best tree of depth %d", depth)
        columns = pilot.run(_choose_bins, state, logged.actions)
        bins = Column(_bins, columns, state.values)
        most = min(MOST_ROWS, _MOST_CELLS / (logged.actions + len(columns) / 8))
        penalty, share = data.total.reward_spread, min(1.0, most / data.total.rows)
        parts = data.each(_rows, bins, scores, logged, penalty, share)
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        folds = np.repeat(data.groups, [len(part.scores) for part in parts])
        tree = BinnedTree.fit(rows, columns, depth)
        shipped = Column(_probabilities, bins, dict.fromkeys(data.numbers, tree), exploration)
        if not tree.cuts:
            return cls(tree, columns, bins, Candidate(shipped), shipped, _contenders(rows.scores))
        trees = {k: BinnedTree.fit(rows.take(folds != k), columns, depth) for k in data.numbers}
        sums = pilot.sum(_compare, bins, logged, tree, [*trees.values()], exploration)
        held_out = Column(_probabilities, bins, trees, exploration)
        candidate = Candidate(held_out, sums.disagreement / (sums.departure + 1e-12))
        return cls(tree, columns, bins, candidate, shipped, 1)

    @property
    def splits(self) -> dict[int, Split]:
        return {k: self.columns[cut.column].split(cut.inside) for k, cut in self.tree.cuts.items()}

    @property
    def conditions(self) -> list[tuple[str, ...]]:
        """In words, for each leaf, in the order in which they are read."""
        return [self._conditions(node) for node in leaves_of(self.tree.cuts)]

    @property
    def leaves(self) -> Column[np.ndarray]:
        """Each row's place in `conditions`."""
        return Column(_leaves, self.bins, self.tree)

    def _conditions(self, leaf: int) -> tuple[str, ...]:
        sides: dict[int, list[np.ndarray]] = {}
        for level in range(leaf.bit_length() - 1, 0, -1):
            cut, fails = self.tree.cuts[leaf >> level], bool(leaf >> level - 1 & 1)
            sides.setdefault(cut.column, []).append(cut.inside ^ fails)
        return tuple(self.columns[j].words(reduce(np.logical_and, own)) for j, own in sides.items())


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


def _rows(
    batch: Batch,
    bins: Column[np.ndarray],
    scores: Column[np.ndarray],
    logged: LoggedPolicy,
    penalty: float,
    share: float,
) -> Rows:
    """An action that the log does not try in a state is taken to lose `penalty` there."""
    steps, own = batch.steps, batch[scores]
    allowed = np.ones(own.shape, bool) if batch.allowed is None else batch.allowed
    untried = (logged.untried(batch, allowed * 1.0) > 0.5) & allowed
    usual = np.einsum("ia,ia->i", own, batch[logged.probabilities])
    leads = np.where(untried, -penalty, own - usual[:, None]) * steps.reach[:, None]
    rows = Rows(batch[bins].T, leads, allowed, untried)
    return rows.take((steps.weights > 0) & (np.arange(len(batch)) < share * len(batch)))


def _contenders(scores: np.ndarray) -> int:
    behind = scores[:, [scores.sum(axis=0).argmax()]] - scores
    errors = behind.std(axis=0) / len(scores) ** 0.5
    return int(np.count_nonzero(behind.mean(axis=0) <= _CONTENDING * errors))


def _probabilities(
    batch: Batch, bins: Column[np.ndarray], trees: dict[int, BinnedTree], exploration: float
) -> np.ndarray:
    return trees[batch.fold](batch[bins], batch.allowed, exploration)


def _leaves(batch: Batch, bins: Column[np.ndarray], tree: BinnedTree) -> np.ndarray:
    nodes = leaves_of(tree.cuts)
    places = np.zeros(max(nodes) + 1, int)
    places[nodes] = np.arange(len(nodes))
    return places[nodes_of(tree.cuts, batch[bins])]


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
    return _Departures((spread * inverse).sum(), (((policies - usual) ** 2).mean(0) * inverse).sum())

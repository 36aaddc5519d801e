"""Regress a target on the features within each action, once for each fold that is held out."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from regretless.features.table.design import DenseLayout, Design
from regretless.models.linear.blocks import BlockFit, BlockSums, block_sums, fit_block
from regretless.models.linear.effects import Effects
from regretless.models.linear.ridge import DenseFit, DenseSums, fit_ridge
from regretless.parallel.shards import Shards, others
from regretless.rows import Dense, sum_rows

Shard = TypeVar("Shard")
Solver = Callable[[DenseSums], DenseFit]

NO_FOLD = -1  # to hold this out is to fit on all rows


class Observations(NamedTuple):
    """The rows of one shard. `actions` is int32."""

    design: Design
    weights: np.ndarray
    actions: np.ndarray


@dataclass(frozen=True, eq=False)
class LinearFit:
    """A ridge is the variance of the noise over the prior variance of a weight."""

    sums: DenseSums
    dense: DenseFit
    blocks: tuple[BlockFit, ...]

    @property
    def effects(self) -> Effects:
        """What is particular to each action."""
        return Effects(self.dense.weights, tuple(block.effects for block in self.blocks))

    @property
    def predictor(self) -> Effects:
        """The whole prediction, with the part that all actions share."""
        return self.effects + Effects(self.dense.shared[None])

    @property
    def ridge(self) -> np.ndarray:
        """For every column of the design."""
        blocks = [np.full(len(block.effects), block.ridge) for block in self.blocks]
        return np.concatenate([self.dense.ridge, *blocks])

    @property
    def noise(self) -> float:
        """The mean squared residual."""
        left = self.sums.less(self.dense.weights + self.dense.shared).squares
        return max(left - sum(block.explained for block in self.blocks), 0.0) / self.sums.total


class Regression(Generic[Shard]):
    """Holds the Gram matrices, so that many targets are cheap. A shard's group is its fold.

    The dense columns are fitted first, and then each block on what they leave. Targets should have
    a mean near 0, because the Gram matrices are summed in float32.
    """

    def __init__(
        self, shards: Shards[Shard], observe: Callable[[Shard], Observations], actions: int
    ) -> None:
        self.shards, self.observe, self.actions = shards, observe, actions
        sums = shards.sum_by_group(_grams, observe, actions)
        self.grams = {fold: grams for fold, (grams, _) in sums.items()}
        self.shape = next(iter(sums.values()))[1]

    def pooled(self) -> Self:
        """The same rows, as if all had one action."""
        one = copy(self)
        one.observe, one.actions = partial(_as_one_action, self.observe), 1
        one.grams = {fold: grams.sum(axis=0, keepdims=True) for fold, grams in self.grams.items()}
        return one

    def fit(self, target: Callable[[Shard], np.ndarray], solver: Solver = fit_ridge) -> LinearFit:
        """On all rows."""
        return self.cross_fit(target, {NO_FOLD: solver})[NO_FOLD]

    def cross_fit(
        self, target: Callable[[Shard], np.ndarray], solvers: dict[int, Solver]
    ) -> dict[int, LinearFit]:
        """For each fold that has a solver, a fit on the other folds.

        `target` gives a shard's targets: one array for all fits, or a row for each.
        """
        moments = self.shards.sum_by_group(_moments, self.observe, self.actions, target)
        fits = {}
        for place, (fold, solver) in enumerate(solvers.items()):
            by_target = others(moments, fold)
            own = by_target[place % len(by_target)]
            sums = DenseSums(self.shape.layout, others(self.grams, fold), *own)
            fits[fold] = LinearFit(sums, solver(sums), ())
        for block in range(self.shape.blocks):
            predictors = [fit.predictor for fit in fits.values()]
            by_fold = self.shards.sum_by_group(_block_sums, self.observe, target, predictors, block)
            for place, (fold, fit) in enumerate(fits.items()):
                product = partial(self._gram_times, block, fold)
                found = fit_block(others(by_fold, fold)[place], self.actions, product)
                fits[fold] = LinearFit(fit.sums, fit.dense, (*fit.blocks, found))
        return fits

    def _gram_times(self, block: int, fold: int, vector: np.ndarray) -> np.ndarray:
        return others(self.shards.sum_by_group(_gram_times, self.observe, block, vector), fold)


def in_memory(rows: Observations, actions: int) -> Regression[Observations]:
    return Regression(Shards[Observations](None, [rows], [0]), lambda rows: rows, actions)


def fit_in_memory(rows: Observations, actions: int, targets: list[np.ndarray]) -> list[Effects]:
    """For each target, what all actions share and then what each adds, blocks included."""
    regression, constant = in_memory(rows, actions), np.zeros_like(rows.actions)

    def fit(target: np.ndarray) -> Effects:
        centre = rows.weights @ target / max(rows.weights.sum(), 1e-12)
        shared = regression.pooled().fit(lambda _: target - centre).predictor
        shared += Effects.constant(np.array([centre]), rows.design.dense.shape[1])
        left = target - shared.of_actions(rows.design, constant)
        return shared + regression.fit(lambda _: left).predictor if actions > 1 else shared

    return [fit(target) for target in targets]


@dataclass(frozen=True)
class _Shape:
    """The same in every shard, so adding changes nothing."""

    layout: DenseLayout
    blocks: int

    def __add__(self, other: Self) -> Self:
        return self


def _as_one_action(observe: Callable[[Shard], Observations], shard: Shard) -> Observations:
    rows = observe(shard)
    return rows._replace(actions=np.zeros_like(rows.actions))


def _grams(
    shard: Shard, observe: Callable[[Shard], Observations], count: int
) -> tuple[np.ndarray, _Shape]:
    design, weights, actions = observe(shard)
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(actions[rows].astype(np.uint16), kind="stable")]
    members = np.split(rows, np.searchsorted(actions[rows], np.arange(1, count)))
    no_carry = np.zeros(len(design))
    grams = np.array([design.dense_cross(part, weights, no_carry) for part in members])
    return grams, _Shape(design.layout, len(design.blocks))


def _moments(
    shard: Shard,
    observe: Callable[[Shard], Observations],
    count: int,
    target: Callable[[Shard], np.ndarray],
) -> list[tuple[np.ndarray, float]]:
    design, weights, actions = observe(shard)
    return [
        (sum_rows(Dense(design.dense), weights * y, actions, count), weights @ y**2)
        for y in np.atleast_2d(target(shard))
    ]


def _block_sums(
    shard: Shard,
    observe: Callable[[Shard], Observations],
    target: Callable[[Shard], np.ndarray],
    predictors: Sequence[Effects],
    block: int,
) -> list[BlockSums]:
    (design, weights, actions), count = observe(shard), len(predictors[0].dense)
    residuals = target(shard) - np.array([p.of_actions(design, actions) for p in predictors])
    return block_sums(design.blocks[block].by_action(actions, count), weights, residuals)


def _gram_times(
    shard: Shard, observe: Callable[[Shard], Observations], block: int, vector: np.ndarray
) -> np.ndarray:
    design, weights, actions = observe(shard)
    matrix = design.blocks[block].by_action(actions, len(vector) // design.blocks[block].width)
    return (weights * (matrix @ vector)) @ matrix

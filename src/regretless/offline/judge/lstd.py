"""LSTD on a `Design`, and its adjoint, which gives the weights that correct a value's errors.

With ρ the ratio of the policy's probability to the logged one, and Λ the ridge,

    A = Σ ρ φ (φ − γφ′)ᵀ + Λ,    A v = Σ ρ r φ,    V = φᵀv.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.features.table.design import Design
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.data.tally import Tally
from regretless.offline.judge.equations import LstdMatrix, LstdSystem
from regretless.parallel.shards import others

_SLIGHT = 0.02  # most ratios are a policy's exploration, which is not worth summing


class Equations(NamedTuple):
    """The sums of some rows, for values that are measured from the log's `level`."""

    matrix: LstdMatrix
    rewards: np.ndarray  # Σ ρ φ (r − (1 − γ) level)
    starts: np.ndarray  # Σ start × φ


@dataclass(frozen=True, eq=False)
class ValueFunction:
    """V = level + φᵀ weights, held within what the rewards allow."""

    weights: np.ndarray
    total: Tally

    def __call__(self, design: Design) -> np.ndarray:
        return self.unclipped(design).clip(*self.total.value_range)

    def unclipped(self, design: Design) -> np.ndarray:
        return self.total.level + design.times(self.weights)


@dataclass(frozen=True, eq=False)
class Following:
    """A log's rows, weighted as if a policy had been followed: the logged one if no `ratios`."""

    design: Column[Design]
    ratios: Column[np.ndarray] | None
    total: Tally  # of the whole log

    def __post_init__(self) -> None:
        parts = self.design, self.ratios, self.total.level
        for name, is_compact in (("_with_rows", False), ("_compact", True)):
            object.__setattr__(self, name, Column(_equations, *parts, is_compact))

    def equations(self, data: Folds) -> dict[int, Equations]:
        """By fold."""
        return data.sum_by_group(self.column(data))

    def column(self, data: Folds) -> Column[Equations]:
        """Sums that travel must not grow with the log."""
        return vars(self)["_with_rows" if data.pool is None else "_compact"]

    def weights(self, batch: Batch) -> np.ndarray:
        """Each row's weight in the sums."""
        return _weights(batch, self.ratios)

    def imbalance(self, batch: Batch, visits: np.ndarray) -> np.ndarray:
        """How Σ start × V + Σ visits × ρ δ changes with v. The right visits make it zero."""
        leaving = visits * self.weights(batch)
        arriving = batch.steps.start + np.roll(leaving * batch.steps.carry, 1)
        return batch[self.design].sum_rows(arriving - leaving)

    def solve(
        self,
        equations: dict[int, Equations],
        fold: int,
        ridge: np.ndarray,
        prior: ValueFunction | None = None,
    ) -> ValueFunction:
        """V from all folds but one, shrunk toward the `prior`, or else toward a constant."""
        matrix, rewards, _ = others(equations, fold)
        target = rewards if prior is None else rewards + ridge * prior.weights
        return ValueFunction(LstdSystem(matrix, ridge).solve(target), self.total)


def bellman_errors(
    batch: Batch, design: Column[Design], values: dict[int, ValueFunction], scale: float
) -> np.ndarray:
    """A row of δ / scale for each of the value functions."""
    return np.array([batch.steps.bellman_errors(v(batch[design])) for v in values.values()]) / scale


def _weights(batch: Batch, ratios: Column[np.ndarray] | None) -> np.ndarray:
    weights = batch.steps.weights
    return weights if ratios is None else weights * batch[ratios] * (batch[ratios] > _SLIGHT)


def _equations(
    batch: Batch,
    features: Column[Design],
    ratios: Column[np.ndarray] | None,
    level: float,
    is_compact: bool,
) -> Equations:
    design, steps, weights = batch[features], batch.steps, _weights(batch, ratios)
    matrix = LstdMatrix.of(design, weights, steps.carry, is_compact)
    rewards = design.sum_rows(weights * steps.bellman_errors(level))
    return Equations(matrix, rewards, design.sum_rows(steps.start))

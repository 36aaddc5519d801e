"""LSTD on a `Design`, and its adjoint, which gives the weights that correct a value's errors.

With ρ the ratio of the policy's probability to the logged one, and Λ the ridge,

    A = Σ ρ φ (φ − γφ′)ᵀ + Λ,    A v = Σ ρ r φ,    V = φᵀv.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regretless.features.table.design import Design
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import Steps
from regretless.offline.sums import Sums, System
from regretless.parallel.shards import PerShard, lazy

_SLIGHT = 0.02


def residuals(steps: Steps, values: np.ndarray | float) -> np.ndarray:
    """δ = r + γV′ − V."""
    return steps.rewards + steps.ahead(np.asarray(values)) - values


@dataclass(frozen=True, eq=False)
class Following:
    """A shard's rows, weighted as if a policy had been followed.

    On rows that the policy was learned from, it favours the actions that were lucky. `luck` is that
    part of each outcome, and counts once instead of ρ times. It is 0 on other rows.
    """

    design: Design
    steps: Steps
    ratios: Any  # an array, or 1 for the logged policy
    luck: Any  # an array, or 0

    @cached_property
    def _kept(self) -> np.ndarray:
        """The ratios for fitting. Most are a policy's slight exploration, not worth summing."""
        return self.ratios * (self.ratios > _SLIGHT)

    def sums(self, compact: bool = False) -> Sums:
        return Sums.of(self.design, self.steps, self._kept, compact)

    def errors(self, values: np.ndarray | float) -> np.ndarray:
        return self._kept * residuals(self.steps, values) - (self._kept - 1) * self.luck

    def shortfall(self, values: np.ndarray | float) -> np.ndarray:
        """b − A v, for the v that gives these values."""
        return self.design.sum_rows(self.steps.weights * self.errors(values))

    def imbalance(self, weights: np.ndarray) -> np.ndarray:
        """How Σ start × V + Σ weights × ρ δ changes with v. Right weights make it zero."""
        leaving = weights * self.steps.weights * self._kept
        arriving = self.steps.start + np.roll(leaving * self.steps.carry, 1)
        return self.design.sum_rows(arriving - leaving)


class Chain:
    """`Following` on every shard. A resident shard makes its sums once."""

    def __init__(
        self, folds: Folds, design: PerShard, steps: PerShard, ratios: PerShard, luck: PerShard
    ) -> None:
        # Values are built on `design` alone, so that their recipe does not hold earlier policies.
        self.design, self.steps = design, steps
        self.following = lazy(Following, design, steps, ratios, luck)
        self.sums = self.following.sums(folds.pool is not None)

    def values(self, folds: Folds, ridge: np.ndarray, prior: PerShard) -> PerShard:
        """Each row's V, fitted on `folds` and shrunk toward the `prior` values."""
        sums, shortfall = folds.sum(list, [self.sums, self.following.shortfall(prior)])
        change = self.design.times(System(sums, ridge).solve(shortfall))
        return lazy(np.clip, prior + change, *folds.value_range)

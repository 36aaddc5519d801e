"""LSTD on a `Design`, and its adjoint, which gives the weights that correct a value's errors.

With ρ the ratio of the policy's probability to the logged one, and Λ the ridge,

    A = Σ ρ φ (φ − γφ′)ᵀ + Λ,    A v = Σ ρ r φ,    V = φᵀv.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regretless.features.design import Design
from regretless.offline.steps import Steps
from regretless.offline.sums import Sums, System
from regretless.regression.evidence import Regression

_SLIGHT = 0.02


def residuals(steps: Steps, values: np.ndarray) -> np.ndarray:
    """δ = r + γV′ − V."""
    return steps.rewards + steps.ahead(values) - values


@dataclass(frozen=True, eq=False)
class Following:
    """A log's rows, weighted as if a policy had been followed.

    On rows that the policy was learned from, it favours the actions that were lucky. `luck` is that
    part of each outcome, and counts once instead of ρ times. It is 0 on other rows.
    """

    design: Design
    steps: Steps
    ratios: np.ndarray
    luck: np.ndarray

    def __getitem__(self, rows: slice) -> "Following":
        return Following(self.design[rows], self.steps[rows], self.ratios[rows], self.luck[rows])

    @cached_property
    def _kept(self) -> np.ndarray:
        """The ratios for fitting. Most are a policy's slight exploration, not worth summing."""
        return self.ratios * (self.ratios > _SLIGHT)

    def sums(self) -> Sums:
        return Sums.of(self.design, self.steps, self._kept)

    def _errors(self, values: np.ndarray) -> np.ndarray:
        return self._kept * residuals(self.steps, values) - (self._kept - 1) * self.luck

    def shortfall(self, values: np.ndarray) -> np.ndarray:
        """b − A v, for the v that gives these values."""
        return self.design.sum_rows(self.steps.weights * self._errors(values))

    def imbalance(self, weights: np.ndarray) -> np.ndarray:
        """How Σ start × V + Σ weights × ρ δ changes with v. Right weights make it zero."""
        leaving = weights * self.steps.weights * self._kept
        arriving = self.steps.start + np.roll(leaving * self.steps.carry, 1)
        return self.design.sum_rows(arriving - leaving)

    def values(self, sums: Sums, ridge: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Each row's V, shrunk toward the `prior` values."""
        change = self.design.times(System(sums, ridge).solve(self.shortfall(prior)))
        return self.steps.clip(prior + change)

    def choose_ridge(
        self, regression: Regression, values: np.ndarray, prior: np.ndarray
    ) -> np.ndarray:
        """The ridge that the evidence favours for backups of `values`, less the `prior`."""
        return regression.fit(values + self._errors(values) - prior).ridge

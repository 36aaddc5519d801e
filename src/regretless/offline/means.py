"""Means over starts, which keep each unit's share of their error so that they can be combined."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.core.intervals import Estimate, interval

_FEWEST_PER_CONTROL = 20


@dataclass(frozen=True, eq=False)
class Mean:
    value: float
    errors: np.ndarray  # for every group of units in the log; 0 for those not used
    samples: int
    doubt: float = 0.0  # a variance that the errors do not show

    @classmethod
    def of(cls, sums: np.ndarray, starts: np.ndarray, doubt: float = 0.0) -> Self:
        """From each group's sum of terms and of starts. Groups with no starts take no part."""
        sums = np.where(starts > 0, sums, 0.0).ravel()
        value, errors = sums.sum() / starts.sum(), starts.ravel() / starts.sum()
        samples = int(np.count_nonzero(starts))
        return cls(float(value), sums / starts.sum() - value * errors, samples, doubt)

    def plus(self, other: "Mean", factor: float = 1.0) -> "Mean":
        return Mean(
            self.value + factor * other.value,
            self.errors + factor * other.errors,
            min(self.samples, other.samples),
            self.doubt + factor**2 * other.doubt,
        )

    def controlled(self, controls: list[tuple["Mean", "Mean"]]) -> "Mean":
        """Remove the error that is shared with quantities known from more units.

        Each control is one quantity, first on this mean's units and then on more.
        """
        if self.samples < _FEWEST_PER_CONTROL * len(controls):
            return self
        zeros = [here.plus(overall, -1) for here, overall in controls]
        # The slopes of least variance. A control that went wild on any fold gets none.
        shared = np.column_stack([zero.errors for zero in zeros])
        result = self
        for slope, zero in zip(np.linalg.lstsq(shared, self.errors)[0], zeros, strict=True):
            result = result.plus(zero, -float(slope.clip(-1, 1)))
        return result

    def estimate(self, level: float, unseen: tuple[float, float] = (0.0, 0.0)) -> Estimate:
        return interval(
            self.value, self.errors, self.samples, level, unseen=unseen, extra_variance=self.doubt
        )

    def differs_from_zero(self, level: float) -> bool:
        estimate = self.estimate(level)
        return estimate.low > 0 or estimate.high < 0


def unbounded(value: float) -> Estimate:
    return Estimate(value, -math.inf, math.inf)

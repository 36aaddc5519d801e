"""Estimates with intervals that stay honest for skewed sums and rare events."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

# A sample shows only part of a heavy tail's skew. These were set so that 95% intervals cover the
# means of log-normal and Pareto samples about 90% of the time (docs/analysts/intervals.md).
_TAIL_GAIN = 6.0
_MOST_TAIL = 2.0


@dataclass(frozen=True)
class Estimate:
    """A value with its confidence interval, whose ends may be infinite."""

    value: float
    low: float
    high: float

    def __repr__(self) -> str:
        return f"Estimate(value={self.value:.6g}, low={self.low:.6g}, high={self.high:.6g})"

    def widened(self, margin: float) -> "Estimate":
        return Estimate(self.value, self.low - margin, self.high + margin)

    def within(self, lowest: float, highest: float) -> "Estimate":
        """With its value and both ends moved into this range."""
        return Estimate(*(min(max(x, lowest), highest) for x in (self.value, self.low, self.high)))


@dataclass(frozen=True, eq=False)
class Mean:
    """A mean that keeps each group's share of its error, so that means can be combined."""

    value: float
    errors: np.ndarray  # one for each group of independent units
    samples: int
    extra_variance: float = 0.0  # what the errors do not show

    @classmethod
    def of(cls, sums: np.ndarray, counts: np.ndarray, extra_variance: float = 0.0) -> Self:
        """Σ sums / Σ counts, from each group's sum of terms and count of units."""
        value = sums.sum() / counts.sum()
        errors = (sums - value * counts) / counts.sum()
        return cls(float(value), errors, int(np.count_nonzero(counts)), extra_variance)

    @property
    def standard_error(self) -> float:
        return math.sqrt(standard_error(self.errors, self.samples) ** 2 + self.extra_variance)

    def __sub__(self, other: "Mean") -> "Mean":
        samples, extra = (
            min(self.samples, other.samples),
            self.extra_variance + other.extra_variance,
        )
        return Mean(self.value - other.value, self.errors - other.errors, samples, extra)

    def estimate(self, level: float, unseen: tuple[float, float] = (0.0, 0.0)) -> Estimate:
        """See `interval`."""
        extra = self.extra_variance
        return interval(
            self.value, self.errors, self.samples, level, unseen=unseen, extra_variance=extra
        )

    def differs_from_zero(self, level: float) -> bool:
        estimate = self.estimate(level)
        return estimate.low > 0 or estimate.high < 0


def standard_error(errors: np.ndarray, samples: int) -> float:
    """Of a sum of independent, centred `errors`, of which `samples` carry the spread."""
    return math.sqrt(errors @ errors * samples / (samples - 1)) if samples > 1 else math.inf


def interval(
    value: float,
    errors: np.ndarray,
    samples: int,
    level: float,
    *,
    unseen: tuple[float, float] = (0.0, 0.0),
    extra_variance: float = 0.0,
) -> Estimate:
    """Student's interval for a `value` whose error is the sum of `errors`, widened in two ways.

    The long side of a skewed sum moves out by the Cornish–Fisher term (Johnson 1978), and by a
    term in the squared skew, which matters only where a few units make up most of the spread.
    `unseen` is how far down and up one rare event would move the value. A sample can miss
    −ln((1 − level) / 2) such events, about 3.7, so each side has room for at least that many.
    """
    if samples < 2:
        return Estimate(float(value), -math.inf, math.inf)
    tail = (1 + level) / 2
    error = math.sqrt(standard_error(errors, samples) ** 2 + extra_variance)
    half = stdtrit(samples - 1, tail) * error
    skew = float(((errors / error) ** 3).sum()) if error > 0 else 0.0
    stretch = abs(skew) / 3 + min(_TAIL_GAIN * skew**2, _MOST_TAIL)
    longer = half + error * stretch * (ndtri(tail) ** 2 + 0.5)
    missed = -math.log(1 - tail)
    below = max(longer if skew < 0 else half, missed * unseen[0])
    above = max(longer if skew > 0 else half, missed * unseen[1])
    return Estimate(float(value), float(value - below), float(value + above))

"""Estimates with intervals that stay honest for skewed sums and rare events."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

# A sample shows only part of a heavy tail's skew. These were set so that 95% intervals cover the
# means of log-normal and Pareto samples about 90% of the time; docs/intervals.md has the figures.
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

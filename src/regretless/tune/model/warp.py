"""Warp scores to the scale that suits the model.

Tuned programs often have a flat floor and steep walls, and a few trials blow up. Scores worse than
a knee therefore count by their logarithm: with e = (score − knee) / reach, e is bent to ln(1 + e).
The reach is fitted by likelihood along with the model (Snelson, Rasmussen and Ghahramani 2004),
and grows until nothing is bent where the noise is the same everywhere.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from regretless.compiled.kernel import kernel

Number = TypeVar("Number", float, np.ndarray)

_LOWEST, _HIGHEST = -1e3, 1e6


@dataclass(frozen=True)
class Warp:
    """Bends the scores above `knee`, then subtracts `centre` and divides by `spread`."""

    knee: float = 0.0
    reach: float = 1.0
    centre: float = 0.0
    spread: float = 1.0

    def forward(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            excess = np.minimum(np.maximum((scores - self.knee) / self.reach, _LOWEST), _HIGHEST)
        return (np.minimum(excess, 0) + np.log1p(np.maximum(excess, 0)) - self.centre) / self.spread

    def forward_one(self, score: float) -> float:
        excess = min(max((score - self.knee) / self.reach, _LOWEST), _HIGHEST)
        return ((math.log1p(excess) if excess > 0 else excess) - self.centre) / self.spread

    def inverse(self, value: float) -> float:
        bent = float(value) * self.spread + self.centre
        return self.knee + self.reach * (math.expm1(min(bent, 50)) if bent > 0 else bent)

    def unstandardised(self, values: Number) -> Number:
        """Warped values in the scores' units, with the bend left in."""
        return self.knee + self.reach * (values * self.spread + self.centre)


class WarpFamily:
    """The warps that a sample of scores may be given, by the logarithm of reach / `unit`."""

    def __init__(self, sample: np.ndarray, best: float) -> None:
        ordered = np.sort(sample)
        self.sample, self.knee = sample, float(ordered[len(sample) // 4])
        above = ordered[ordered > self.knee]
        middle = above[len(above) // 3] if len(above) else self.knee
        self.unit = max(float(middle - best), 1e-290) if middle > best else 1.0

    def at(self, logarithm: float) -> tuple[Warp, np.ndarray, np.ndarray, float]:
        """The warp, the warped sample, and the derivatives of that and of −ln Jacobian."""
        reach = self.unit * math.exp(logarithm)
        warped, slopes, centre, spread, jacobian = _warp_sample(self.sample, self.knee, reach)
        return Warp(self.knee, reach, centre, spread), warped, slopes, jacobian


@kernel
def _warp_sample(
    sample: np.ndarray, knee: float, reach: float
) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    """As `WarpFamily.at`, with the warp's centre and spread in place of the warp."""
    count = len(sample)
    warped, slopes = np.empty(count), np.empty(count)
    centre = mean_slope = jacobian = variance = widening = 0.0
    for i in range(count):
        excess = min(max((sample[i] - knee) / reach, _LOWEST), _HIGHEST)
        above = max(excess, 0.0)
        warped[i], slopes[i] = min(excess, 0.0) + math.log1p(above), -excess / (1 + above)
        centre, mean_slope = centre + warped[i] / count, mean_slope + slopes[i] / count
        jacobian += 1 / (1 + above)
    for i in range(count):
        variance += (warped[i] - centre) ** 2 / count
        widening += (warped[i] - centre) * (slopes[i] - mean_slope) / count
    spread = max(math.sqrt(variance), 1e-4) if variance else 1.0
    widening /= spread**2
    for i in range(count):
        warped[i] = (warped[i] - centre) / spread
        slopes[i] = (slopes[i] - mean_slope) / spread - widening * warped[i]
    return warped, slopes, centre, spread, jacobian + count * widening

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

Number = TypeVar("Number", float, np.ndarray)

_LOWEST, _HIGHEST = -1e3, 1e6


@dataclass(frozen=True)
class Warp:
    """Bends the scores above `knee`, then subtracts `centre` and divides by `spread`."""

    knee: float = 0.0
    reach: float = 1.0
    centre: float = 0.0
    spread: float = 1.0

    def _excess(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.minimum(np.maximum((scores - self.knee) / self.reach, _LOWEST), _HIGHEST)

    def forward(self, scores: np.ndarray) -> np.ndarray:
        excess = self._excess(scores)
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
        plain = Warp(self.knee, self.unit * math.exp(logarithm))
        excess, count = plain._excess(self.sample), len(self.sample)
        above = np.maximum(excess, 0)
        bent, slopes = excess - above + np.log1p(above), -excess / (1 + above)
        centre = float(bent.sum()) / count
        spread = math.sqrt((bent - centre) @ (bent - centre) / count) or 1.0
        spread = max(spread, 1e-4)
        scaled, slopes = (bent - centre) / spread, (slopes - slopes.sum() / count) / spread
        widening = float(scaled @ slopes) / count
        jacobian = float((1 / (1 + above)).sum()) + count * widening
        scale = Warp(plain.knee, plain.reach, centre, spread)
        return scale, scaled, slopes - widening * scaled, jacobian

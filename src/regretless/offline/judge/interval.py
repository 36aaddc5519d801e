"""From a mean and its allowances to the interval that is reported."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regretless.core.intervals import Estimate, Mean

NO_LIMITS = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Uncertain:
    """A value or a gain with all that is known of its error, before a level is chosen."""

    mean: Mean
    rare: tuple[float, float] = (0.0, 0.0)  # how far down and up one unseen reward would move it
    below: float = 0.0  # margins for bias
    above: float = 0.0
    contenders: int = 1  # it is the best of so many, all judged on the same rows
    rival: Mean | None = None  # another estimate, whose interval this one must span too
    limits: tuple[float, float] = NO_LIMITS  # what the rewards allow

    def widened(self, below: float, above: float) -> Self:
        return replace(self, below=self.below + below, above=self.above + above)

    def estimate(self, level: float) -> Estimate:
        """An estimate that is beyond a limit is moved to it, with the far end of its interval."""
        means = [self.mean, *filter(None, [self.rival])]
        # The best of several has probably been lucky, so its lower end holds for all of them.
        lower_level = 1 - (1 - level) / self.contenders
        low = min(mean.estimate(lower_level, self.rare).low for mean in means) - self.below
        high = max(mean.estimate(level, self.rare).high for mean in means) + self.above
        value = float(np.clip(self.mean.value, *self.limits))
        excess = self.mean.value - value
        return Estimate(value, low - max(excess, 0), high - min(excess, 0)).within(*self.limits)


def rare_reward(
    reward_range: tuple[float, float],
    mean: float,
    weight: float,
    factors: tuple[float, float] = (1.0, 0.0),
) -> tuple[float, float]:
    """How far down and up one more extreme reward would move a mean in which it has this weight.

    `factors` are the typical sizes of what multiplies that weight, where it is positive or not.
    """
    lowest, highest = reward_range
    if lowest == highest == 0:
        return math.inf, math.inf
    sizes = np.array([mean - lowest, highest - mean])
    if lowest == highest:  # a reward that never failed yet may fail
        sizes = np.array([max(mean, 0), max(-mean, 0)])
    down, up = weight * np.maximum(factors[0] * sizes, factors[1] * sizes[::-1])
    return float(down), float(up)


def size_sums(sizes: np.ndarray) -> np.ndarray:
    """Σ size² and Σ size, for `typical`."""
    return np.array([sizes @ sizes, sizes.sum()])


def typical(sums: np.ndarray) -> float:
    """The mean of some sizes, each counted in proportion to itself."""
    return float(sums[0] / sums[1]) if sums[1] else 0.0

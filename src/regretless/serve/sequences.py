"""Confidence sequences: intervals that all hold at once, however often they are read.

Each comes from a sum S of errors with variance V, for which exp(λS − ψ(λ)V) is a supermartingale at
every λ. So is a mixture of those over λ, and by Ville's inequality it ever exceeds 1/α with a
chance of at most α. The bound on S is where it would.

With ψ(λ) = −log(1 − λ) − λ this is exact for terms that are at least −1, even if their mean drifts
(Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro, "Anytime-valid off-policy inference for
contextual bandits"). With ψ(λ) = λ²/2 it is exact for normal terms, and asymptotic for others.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from regretless.core.errors import InputError
from regretless.core.intervals import Estimate

# A rate λ suits a gain of 2λ standard deviations. Those from 0.004 up weigh alike, so that gains
# which take from tens to a million decisions are all found at about 3.5 standard errors.
_RATES = np.geomspace(0.9, 1e-6, 41)
_WEIGHTS = np.sqrt(np.minimum(_RATES / 0.004, 1))
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())
_NORMAL, _EXPONENTIAL = _RATES**2 / 2, -np.log1p(-_RATES) - _RATES

Range = tuple[float, float]  # the least and the most that a decision can earn
UNKNOWN = Estimate(0.0, -math.inf, math.inf)


@dataclass(slots=True)
class UnitSums:
    """Sums over independent units, each with a count N of decisions and a total T of rewards."""

    units: int = 0
    n: float = 0.0
    t: float = 0.0
    nn: float = 0.0
    nt: float = 0.0
    tt: float = 0.0

    def add(self, term: float, count: int = 0, total: float = 0.0) -> None:
        """Add one decision to a unit that has had `count` of them, with this `total`."""
        self.units += not count
        self.n += 1
        self.t += term
        self.nn += 2 * count + 1
        self.nt += total + (count + 1) * term
        self.tt += term * (2 * total + term)

    @property
    def mean(self) -> float:
        return self.t / self.n

    def squares(self, centre: float) -> float:
        """Σ (T − centre N)²."""
        return max(self.tt - 2 * centre * self.nt + centre**2 * self.nn, 0.0)


def check_within(bounds: Range, lowest: float, highest: float) -> None:
    slack = 1e-12 * (bounds[1] - bounds[0])  # a list's shares may not add up to the last digit
    if lowest < bounds[0] - slack or highest > bounds[1] + slack:
        raise InputError(
            f"reward_range is {bounds}, but decisions earned from {lowest:g} to {highest:g}; "
            "give a range that holds all that one can earn"
        )


def bernstein_margin(squares: float, count: float, reach: float, level: float) -> float:
    """How far the true mean of `count` terms may lie below their own. No term is below −`reach`."""
    return reach * _boundary(_EXPONENTIAL, squares / reach**2, level) / count


def normal_margin(variance: float, count: float, units: int, level: float) -> float:
    """The margin of a mean of `count` terms, whose `variance` was estimated from so many units."""
    if units < 2 or variance <= 0:
        return math.inf
    errors = _boundary(_NORMAL, count, level) / math.sqrt(count)
    return float(abs(stdtrit(units - 1, ndtr(-errors)))) * math.sqrt(variance)


def blended(observed: float, expected: float) -> float:
    """The variance to use, given the sample's and the one that the random draws lead us to expect.

    A small group that has met no rare reward yet shows no variance. A third of the observed plus
    two thirds of the expected bounds the tails of any martingale, and so is the least to use.
    """
    return max(observed, (observed + 2 * expected) / 3)


def difference(model: UnitSums, control: UnitSums, level: float) -> Estimate:
    """The asymptotic sequence for the model's mean reward less the control's."""
    if not model.n or not control.n:
        return UNKNOWN
    count, gain = model.n + control.n, model.mean - control.mean
    observed = sum(side.squares(side.mean) / side.n**2 for side in (model, control))
    mean = (model.t + control.t) / count
    pooled = (model.squares(mean) + control.squares(mean)) / (model.n * control.n)
    margin = normal_margin(
        blended(observed, pooled),
        4 * model.n * control.n / count,  # the decisions of an even split that would tell as much
        min(model.units, control.units),
        level,
    )
    return Estimate(gain, gain - margin, gain + margin)


def _boundary(psi: np.ndarray, variance: float, level: float) -> float:
    """The S at which the mixture reaches 2 / (1 − level), for one side of an interval."""
    offsets = _LOG_WEIGHTS - psi * variance + math.log((1 - level) / 2)
    bound = float((-offsets / _RATES).min())  # where one rate alone reaches it
    for _ in range(4):  # the logarithm is convex, so Newton's steps stay on the safe side
        parts = np.exp(offsets + _RATES * bound)
        total = float(parts.sum())
        bound -= math.log(total) * total / float(parts @ _RATES)
    return bound

"""How far above its mean an arm is scored, where the user has set no `alpha`.

An arm whose mean has the variance v, in units of the noise σ², gets the bonus

    (1 − ρ/2) σ w √v + ρ c b v

The first term is the usual one. Of K arms, with v* the variance of the favourite, which is the arm
of the highest mean,

    w² = max(ln K, 4.3 − 1.1 ln K + 0.4 ln(v / v*))

The best of more arms lies further out, hence ln K. But with a fixed w, an arm that began with bad
luck may never be tried again. So w grows as the favourite's plays outrun the arm's, as in Lai's
(1987) rule and in IMED (Honda and Takemura 2015).

The second term is that of Bernstein's inequality, and is for rare rewards. There an arm is mostly
dropped in error after a first run without any, which a term in v guards against more cheaply than
one in √v. With μ the favourite's mean above the lowest reward, ρ = max(0, 1 − μ²/σ²) is near 1 for
rare clicks and 0 for rewards that are common or symmetric. b = σ²/μ is the size of one reward, and
c = 3.2 / (1 + ln K / 3).

Until v* is that of 100 plays, w² = ln K and ρ = 0. The constants were fitted to simulated clicks on
2 to 30 arms, and benchmarks/bandits/rare_rewards.py measures the result.
"""

import math
from typing import NamedTuple

from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct

_BASE, _CROWDING, _NEGLECT = 4.3, 1.1, 0.4  # of w²
_BERNSTEIN = 3.2
_SETTLED = 0.01  # the v* of 100 plays
_NARROW, _LIFTED_FROM = 0.15, 1.3  # see `sampling_terms`


class BonusTerms(NamedTuple):
    deviation: float  # (1 − ρ/2) σ
    width: float  # the least w²
    limit: float  # the v beyond which w² grows
    bernstein: float  # ρ c b


@kernel(inline=True)
def bonus(terms: BonusTerms, variance: float, neglected: float) -> float:
    """`neglected` is the arm's `neglect`, which a caller may know to be 0 without a logarithm."""
    usual = terms.deviation * math.sqrt(variance * (terms.width + neglected))
    return usual + terms.bernstein * variance


@kernel(inline=True)
def neglect(terms: BonusTerms, variance: float) -> float:
    """By how much w² exceeds its least."""
    return _NEGLECT * math.log(variance / terms.limit) if variance > terms.limit else 0.0


@kernel(inline=True)
def bonus_terms(state: Struct, count: int, mean: float, variance: float) -> BonusTerms:
    """For an offer of `count` arms, whose favourite has this mean and variance."""
    if state.alpha >= 0:
        return BonusTerms(state.alpha, 1.0, math.inf, 0.0)
    return _terms(state, count, mean, variance, math.log(max(2, count)))


@kernel(inline=True)
def sampling_terms(
    state: Struct, count: int, mean: float, variance: float, spread: float
) -> tuple[float, BonusTerms]:
    """For Thompson sampling: its draws' deviation in units of √v, and the bonus that lifts them.

    Draws with this `spread` explore more than pays, once the favourite is well known. From then on
    they are narrower, and lifted by a bonus whose w² is less by 1.3.
    """
    if state.alpha >= 0:
        return state.alpha, BonusTerms(0.0, 0.0, math.inf, 0.0)
    deviation, _, limit, bernstein = _terms(state, count, mean, variance, _LIFTED_FROM)
    spread = spread if limit == math.inf else _NARROW
    return deviation * spread, BonusTerms(deviation, 0.0, limit, bernstein)


@kernel(inline=True)
def _terms(state: Struct, count: int, mean: float, variance: float, width: float) -> BonusTerms:
    """While all rewards are equal so are all means, and any unit will do for σ."""
    noise, log_count = state.noise, math.log(max(2, count))
    sigma = math.sqrt(noise) if noise > 0 else 1.0
    if not 0 < variance < _SETTLED:
        return BonusTerms(sigma, width, math.inf, 0.0)
    limit = variance * math.exp((width - _BASE + _CROWDING * log_count) / _NEGLECT)
    mu = max(mean - state.lowest, 0.0)
    if not (noise > 0 and mu < sigma):
        return BonusTerms(sigma, width, limit, 0.0)
    rho, b = 1 - mu * mu / noise, min(noise / mu, state.highest - state.lowest)
    c = _BERNSTEIN / (1 + log_count / 3)
    return BonusTerms((1 - rho / 2) * sigma, width, limit, rho * c * b)

"""How far above its mean an arm is scored, where the user has set no `alpha`.

An arm whose mean has the variance v, in units of the noise σ², gets the bonus σ w √v. Of K arms,

    w² = max(ln K, 4.3 − 1.1 ln K + 0.4 ln(v / v*))

where v* is the variance of the favourite, the arm of the highest mean. The best of more arms lies
further out, hence ln K. But with a fixed w, an arm that began with bad luck may never be tried
again. So w grows as the favourite's plays outrun the arm's, as in Lai's (1987) rule and in IMED
(Honda and Takemura 2015). That second term counts only once v* is that of 100 plays. Its constants
were fitted to rare clicks on 2 to 30 arms; benchmarks/bandits/rare_rewards.py measures the result.
"""

import math

from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct

_BASE, _CROWDING, _NEGLECT = 4.3, 1.1, 0.4
_SETTLED = 0.01  # the v* of 100 plays
_NARROW, _LIFTED_FROM = 0.15, 1.3


@kernel(inline=True)
def noise_deviation(state: Struct) -> float:
    """σ. While all rewards are equal so are all means, and any unit will do."""
    return math.sqrt(state.noise) if state.noise > 0 else 1.0


@kernel(inline=True)
def usual_width(count: int) -> float:
    """The least w² in an offer of `count` arms."""
    return math.log(max(2, count))


@kernel(inline=True)
def neglect_limit(state: Struct, count: int, favourite: float, width: float) -> float:
    """The variance at which the second term of w² reaches `width`, given the favourite's."""
    if state.alpha >= 0 or not 0 < favourite < _SETTLED:
        return math.inf
    return favourite * math.exp((width - _BASE + _CROWDING * usual_width(count)) / _NEGLECT)


@kernel(inline=True)
def neglect(variance: float, limit: float) -> float:
    """By how much w² exceeds its value at the variance `limit`."""
    return _NEGLECT * math.log(variance / limit) if variance > limit else 0.0


@kernel(inline=True)
def bonus_terms(state: Struct, count: int) -> tuple[float, float]:
    """σ and the least w², or their like for the user's `alpha`."""
    if state.alpha >= 0:
        return state.alpha, 1.0
    return noise_deviation(state), usual_width(count)


@kernel(inline=True)
def sampling_terms(
    state: Struct, count: int, favourite: float, spread: float
) -> tuple[float, float]:
    """For Thompson sampling: its draws' deviation in units of √v, and the limit for `lift`.

    Draws with this `spread` explore more than pays, once the favourite is well known. From then on
    they are narrower, and lifted nearly as far as the bonus would.
    """
    limit = neglect_limit(state, count, favourite, _LIFTED_FROM)
    if state.alpha >= 0:
        return state.alpha, limit
    return noise_deviation(state) * (spread if limit == math.inf else _NARROW), limit


@kernel(inline=True)
def lift(state: Struct, variance: float, limit: float) -> float:
    """σ √((w² − 1.3) v), by which the draws of a neglected arm rise."""
    return noise_deviation(state) * math.sqrt(abs(neglect(variance, limit) * variance))

"""How much more of a log would settle an unclear verdict."""

import math

from scipy.special import ndtri

from regretless.core.intervals import Estimate
from regretless.offline.judge.interval import Uncertain
from regretless.offline.results import Setting, Shortfall

POWER = 0.8  # the chance of a verdict that is asked for


def shortfall(gain: Estimate, parts: Uncertain, setting: Setting) -> Shortfall | None:
    """If the true gain is the estimated one. None if there is a verdict already.

    The standard error falls with the root of the log's size. The margins for bias do not fall.
    """
    if gain.low > 0 or gain.high < 0:
        return None
    is_up = gain.value > 0
    margin = parts.below if is_up else parts.above
    room, error = abs(gain.value) - margin, parts.mean.standard_error
    reach = (gain.value - gain.low if is_up else gain.high - gain.value) - margin
    if not (room > 0 and math.isfinite(reach + error)):
        return Shortfall(math.inf, math.inf)
    # What the interval adds for skew and rare rewards falls with the size itself.
    tail = (1 - setting.level) / 2 / (parts.contenders if is_up else 1)
    plain = float(-ndtri(tail)) * error
    steady, fading = plain + float(ndtri(POWER)) * error, max(reach - plain, 0.0)
    growth = ((steady + math.sqrt(steady**2 + 4 * room * fading)) / (2 * room)) ** 2
    more = max(growth - 1, 0.1)
    episodes = 0 if setting.kind == "run" else _rounded(more * setting.episodes)
    return Shortfall(_rounded(more * setting.rows), episodes)


def _rounded(count: float) -> int:
    """Up, to two digits."""
    unit = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit

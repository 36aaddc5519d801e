"""The setting with the best estimated true score, whichever method ran the trials."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from regretless.core.intervals import Estimate
from regretless.tune.model import covariance, posterior
from regretless.tune.model.misfit import distances, misfit_margins
from regretless.tune.model.process import INFORMED
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.search import cube
from regretless.tune.search.history import TrialHistory

# Of two settings that look alike, the better known wins: this many deviations are added.
_CAUTION = 1.5
_FIT_STEPS, _CARE = 16, 3
# The model's own deviation knows nothing of errors in its shape, which the search for its lowest
# point then exploits. This allowance was set by coverage (docs/engineers/tuning.md).
_ALLOWANCE = 1.3
# The share of the scores' variance that a close fit leaves unexplained.
_LOOSE_FIT = 0.01


@dataclass(frozen=True)
class Recommendation:
    point: np.ndarray
    estimate: Estimate
    noise: float

    def signed(self, sign: float) -> Estimate:
        """The estimate in the user's terms, where `sign` is -1 if high scores are good."""
        value, low, high = self.estimate.value, self.estimate.low, self.estimate.high
        return self.estimate if sign > 0 else Estimate(-value, -high, -low)


def recommend(
    grid: np.ndarray, history: TrialHistory, level: float, start: Surrogate | None = None
) -> Recommendation:
    """Minimise a model of all the trials, fitted with more care than one that guides a search.

    `start` is such a model, and is left as it is. At least one trial has been completed.
    """
    luckiest, lowest = history.points[history.luckiest].copy(), history.lowest
    if history.exact:
        return Recommendation(luckiest, Estimate(lowest, lowest, lowest), 0.0)
    finals = history.first(history.count, only_final=True) if history.stopped else history
    if history.completed < 5 or lowest == finals.highest:
        noise = math.nan if history.completed < 5 else 0.0
        return Recommendation(luckiest, Estimate(lowest, -math.inf, math.inf), noise)
    surrogate = _fitted(grid, history, start)
    if history.seems_exact:
        point = luckiest
    elif history.stopped:
        point = _best_tried(surrogate, finals, 0.0)
    else:
        starts, state = np.vstack((surrogate.contenders[:15], luckiest)), cube.stream(0, 0)
        point = surrogate.search(starts, starts[:0], state, optimism=-_CAUTION, rounds=24)
        point = _supported(surrogate, history, point)
    estimate, noise = _estimate(surrogate, history, point, level)
    if history.stopped:
        # Guesses may help to choose, but the value comes from final scores alone. Those are of
        # trials that started well, and so may be lucky: the interval reaches around both values.
        final, noise = _estimate(_fitted(grid, finals, None), finals, point, level)
        shift = final.value - estimate.value
        estimate = Estimate(
            final.value, estimate.low + min(shift, 0), estimate.high + max(shift, 0)
        )
    return Recommendation(point, estimate, noise)


def _fitted(grid: np.ndarray, history: TrialHistory, start: Surrogate | None) -> Surrogate:
    surrogate = start.copy() if start else Surrogate(grid, INFORMED)
    surrogate.scores.sample_size *= _CARE
    surrogate.scores.basis_size *= _CARE
    surrogate.fit(history.points, history.scores, _FIT_STEPS)
    return surrogate


def _best_tried(surrogate: Surrogate, history: TrialHistory, own_weight: float) -> np.ndarray:
    """The trial with the lowest cautious bound, plus `own_weight` times its own score."""
    worked = ~np.isnan(history.scores)
    mean, variance, residual = posterior.predict(surrogate.scores.state, history.points[worked]).T
    own = own_weight * surrogate.warp.forward(history.scores[worked])
    return history.points[worked][np.argmin(mean + _CAUTION * np.sqrt(variance + residual) + own)]


def _supported(surrogate: Surrogate, history: TrialHistory, point: np.ndarray) -> np.ndarray:
    """`point`, or the best setting that has worked where the trials give reason to doubt it."""
    model, failed = surrogate.scores.state, np.isnan(history.scores)
    # Under real noise the luckiest trial beats the truth. A loose fit that promises still better
    # has carried a slope on through a floor, and what it calls noise is partly signal.
    promise = surrogate.warp.inverse(surrogate.scores.means(point[None])[0])
    too_good = promise < history.lowest and model.theta[covariance.NOISE] > _LOOSE_FIT
    # The edge of a region that fails is known only roughly.
    near = _nearest(surrogate, history.points, point, max(8 + len(point), len(failed) // 2))
    near_failure = failed[near].any()
    return _best_tried(surrogate, history, 3.0 * too_good) if too_good or near_failure else point


def _nearest(surrogate: Surrogate, points: np.ndarray, point: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(distances(surrogate, points, point), kind="stable")[:count]


def _estimate(
    surrogate: Surrogate, history: TrialHistory, point: np.ndarray, level: float
) -> tuple[Estimate, float]:
    """The model's interval, corrected by the trials near `point`; and the noise among those.

    The model assumes one size of noise everywhere, and plays down very bad scores.
    """
    model, warp = surrogate.scores.state, surrogate.warp
    succeeded = ~np.isnan(history.scores)
    points, scores = history.points[succeeded], history.scores[succeeded]
    near = _nearest(surrogate, points, point, max(len(scores) // 5, 5))
    fitted, scaled = surrogate.scores.means(points[near]), warp.forward(scores[near])
    noise = math.sqrt(model.theta[covariance.NOISE])
    local = math.sqrt(np.mean((scaled - fitted) ** 2))
    mean, variance, residual = posterior.predict(model, point[None])[0]
    deviation = _ALLOWANCE * math.sqrt(variance + residual) * max(1.0, local / noise)
    # With few trials for its many numbers, the shape itself is in doubt.
    deviation = math.hypot(deviation, (len(point) + 4) / len(scores) / 2)
    quantile = float(stdtrit(max(len(scores) // 3, 2), (1 + level) / 2))
    value = warp.inverse(mean)
    below, above = (
        abs(warp.inverse(mean + side * quantile * deviation) - value) for side in (-1, 1)
    )
    # What bending took from the scores of settings as good as this one belongs to its mean.
    # It comes in rare large pieces, so it is sought among more trials than the nearest.
    wider = _nearest(surrogate, points, point, max(len(scores) // 2, 5))
    alike = scores[wider][surrogate.scores.means(points[wider]) <= mean + 2 * max(noise, local)]
    lost = alike - warp.unstandardised(warp.forward(alike)) - (value - warp.unstandardised(mean))
    shift = float(lost.mean()) if len(lost) > 1 else 0.0
    margin = quantile * float(lost.std()) / math.sqrt(len(lost)) if len(lost) > 1 else 0.0
    better, worse = misfit_margins(surrogate, point, points[near], scores[near], scores)
    stretch = float(ndtri((1 + level) / 2) / ndtri(0.975))
    low = value - math.hypot(below, margin, stretch * better)
    high = value + math.hypot(above, margin, stretch * worse)
    spread = warp.reach * warp.spread * (local if len(near) >= 20 else noise)
    return Estimate(value + shift, low + shift, high + shift), spread

"""How far a recommendation rests on the model's shape, and not on trials near it.

A search that closes in leaves trials at its answer, and as good. After one that does not, such as
random search, the model may have smoothed a sharp optimum away or taken luck for one. Its own
deviation knows of neither. The shares below were set by coverage (docs/engineers/tuning.md).
"""

import math

import numpy as np

from regretless.tune.model import covariance
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.search import cube

# Of the answer's lead over the trials near it: if the optimum is sharper, flatter, or only luck.
_SHARPER, _FLATTER, _OVERFITTED = 0.55, 0.35, 1.3
# Of what a funnel as deep as the whole landscape falls between the nearest trials and the answer.
_DOWN, _UP, _STEEPNESS = 1.3, 0.5, 0.7
_CLOSEST, _NEAR, _PROBES = 3, 40, 64


def distances(surrogate: Surrogate, points: np.ndarray, point: np.ndarray) -> np.ndarray:
    """With each parameter weighted as the model has learned."""
    model, squares = surrogate.scores.state, np.empty(len(points))
    covariance.squared_distances(model.grid, model.theta, points.T.copy(), point, squares)
    return np.sqrt(squares)


def misfit_margins(
    surrogate: Surrogate,
    point: np.ndarray,
    near: np.ndarray,
    near_scores: np.ndarray,
    scores: np.ndarray,
) -> tuple[float, float]:
    """How much better and how much worse than the model says the truth at `point` may be, at 95%.

    `near` are the trials near it, the nearest first, and `scores` those of all trials.
    """
    process, warp = surrogate.scores, surrogate.warp
    mean, fitted, scaled = (
        process.means(point[None])[0],
        process.means(near),
        warp.forward(near_scores),
    )
    lead = max(warp.inverse(scaled[:_NEAR].mean()) - warp.inverse(mean), 0.0)
    missed = warp.inverse(scaled[:_CLOSEST].mean()) - warp.inverse(fitted[:_CLOSEST].mean())
    # Residuals smaller than the noise show a fit that runs through it.
    overfit = max(1 - np.mean((scaled - fitted) ** 2) / process.state.theta[covariance.NOISE], 0.0)
    probes = np.array([cube.random_point(process.grid, 0, number) for number in range(_PROBES)])
    top = max(np.median(process.means(probes)), np.quantile(warp.forward(scores), 0.9), mean)
    gap = distances(surrogate, near[:_CLOSEST], point).mean()
    share = min(gap / (distances(surrogate, probes, point).mean() + 1e-300), 1.0)
    funnel = share**_STEEPNESS * (warp.unstandardised(top) - warp.unstandardised(mean))
    better = math.hypot(_SHARPER * lead, min(missed, 0.0), _DOWN * funnel)
    worse = math.hypot((_FLATTER + _OVERFITTED * overfit) * lead, max(missed, 0.0), _UP * funnel)
    return better, worse

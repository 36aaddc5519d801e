"""Neither loss is convex. With a long horizon, small rewards can settle the apprentice in another
part of the world than large ones would, and the search then ends in a poor local minimum."""

import numpy as np

from regretless.inverse.fitting.descent import Minimiser, SearchResult
from regretless.inverse.fitting.losses import squared_error
from regretless.inverse.fitting.surface import Point, Surface

_SCALES = (8.0, 64.0, -8.0)
_LEAST = 0.5  # rewards of a smaller root mean square are scaled from this
_SHORTER = (0.9, 0.99, 0.999)  # discounts
_FEW = 30  # features
_SMALL = 100_000  # states × actions × features


def descend_with_restarts(descent: Minimiser, method: str, start: Point) -> SearchResult:
    """Search again from other weights that are better as they stand, or, in a small model with
    few features and a poor fit, from all of them."""
    descend, objective = getattr(descent, method), descent.objective
    best: SearchResult = descend(start)
    found, surface = best.point, start.surface
    size, discount = float(np.linalg.norm(found.weights)), surface.planner.discount
    if discount == 0 or size == 0:
        return best
    poor, small = _is_poor(found), found.plan.policy.size * len(found.weights) <= _SMALL
    others, thorough = [], poor and small and len(found.weights) <= _FEW
    if discount > _SHORTER[0 if thorough else 1]:
        others.append(_by_growing_horizons(surface, max(descent.penalty, 1.0)))
    if poor or small:
        others += [scale * max(1, _LEAST / size) * found.weights for scale in _SCALES]
    for weights in others:
        if not thorough and descent.cost(weights) >= objective(best.point):
            continue
        probe = surface.at(weights, found)
        if thorough or objective(probe) < objective(best.point):
            other = descend(probe)
            if objective(other.point) < (1 - 1e-4) * objective(best.point):
                best = other._replace(history=best.history + other.history)
    return best


def _by_growing_horizons(surface: Surface, penalty: float) -> np.ndarray:
    """Rough fits at shorter horizons, each from the one before."""
    weights = np.zeros(surface.features.shape[2])
    for discount in (each for each in _SHORTER if each < surface.planner.discount):
        start = surface.with_discount(discount).at(weights)
        weights = Minimiser(penalty, 1e-2, 8).natural(start).point.weights
    return weights


def _is_poor(point: Point) -> bool:
    """Whether the expert's frequencies are further from the policy than sampling explains."""
    policy = point.plan.policy[point.surface.seen]
    expected = len(policy) - (policy**2).sum()
    return squared_error(point.surface.counts, policy, policy).total > 1.5 * expected + 3

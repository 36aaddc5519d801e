"""Neither loss is convex. With a long horizon, small rewards can settle the apprentice in another
part of the world than large ones would, and the search then ends in a poor local minimum."""

from collections.abc import Callable

import numpy as np

from regretless.inverse.descent import Outcome
from regretless.inverse.losses import squared_error
from regretless.inverse.surface import Point

_SCALES = (8.0, 64.0, -8.0)
_LEAST = 0.5  # rewards of a smaller root mean square are scaled from this
_SMALL = 100_000  # states × actions × features


def descend_with_restarts(
    descend: Callable[[Point], Outcome], height: Callable[[Point], float], start: Point
) -> Outcome:
    """Search again from multiples of the answer that are better as they stand.

    A small model with a poor fit is searched from all of them; a large one with a good fit has
    none tried.
    """
    best = descend(start)
    found, surface = best.point, start.surface
    poor, small = _is_poor(found), found.plan.policy.size * len(found.weights) <= _SMALL
    if surface.planner.discount == 0 or not (poor or small):
        return best
    size = float(np.linalg.norm(found.weights))
    for scale in _SCALES if size else ():
        probe = surface.at(scale * max(1, _LEAST / size) * found.weights, found)
        if (poor and small) or height(probe) < height(best.point):
            other = descend(probe)
            if height(other.point) < (1 - 1e-4) * height(best.point):
                best = other._replace(history=best.history + other.history)
    return best


def _is_poor(point: Point) -> bool:
    """Whether the expert's frequencies are further from the policy than sampling explains."""
    policy = point.plan.policy[point.surface.seen]
    expected = len(policy) - (policy**2).sum()
    return squared_error(point.surface.counts, policy, policy).total > 1.5 * expected + 3

"""Find the point with the lowest confidence bound, mean − optimism × deviation."""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.tune.model.covariance import NOISE, pull_back, squared_distances
from regretless.tune.model.posterior import BATCH, OVERFLOW, SIZE, Posterior, moments, predict
from regretless.tune.search.cube import LEVELS, UNORDERED, nearly_normal, snap, uniform

# A chance of failure counts once it is above _SAFE, and in full when it is _RAMP higher.
_SAFE, _RAMP = 0.1, 0.4


@inline
def _learnable(model: Posterior) -> float:
    """The share of the residual's variance that counts: a full basis cannot learn it."""
    return 1 / (1 + model.counts[OVERFLOW] / 8)


@kernel
def bounds(
    model: Posterior,
    failures: Posterior,
    optimism: float,
    worst: float,
    points: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """The bounds of up to four points, moved toward `worst` where `failures` expects them."""
    moments(model, points, work, out)
    result = np.empty(len(points))
    for row in range(len(points)):
        out[row, 1] = math.sqrt(out[row, 1] + _learnable(model) * out[row, 2] + 1e-30)
        result[row] = out[row, 0] - optimism * out[row, 1]
    if failures.counts[SIZE]:
        chances = predict(failures, points)
        # Failures that strike anywhere show as noise, and are no reason to avoid a place.
        safe = _SAFE + 2 * failures.theta[NOISE]
        for row in range(len(points)):
            # A cautious search, unlike an optimistic one, also shuns what might fail.
            margin = math.sqrt(chances[row, 1] + chances[row, 2]) * (optimism < 0)
            risk = min(max((chances[row, 0] + margin - safe) / _RAMP, 0.0), 1.0)
            result[row] += risk * max(worst - result[row], 0.0) + 1e-9 * chances[row, 0]
    return result


@kernel
def _downhill(model: Posterior, x: np.ndarray, by_feature: np.ndarray, out: np.ndarray) -> None:
    """Steepest descent in the model's own metric, of length 1, from the bound's slope by φ."""
    size, grid, theta = model.counts[SIZE], model.grid, model.theta
    slopes, work = np.zeros(size), np.empty(size)
    for i in range(size):
        row, weight = model.whitener[i], by_feature[i]
        for j in range(i + 1):
            slopes[j] += weight * row[j]
    squared_distances(grid, theta, model.basis, x, work)
    pull_back(theta, slopes, work)
    length = 1e-300
    for axis in range(len(x)):
        total, others, place = 0.0, model.basis[axis], x[axis]
        for j in range(size):
            total += work[j] * (others[j] - place)
        blocked = grid[axis, UNORDERED] or place == (1.0 if total > 0 else 0.0)
        out[axis] = 0.0 if blocked else total * min(theta[axis], 1.0)
        length += max(theta[axis], 1.0) * out[axis] ** 2
    for axis in range(len(x)):
        out[axis] /= math.sqrt(length)


@kernel
def perturb(
    model: Posterior, x: np.ndarray, radius: float, state: np.ndarray, out: np.ndarray
) -> None:
    """A random neighbour, about `radius` away in the model's metric."""
    grid, width = model.grid, len(x)
    for axis in range(width):
        out[axis] = x[axis]
        if not grid[axis, UNORDERED]:
            out[axis] += (
                radius * nearly_normal(state) / math.sqrt(width * max(model.theta[axis], 0.25))
            )
        if grid[axis, LEVELS] and uniform(state) * max(width, 2) < 1:
            neighbour = x[axis] + math.copysign(1 / grid[axis, LEVELS], nearly_normal(state))
            out[axis] = uniform(state) if grid[axis, UNORDERED] else neighbour
    snap(grid, out)


@kernel
def climb(
    model: Posterior,
    failures: Posterior,
    optimism: float,
    worst: float,
    given: np.ndarray,
    centre: np.ndarray,
    neighbours: int,
    rounds: int,
    state: np.ndarray,
) -> np.ndarray:
    """Take the best of the `given` points and of some neighbours of `centre`, and improve it.

    Each round tries three steps down the gradient and one at random, which also moves the axes
    that have no gradient.
    """
    width, size = len(centre), model.counts[SIZE]
    starts = np.empty((len(given) + neighbours, width))
    for row in range(len(starts)):
        if row < len(given):
            for axis in range(width):
                starts[row, axis] = given[row, axis]
        else:
            perturb(model, centre, 2 * 0.02 ** (uniform(state) ** 2), state, starts[row])
    work, out = np.zeros((3, BATCH, len(model.mean))), np.empty((BATCH, 3))
    best, least, step = starts[0].copy(), math.inf, 0.15
    by_feature, direction, steps = np.zeros(size), np.empty(width), np.empty((BATCH, width))
    batches, stale = (len(starts) + BATCH - 1) // BATCH, True
    for turn in range(batches + rounds):
        if turn < batches:
            points = starts[turn * BATCH : (turn + 1) * BATCH]
        else:
            if stale:
                _downhill(model, best, by_feature, direction)
            points, stale = steps, False
            for row in range(BATCH - 1):
                for axis in range(width):
                    steps[row, axis] = best[axis] + step * 3.0 ** (row - 1) * direction[axis]
                snap(model.grid, steps[row])
            perturb(model, best, step, state, steps[BATCH - 1])
        values, winner = bounds(model, failures, optimism, worst, points, work, out), -1
        for row in range(len(points)):
            if values[row] < least:
                least, winner = values[row], row
        if winner >= 0:
            best, stale, share = points[winner].copy(), True, _learnable(model)
            for j in range(size):
                widening = (work[2, winner, j] - share * work[1, winner, j]) / out[winner, 1]
                by_feature[j] = model.mean[j] - optimism * widening
        if turn >= batches:
            step *= 3.0 ** (winner - 1) if 0 <= winner < BATCH - 1 else 0.1
            step = min(step, 1.0) if step > 1e-7 else 0.15
    return best

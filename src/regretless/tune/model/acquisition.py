"""Find the point that is most worth a trial. Its value, of which less is better, is one of two.

With μ and s the model's mean and deviation, and σ the deviation of the noise:

    the confidence bound             μ − optimism × s
    minus the expected improvement   −s (u Φ(u) + φ(u)) × (1 − σ / √(σ² + s²))
                                     where u = (target − μ) / s

The last factor discounts a trial that noise would drown (Huang, Allen, Notz and Zeng 2006). In the
second, s is multiplied by the optimism. A `target` of NaN asks for the first.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.tune.model.covariance import (
    ADDITIVE,
    BOWL,
    NARROWNESS,
    NOISE,
    pull_back,
    squared_distances,
)
from regretless.tune.model.posterior import (
    BATCH,
    OVERFLOW,
    SIZE,
    ProcessPosterior,
    moments,
    predict,
)
from regretless.tune.search.cube import LEVELS, UNORDERED, nearly_normal, snap, uniform

# A chance of failure counts once it is above _SAFE, and in full when it is _RAMP higher.
_SAFE, _RAMP = 0.1, 0.4


@inline
def _learnable(model: ProcessPosterior) -> float:
    """The share of the residual's variance that counts: a full basis cannot learn it."""
    return 1 / (1 + model.counts[OVERFLOW] / 8)


@kernel(inline=True)
def improvement(gap: float, deviation: float, noise: float) -> tuple[float, float]:
    """The expected improvement, and the fall of the mean that is worth one unit of deviation."""
    u, total = max(gap / deviation, -30.0), math.sqrt(noise**2 + deviation**2)
    below, density = math.erfc(-u / math.sqrt(2)) / 2, math.exp(-u * u / 2) / math.sqrt(2 * math.pi)
    plain = u * below + density
    discount = deviation**2 / (total * (total + noise))
    return deviation * plain * discount, (
        density + plain * noise * (total + noise) / total**2
    ) / below


@kernel
def values(
    model: ProcessPosterior,
    failures: ProcessPosterior,
    optimism: float,
    target: float,
    worst: float,
    points: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """The values of up to four points, moved toward `worst` where `failures` expects them.

    `out` is left with each point's mean, its deviation, and the rate at which the two trade off.
    """
    moments(model, points, work, out)
    chances = predict(failures, points) if failures.counts[SIZE] else np.zeros((len(points), 3))
    # Failures that strike anywhere show as noise, and are no reason to avoid a place.
    # The improvement is greatest at the very edge of a region that fails, so it allows less.
    safe = _SAFE + (2.0 if math.isnan(target) else 1.0) * failures.theta[NOISE]
    result = np.empty(len(points))
    for row in range(len(points)):
        mean, variance, residual = out[row]
        deviation = math.sqrt(variance + _learnable(model) * residual + 1e-30)
        # A cautious search also shuns what might fail. One for improvement, which has no tree
        # to lead it back, needs evidence before it gives a place up.
        side = 1.0 * (optimism < 0) if math.isnan(target) else -1.0
        margin = side * math.sqrt(chances[row, 1] + chances[row, 2])
        risk = min(max((chances[row, 0] + margin - safe) / _RAMP, 0.0), 1.0)
        if math.isnan(target):
            bound, rate = mean - optimism * deviation, 1.0
            result[row] = bound + risk * max(worst - bound, 0.0) + 1e-9 * chances[row, 0]
        else:
            gap, spread = target - mean - risk * max(worst - mean, 0.0), (1 - risk) * deviation
            gain, rate = improvement(gap, optimism * spread + 1e-15, math.sqrt(model.theta[NOISE]))
            result[row] = -gain
        out[row, 1], out[row, 2] = deviation, optimism * rate
    return result


@kernel
def _downhill(
    model: ProcessPosterior, x: np.ndarray, by_feature: np.ndarray, out: np.ndarray
) -> None:
    """Steepest descent in the model's own metric, of length 1, from the value's slope by φ."""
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
        share, weight = theta[ADDITIVE] / len(x), theta[NARROWNESS] * theta[axis]
        for j in range(size if share else 0):
            gap = others[j] - place
            total -= slopes[j] * share * theta[NARROWNESS] * gap / (1 + weight * gap * gap) ** 2
        total -= theta[BOWL] * 12 * (place - 0.5) / (len(x) * theta[axis])
        blocked = grid[axis, UNORDERED] or place == (1.0 if total > 0 else 0.0)
        out[axis] = 0.0 if blocked else total * min(theta[axis], 1.0)
        length += max(theta[axis], 1.0) * out[axis] ** 2
    for axis in range(len(x)):
        out[axis] /= math.sqrt(length)


@kernel
def perturb(
    model: ProcessPosterior, x: np.ndarray, radius: float, state: np.ndarray, out: np.ndarray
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
    model: ProcessPosterior,
    failures: ProcessPosterior,
    optimism: float,
    target: float,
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
        found, winner = values(model, failures, optimism, target, worst, points, work, out), -1
        for row in range(len(points)):
            if found[row] < least:
                least, winner = found[row], row
        if winner >= 0:
            best, stale, share = points[winner].copy(), True, _learnable(model)
            for j in range(size):
                widening = (work[2, winner, j] - share * work[1, winner, j]) / out[winner, 1]
                by_feature[j] = model.mean[j] - out[winner, 2] * widening
        if turn >= batches:
            step *= 3.0 ** (winner - 1) if 0 <= winner < BATCH - 1 else 0.1
            step = min(step, 1.0) if step > 1e-7 else 0.15
    return best

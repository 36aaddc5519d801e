"""What is expected of the scores before any trial: their mean, and how alike two settings are.

    mean = bowl × 12 × the mean over ordered axes of (x − ½)²
    k    = 1 + smooth × (1 + r²/16)⁻⁸ + rough × (1 + sharpness × r/4)⁻⁴
             + additive × the mean over axes of 1 / (1 + narrowness × q)

Here q = weight × distance² on one axis, and r² = Σq. The first power is close to a Gaussian bell
and the second to exp(−sharpness × r); unlike those, both compile to vector instructions. The last
term is each parameter's own effect, which a trial reveals wherever the others stand (Duvenaud,
Nickisch and Rasmussen 2011). Two options of an unordered axis are at distance 0 or 1.

The hyperparameters `theta` are a weight for each axis, then those named below. Points that are
compared with many others are stored as columns.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.tune.search.cube import UNORDERED

SMOOTH, ROUGH, SHARPNESS, ADDITIVE, NARROWNESS, NOISE, BOWL = range(-7, 0)


@inline
def prior_variance(theta: np.ndarray) -> float:
    return 1 + theta[SMOOTH] + theta[ROUGH] + theta[ADDITIVE]


@kernel(inline=True)
def prior_mean(grid: np.ndarray, theta: np.ndarray, x: np.ndarray) -> float:
    squares = 0.0
    for axis in range(len(x)):
        squares += 1 / 12 if grid[axis, UNORDERED] else (x[axis] - 0.5) ** 2
    return theta[BOWL] * 12 * squares / len(x)


@kernel
def prior_means(grid: np.ndarray, theta: np.ndarray, points: np.ndarray) -> np.ndarray:
    means = np.empty(len(points))
    for row in range(len(points)):
        means[row] = prior_mean(grid, theta, points[row])
    return means


@kernel(inline=True)
def squared_gap(unordered: bool, a: float, b: float) -> float:
    return 1.0 * (a != b) if unordered else (a - b) ** 2


@kernel
def squared_distances(
    grid: np.ndarray, theta: np.ndarray, columns: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """r² from `x` to each of the first len(out) columns."""
    for j in range(len(out)):
        out[j] = 0.0
    for axis in range(len(x)):
        unordered, place, others = grid[axis, UNORDERED] > 0, x[axis], columns[axis]
        weight = theta[axis]
        for j in range(len(out)):
            out[j] += weight * squared_gap(unordered, others[j], place)


@inline
def _terms(squared: float, sharpness: float) -> tuple[float, float, float, float, float]:
    """r, the bases of the two powers, and the powers."""
    r = math.sqrt(squared)
    near, sharp = 1 + squared / 16, 1 + sharpness * r / 4
    both = 1 / (near * sharp)
    u, v = both * sharp, both * near
    u4, v2 = (u * u) * (u * u), v * v
    return r, u, v, u4 * u4, v2 * v2


@kernel
def covariances(
    grid: np.ndarray, theta: np.ndarray, columns: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    squared_distances(grid, theta, columns, x, out)
    smooth, rough, sharpness = theta[SMOOTH], theta[ROUGH], theta[SHARPNESS]
    for j in range(len(out)):
        _, _, _, bell, spike = _terms(out[j], sharpness)
        out[j] = 1 + smooth * bell + rough * spike
    for axis in range(len(x) if theta[ADDITIVE] else 0):
        share, weight = theta[ADDITIVE] / len(x), theta[NARROWNESS] * theta[axis]
        unordered, place, others = grid[axis, UNORDERED] > 0, x[axis], columns[axis]
        for j in range(len(out)):
            out[j] += share / (1 + weight * squared_gap(unordered, others[j], place))


@kernel
def matrix(
    grid: np.ndarray, theta: np.ndarray, columns: np.ndarray, points: np.ndarray, lower: bool
) -> np.ndarray:
    """A row of covariances for each point; with `lower`, only as far as the diagonal."""
    out = np.zeros((len(points), columns.shape[1]))
    for i in range(len(points)):
        covariances(grid, theta, columns, points[i], out[i, : i + 1 if lower else out.shape[1]])
    return out


@kernel
def pull_back(theta: np.ndarray, slopes: np.ndarray, work: np.ndarray) -> tuple[float, ...]:
    """Turn `work` from r² into slopes × ∂k/∂r²; return Σ slopes × ∂k/∂ ln of the other three."""
    smooth, rough, sharpness = theta[SMOOTH], theta[ROUGH], theta[SHARPNESS]
    by_smooth = by_rough = by_sharpness = 0.0
    for j in range(len(work)):
        r, u, v, bell, spike = _terms(work[j], sharpness)
        bell, spike = slopes[j] * smooth * bell, slopes[j] * rough * spike
        by_smooth += bell
        by_rough += spike
        by_sharpness -= spike * v * sharpness * r
        work[j] = -(bell * u + spike * v * sharpness / (r + 1e-12)) / 2
    return by_smooth, by_rough, by_sharpness


@kernel
def theta_gradient(
    grid: np.ndarray,
    theta: np.ndarray,
    columns: np.ndarray,
    points: np.ndarray,
    inverse: np.ndarray,
    solved: np.ndarray,
) -> np.ndarray:
    """Of minus the log likelihood, by ln `theta`: ½ Σ (K⁻¹ − aaᵀ) ∘ ∂K, where a = K⁻¹y."""
    gradient = np.zeros(len(theta))
    all_slopes, all_work = np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        slopes, work, row, own = all_slopes[:i], all_work[:i], inverse[i], solved[i]
        for j in range(i):
            slopes[j] = row[j] - own * solved[j]
        diagonal = (row[i] - own * own) / 2
        squared_distances(grid, theta, columns, points[i], work)
        by_smooth, by_rough, by_sharpness = pull_back(theta, slopes, work)
        gradient[SMOOTH] += by_smooth + diagonal * theta[SMOOTH]
        gradient[ROUGH] += by_rough + diagonal * theta[ROUGH]
        gradient[SHARPNESS] += by_sharpness
        gradient[NOISE] += diagonal * theta[NOISE]
        gradient[ADDITIVE] += diagonal * theta[ADDITIVE]
        for axis in range(len(grid)):
            unordered, place, others = grid[axis, UNORDERED] > 0, points[i, axis], columns[axis]
            share, weight = theta[ADDITIVE] / len(grid), theta[NARROWNESS] * theta[axis]
            by_joint = by_additive = by_narrowness = 0.0
            for j in range(i):
                by_joint += work[j] * squared_gap(unordered, others[j], place)
            for j in range(i if share else 0):
                own = 1 / (1 + weight * squared_gap(unordered, others[j], place))
                by_additive += slopes[j] * own
                by_narrowness -= slopes[j] * own * (1 - own)
            gradient[axis] += by_joint * theta[axis] + share * by_narrowness
            gradient[ADDITIVE] += share * by_additive
            gradient[NARROWNESS] += share * by_narrowness
    return gradient

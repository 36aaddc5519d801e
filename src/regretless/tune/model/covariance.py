"""How alike the scores of two settings are expected to be.

    k = 1 + smooth × (1 + r²/16)⁻⁸ + rough × (1 + sharpness × r/4)⁻⁴,     r² = Σ weight × distance²

The first power is close to a Gaussian bell and the second to exp(−sharpness × r); unlike those,
both compile to vector instructions. Two options of an unordered axis are at distance 0 or 1.
The hyperparameters `theta` are a weight for each axis, then the four named below. Points that are
compared with many others are stored as columns.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.tune.search.cube import UNORDERED

SMOOTH, ROUGH, SHARPNESS, NOISE = -4, -3, -2, -1


@inline
def prior_variance(theta: np.ndarray) -> float:
    return 1 + theta[SMOOTH] + theta[ROUGH]


@kernel
def squared_distances(
    grid: np.ndarray, theta: np.ndarray, columns: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """r² from `x` to each of the first len(out) columns."""
    for j in range(len(out)):
        out[j] = 0.0
    for axis in range(len(x)):
        weight, place, others = theta[axis], x[axis], columns[axis]
        if grid[axis, UNORDERED]:
            for j in range(len(out)):
                out[j] += weight * (others[j] != place)
        else:
            for j in range(len(out)):
                out[j] += weight * (others[j] - place) ** 2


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
        for axis in range(len(grid)):
            total, place, others = 0.0, points[i, axis], columns[axis]
            if grid[axis, UNORDERED]:
                for j in range(i):
                    total += work[j] * (others[j] != place)
            else:
                for j in range(i):
                    total += work[j] * (others[j] - place) ** 2
            gradient[axis] += total * theta[axis]
    return gradient

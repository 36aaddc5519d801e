"""Kernels of a sparse Gaussian process that learns one trial at a time (Csató and Opper 2002).

The scores are f(x) = prior mean + φ(x)·w + e(x), where φ = L⁻¹k(x), k(x) are the covariances
with the points of a basis and LLᵀ is their own covariance. A priori w is standard normal. The
residual e has variance k(x, x) − φ·φ and counts as noise. While each trial joins the basis, this is
the exact process.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.tune.model.covariance import NOISE, covariances, prior_mean, prior_variance

# Points are handled four at a time, so that each row of a matrix is loaded once for all four.
BATCH = 4
SIZE, OVERFLOW = range(2)
# A point that the basis explains to this share of its variance would only add rounding error.
TINY = 1e-10


class ProcessPosterior(NamedTuple):
    grid: np.ndarray
    theta: np.ndarray
    basis: np.ndarray  # a column for each point
    whitener: np.ndarray  # L⁻¹
    mean: np.ndarray  # of w
    covariance: np.ndarray  # of w
    counts: np.ndarray  # points in the basis; trials that found it full


@kernel
def times(matrix: np.ndarray, size: int, lower: bool, rows: np.ndarray, out: np.ndarray) -> None:
    """Multiply four vectors by the leading block of a matrix, which may be lower triangular."""
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    for i in range(size):
        row, w, x, y, z = matrix[i], 0.0, 0.0, 0.0, 0.0
        # Rows are padded with zeros to a multiple of 16, which spares a scalar tail.
        for j in range(((i + 1 if lower else size) + 15) & ~15):
            w += row[j] * a[j]
            x += row[j] * b[j]
            y += row[j] * c[j]
            z += row[j] * d[j]
        out[0, i], out[1, i], out[2, i], out[3, i] = w, x, y, z


@kernel
def moments(model: ProcessPosterior, points: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """For up to four points: the mean, the variance of φ·w, and that of the residual.

    `work` is left with k, φ and covariance × φ.
    """
    size = model.counts[SIZE]
    for row in range(len(points)):
        covariances(model.grid, model.theta, model.basis, points[row], work[0, row, :size])
    times(model.whitener, size, True, work[0], work[1])
    times(model.covariance, size, False, work[1], work[2])
    for row in range(len(points)):
        features, spread, weights = work[1, row], work[2, row], model.mean
        mean, variance, explained = prior_mean(model.grid, model.theta, points[row]), 0.0, 0.0
        for j in range(size):
            mean += features[j] * weights[j]
            variance += features[j] * spread[j]
            explained += features[j] * features[j]
        out[row, 0], out[row, 1] = mean, max(variance, 0.0)
        out[row, 2] = max(prior_variance(model.theta) - explained, 0.0)


@kernel
def predict(model: ProcessPosterior, points: np.ndarray) -> np.ndarray:
    """`moments` of any number of points."""
    out, work = np.empty((len(points), 3)), np.zeros((3, BATCH, len(model.mean)))
    for first in range(0, len(points), BATCH):
        moments(model, points[first : first + BATCH], work, out[first : first + BATCH])
    return out


@kernel
def observe(model: ProcessPosterior, points: np.ndarray, score: float) -> None:
    """A Kalman update for each point. A score of NaN is one still to come: it moves no mean."""
    work, out = np.zeros((3, BATCH, len(model.mean))), np.empty((1, 3))
    features, gain = work[1, 0], work[2, 0]
    for trial in range(len(points)):
        moments(model, points[trial : trial + 1], work, out)
        size, residual, noise = model.counts[SIZE], out[0, 2], model.theta[NOISE]
        if residual > max(TINY * prior_variance(model.theta), 1e-3 * noise):
            if size == len(model.mean):
                model.counts[OVERFLOW] += 1
            else:
                root, new = math.sqrt(residual), model.whitener[size]
                for i in range(size):
                    row, factor = model.whitener[i], features[i] / root
                    for j in range(i + 1):
                        new[j] -= factor * row[j]
                for axis in range(points.shape[1]):
                    model.basis[axis, size] = points[trial, axis]
                new[size], gain[size], model.covariance[size, size] = 1 / root, root, 1.0
                size = model.counts[SIZE] = size + 1
        total = out[0, 1] + residual + noise
        surprise = 0.0 if math.isnan(score) else score - out[0, 0]
        for i in range(size):
            row, factor = model.covariance[i], gain[i] / total
            model.mean[i] += factor * surprise
            for j in range(size):
                row[j] -= factor * gain[j]


@kernel
def pivots(
    grid: np.ndarray, theta: np.ndarray, points: np.ndarray, worth: np.ndarray, most: int
) -> np.ndarray:
    """Choose a basis by pivoted Cholesky: next, the point of most unexplained variance × worth."""
    columns, factor = points.T.copy(), np.empty((most, len(points)))
    residuals, chosen = np.full(len(points), prior_variance(theta)), np.empty(most, np.int64)
    least = max(10 * TINY * prior_variance(theta), 1e-3 * theta[NOISE])
    for size in range(most):
        best, top = -1, 0.0
        for j in range(len(points)):
            if residuals[j] > least and residuals[j] * worth[j] > top:
                best, top = j, residuals[j] * worth[j]
        if best < 0:
            return chosen[:size]
        chosen[size], new, scale = best, factor[size], 1 / math.sqrt(residuals[best])
        covariances(grid, theta, columns, points[best], new)
        for i in range(size):
            row, weight = factor[i], factor[i, best]
            for j in range(len(points)):
                new[j] -= weight * row[j]
        for j in range(len(points)):
            new[j] *= scale
            residuals[j] -= new[j] * new[j]
    return chosen

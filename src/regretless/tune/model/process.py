"""Fit the Gaussian process to all trials, at a cost that grows no faster than their number."""

import copy
import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from regretless.rprop import rprop_step
from regretless.tune.model import covariance, posterior
from regretless.tune.model.covariance import ADDITIVE, BOWL, NOISE
from regretless.tune.model.posterior import SIZE, ProcessPosterior
from regretless.tune.model.warp import Warp, WarpFamily
from regretless.tune.search.cube import UNORDERED

# The basis is chosen among this many trials, and has room for some that come before the next fit.
_POOL, _SPARE = 512, 32
_CHUNK = 2048


def thinned(count: int, most: int) -> np.ndarray:
    """At most `most` of the trials, taken more densely from the early ones, which range wider."""
    if count <= most:
        return np.arange(count)
    share = np.linspace(0, 1, most) ** 1.5
    return np.arange(most) + (share * (count - most)).astype(np.int64)


@dataclass(frozen=True)
class Prior:
    """What a process expects of its hyperparameters, which `covariance` defines.

    A pair is the centre and the width of a normal prior on the logarithm. `weight` is that of a
    single axis; it is shared out among more. Scores have been warped to variance 1.
    """

    weight: tuple[float, float] = (math.log(16), 1.5)
    smooth: tuple[float, float] = (0.0, 1.5)
    rough: tuple[float, float] = (-4.0, 2.0)
    sharpness: tuple[float, float] = (1.0, 1.0)
    additive: tuple[float, float] | None = None
    narrowness: tuple[float, float] = (2.0, 1.0)
    noise: tuple[float, float] = (-2.0, 1.7)
    reach: tuple[float, float] = (0.0, 1.5)  # of the warp
    bowl: float = 0.0


NEUTRAL = Prior()
# What tuning problems tend to be like: much of the score is a sum of each parameter's own effect,
# and the ends of a range that someone chose are worse than its middle. The numbers were set on the
# benchmark's development objectives.
INFORMED = Prior(
    weight=(4.0, 1.5),
    smooth=(0.0, 1.2),
    rough=(-3.7, 2.0),
    additive=(-0.3, 1.3),
    narrowness=(2.3, 1.2),
    noise=(-2.7, 2.4),
    reach=(0.7, 1.0),
    bowl=0.7,
)


class GaussianProcess:
    """Warped scores as a function on the cube. Call `fit` under `serial_blas`.

    With `flags`, the scores are 0 or 1, are not warped, and matter everywhere alike.
    """

    def __init__(self, grid: np.ndarray, prior: Prior = NEUTRAL, *, flags: bool = False) -> None:
        width = len(grid)
        self.grid, self.prior, self.flags = grid, prior, flags
        self.basis_size = min(40 + 12 * width, 112)
        self.sample_size = min(56 + 16 * width, 176)
        weight = prior.weight[0] - math.log(width + 1)
        weights = np.where(grid[:, UNORDERED] > 0, min(weight, 0.0), weight)
        # For the logarithm of each number: its prior's centre and width, and its limits.
        table = [(each, prior.weight[1], -9.0, 5.0 if flags else 14.0) for each in weights] + [
            (*prior.smooth, -6.0, 7.0),
            # Left free, a model of flags would explain each stray failure by a spike.
            (*prior.rough, -18.0, -8.0 if flags else 3.0),
            (*prior.sharpness, -1.0, 6.0),
            (*(prior.additive or (0.0, 1.0)), -10.0, 7.0),
            (*prior.narrowness, -3.0, 6.0),
            (*prior.noise, -4.0 if flags else -20.0, 2.0),
            (*prior.reach, -3.0, 6.0),
        ]
        self._centres, self._widths, self._least, self._most = np.array(table).T
        self.logs = np.clip(self._centres, self._least, self._most)
        self._tails = 0.3 * (np.arange(len(table)) < width)
        self._sizes = np.full(len(table), 0.5)
        self.state, self.warp = self._empty(self._theta(), 0), Warp()

    def _empty(self, theta: np.ndarray, room: int) -> ProcessPosterior:
        room = -(-room // 16) * 16
        squares = np.zeros((room, room)), np.zeros(room), np.zeros((room, room))
        basis = np.zeros((len(self.grid), room))
        return ProcessPosterior(self.grid, theta, basis, *squares, np.zeros(2, np.int64))

    def fit(self, points: np.ndarray, scores: np.ndarray, steps: int) -> None:
        """Take RPROP steps toward the likeliest hyperparameters, then condition on every trial."""
        sample = thinned(len(scores), self.sample_size)
        rows, columns, previous = points[sample], points[sample].T.copy(), np.zeros(len(self.logs))
        sizes = (1.5 * self._sizes).clip(0.15, 1.0)
        warped = scores[sample]
        warps = None if self.flags else WarpFamily(warped, float(scores.min()))
        for _ in range(steps):
            if warps:
                _, warped, slopes, jacobian = warps.at(self.logs[-1])
            gradient, solved = likelihood_gradient(self.grid, self._theta(), rows, columns, warped)
            gradient[-1] = solved @ slopes + jacobian if warps else 0.0
            # A heavy tail lets a parameter matter far more, or far less, than the others.
            pull = (self.logs - self._centres) / self._widths
            gradient += pull / (1 + self._tails * pull**2) / self._widths
            move = rprop_step(gradient, previous, sizes, least=0.02, most=1.5)
            self.logs = np.minimum(np.maximum(self.logs + move, self._least), self._most)
        self._sizes = sizes
        if warps:
            self.warp = warps.at(self.logs[-1])[0]
        self._condition(points, self.warp.forward(scores) if warps else scores)

    def _theta(self) -> np.ndarray:
        theta = np.exp(self.logs)
        theta[BOWL] = (
            self.prior.bowl
        )  # it is not fitted, and in `logs` its place has the warp's reach
        theta[ADDITIVE] *= self.prior.additive is not None
        theta[NOISE] += 1e-9 * covariance.prior_variance(theta)
        return theta

    def _condition(self, points: np.ndarray, scores: np.ndarray) -> None:
        theta, count = self._theta(), len(scores)
        recent = max(count - _POOL // 2, 0)
        pool = np.concatenate((thinned(recent, _POOL // 2), np.arange(recent, count)))
        worth = np.ones(len(pool))
        if count > self.basis_size and not self.flags:
            # Detail matters most where the scores are good.
            guess = self.means(points[pool]) if self.state.counts[SIZE] else scores[pool]
            gaps = guess - guess.min()
            worth = 1 / (gaps + 0.3 * np.median(gaps) + math.sqrt(theta[NOISE])) ** 2
        basis = points[
            pool[posterior.pivots(self.grid, theta, points[pool], worth, self.basis_size)]
        ]
        size, columns = len(basis), basis.T.copy()
        prior = covariance.prior_variance(theta)
        scores = scores - covariance.prior_means(self.grid, theta, points)
        own = covariance.matrix(self.grid, theta, columns, basis, True)
        whitener = lapack.dtrtri(_factor(own, 1e-13 * prior))[0].T
        precision, pull = np.eye(size, order="F"), np.zeros(size)
        for first in range(0, count, _CHUNK):
            part = slice(first, first + _CHUNK)
            across = covariance.matrix(self.grid, theta, columns, points[part], False)
            features = blas.dtrmm(1.0, whitener.T, across.T, trans_a=1, overwrite_b=1)
            residuals = np.maximum(prior - np.einsum("ij,ij->j", features, features), 0)
            scales = 1 / np.sqrt(residuals + theta[NOISE])
            features *= scales
            precision += blas.dsyrk(1.0, features)
            pull += features @ (scores[part] * scales)
        factor = _factor(precision.T, 0.0)
        spread = lapack.dpotri(factor)[0]
        state = self.state = self._empty(theta, min(count, self.basis_size) + _SPARE)
        state.basis[:, :size], state.whitener[:size, :size] = columns, whitener
        state.mean[:size] = lapack.dpotrs(factor, pull)[0]
        state.covariance[:size, :size] = spread + spread.T - np.diag(spread.diagonal())
        state.counts[SIZE] = size

    def add(self, point: np.ndarray, score: float) -> None:
        posterior.observe(self.state, point[None], score)

    def means(self, points: np.ndarray) -> np.ndarray:
        return posterior.predict(self.state, points)[:, 0]

    def expecting(self, pending: np.ndarray) -> ProcessPosterior:
        """The process as sure as it will be when the pending trials are in."""
        if not len(pending):
            return self.state
        size = self.state.counts[SIZE]
        state = self._empty(self.state.theta, size + len(pending))
        state.basis[:, :size], state.mean[:size] = (
            self.state.basis[:, :size],
            self.state.mean[:size],
        )
        state.whitener[:size, :size] = self.state.whitener[:size, :size]
        state.covariance[:size, :size] = self.state.covariance[:size, :size]
        state.counts[:] = self.state.counts
        posterior.observe(state, pending, math.nan)
        return state

    def copy(self) -> "GaussianProcess":
        """One that can be fitted further, leaving this as it is: `fit` writes to no old array."""
        return copy.copy(self)


def likelihood_gradient(
    grid: np.ndarray, theta: np.ndarray, rows: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of minus the log likelihood: by the logarithm of `theta`, and by the scores."""
    factor = _factor(covariance.matrix(grid, theta, columns, rows, True), theta[NOISE])
    solved = lapack.dpotrs(factor, scores - covariance.prior_means(grid, theta, rows))[0]
    inverse = lapack.dpotri(factor, overwrite_c=1)[0].T
    return covariance.theta_gradient(grid, theta, columns, rows, inverse, solved), solved


def _factor(lower: np.ndarray, ridge: float) -> np.ndarray:
    """Upper U with UᵀU = the matrix + ridge × I, the ridge raised if rounding demands it."""
    diagonal = lower.diagonal().copy()
    while True:
        lower.flat[:: len(lower) + 1] = diagonal + ridge
        factor, failed = lapack.dpotrf(lower.T)
        if not failed:
            return factor
        ridge = 10 * ridge + 1e-13 * diagonal.max()

"""Three ways down loss + penalty · |θ|² / 2: the natural gradient, the plain one, and RPROP."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regretless.inverse.fitting.surface import Point
from regretless.rprop import rprop_step

# A prior of about 300 on the rewards' root mean square. It stays only if the weights run off.
WEAK_PENALTY = 1e-5
_HALVINGS = 25
_MOST_TURNED = 30  # with more features, the eigenvectors of a Hessian cost more than they save
_WORTH_TELLING = 200_000  # entries of the features
_SLOW = 0.2  # natural steps that cut the expected gain by less than this hand over to Newton's


class SearchResult(NamedTuple):
    point: Point
    converged: bool
    history: list[float]  # the loss at the start and after each step


@dataclass(frozen=True)
class Minimiser:
    """It has converged once a natural step is expected to gain under `tol`, in log-likelihood."""

    penalty: float
    tol: float
    max_iterations: int

    def natural(self, point: Point) -> SearchResult:
        """Steps of −(G + εI)⁻¹ ∇, with ε falling for as long as the line search takes them whole.

        G knows only the states that were seen. It misses the sharp bend where two distant goals
        tie, and is far from the Hessian if the model is wrong. So once steps are cut short or
        gain slowly, the Hessian takes its place.
        """
        history, damping, before, slow = [point.loss.total], math.nan, math.inf, False
        objectives = [self.objective(point)]
        while not self._idles(point, objectives):
            slope, metric = self._slope(point), point.metric()
            gain = self._gain(metric, slope)
            if gain <= self._enough(point) or len(history) > self.max_iterations:
                return SearchResult(point, gain <= self._enough(point), history)
            if point.surface.features.size > _WORTH_TELLING:
                logging.getLogger("regretless").info(f"Fitting rewards: step {len(history)}")
            if math.isnan(damping):
                damping = 1e-3 * float(np.trace(metric)) / len(metric)
            slow |= _SLOW * before < gain < 0.02 * self.objective(point)
            curvatures = _upward(point.hessian(), metric) if slow else metric
            step = _solved(curvatures, self.penalty + damping, slope)
            after, length = self._search(point, -step, slope)
            if after is None:
                return SearchResult(point, gain <= self._noise(point), history)
            if length >= 1:
                damping /= 10
            else:
                slow |= len(history) > 2
                damping = max(damping / length, float(slope @ step / (step @ step)) / 10)
                after = self._sharpened(after) if slow else after
            point, before = after, gain
            history.append(point.loss.total)
            objectives.append(self.objective(point))
        return SearchResult(point, True, history)

    def plain(self, point: Point) -> SearchResult:
        """Steepest descent. The line search starts from Barzilai and Borwein's step."""
        rate = 1 / (float(np.trace(point.metric())) + self.penalty)

        def advance(point: Point) -> Point | None:
            nonlocal rate
            slope = self._slope(point)
            after, length = self._search(point, -rate * slope, slope)
            if after is not None:
                moved = after.weights - point.weights
                curvature = moved @ (self._slope(after) - slope)
                rate = min(
                    moved @ moved / curvature if curvature > 0 else math.inf, 100 * rate * length
                )
            return after

        return self._repeat(advance, point)

    def rprop(self, point: Point) -> SearchResult:
        previous, sizes = np.zeros(len(point.weights)), np.full(len(point.weights), 0.01)

        def advance(point: Point) -> Point:
            move = rprop_step(self._slope(point), previous, sizes, least=1e-12, most=10.0)
            return point.surface.at(point.weights + move, point)

        return self._repeat(advance, point)

    def _repeat(self, advance: Callable[[Point], Point | None], point: Point) -> SearchResult:
        history, best = [point.loss.total], point
        while len(history) <= self.max_iterations:
            if len(history) % 10 == 1 and self._within(best, self._enough(best)):
                break
            if (after := advance(point)) is None:
                break
            point, best = after, min(after, best, key=self.objective)
            history.append(point.loss.total)
        return SearchResult(best, self._within(best, self._noise(best)), history)

    def _search(
        self, point: Point, step: np.ndarray, slope: np.ndarray
    ) -> tuple[Point | None, float]:
        """Shorten the step until it meets Armijo's rule, or lengthen it if it does very well."""
        objective, promised, length = self.objective(point), -float(slope @ step), 1.0
        for _ in range(_HALVINGS):
            after = point.surface.at(point.weights + length * step, point)
            fall = objective - self.objective(after)
            if fall >= 0.1 * length * promised:
                break
            if length * promised <= self._noise(point):
                # The objectives differ by rounding only, but the slopes still tell.
                flatter = abs(self._slope(after) @ step) < 0.9 * promised
                return after if flatter and fall > -self._noise(point) else None, length
            lowest = length * promised / (2 * (length * promised - fall))
            length *= min(0.5, lowest) if lowest > 0.1 else 0.1
        else:
            return None, length
        if length == 1 and promised > self._noise(point) and fall > 0.6 * promised:
            while length < 16:
                further = point.surface.at(point.weights + 2 * length * step, after)
                if not self.objective(further) < self.objective(after):
                    break
                after, length = further, 2 * length
        return after, length

    def _sharpened(self, point: Point) -> Point:
        """Double the weights while that helps. Ties lie along rays from 0, and so do the narrow
        valleys that they make, which steps can only zigzag down."""
        while self.cost(2 * point.weights) < self.objective(point):
            further = point.surface.at(2 * point.weights, point)
            if not self.objective(further) < self.objective(point):
                break
            point = further
        return point

    def _idles(self, point: Point, objectives: list[float]) -> bool:
        """Whether weights that ran off are only being shuffled under the weak penalty."""
        held = self.penalty <= WEAK_PENALTY and self.cost(point.weights) > 0.3 * objectives[-1]
        return held and any(
            len(objectives) > steps and objectives[-1 - steps] < (1 + gain) * objectives[-1]
            for steps, gain in ((2, 1e-4), (10, 1e-2))
        )

    def cost(self, weights: np.ndarray) -> float:
        return self.penalty * float(weights @ weights) / 2

    def objective(self, point: Point) -> float:
        objective = point.loss.total + self.cost(point.weights)
        return objective if point.plan.converged else math.inf

    def _slope(self, point: Point) -> np.ndarray:
        return point.gradient + self.penalty * point.weights

    def _gain(self, metric: np.ndarray, slope: np.ndarray) -> float:
        return float(slope @ _solved(metric, self.penalty, slope)) / 2

    def _within(self, point: Point, gain: float) -> bool:
        return self._gain(point.metric(), self._slope(point)) <= gain

    def _enough(self, point: Point) -> float:
        return self.tol * min(1.0, self.objective(point))

    def _noise(self, point: Point) -> float:
        """A change of objective that rounding in the values could fake."""
        return max(self._enough(point), 1e-8 * self.objective(point))


def _upward(hessian: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """With the sign of each negative curvature turned, so that a Newton step leaves saddles."""
    if not lapack.dpotrf(hessian)[1]:
        return hessian
    if len(hessian) > _MOST_TURNED:
        return metric
    curvatures, axes = np.linalg.eigh(hessian)
    return (axes * np.abs(curvatures)) @ axes.T


def _solved(curvatures: np.ndarray, ridge: float, target: np.ndarray) -> np.ndarray:
    """(curvatures + ridge I)⁻¹ target. A share of the trace guards against rounding."""
    if not len(target):
        return target
    size = float(np.trace(curvatures))
    _, answer, failed = lapack.dposv(
        curvatures + (ridge + 1e-14 * size) * np.eye(len(curvatures)), target
    )
    return target / (ridge + size) if failed else answer

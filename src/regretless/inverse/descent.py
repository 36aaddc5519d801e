"""Three ways down loss + penalty · |θ|² / 2: the natural gradient, the plain one, and RPROP."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regretless.inverse.surface import Point
from regretless.rprop import rprop_step

_HALVINGS = 25
_SLOW = 0.2  # natural steps that cut the expected gain by less than this hand over to Newton's


class Outcome(NamedTuple):
    point: Point
    converged: bool
    history: list[float]  # the loss at the start and after each step


@dataclass(frozen=True)
class Descent:
    """It has converged once a natural step is expected to gain under `tol`, in log-likelihood."""

    penalty: float
    tol: float
    max_iterations: int

    def natural(self, point: Point) -> Outcome:
        """Steps of −(G + εI)⁻¹ ∇, with ε falling for as long as the line search takes them whole.

        Where the model is far from the truth, G is far from the Hessian and the last digits come
        slowly. The Hessian then takes its place, as long as it is positive definite.
        """
        history, damping, before, slow = [point.loss.total], math.nan, math.inf, False
        while True:
            slope, metric = self._slope(point), point.metric()
            gain = self._gain(metric, slope)
            if gain <= self._enough(point) or len(history) > self.max_iterations:
                return Outcome(point, gain <= self._enough(point), history)
            logging.getLogger("regretless").info(f"Fitting rewards: step {len(history)}")
            if math.isnan(damping):
                damping = 1e-3 * float(np.trace(metric)) / len(metric)
            slow |= _SLOW * before < gain < 0.02 * self.height(point)
            step = _solved(point.hessian(), self.penalty + damping, slope) if slow else None
            if step is None:
                step = _surely_solved(metric, self.penalty + damping, slope)
            after, length = self._search(point, -step, slope)
            if after is None:
                return Outcome(point, gain <= self._noise(point), history)
            if length >= 1:
                damping /= 10
            else:
                damping = max(damping / length, float(slope @ step / (step @ step)) / 10)
            point, before = after, gain
            history.append(point.loss.total)

    def plain(self, point: Point) -> Outcome:
        """Steepest descent. The line search starts from Barzilai and Borwein's step."""
        rate = 1 / (float(np.trace(point.metric())) + self.penalty)

        def advance(point: Point) -> Point | None:
            nonlocal rate
            slope = self._slope(point)
            after, length = self._search(point, -rate * slope, slope)
            if after is not None:
                moved = after.weights - point.weights
                bend = moved @ (self._slope(after) - slope)
                rate = min(moved @ moved / bend if bend > 0 else math.inf, 100 * rate * length)
            return after

        return self._repeat(advance, point)

    def rprop(self, point: Point) -> Outcome:
        previous, sizes = np.zeros(len(point.weights)), np.full(len(point.weights), 0.01)

        def advance(point: Point) -> Point:
            move = rprop_step(self._slope(point), previous, sizes, least=1e-12, most=10.0)
            return point.surface.at(point.weights + move, point)

        return self._repeat(advance, point)

    def _repeat(self, advance: Callable[[Point], Point | None], point: Point) -> Outcome:
        history, best = [point.loss.total], point
        while len(history) <= self.max_iterations:
            if len(history) % 10 == 1 and self._within(best, self._enough(best)):
                break
            if (after := advance(point)) is None:
                break
            point, best = after, min(after, best, key=self.height)
            history.append(point.loss.total)
        return Outcome(best, self._within(best, self._noise(best)), history)

    def _search(
        self, point: Point, step: np.ndarray, slope: np.ndarray
    ) -> tuple[Point | None, float]:
        """Shorten the step until it meets Armijo's rule, or lengthen it if it does very well."""
        height, promised, length = self.height(point), -float(slope @ step), 1.0
        for _ in range(_HALVINGS):
            after = point.surface.at(point.weights + length * step, point)
            fall = height - self.height(after)
            if fall >= 0.1 * length * promised:
                break
            if length * promised <= self._noise(point):
                # The heights differ by rounding only, but the slopes still tell.
                flatter = abs(self._slope(after) @ step) < 0.9 * promised
                return after if flatter and fall > -self._noise(point) else None, length
            lowest = length * promised / (2 * (length * promised - fall))
            length *= min(0.5, lowest) if lowest > 0.1 else 0.1
        else:
            return None, length
        if length == 1 and promised > self._noise(point) and fall > 0.6 * promised:
            while length < 16:
                further = point.surface.at(point.weights + 2 * length * step, after)
                if not self.height(further) < self.height(after):
                    break
                after, length = further, 2 * length
        return after, length

    def height(self, point: Point) -> float:
        height = point.loss.total + self.penalty * float(point.weights @ point.weights) / 2
        return height if point.plan.converged else math.inf

    def _slope(self, point: Point) -> np.ndarray:
        return point.gradient + self.penalty * point.weights

    def _gain(self, metric: np.ndarray, slope: np.ndarray) -> float:
        return float(slope @ _surely_solved(metric, self.penalty, slope)) / 2

    def _within(self, point: Point, gain: float) -> bool:
        return self._gain(point.metric(), self._slope(point)) <= gain

    def _enough(self, point: Point) -> float:
        return self.tol * min(1.0, self.height(point))

    def _noise(self, point: Point) -> float:
        """A change of height that rounding in the values could fake."""
        return max(self._enough(point), 1e-8 * self.height(point))


def _solved(matrix: np.ndarray, ridge: float, target: np.ndarray) -> np.ndarray | None:
    """(matrix + ridge I)⁻¹ target, or None if that is not positive definite."""
    if not len(target):
        return target
    _, answer, failed = lapack.dposv(matrix + ridge * np.eye(len(matrix)), target)
    return None if failed else answer


def _surely_solved(metric: np.ndarray, ridge: float, target: np.ndarray) -> np.ndarray:
    """A metric is positive semi-definite but for rounding, which a larger ridge covers."""
    answer = _solved(metric, ridge + 1e-14 * float(np.trace(metric)), target)
    return target / (ridge + np.trace(metric)) if answer is None else answer

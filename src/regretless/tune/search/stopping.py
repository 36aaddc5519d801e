"""Forecast how a trial will end from its curve so far, in order to stop poor trials early.

At each mark of the curve, a regression on the completed trials predicts the loss still to come:

    final − latest = h(x) + β₁ latest + β₂ (latest − the loss at half as many steps) + error

Here h is a Gaussian process on the setting x, so it learns that a low learning rate starts slowly.
Where early losses say little, or no completed trial lies near x, the forecast is unsure and the
trial goes on. Ranking trials at a fixed step, as successive halving does, cannot tell that.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.tune.objectives.attempt import Forecast, StoppingRule, features, step_of
from regretless.tune.search.cube import UNORDERED

# So many trials run to their end before any is stopped.
_FIRST_COMPLETED = 4
# Past this share of the usual length, stopping saves too little for the final score that it loses.
_LAST_SHARE = 0.7
# A trial must promise to beat the best by this share of the best's lead over the median.
_LEAD = 0.1
# The answer needs final scores. While under this share of recent trials have one, a trial may fall
# behind the best by that share of its lead.
_LEAST_COMPLETED, _LENIENCE = 0.16, 0.3
# Prior variances, in units of the error that the regression finds: of h's level, β₁, β₂ and noise.
_LEVEL, _BETAS, _NOISE = 4.0, np.array([0.0, 0.5, 0.3]), 0.15
_LENGTH_SCALE, _JOINT_SHARE = 0.3, 0.3
# That of h's trend across the ranges, which leaves a forecast unsure beyond the completed trials.
_TREND = 36.0
# Before the trials show otherwise, the error is this share of the loss still to come, or of three
# deviations of the final losses if that is less.
_PRIOR_ERROR = 0.3
# Completed trials crowd around the best, so what their curves show of the error is too little.
_CROWDING = 2.5
_MOST_COMPLETED, _MOST_REVISED = 32, 128


class _Completed(NamedTuple):
    point: np.ndarray
    curve: Sequence[float]
    steps: int
    final: float


class LearningCurves:
    """The curves of the latest trials, as losses, and the forecasts that they support."""

    def __init__(self, grid: np.ndarray) -> None:
        self._unordered = grid[:, UNORDERED] > 0
        self._completed: deque[_Completed] = deque(maxlen=_MOST_COMPLETED)
        self._stopped: deque[tuple[int, np.ndarray, Sequence[float]]] = deque(maxlen=_MOST_REVISED)
        self._regressions: dict[int, _Regression | None] = {}
        self._were_completed: deque[bool] = deque(maxlen=12)
        self._best = self._median = math.inf

    def add_completed(
        self, point: np.ndarray, curve: Sequence[float], steps: int, final: float
    ) -> dict[int, float]:
        """Learn from a whole curve, and return new guesses for stopped trials, by their places."""
        self._completed.append(_Completed(point, curve, steps, final))
        self._were_completed.append(True)
        self._best = min(self._best, final)
        self._median = statistics.median_high(trial.final for trial in self._completed)
        self._regressions.clear()
        return {place: self._guess(point, curve) for place, point, curve in self._stopped}

    def add_stopped(self, place: int, point: np.ndarray, curve: Sequence[float]) -> float:
        """Return a guess at this trial's final loss, or NaN if there is no ground for one."""
        self._were_completed.append(False)
        self._stopped.append((place, point, curve))
        return self._guess(point, curve)

    def rule(self, point: np.ndarray, sign: float) -> StoppingRule | None:
        """When to stop a trial of this setting, or None if it is too soon to tell."""
        if len(self._completed) < _FIRST_COMPLETED:
            return None
        last = _LAST_SHARE * statistics.median_high(trial.steps for trial in self._completed)
        forecasts: list[tuple[object, ...]] = []
        while step_of(len(forecasts)) <= last and (fit := self._regression(len(forecasts))):
            forecasts.append(tuple(fit.at(point)))
        starved = sum(self._were_completed) < _LEAST_COMPLETED * len(self._were_completed)
        lead = (-_LENIENCE if starved else _LEAD) * (self._median - self._best)
        return StoppingRule(sign, self._best - lead, forecasts)

    def _guess(self, point: np.ndarray, curve: Sequence[float]) -> float:
        """No guess beats the best final loss, or the search would go back there for ever."""
        fit = self._regression(len(curve) - 1)
        return max(fit.at(point).of(curve)[0], self._best) if fit else math.nan

    def _regression(self, mark: int) -> "_Regression | None":
        if mark not in self._regressions:
            # A trial that blew up would make every forecast unsure.
            worst = self._median + 10 * max(self._median - self._best, 0.1 * abs(self._median))
            trials = [t for t in self._completed if len(t.curve) > mark and t.final <= worst]
            self._regressions[mark] = _Regression(trials, mark, self._unordered) if trials else None
        return self._regressions[mark]


class _Regression:
    """The module's regression at one mark, whose error's variance is estimated too."""

    def __init__(self, trials: list[_Completed], mark: int, unordered: np.ndarray) -> None:
        self._points, self._unordered = np.array([trial.point for trial in trials]), unordered
        latest, earlier = np.array([(t.curve[mark], t.curve[max(mark - 2, 0)]) for t in trials]).T
        finals = np.array([trial.final for trial in trials])
        to_come, change = finals - latest, latest - earlier
        unit = max(float(latest.std()), 1e-9 * float(abs(latest).max()), 1e-150)
        centres = float(np.median(latest)), float(np.median(change))
        self._scales = (*centres, unit, max(float(change.std()), 0.1 * unit))
        rows = np.array([features(trial.curve[: mark + 1], *self._scales) for trial in trials])
        self._across, self._mean = (rows * _BETAS).T, float(to_come.mean())
        noise = _NOISE * np.eye(len(trials))
        self._inverse = np.linalg.inv(self._covariances(self._points) + rows @ self._across + noise)
        self._solved = self._inverse @ (to_come - self._mean)
        prior = _PRIOR_ERROR * math.hypot(min(abs(self._mean), 3 * finals.std()), unit)
        shown = _CROWDING**2 * (to_come - self._mean) @ self._solved
        self._error = math.sqrt((shown + prior**2) / len(trials))

    def _covariances(self, points: np.ndarray) -> np.ndarray:
        """Of h between these points and the trials. Most of it is each parameter's own effect."""
        gaps = points[:, None] - self._points
        squares = (np.where(self._unordered, (gaps != 0) / 2, gaps) / _LENGTH_SCALE) ** 2
        own, joint = np.exp(-squares / 2).mean(axis=2), np.exp(-squares.mean(axis=2))
        trend = self._offsets(points) @ self._offsets(self._points).T
        return _LEVEL + trend + (1 - _JOINT_SHARE) * own + _JOINT_SHARE * joint

    def _offsets(self, points: np.ndarray) -> np.ndarray:
        """From the trials' mean on the ordered axes, in units of the trend's prior deviation."""
        offsets = (points - self._points.mean(axis=0)) * ~self._unordered
        return offsets * math.sqrt(_TREND / len(self._unordered))

    def at(self, point: np.ndarray) -> Forecast:
        """The posterior of (h(point) + error, β₁, β₂)."""
        across = np.vstack((self._covariances(point[None]), self._across[1:]))
        trend = float((self._offsets(point) ** 2).sum())
        prior = np.diag([_LEVEL + trend + 1 + _NOISE, *_BETAS[1:]])
        weights = across @ self._solved + (self._mean, 0, 0)
        covariance = prior - across @ self._inverse @ across.T
        return Forecast(self._scales, weights.tolist(), covariance.tolist(), self._error)

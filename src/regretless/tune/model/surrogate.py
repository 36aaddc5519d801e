"""What the trials say of every setting: its score, and its chance of failing."""

import copy
import math

import numpy as np

from regretless.parallel.threads import serial_blas
from regretless.tune.model.acquisition import climb
from regretless.tune.model.posterior import SIZE
from regretless.tune.model.process import NEUTRAL, GaussianProcess, Prior
from regretless.tune.model.warp import Warp

# Of the trials still running, the model makes room for this many of the latest.
_MOST_PENDING = 256


class Surrogate:
    """One process for the scores and, once a trial has failed, one for failure.

    Kept apart, failures put no cliff in the scores, and those that strike anywhere steer nothing.
    """

    def __init__(self, grid: np.ndarray, prior: Prior = NEUTRAL) -> None:
        self.scores, self.failures = GaussianProcess(grid, prior), GaussianProcess(grid, flags=True)
        self.warp, self.worst = Warp(), 1.0
        self.fitted = self.has_failures = False
        self.incumbent = np.zeros(len(grid))
        self.contenders = np.zeros((0, len(grid)))

    def fit(self, points: np.ndarray, scores: np.ndarray, steps: int) -> None:
        """Scores of NaN are failures; at least one is not."""
        failed = np.isnan(scores)
        with serial_blas():
            self.scores.fit(points[~failed], scores[~failed], steps if self.fitted else 3 * steps)
            if failed.any():
                self.failures.fit(points, 1.0 * failed, steps if self.has_failures else 3 * steps)
        self.fitted, self.has_failures = True, bool(failed.any())
        state, self.warp = self.scores.state, self.scores.warp
        self.worst = self.warp.forward_one(float(scores[~failed].max())) + 0.5
        basis = state.basis[:, : state.counts[SIZE]].T.copy()
        self.contenders = basis[np.argsort(self.scores.means(basis), kind="stable")]
        self.incumbent = self.contenders[0]

    def add(self, point: np.ndarray, score: float) -> float:
        """Learn from one trial, and return its score on the model's scale."""
        failed = math.isnan(score)
        scaled = self.worst if failed else self.warp.forward_one(score)
        if not failed:
            self.scores.add(point, scaled)
        if self.has_failures:
            self.failures.add(point, float(failed))
        return scaled

    def follow(self, latest: np.ndarray, state: np.ndarray) -> None:
        """Keep the incumbent at the lowest mean, which the `latest` trials may have moved."""
        starts = np.concatenate((self.incumbent[None], latest))
        self.incumbent = self.search(
            starts, latest[:0], state, optimism=0.0, neighbours=3, rounds=2
        )

    def search(
        self,
        given: np.ndarray,
        pending: np.ndarray,
        state: np.ndarray,
        *,
        optimism: float,
        target: float = math.nan,
        neighbours: int = 8,
        rounds: int,
    ) -> np.ndarray:
        """The point of lowest value that a climb from `given` or near the incumbent finds."""
        models = self.scores.expecting(pending[-_MOST_PENDING:]), self.failures.state
        return climb(
            *models, optimism, target, self.worst, given, self.incumbent, neighbours, rounds, state
        )

    def copy(self) -> "Surrogate":
        twin = copy.copy(self)
        twin.scores, twin.failures = self.scores.copy(), self.failures.copy()
        return twin

"""What the trials say of every setting: its score, and its chance of failing."""

import copy
import math

import numpy as np

from regretless.parallel.threads import serial_blas
from regretless.tune.model.climbing import climb
from regretless.tune.model.posterior import SIZE
from regretless.tune.model.process import Process
from regretless.tune.model.scale import Scale


class Surrogate:
    """One process for the scores and, once a trial has failed, one for failure.

    Kept apart, failures put no cliff in the scores, and those that strike anywhere steer nothing.
    """

    def __init__(self, grid: np.ndarray) -> None:
        self.scores, self.failures = Process(grid), Process(grid, flags=True)
        self.scale, self.worst = Scale(), 1.0
        self.fitted = self.has_failures = False
        self.leader = np.zeros(len(grid))
        self.rivals = np.zeros((0, len(grid)))

    def fit(self, points: np.ndarray, scores: np.ndarray, steps: int) -> None:
        """Scores of NaN are failures; at least one is not."""
        failed = np.isnan(scores)
        with serial_blas():
            self.scores.fit(points[~failed], scores[~failed], steps if self.fitted else 3 * steps)
            if failed.any():
                self.failures.fit(points, 1.0 * failed, steps if self.has_failures else 3 * steps)
        self.fitted, self.has_failures = True, bool(failed.any())
        state, self.scale = self.scores.state, self.scores.scale
        self.worst = self.scale.one(float(scores[~failed].max())) + 0.5
        basis = state.basis[:, : state.counts[SIZE]].T.copy()
        self.rivals = basis[np.argsort(self.scores.means(basis), kind="stable")]
        self.leader = self.rivals[0]

    def add(self, point: np.ndarray, score: float) -> float:
        """Learn from one trial, and return its score on the model's scale."""
        failed = math.isnan(score)
        scaled = self.worst if failed else self.scale.one(score)
        if not failed:
            self.scores.add(point, scaled)
        if self.has_failures:
            self.failures.add(point, float(failed))
        return scaled

    def follow(self, latest: np.ndarray, state: np.ndarray) -> None:
        """Keep the leader at the lowest mean, which the `latest` trials may have moved."""
        starts = np.concatenate((self.leader[None], latest))
        self.leader = self.search(starts, latest[:0], state, optimism=0.0, neighbours=3, rounds=2)

    def search(
        self,
        given: np.ndarray,
        pending: np.ndarray,
        state: np.ndarray,
        *,
        optimism: float,
        neighbours: int,
        rounds: int,
    ) -> np.ndarray:
        """The point of lowest bound that a climb from `given` or near the leader finds."""
        models = self.scores.expecting(pending), self.failures.state
        return climb(*models, optimism, self.worst, given, self.leader, neighbours, rounds, state)

    def copy(self) -> "Surrogate":
        twin = copy.copy(self)
        twin.scores, twin.failures = self.scores.copy(), self.failures.copy()
        return twin

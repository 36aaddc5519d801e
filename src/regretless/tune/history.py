"""Finished trials as arrays, in the order in which they finished."""

import math
from collections import Counter

import numpy as np

from regretless.tune.tree import with_room

# Repeats must agree so often that luck would explain it once in e to this power.
_PROOF = 5.5


class History:
    """Low scores are good, and NaN is a failure."""

    def __init__(self, width: int) -> None:
        self._points, self._scores = np.zeros((0, width)), np.zeros(0)
        self.count = self.successes = 0
        self.luckiest, self.lowest, self.highest = -1, math.inf, -math.inf
        self.noisy = False
        self._first_scores: dict[bytes, float] = {}
        self._settings_with: Counter[float] = Counter()
        self._ties, self._evidence = 0, 0.0

    @property
    def points(self) -> np.ndarray:
        return self._points[: self.count]

    @property
    def scores(self) -> np.ndarray:
        return self._scores[: self.count]

    @property
    def exact(self) -> bool:
        """Whether repeated settings have shown that there is no noise."""
        return not self.noisy and self._ties > 1 and self._evidence > _PROOF

    def has(self, point: np.ndarray) -> bool:
        """Whether this setting has a score; known only until noise is found."""
        return point.tobytes() in self._first_scores

    def add(self, point: np.ndarray, score: float) -> None:
        if self.count == len(self._scores):
            self._points = with_room(self._points, self.count + 1)
            self._scores = with_room(self._scores, self.count + 1)
        self._points[self.count], self._scores[self.count] = point, score
        if not math.isnan(score):
            self.successes += 1
            self.highest = max(self.highest, score)
            if score < self.lowest:
                self.luckiest, self.lowest = self.count, score
            if not self.noisy:
                self._compare(point.tobytes(), score)
        self.count += 1

    def _compare(self, setting: bytes, score: float) -> None:
        first = self._first_scores.get(setting)
        if first is None:
            self._first_scores[setting] = score
            self._settings_with[score] += 1
        elif first == score:
            # A score that many settings share, such as a win or a loss, repeats by luck.
            self._ties += 1
            self._evidence += max(
                math.log(len(self._first_scores) / self._settings_with[score]), 0.05
            )
        else:
            self.noisy = True
            self._first_scores.clear()
            self._settings_with.clear()

    def with_failures_as_worst(self) -> np.ndarray:
        return np.nan_to_num(self.scores, nan=self.highest if self.successes else 0.0)

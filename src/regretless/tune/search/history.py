"""Finished trials as arrays, in the order in which they finished."""

import math
from collections import Counter

import numpy as np

from regretless.tune.search.tree import with_room

# Repeats must agree so often that luck would explain it once in e to this power.
_PROOF = 5.5
# A loss, a draw and a win, of either sign. A near-certain win repeats without being exact.
_OUTCOMES = {0.0, 0.5, 1.0}


class TrialHistory:
    """The points and losses of finished trials. Low losses are good, and NaN is a failure.

    The trials at the places `stopped` have only a guess for a loss. They count as `successes`, but
    not as `completed`, and none is ever the `luckiest`.

    It also watches whether repeated settings give the same loss. Until one does not, `tries`
    counts the trials of each setting, by the bytes of its point, and `ties` the repeats.
    """

    def __init__(self, width: int) -> None:
        self._points, self._scores = np.zeros((0, width)), np.zeros(0)
        self.count = self.successes = self.completed = self.ties = 0
        self.stopped: list[int] = []
        self.luckiest, self.lowest, self.highest = -1, math.inf, -math.inf
        self.noisy = False
        self.tries: Counter[bytes] = Counter()
        self._first_scores: dict[bytes, float] = {}
        self._settings_with: Counter[float] = Counter()
        self._evidence, self._only_outcomes = 0.0, True

    @property
    def points(self) -> np.ndarray:
        return self._points[: self.count]

    @property
    def scores(self) -> np.ndarray:
        return self._scores[: self.count]

    @property
    def exact(self) -> bool:
        """Whether repeated settings have shown that there is no noise."""
        return self.seems_exact and self.ties > 1 and self._evidence > _PROOF

    @property
    def seems_exact(self) -> bool:
        """Whether some setting has been repeated, and every repeat has given the same loss."""
        return self.ties > 0 and not self.noisy and not self._only_outcomes

    def first(self, count: int, *, only_final: bool = False) -> "TrialHistory":
        """The history after so many trials, with or without the stopped ones."""
        part, stopped = TrialHistory(self._points.shape[1]), set(self.stopped)
        for place in range(count):
            if not only_final or place not in stopped:
                part.add(self._points[place], self._scores[place], final=place not in stopped)
        return part

    def revise(self, guesses: dict[int, float]) -> None:
        """Replace the guesses at these places. One that was or is NaN stays as it was."""
        for place, guess in guesses.items():
            if not math.isnan(guess + self._scores[place]):
                self._scores[place], self.highest = guess, max(self.highest, guess)

    def has_score(self, point: np.ndarray) -> bool:
        """Whether this setting has succeeded; known only until noise is found."""
        return point.tobytes() in self._first_scores

    def add(self, point: np.ndarray, score: float, *, final: bool = True) -> None:
        if self.count == len(self._scores):
            self._points = with_room(self._points, self.count + 1)
            self._scores = with_room(self._scores, self.count + 1)
        self._points[self.count], self._scores[self.count] = point, score
        if not self.noisy:
            self.tries[point.tobytes()] += 1
        if not math.isnan(score):
            self.successes += 1
            self.highest = max(self.highest, score)
        if not final:
            self.stopped.append(self.count)
        elif not math.isnan(score):
            self.completed += 1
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
            self._only_outcomes &= abs(score) in _OUTCOMES
        elif first == score:
            # A score that many settings share repeats by luck.
            self.ties += 1
            self._evidence += max(
                math.log(len(self._first_scores) / self._settings_with[score]), 0.05
            )
        else:
            self.noisy = True
            for record in (self._first_scores, self._settings_with, self.tries):
                record.clear()

    def with_failures_as_worst(self) -> np.ndarray:
        return np.nan_to_num(self.scores, nan=self.highest if self.successes else 0.0)

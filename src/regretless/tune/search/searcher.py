"""The base of every method of search."""

import math
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from regretless.tune.objectives.attempt import TrialOutcome
from regretless.tune.search import cube
from regretless.tune.search.history import TrialHistory
from regretless.tune.search.stopping import LearningCurves

if TYPE_CHECKING:
    from regretless.tune.model.surrogate import Surrogate

# From this trial on, a setting may be run again, so many times, to learn whether there is noise.
_FIRST_REPEAT, _TESTS = 16, 2
# A run that has tried every setting ends once so many repeats, or one of each, have all agreed.
_ENOUGH_TIES = 12
_ATTEMPTS = 32


class Searcher:
    """Proposes points of the unit cube, and learns their scores.

    A method overrides `_suggest` and `_update`.

    Only `learn` changes a searcher, and `propose` draws from the trial's own random stream. So a
    study is restored by telling a new searcher the finished trials, in their order.
    """

    surrogate: "Surrogate | None" = None

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        self.grid, self.seed, self.exploration = grid, seed, exploration
        self.history, self.curves = TrialHistory(len(grid)), LearningCurves(grid)
        self._settings: np.ndarray | None = None  # all of them, listed once few are left untried

    def propose(self, number: int, pending: np.ndarray) -> np.ndarray:
        """The point for the trial of this number, while those at `pending` still run.

        Unless there is noise, a repeat teaches nothing, and gives way to an untried setting.
        """
        point, history = self._suggest(number, pending), self.history
        if history.noisy or self._is_new(point, pending):
            return point
        tests_for_noise = number >= _FIRST_REPEAT and 0 < history.tries[point.tobytes()] <= _TESTS
        if not history.exact and (tests_for_noise or not cube.is_finite(self.grid)):
            return point
        return self._least_tried(point, number, pending)

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        """The method's own choice."""
        raise NotImplementedError

    @property
    def exhausted(self) -> bool:
        """Whether the last proposal found every setting tried, and none worth trying again."""
        history, settings = self.history, self._settings
        if settings is None or not history.exact:
            return False
        # A failure may have been bad luck, so it gets a second try.
        settled = (history.has_score(p) or history.tries[p.tobytes()] > 1 for p in settings)
        return history.ties >= min(len(settings), _ENOUGH_TIES) and all(settled)

    def _is_new(self, point: np.ndarray, pending: np.ndarray) -> bool:
        tried = point.tobytes() in self.history.tries
        return not tried and not (len(pending) and (pending == point).all(axis=1).any())

    def _least_tried(self, point: np.ndarray, number: int, pending: np.ndarray) -> np.ndarray:
        """An untried setting near `point` or, if there is none, one that has been tried least."""
        state = cube.stream(self.seed + 2, number)
        for other in cube.around(self.grid, point[None], _ATTEMPTS, state):
            if self._is_new(other, pending):
                return other
        if self._settings is None:
            self._settings = cube.every_point(self.grid)
        if self._settings is None:
            return point
        history, settings = self.history, self._settings
        tries = history.tries + Counter(row.tobytes() for row in pending)
        counts = [tries[row.tobytes()] + history.has_score(row) / 2 for row in settings]
        return settings[np.lexsort((abs(settings - point).sum(axis=1), counts))[0]].copy()

    def learn(
        self, number: int, point: np.ndarray, outcome: TrialOutcome, sign: float = 1.0
    ) -> None:
        """Take in a finished trial. `sign` turns its scores into losses, of which low are good.

        A stopped trial counts with a guess at its final loss, which `history` keeps apart.
        """
        loss = math.nan if outcome.score is None else sign * outcome.score
        history, curve = self.history, [sign * score for score in outcome.curve]
        if outcome.stopped:
            loss = self.curves.add_stopped(history.count, point, curve)
        elif curve and outcome.score is not None:
            history.revise(self.curves.add_completed(point, curve, outcome.steps, loss))
        history.add(point, loss, final=not outcome.stopped)
        self._update(number, point, loss)

    def _update(self, number: int, point: np.ndarray, score: float) -> None:
        """The method's own learning from a trial, which is in `history`. NaN is a failure."""

    @staticmethod
    def seed_group(number: int) -> int:
        """Trials of one group are offered the same seed for their own random numbers."""
        return number

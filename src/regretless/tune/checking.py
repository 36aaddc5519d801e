"""Trials spent on the answer itself, for a method that would otherwise never go there."""

import numpy as np

from regretless.tune import cube
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.searcher import Searcher

_OPENING, _CYCLE, _CHECKS = 40, 20, 2
_FIT_STEPS = 6
# Every other check tries a rival, or the first answer would win just by being the best known.
_OPTIMISM = 2.0


def is_check(number: int) -> bool:
    """58, 59, 78, 79, …"""
    return number >= _OPENING and number % _CYCLE >= _CYCLE - _CHECKS


class Checked(Searcher):
    """A search, `_explore`, broken by checks: trials at the lowest point of a model of all trials.

    Without them the answer's score would rest on the model's shape, which misses a sharp optimum.
    """

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        self._due = _OPENING
        # Not the `surrogate`: a recommendation that started from this would keep its early errors.
        self._model: Surrogate | None = None

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        model = self._model
        if model is None or not is_check(number):
            return self._explore(number)
        starts, state = model.rivals[:4], cube.stream(self.seed, number)
        optimism = _OPTIMISM * self.exploration * (number % 2)
        return model.search(starts, pending[:0], state, optimism=optimism, neighbours=8, rounds=6)

    def _explore(self, number: int) -> np.ndarray:
        raise NotImplementedError

    def learn(self, number: int, point: np.ndarray, score: float) -> None:
        history = self.history
        history.add(point, score)
        if history.count >= self._due and history.successes >= 3:
            self._model = self._model or Surrogate(self.grid)
            self._model.fit(history.points, history.scores, _FIT_STEPS)
            self._due = history.count + history.count // 4
        elif self._model:
            self._model.add(point, score)

"""Resilient simultaneous perturbation (Kocsis and Szepesvári 2006), the rival in Auer's talk."""

import math

import numpy as np

from regretless.rprop import rprop_step
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.search import cube
from regretless.tune.search.searcher import Searcher

_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 0.1, 0.002, 0.15
_LEAST_REACH = 0.05
# From trial 40 on, the last two of every twenty are checks.
_OPENING, _CYCLE, _CHECKS = 40, 20, 2
_FIT_STEPS = 6
# Every other check tries a rival, or the first answer would win just by being the best known.
_OPTIMISM = 2.0


class RSPSA(Searcher):
    """RPROP on a gradient from pairs of trials at centre ± reach × random signs.

        gradient = mean over several pairs of (f(x₊) − f(x₋)) / (x₊ − x₋),    reach = 2 × step

    Trials 2j and 2j + 1 are a pair, and share their seed. The centre starts in the middle of the
    cube, and moves whenever enough pairs are in. Options count as ordered.

    The pairs circle the answer without trying it. So every tenth pair gives way to two checks,
    which go where a model of all the trials is lowest, and leave the centre alone.
    """

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        width = len(grid)
        self.centre, self.steps = np.full(width, 0.5), np.full(width, _FIRST_STEP)
        self.pairs_per_step = max(2, min(width, 4))
        self._previous = np.zeros(width)
        self._halves: dict[int, tuple[np.ndarray, float]] = {}
        self._slopes: list[np.ndarray] = []
        # Not the `surrogate`: a recommendation that started from this would keep its early errors.
        self._model: Surrogate | None = None
        self._due = _OPENING
        # The two sides of a pair have to fall on different levels.
        levels = np.where(grid[:, cube.LEVELS] > 0, grid[:, cube.LEVELS], np.inf)
        self._least_reach = np.maximum(_LEAST_REACH, 0.51 / levels)

    @staticmethod
    def seed_group(number: int) -> int:
        # With one seed, two checks of a setting would agree and pass for proof of no noise.
        return -number if _is_check(number) else number // 2

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        if self._model and _is_check(number):
            starts, state = self._model.contenders[:4], cube.stream(self.seed, number)
            optimism = _OPTIMISM * self.exploration * (number % 2)
            return self._model.search(starts, pending[:0], state, optimism=optimism, rounds=6)
        coins = cube.random_point(np.zeros_like(self.grid), self.seed, number // 2)
        reach = np.maximum(2 * self.exploration * self.steps, self._least_reach)
        point = self.centre + np.where((coins < 0.5) == number % 2, reach, -reach)
        cube.snap(self.grid, point)
        return point

    def _update(self, number: int, point: np.ndarray, score: float) -> None:
        history = self.history
        if history.count >= self._due and history.successes >= 3:
            self._model = self._model or Surrogate(self.grid)
            self._model.fit(history.points, history.scores, _FIT_STEPS)
            self._due = history.count + history.count // 4
        elif self._model:
            self._model.add(point, score)
        if not _is_check(number):
            self._learn_half(number, point, score)

    def _learn_half(self, number: int, point: np.ndarray, score: float) -> None:
        if number // 2 not in self._halves:
            self._halves[number // 2] = point, score
            return
        other, other_score = self._halves.pop(number // 2)
        if math.isnan(score) and math.isnan(other_score):
            # No slope leads out of a region that fails: go back to where trials worked.
            if self.history.successes:
                self.centre = self.history.points[self.history.luckiest].copy()
            else:
                self.centre = cube.random_point(self.grid, self.seed + 1, number)
            return
        worst = 2 * self.history.highest - self.history.lowest
        ends = np.nan_to_num([score, other_score], nan=worst)
        run = np.where(abs(point - other) > 1e-9, point - other, np.inf)
        self._slopes.append((ends[0] - ends[1]) / run)
        if len(self._slopes) == self.pairs_per_step:
            gradient, self._slopes = np.mean(self._slopes, axis=0), []
            limits = {"least": _LEAST_STEP, "most": _MOST_STEP}
            move = rprop_step(gradient, self._previous, self.steps, **limits)
            self.centre = np.clip(self.centre + move, 0, 1)


def _is_check(number: int) -> bool:
    return number >= _OPENING and number % _CYCLE >= _CYCLE - _CHECKS

"""UCT as in Auer's talk of 2008: the method "uct-talk"."""

import math

import numpy as np

from regretless.tune.search import cube
from regretless.tune.search.searcher import Searcher
from regretless.tune.search.tree import SettingTree


class TalkUCT(Searcher):
    """Descend by mean and bonus, halve the leaf, and sample in its unvisited half (Auer 2008).

    The talk leaves open which axis is halved and the scale of the bonus. Here they are the widest
    axis, and the deviation of all scores.
    """

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        self.tree = SettingTree(grid, exploration=math.sqrt(2) * exploration, halving=True)

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        if not self.history.successes:
            return cube.random_point(self.grid, self.seed, number)
        return self.tree.draw(cube.stream(self.seed, number), pending)[0]

    def _update(self, number: int, point: np.ndarray, score: float) -> None:
        history = self.history
        if history.successes and self._is_due():
            self._refit()
        elif history.successes:
            self._add(point, score)

    def _is_due(self) -> bool:
        return not self.tree.count

    def _refit(self) -> None:
        self.tree.replace(self.history.points, self.history.with_failures_as_worst())

    def _add(self, point: np.ndarray, score: float) -> None:
        self.tree.add(point, self.history.highest if math.isnan(score) else score)

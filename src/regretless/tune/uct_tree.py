"""UCT whose cuts and bonuses follow the variance of the scores: the method "uct-tree"."""

import numpy as np

from regretless.tune.search import cube
from regretless.tune.search.tree import SettingTree
from regretless.tune.uct_talk import TalkUCT


class VarianceUCT(TalkUCT):
    """UCT whose cuts and bonuses follow the variance in each cell, after a Latin hypercube.

    The tree is regrown each time the trials have grown by a share, so the cost per trial is flat.
    """

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        self.tree = SettingTree(grid, exploration=exploration)
        self.opening = self._due = min(8 + 2 * len(grid), 64)

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        history = self.history
        if not self.tree.count:
            return cube.latin_hypercube(self.grid, self.seed, number, self.opening)
        if _is_checkpoint(number) and history.completed:
            # A repeat shows whether there is noise at all, and keeps luck from passing for skill.
            return history.points[history.luckiest].copy()
        return self._choose(number, pending, cube.stream(self.seed, number))

    def _choose(self, number: int, pending: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self.tree.draw(state, pending)[0]

    def _is_due(self) -> bool:
        history = self.history
        if history.count < self._due or history.successes < 3:
            return False
        self._due = history.count + max(history.count // (8 if history.count < 250 else 5), 4)
        return True

    def _add(self, point: np.ndarray, score: float) -> None:
        if self.tree.count:
            super()._add(point, score)


def _is_checkpoint(number: int) -> bool:
    """Whether this trial repeats the best so far: 16, 24, 32, 48, 64, 96, …"""
    return number >= 16 and number // (number & -number) in (1, 3)

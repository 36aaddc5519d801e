"""UCT guided by a Gaussian process: the method "uct"."""

import math
from functools import cached_property

import numpy as np

from regretless.tune.model.surrogate import Surrogate
from regretless.tune.search import cube
from regretless.tune.uct_tree import VarianceUCT

# Deviations below the mean, taken in turn: a faint signal needs many, and a clear one few.
_OPTIMISM, _GREEDY = (1.5, 3.0, 4.5), 0.3
_TREE_TURN = 4
_FIT_STEPS = 6


class GuidedUCT(VarianceUCT):
    """UCT with a learned value function, as in game play.

    Descents of the tree put forward points. A Gaussian process adds its own best ones, takes that
    with the lowest confidence bound and moves it downhill. Every fourth trial is the tree's alone,
    which keeps the search going where the model is wrong.
    """

    @cached_property
    def surrogate(self) -> Surrogate:  # type: ignore[override]
        """Made at first use, which a short search never reaches."""
        return Surrogate(self.grid)

    def _choose(self, number: int, pending: np.ndarray, state: np.ndarray) -> np.ndarray:
        if number % _TREE_TURN == _TREE_TURN - 1:
            return super()._choose(number, pending, state)
        surrogate = self.surrogate
        rival = int(len(surrogate.contenders) * (number * 0.6180339887 % 1) ** 2)
        starts = np.concatenate(
            (
                self.tree.draw(state, pending, 4),
                surrogate.contenders[rival : rival + 1],
                self.history.points[-3:],
            )
        )
        # Without noise the answer is a trial that was run, so some go to the very bottom.
        greedy = number % 4 == 1 and not self.history.noisy
        optimism = _GREEDY if greedy else _OPTIMISM[number % len(_OPTIMISM)] * self.exploration
        return surrogate.search(starts, pending, state, optimism=optimism, rounds=3)

    def _refit(self) -> None:
        points, surrogate = self.history.points, self.surrogate
        surrogate.fit(points, self.history.scores, _FIT_STEPS)
        scaled = surrogate.warp.forward(self.history.scores)
        self.tree.replace(points, np.nan_to_num(scaled, nan=surrogate.worst))

    def _add(self, point: np.ndarray, score: float) -> None:
        if not self.tree.count:
            return
        surrogate, history = self.surrogate, self.history
        if math.isnan(score) and not surrogate.has_failures:
            return self._refit()
        self.tree.add(point, surrogate.add(point, score))
        if history.count % 4 == 0:
            surrogate.follow(history.points[-4:], cube.stream(self.seed + 1, history.count))

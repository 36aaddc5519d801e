"""Three kinds of UCT: the talk's, one that heeds variance, and one that a model guides."""

import math
from functools import cached_property

import numpy as np

from regretless.tune import cube
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.searcher import Searcher
from regretless.tune.tree import Tree

# Deviations below the mean, taken in turn: a faint signal needs many, and a clear one few.
_OPTIMISM, _GREEDY = (1.5, 3.0, 4.5), 0.3
_TREE_TURN = 4
_FIT_STEPS = 6
# Of the trials still running, the model makes room for this many of the latest.
_MOST_PENDING = 256


class TalkUCT(Searcher):
    """Descend by mean and bonus, halve the leaf, and sample in its unvisited half (Auer 2008).

    The talk leaves open which axis is halved and the scale of the bonus. Here they are the widest
    axis, and the deviation of all scores.
    """

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        self.tree = Tree(grid, exploration=math.sqrt(2) * exploration, halving=True)

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        if not self.history.successes:
            return super()._suggest(number, pending)
        return self.tree.draw(cube.stream(self.seed, number), pending)[0]

    def learn(self, number: int, point: np.ndarray, score: float) -> None:
        history = self.history
        history.add(point, score)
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


class VarianceUCT(TalkUCT):
    """UCT whose cuts and bonuses follow the variance in each cell, after a Latin hypercube.

    The tree is regrown each time the trials have grown by a share, so the cost per trial is flat.
    """

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        self.tree = Tree(grid, exploration=exploration)
        self.opening = self._due = min(8 + 2 * len(grid), 64)

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        history = self.history
        if not self.tree.count:
            return cube.spread_out(self.grid, self.seed, number, self.opening)
        if _is_checkpoint(number):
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
        rival = int(len(surrogate.rivals) * (number * 0.6180339887 % 1) ** 2)
        starts = np.concatenate(
            (
                self.tree.draw(state, pending, 4),
                surrogate.rivals[rival : rival + 1],
                self.history.points[-3:],
            )
        )
        # Without noise the answer is a trial that was run, so some go to the very bottom.
        greedy = number % 4 == 1 and not self.history.noisy
        optimism = _GREEDY if greedy else _OPTIMISM[number % len(_OPTIMISM)] * self.exploration
        return surrogate.search(
            starts, pending[-_MOST_PENDING:], state, optimism=optimism, neighbours=8, rounds=3
        )

    def _refit(self) -> None:
        points, surrogate = self.history.points, self.surrogate
        surrogate.fit(points, self.history.scores, _FIT_STEPS)
        scaled = surrogate.scale.all(self.history.scores)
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


def _is_checkpoint(number: int) -> bool:
    """16, 24, 32, 48, 64, 96, …"""
    return number >= 16 and number // (number & -number) in (1, 3)

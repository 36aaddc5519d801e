"""Bayesian optimisation by expected improvement: the method "bayes", which is the default."""

import numpy as np

from regretless.tune.model.process import INFORMED
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.search import cube
from regretless.tune.search.searcher import Searcher

_OPENING = 7
# Up to this trial the model is refitted more often, and searched with more care.
_EARLY = 60
# Factors on the model's deviation, taken in turn. Noise, or a long run, calls for larger ones.
_OPTIMISM, _MORE_OPTIMISM = (0.8, 1.6), (1.0, 2.0, 4.0)
_FIT_STEPS, _CENTRES = 4, 4
# Until it is known whether there is noise, every tenth trial from this one on repeats the best.
_FIRST_REPEAT, _LAST_REPEAT = 20, 60


class BayesianSearch(Searcher):
    """Tries the setting at which a Gaussian process expects the most improvement.

    The first trial is in the middle of the ranges, and six more form a Latin hypercube around it.
    After those, each trial maximises the improvement that `acquisition` defines, over the lowest
    mean among the trials so far. What makes few trials enough is the `INFORMED` prior.
    """

    surrogate: Surrogate

    def __init__(self, grid: np.ndarray, seed: int, exploration: float) -> None:
        super().__init__(grid, seed, exploration)
        self.surrogate, self._due = Surrogate(grid, INFORMED), _OPENING

    def _suggest(self, number: int, pending: np.ndarray) -> np.ndarray:
        history, model, early = self.history, self.surrogate, number < _EARLY
        if not model.fitted:
            return self._opening_point(number)
        undecided = history.completed and not history.noisy and not history.exact
        whole = number - len(history.stopped)
        if undecided and _FIRST_REPEAT <= whole <= _LAST_REPEAT and whole % 10 == 0:
            return history.points[history.luckiest].copy()
        latest = history.points[-3:][~np.isnan(history.scores[-3:])]
        known = np.concatenate((model.contenders[: _CENTRES + 1], latest, pending[-8:]))
        means, state = model.scores.means(known), cube.stream(self.seed, number)
        centres = known[means.argsort()[:_CENTRES]]
        turns = _OPTIMISM if early and not history.noisy else _MORE_OPTIMISM
        return model.search(
            cube.around(self.grid, centres, 28 if early else 8, state),
            pending,
            state,
            optimism=turns[number % len(turns)] * max(self.exploration, 0.05),
            target=means.min(),
            neighbours=0,
            rounds=4 if early else 3,
        )

    def _opening_point(self, number: int) -> np.ndarray:
        """With many axes a uniform point lies near a face of the cube, so it is drawn inward."""
        point = cube.latin_hypercube(self.grid, self.seed, number, _OPENING)
        if number < _OPENING:
            levels = self.grid[:, cube.LEVELS]
            free = ~self.grid[:, cube.UNORDERED].astype(bool) & (
                (levels == 0) | (levels > _OPENING)
            )
            share = min(0.5 + 0.7 / len(point), 1.0) if number else 0.0
            point[free] = 0.5 + share * (point[free] - 0.5)
            cube.snap(self.grid, point)
        return point

    def _update(self, number: int, point: np.ndarray, score: float) -> None:
        history, model = self.history, self.surrogate
        first_failure = model.fitted and np.isnan(score) and not model.has_failures
        if first_failure or (history.count >= self._due and history.successes >= 3):
            model.fit(history.points, history.scores, _FIT_STEPS)
            self._due = history.count + max(
                history.count // (8 if history.count < _EARLY else 5), 2
            )
        elif model.fitted:
            model.add(point, score)

"""The tuner as a sampler for Optuna."""

import math
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.search_space import IntersectionSearchSpace
from optuna.trial import FrozenTrial, TrialState

from regretless.core.errors import InputError
from regretless.core.forks import Locked
from regretless.core.intervals import Estimate
from regretless.core.seeds import seed_or_fresh
from regretless.tune.model.recommend import recommend
from regretless.tune.objectives.attempt import outcome_of
from regretless.tune.search.cube import random_point
from regretless.tune.search.history import TrialHistory
from regretless.tune.space import Choice, Integer, Parameter, Real, Space
from regretless.tune.study import METHODS, OPTION_CHECKS

Distributions = Mapping[str, BaseDistribution]
# A range that changes with every trial would otherwise leave a search behind each time.
_MOST_SEARCHES = 256


class UCTSampler(optuna.samplers.BaseSampler, Locked):
    """Searches jointly over the parameters that all trials have, and over each other one alone.

    Failed trials steer it away, as do those that break a constraint, and running ones keep it
    apart. A pruned trial's last value is never taken for a final one.
    `study.best_params` is still the luckiest trial: `recommend` gives the better answer.
    """

    def __init__(
        self, *, seed: int | None = None, method: str = "uct", exploration: float = 1.0
    ) -> None:
        given = {"method": method, "seed": seed_or_fresh(seed), "exploration": exploration}
        self.__setstate__({name: OPTION_CHECKS[name](name, given[name]) for name in given})

    def __getstate__(self) -> dict[str, Any]:
        return self._options

    def __setstate__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._study: object = None

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            self._attend(study)
            shared = self._shared.calculate(study)
        return {name: each for name, each in shared.items() if not each.single()}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            self._attend(study)
            return self._search(search_space).propose(study, trial.number) if search_space else {}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        if trial.number == 0:  # nothing is known, and later trials will search jointly
            _sign(study)
            space = Space({param_name: _parameter(param_distribution)})
            point = random_point(space.grid, _seed(self._options, [param_name]), 0)
            return space.settings(point)[param_name]
        return self.sample_relative(study, trial, {param_name: param_distribution})[param_name]

    def recommend(
        self, study: optuna.Study, level: float = 0.95
    ) -> tuple[dict[str, Any], Estimate]:
        """The best setting of the parameters that all trials have, and its estimated true value."""
        with self._lock:
            self._attend(study)
            shared = self._shared.calculate(study)
            if not shared:
                raise InputError("no parameter is in every complete trial; run some trials first")
            search = self._search(shared)
            search.catch_up(study)
            if not search.finals.successes:
                raise InputError("no trial is complete and meets the constraints; run more")
            found = recommend(search.space.grid, search.finals, level, search.searcher.surrogate)
        return search.space.settings(found.point), found.signed(_sign(study))

    def _attend(self, study: optuna.Study) -> None:
        _sign(study)
        identity = study.study_name, [trial.datetime_start for trial in _trials(study)[:1]]
        if self._study != identity:
            self._study, self._shared = identity, IntersectionSearchSpace()
            self._searches: dict[str, _JointSearch] = {}

    def _search(self, distributions: Distributions) -> "_JointSearch":
        key = repr(sorted(distributions.items()))
        search = self._searches.pop(key, None) or _JointSearch(distributions, self._options)
        self._searches[key] = search
        if len(self._searches) > _MOST_SEARCHES:
            del self._searches[next(iter(self._searches))]
        return search


class _JointSearch:
    """One searcher, and how far it has read the study."""

    def __init__(self, distributions: Distributions, options: dict[str, Any]) -> None:
        self.space = Space({name: _parameter(each) for name, each in distributions.items()})
        seed = _seed(options, list(distributions))
        self.searcher = METHODS[options["method"]](self.space.grid, seed, options["exploration"])
        self.finals = TrialHistory(len(self.space.axes))
        self._read, self._open = 0, list[int]()
        self._proposed: dict[int, np.ndarray] = {}

    def propose(self, study: optuna.Study, number: int) -> dict[str, Any]:
        pending = self.catch_up(study)
        pending.pop(number, None)
        others = np.array(list(pending.values())).reshape(-1, len(self.space.axes))
        self._proposed[number] = self.searcher.propose(number, others)
        return self.space.settings(self._proposed[number])

    def catch_up(self, study: optuna.Study) -> dict[int, np.ndarray]:
        """Learn from the trials that have ended; return the points of those that run."""
        trials = _trials(study)
        numbers, self._open, pending = [*self._open, *range(self._read, len(trials))], [], {}
        self._read = len(trials)
        for number in numbers:
            trial, point = trials[number], None
            with suppress(InputError, KeyError):
                point = self.space.point({n: trial.params[n] for n in self.space.parameters})
            if not trial.state.is_finished():
                self._open.append(number)
                if (point := self._proposed.get(number) if point is None else point) is not None:
                    pending[number] = point
                continue
            self._proposed.pop(number, None)
            if point is not None:
                value = trial.value if trial.state == TrialState.COMPLETE else None
                feasible = value is not None and all(c <= 0 for c in trial.constraints.values())
                score = outcome_of(value).score if feasible else None
                loss = math.nan if score is None else _sign(study) * score
                self.searcher.learn(number, point, loss)
                if trial.state != TrialState.PRUNED:
                    self.finals.add(point, loss)
        return pending


def _seed(options: dict[str, Any], names: list[str]) -> int:
    return options["seed"] ^ zlib.crc32(repr(names).encode())


def _trials(study: optuna.Study) -> list[FrozenTrial]:
    """All of them: Hyperband shows the sampler a subclass whose own method gives one bracket's."""
    return optuna.Study.get_trials(study, deepcopy=False)


def _sign(study: optuna.Study) -> float:
    if len(study.directions) > 1:
        raise InputError("UCTSampler tunes one objective, not several; combine them into one")
    return -1.0 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1.0


def _parameter(distribution: Any) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(list(distribution.choices))
    if distribution.single():
        return Choice([distribution.low])
    kind = Integer if isinstance(distribution, IntDistribution) else Real
    return kind(distribution.low, distribution.high, log=distribution.log, step=distribution.step)

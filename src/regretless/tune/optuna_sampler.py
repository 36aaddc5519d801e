"""The tuner as a sampler for Optuna."""

import zlib
from contextlib import suppress
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from regretless.core.errors import InputError
from regretless.core.forks import Locked
from regretless.core.intervals import Estimate
from regretless.core.seeds import seed_or_fresh
from regretless.tune.model.recommend import recommend
from regretless.tune.objectives.attempt import Progress, TrialOutcome, outcome_of
from regretless.tune.search.cube import random_point
from regretless.tune.space import Choice, Integer, Parameter, Real, Space
from regretless.tune.study import METHODS, OPTION_CHECKS

# A range that changes with every trial would otherwise leave a search behind each time.
_MOST_SEARCHES = 256
# Conditions are inferred from this many first trials, and from later ones that do not fit them.
_EXAMPLES = 200


class UCTSampler(optuna.samplers.BaseSampler, Locked):
    """Searches jointly over the parameters, including those that exist under another's value.

    It learns such conditions from the trials. A parameter whose range changes, or whose presence
    no one other parameter explains, is searched alone.

    Failed trials steer it away, as do those that break a constraint, and running ones keep it
    apart. A pruned trial's last value is never taken for a final one.
    `study.best_params` is still the luckiest trial: `recommend` gives the better answer.
    """

    def __init__(
        self, *, seed: int | None = None, method: str = "bayes", exploration: float = 1.0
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
            self._joint.catch_up(study)
            return {name: each for name, each in self._joint.ranges.items() if not each.single()}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, object]:
        with self._lock:
            self._attend(study)
            joint = self._joint.parameters
            if not search_space or not search_space.items() <= self._joint.ranges.items():
                joint = {name: _parameter(each) for name, each in search_space.items()}
            params = self._search(joint).propose(study, trial.number) if joint else {}
            return {name: value for name, value in params.items() if name in search_space}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> object:
        if trial.number == 0:  # nothing is known, and later trials will search jointly
            _sign(study)
            space = Space({param_name: _parameter(param_distribution)})
            point = random_point(space.grid, _seed(self._options, [param_name]), 0)
            return space.settings(point)[param_name]
        with self._lock:
            self._attend(study)
            alone = self._search({param_name: _parameter(param_distribution)})
            return alone.propose(study, trial.number)[param_name]

    def recommend(
        self, study: optuna.Study, level: float = 0.95
    ) -> tuple[dict[str, Any], Estimate]:
        """The best setting of the jointly searched parameters, and its estimated true value."""
        with self._lock:
            self._attend(study)
            self._joint.catch_up(study)
            if not self._joint.parameters:
                raise InputError("no parameter is in every complete trial; run some trials first")
            search = self._search(self._joint.parameters)
            search.catch_up(study)
            if not search.searcher.history.completed:
                raise InputError("no trial is complete and meets the constraints; run more")
            searcher = search.searcher
            found = recommend(search.space.grid, searcher.history, level, searcher.surrogate)
        return search.space.settings(found.point), found.signed(_sign(study))

    def _attend(self, study: optuna.Study) -> None:
        _sign(study)
        identity = study.study_name, [trial.datetime_start for trial in _trials(study)[:1]]
        if self._study != identity:
            self._study, self._joint = identity, _JointSpace()
            self._searches: dict[str, _JointSearch] = {}

    def _search(self, parameters: dict[str, Parameter]) -> "_JointSearch":
        key = repr([(name, each, each.conditions) for name, each in parameters.items()])
        search = self._searches.pop(key, None) or _JointSearch(parameters, self._options)
        self._searches[key] = search
        if len(self._searches) > _MOST_SEARCHES:
            del self._searches[next(iter(self._searches))]
        return search


class _JointSpace:
    """The parameters that can be searched together, as the complete trials so far show them."""

    def __init__(self) -> None:
        self.ranges: dict[str, BaseDistribution] = {}
        self.parameters: dict[str, Parameter] = {}
        self._space: Space | None = None
        self._seen: set[tuple[str, BaseDistribution]] = set()
        self._examples: list[FrozenTrial] = []
        self._unread = _Unread()

    def catch_up(self, study: optuna.Study) -> None:
        for trial in self._unread.take(study):
            if trial.state != TrialState.COMPLETE:
                continue
            fits = self._space is None or _point(self._space, trial) is not None
            is_news = not fits or not trial.distributions.items() <= self._seen
            if is_news or len(self._examples) < _EXAMPLES:
                self._examples = [*self._examples[: 2 * _EXAMPLES], trial]
            if is_news:
                self._seen |= trial.distributions.items()
                self._infer()

    def _infer(self) -> None:
        trials, self.ranges, found = self._examples, {}, dict[str, Parameter]()
        for name in dict.fromkeys(name for trial in trials for name in trial.params):
            first, *others = {t.distributions[name] for t in trials if name in t.params}
            condition = None if others else self._condition(name)
            if condition is not None:
                self.ranges[name], found[name] = first, _parameter(first).when(**condition)
        self.parameters = dict(sorted(found.items()))
        self._space = Space(self.parameters) if found else None

    def _condition(self, name: str) -> dict[str, list[object]] | None:
        """The values of an earlier parameter that tell the trials with this one from the rest."""
        having = [trial.params for trial in self._examples if name in trial.params]
        lacking = [trial.params for trial in self._examples if name not in trial.params]
        if not lacking:
            return {}
        discrete = [n for n, d in self.ranges.items() if not isinstance(d, FloatDistribution)]
        for parent in sorted(discrete, key=lambda n: isinstance(self.ranges[n], IntDistribution)):
            values = list(dict.fromkeys(params.get(parent, ...) for params in having))
            if ... not in values and all(each.get(parent, ...) not in values for each in lacking):
                return {parent: values}
        return None


class _Unread:
    """Hands over a study's trials: each time while one runs, and once when it has ended."""

    def __init__(self) -> None:
        self._count, self._running = 0, list[int]()

    def take(self, study: optuna.Study) -> list[FrozenTrial]:
        trials = _trials(study)
        news = [trials[number] for number in (*self._running, *range(self._count, len(trials)))]
        self._count = len(trials)
        self._running = [trial.number for trial in news if not trial.state.is_finished()]
        return news


class _JointSearch:
    """One searcher, and how far it has read the study."""

    def __init__(self, parameters: dict[str, Parameter], options: dict[str, Any]) -> None:
        self.space, seed = Space(parameters), _seed(options, list(parameters))
        self.searcher = METHODS[options["method"]](self.space.grid, seed, options["exploration"])
        self._unread = _Unread()
        self._proposed: dict[int, np.ndarray] = {}

    def propose(self, study: optuna.Study, number: int) -> dict[str, object]:
        pending = self.catch_up(study)
        pending.pop(number, None)
        others = np.array(list(pending.values())).reshape(-1, len(self.space.axes))
        self._proposed[number] = self.searcher.propose(number, others)
        return self.space.settings(self._proposed[number])

    def catch_up(self, study: optuna.Study) -> dict[int, np.ndarray]:
        """Learn from the trials that have ended; return the points of those that run."""
        pending = {}
        for trial in self._unread.take(study):
            number, point = trial.number, _point(self.space, trial)
            if not trial.state.is_finished():
                if (point := self._proposed.get(number) if point is None else point) is not None:
                    pending[number] = point
                continue
            self._proposed.pop(number, None)
            if point is not None:
                self.searcher.learn(number, point, _outcome(trial), _sign(study))
        return pending


def _point(space: Space, trial: FrozenTrial) -> np.ndarray | None:
    """The trial's place in this space, if it has one."""
    with suppress(InputError):
        return space.point({n: v for n, v in trial.params.items() if n in space.parameters})
    return None


def _outcome(trial: FrozenTrial) -> TrialOutcome:
    """A pruned trial counts as stopped if it has reported values, and otherwise as failed."""
    progress = Progress()
    for _, value in sorted(trial.intermediate_values.items()):
        if (score := outcome_of(value).score) is not None:
            progress.add(score)
    feasible = all(excess <= 0 for excess in trial.constraints.values())
    if feasible and trial.state == TrialState.COMPLETE:
        return progress.ending(outcome_of(trial.value))
    if feasible and trial.state == TrialState.PRUNED and progress.steps:
        return progress.ending(TrialOutcome(None))
    return TrialOutcome(None, "it failed")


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

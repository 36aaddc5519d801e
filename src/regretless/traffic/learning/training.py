"""Spend a budget of simulated hours on tuning the rules, learning, and choosing between them."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from regretless.core.checks import check_positive
from regretless.core.errors import InputError
from regretless.core.seeds import seed_or_fresh
from regretless.parallel.threads import serial_blas
from regretless.traffic.learned import Learned
from regretless.traffic.learning.prices import PriceLearner
from regretless.traffic.longest_queue import LongestQueue
from regretless.traffic.max_pressure import MaxPressure
from regretless.traffic.search import Search
from regretless.traffic.signals.controller import SignalController
from regretless.traffic.simulators.simulator import Simulator, demand_seeds

_FEWEST_TRIALS, _MOST_TRIALS, _MOST_ROUNDS, _MOST_CHECKS = 20, 100, 6, 8
_MOST_HOURS, _SHORTEST_RUN = 10_000, 60
_Settings = list[tuple[str, tuple[float, ...]]]
# Each rule's settings are searched one at a time, in this order, from its defaults.
_SETTINGS: dict[str, tuple[LongestQueue, _Settings]] = {
    "longest_queue": (
        LongestQueue(),
        [
            ("reach", (6,)),
            ("hold", (8.0,)),
            ("reach", (3, 5, 2, 8, 0, 12)),
            ("hold", (2.0, 4.0, 30.0, 1.0)),
            ("margin", (0.0, 1.0, 2.0, 4.0)),
            ("reach", (2, 3, 4, 5, 6)),
        ],
    ),
    "max_pressure": (
        MaxPressure(),
        [("reach", (20,)), ("period", (20, 5, 15, 30)), ("reach", (0, 20))],
    ),
}
_log = logging.getLogger("regretless").info


class TrainingTrials:
    """Shares the hours among equal trials. A trial is one run, or several, or part of one."""

    def __init__(self, simulator: Simulator, hours: float, seed: int) -> None:
        runs = int(3600 * hours / simulator.seconds + 1e-9)
        self.simulator, self.count = simulator, min(max(runs, _FEWEST_TRIALS), _MOST_TRIALS)
        self.seconds = min(simulator.seconds, int(3600 * hours / self.count + 1e-9))
        if self.seconds < min(_SHORTEST_RUN, simulator.seconds):
            least = _FEWEST_TRIALS * _SHORTEST_RUN / 3600
            raise InputError(f"hours is {hours:g}, too few to learn from; give {least:.2f} or more")
        repeats = max(runs // self.count, 1)
        seeds = demand_seeds(seed, self.count * repeats, held_out=False)
        self._seeds = [seeds[demand :: self.count] for demand in range(self.count)]
        self._hours = repeats * self.seconds / 3600
        self.history: list[tuple[str, str, float, float]] = []

    @property
    def hours(self) -> float:
        return self._hours * len(self.history)

    def score(
        self,
        stage: str,
        controller: SignalController,
        demand: int,
        learner: PriceLearner | None = None,
    ) -> float:
        """The mean delay on one of the `count` demands. Gridlock doubles it."""
        _log(f"Training: {stage}, {10 * len(self.history) // self.count * 10}% of the hours spent")
        outcomes = []
        for turn, seed in enumerate(self._seeds[demand]):
            keep = learner is not None and turn < _MOST_ROUNDS
            outcome, recording = self.simulator.record(controller, seed, self.seconds, keep=keep)
            outcomes.append(outcome)
            self.simulator.report(outcome)
            if learner is not None and keep:
                learner.add(recording)
        delay = float(np.mean([outcome.delay for outcome in outcomes]))
        self.history.append((stage, repr(controller), self.hours + self._hours, delay))
        return float(np.mean([each.delay * (1 + each.gridlock) for each in outcomes]))


@serial_blas()
def train(simulator: Simulator, *, hours: float | None = None, seed: int | None = 0) -> Learned:
    """The best controller found within `hours` of simulation: by default 100 on a grid, and in
    SUMO 20, or 20 runs if a run is longer than an hour.

    It tunes the rules, then takes turns of running the search and learning its prices by LSPI.
    The result replaces the best rule only if it does better on fresh demand.
    """
    seed = seed_or_fresh(seed)
    trials = TrainingTrials(simulator, check_hours(simulator, hours), seed)
    rules = _tune(trials, trials.count * 2 // 5)
    rule = min(rules.values(), key=lambda tuned: tuned[1])[0]
    learner = PriceLearner(simulator.layout, seed)
    iterates = [Search(learner.prices, 0)]
    for turn in range(1, min(trials.count // 5, _MOST_ROUNDS) + 1):
        trials.score("learning", iterates[-1], turn, learner)
        learner.learn()
        iterates.append(Search(learner.prices, turn))
    return Learned(
        network=simulator.name,
        fingerprint=simulator.layout.fingerprint,
        chosen_=_validate(trials, rule, iterates),
        rules_={name: controller for name, (controller, _) in rules.items()},
        trials_=trials.history,
        hours_=trials.hours,
    )


def check_hours(simulator: Simulator, hours: float | None) -> float:
    if not isinstance(simulator, Simulator):
        raise InputError(f"the simulator is a {type(simulator).__name__}; give a Grid or a Sumo")
    if hours is not None:
        check_positive("hours", hours, most=_MOST_HOURS)
    return float(hours or simulator.training_hours)


def _tune(trials: TrainingTrials, budget: int) -> dict[str, tuple[SignalController, float]]:
    """The rules take turns at trying a setting, all on the same demand."""
    scores: dict[str, dict[SignalController, float]] = {}

    def best(name: str) -> tuple[SignalController, float]:
        return min(scores[name].items(), key=lambda tried: tried[1])

    waiting = [(name, iter(plans)) for name, plans in trials.simulator.plans().items()]
    waiting += [(name, _variants(*way, partial(best, name))) for name, way in _SETTINGS.items()]
    while waiting and len(trials.history) < budget:
        name, candidates = waiting.pop(0)
        tried = scores.setdefault(name, {})
        if controller := next((each for each in candidates if each not in tried), None):
            tried[controller] = trials.score("tuning", controller, 0)
            waiting.append((name, candidates))
    return {name: best(name) for name in scores}


def _variants(
    first: LongestQueue, settings: _Settings, best: Callable[[], tuple[SignalController, float]]
) -> Iterator[SignalController]:
    yield first
    for setting, values in settings:
        for value in values:
            yield replace(best()[0], **{setting: value})  # type: ignore[type-var]


def _validate(
    trials: TrainingTrials, rule: SignalController, iterates: list[Search]
) -> SignalController:
    """The last iterate meets the first, and the winner the rule, on demand that none has seen."""
    first, last, fresh = iterates[0], iterates[-1], len(iterates)
    left = trials.count - len(trials.history)
    checks = min((left + 1) // 3, _MOST_CHECKS)
    heats = min(checks, left - 2 * checks)

    def scores(controller: SignalController, demands: range) -> np.ndarray:
        return np.array([trials.score("validation", controller, fresh + k) for k in demands])

    early, late = scores(first, range(heats)), scores(last, range(heats))
    winner, own = (first, early) if _clearly_less(early, late) else (last, late)
    own = np.append(own, scores(winner, range(heats, checks)))
    # The search is the better on most networks, so it need not win by a margin.
    return winner if own.mean() < scores(rule, range(checks)).mean() else rule


def _clearly_less(own: np.ndarray, other: np.ndarray) -> bool:
    """By more than the standard error of the paired differences, and by 1%."""
    gains = other - own
    return bool(gains.mean() > max(gains.std(ddof=1) / np.sqrt(len(gains)), 0.01 * other.mean()))

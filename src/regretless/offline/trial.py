"""One log, prepared for learning policies and for judging them."""

import logging
from functools import cached_property
from typing import Any

import numpy as np

from regretless.logs import Log
from regretless.offline import learning
from regretless.offline.behaviour import Behaviour
from regretless.offline.judging import Candidate, Judge
from regretless.offline.memory import hindsight
from regretless.offline.results import Judgement, Setting
from regretless.offline.rules import SAMPLE, Comparison
from regretless.offline.steps import Steps
from regretless.offline.tilt import Tilt
from regretless.offline.views import Seen

progress = logging.getLogger("regretless")


class Trial:
    """Features, and the logged policy that new ones start from, come from the `known` rows."""

    def __init__(
        self,
        log: Log,
        setting: Setting,
        steps: Steps,
        known: slice,
        features: Any,
        rng: np.random.Generator,
    ) -> None:
        self.log, self.setting, self.steps, self.known = log, setting, steps, known
        self.allowed = None if log.allowed is None else log.allowed[steps.rows]
        self.sample = np.sort(rng.choice(len(steps), min(len(steps), SAMPLE), replace=False))
        progress.info("Building features")
        self.seen = Seen.of(log.states, steps, known, features, rng)
        critic = hindsight(log.states, steps, known, features, rng, self.seen)
        self.judge = Judge(steps, critic, len(log.action_labels), setting.level)
        self.behaviour, self.chances = self._behaviour(known)

    def learn(self, folds: int, exploration: float) -> tuple[Tilt, Candidate]:
        """On the first `folds` folds."""
        rows = self.steps.span(0, folds)
        design = self.seen.design[rows]
        tilt, luck = learning.learn(
            self.steps[rows],
            design,
            design if self.judge.design is self.seen.design else self.judge.design[rows],
            self.chances[:, rows],
            self._propensities(self.chances)[rows],
            exploration,
            self.known.stop,
        )
        return tilt, self.candidate(tilt(self.seen.design, self.chances), folds, luck)

    def candidate(
        self, chances: np.ndarray, first_fold: int, luck: np.ndarray | None = None
    ) -> Candidate:
        """`chances` is actions × rows; `luck` is for the rows that it was learned on."""
        ratios = self._taken(chances) / self._propensities(self._judging_behaviour[1])
        return Candidate(chances, ratios, luck, first_fold)

    def compare(
        self, policy: Candidate, draft: Candidate | None = None, tilt: Tilt | None = None
    ) -> Judgement:
        behaviour, chances = self._judging_behaviour
        blocked = behaviour.gaps.blocked(self.seen.values, self.allowed)
        untried = 1 - policy.chances.sum(axis=0, where=~blocked)
        untried[untried < 1e-5] = 0  # rounding
        baseline = self.judge.baseline()
        value, gain, coverage = self.judge.compare(policy, untried, draft)
        advantages = None
        if tilt:
            advantages = tilt.scale * tilt.advantages(self.seen.design[self.sample]).astype(float)
        sampled = [array[:, self.sample] for array in (self.seen.values, chances, policy.chances)]
        comparison = Comparison(
            self.seen.view.coding,
            self.log.action_labels,
            sampled[0],
            sampled[1],
            sampled[2],
            advantages,
        )
        notes = tuple(dict.fromkeys(self.judge.notes))
        return Judgement(baseline, value, gain, coverage, self.setting, notes, comparison)

    def _behaviour(self, rows: slice) -> tuple[Behaviour, np.ndarray]:
        progress.info("Estimating the logged policy")
        count = len(self.log.action_labels)
        behaviour = Behaviour.fit(self.seen, rows, self.steps.actions, count, self.allowed)
        return behaviour, behaviour(self.seen.values, self.seen.design, self.allowed)

    @cached_property
    def _judging_behaviour(self) -> tuple[Behaviour, np.ndarray]:
        """Where it stands in for propensities, it must know every row's action."""
        if self.log.propensities is None and self.known != slice(None):
            return self._behaviour(slice(None))
        return self.behaviour, self.chances

    def _propensities(self, chances: np.ndarray) -> np.ndarray:
        if self.log.propensities is not None:
            return self.log.propensities[self.steps.rows]
        # An estimate far below one in √rows is more likely the model's error than the truth.
        return self._taken(chances).clip(0.5 / max(len(chances) * 5, len(self.steps) ** 0.5))

    def _taken(self, chances: np.ndarray) -> np.ndarray:
        return chances[self.steps.actions, np.arange(len(self.steps))].astype(float)

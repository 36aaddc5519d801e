"""One log, prepared for learning policies and for judging them."""

import logging
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.features.table.design import Design
from regretless.offline.behaviour import Behaviour
from regretless.offline.data.folds import Folds
from regretless.offline.data.portions import ALLOWED, PROPENSITIES, STATES, TARGET
from regretless.offline.data.steps import Steps
from regretless.offline.dealt import Dealt
from regretless.offline.judging import Candidate, Judge
from regretless.offline.learning import Learner, Lesson
from regretless.offline.memory import Hindsight, hindsight
from regretless.offline.results import Judgement, Setting
from regretless.offline.rules import SAMPLE, Comparison, Decisions
from regretless.offline.tilt import Tilt, taken
from regretless.offline.views import Sample, Seen, View
from regretless.parallel.shards import PerShard, lazy

progress = logging.getLogger("regretless")


def sample_of(pilot: Folds, steps: PerShard, known: range) -> Sample:
    """The rows of a resident pilot. Only the first folds, those `known`, show their outcomes."""
    states, parts = zip(*pilot.each(tuple, [STATES, steps]), strict=True)
    joined = Steps.joined(list(parts))
    frame = pl.concat(states, rechunk=True)
    rows = sum(len(part) for part in parts if part.fold in known)
    return Sample(frame, joined, rows, pilot.among(known).level)


class _Choices(NamedTuple):
    """What is settled on the pilot."""

    seen: Seen
    critic: Hindsight
    behaviour: Behaviour  # new policies start from it
    judging_behaviour: Behaviour


def _choose(pilot: Folds, log: Dealt, known: range, features: Any, seed: int) -> _Choices:
    rng, sample = np.random.default_rng(seed), sample_of(pilot, log.steps, known)
    seen = View.fit(sample, features, rng).see(STATES)
    critic = hindsight(sample, log.steps, features, rng, seen)
    progress.info("Estimating the logged policy")

    def fit(folds: Folds) -> Behaviour:
        parts = folds.each(tuple, [seen.values, seen.design, log.steps.actions, ALLOWED])
        values, designs, actions, allowed = zip(*parts, strict=True)
        return Behaviour.fit(
            seen.view.coding,
            np.hstack(values),
            Design.joined(list(designs)),
            np.concatenate(actions),
            len(log.head.action_labels),
            None if allowed[0] is None else np.concatenate(allowed),
        )

    behaviour = fit(pilot.among(known))
    # Where it stands in for propensities, it must know every row's action.
    is_enough = log.head.propensities is not None or sample.known == len(sample.steps)
    return _Choices(seen, critic, behaviour, behaviour if is_enough else fit(pilot))


class Trial:
    """Features, and the logged policy that new ones start from, come from the `known` folds."""

    def __init__(
        self,
        folds: Folds,
        log: Dealt,
        setting: Setting,
        known: range,
        fresh: PerShard,
        features: Any,
        seed: int,
    ) -> None:
        self.log, self.setting, self.seed, self.steps = log, setting, seed, log.steps
        self.count = len(log.head.action_labels)
        progress.info("Building features")
        choices: _Choices = folds.pilot.run(_choose, log, known, features, seed)
        self.seen, critic, self.behaviour, self.judging_behaviour = choices
        self.chances = self.judging_chances = self._chances(self.behaviour)
        if self.judging_behaviour is not self.behaviour:
            self.judging_chances = self._chances(self.judging_behaviour)
        inputs = [self.steps, PROPENSITIES, ALLOWED, TARGET, fresh]
        self.folds = folds
        folds.keep(
            inputs + self.seen.worth_keeping + critic.worth_keeping,
            in_pilot=[self.seen.design, critic.design, self.chances],
        )
        self.known = self.folds.among(known).total("rows")
        is_run = log.head.kind == "run"
        self.judge = Judge(self.folds, self.steps, critic, self.count, is_run, setting.level, fresh)

    def learner(self, exploration: float) -> Learner:
        models = self.seen.design, self.judge.design, self.judge.chain, self.chances
        propensities = self._propensities(self.chances)
        return Learner(self.steps, *models, propensities, self.count, exploration, self.known)

    def candidate(self, chances: PerShard, luck: PerShard, folds: list[int]) -> Candidate:
        ratios = lazy(taken, chances, self.steps) / self._propensities(self.judging_chances)
        return Candidate(chances, ratios, luck, folds)

    def learned(self, lesson: Lesson, known: range) -> Candidate:
        """The policy of a lesson on the `known` folds."""
        luck = lesson.luck * lazy(known.__contains__, self.steps.fold)
        return self.candidate(
            lesson.policy, luck, [k for k in self.folds.numbers if k not in known]
        )

    def compare(
        self, policy: Candidate, draft: Candidate | None = None, tilt: Tilt | None = None
    ) -> Judgement:
        blocked = lazy(self.judging_behaviour.gaps.blocked, self.seen.values, ALLOWED)
        untried = lazy(_untried, policy.chances, blocked)
        baseline = self.judge.baseline()
        value, gain, coverage = self.judge.compare(policy, untried, draft)
        arrays = [self.seen.values, self.judging_chances, policy.chances]
        labels = self.log.head.action_labels
        comparison = self.folds.pilot.run(_compare, self.seen, labels, arrays, tilt, self.seed)
        notes = tuple(dict.fromkeys(self.judge.notes))
        return Judgement(baseline, value, gain, coverage, self.setting, notes, comparison)

    def _chances(self, behaviour: Behaviour) -> PerShard:
        return lazy(behaviour, self.seen.values, self.seen.design, ALLOWED)

    def _propensities(self, chances: PerShard) -> PerShard:
        if self.log.head.propensities is not None:
            return PROPENSITIES
        # An estimate far below one in √rows is more likely the model's error than the truth.
        least = 0.5 / max(self.count * 5, self.folds.pilot.total("rows") ** 0.5)
        return lazy(taken, chances, self.steps).clip(least)


def _untried(chances: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    untried = 1 - (chances * ~blocked).sum(axis=0)
    return untried * (untried > 1e-5)  # less is rounding


def _compare(
    pilot: Folds, seen: Seen, labels: tuple, arrays: list[PerShard], tilt: Tilt | None, seed: int
) -> Comparison:
    rng, share = np.random.default_rng(seed), min(1.0, SAMPLE / pilot.total("rows"))

    def sampled(design: Design, arrays: list[np.ndarray]) -> list[np.ndarray]:
        rows = np.sort(rng.choice(len(design), round(share * len(design)), replace=False))
        gains = [tilt.scale * tilt.advantages(design[rows]).astype(float)] if tilt else []
        return [array[:, rows] for array in arrays] + gains

    values, logged, new, *gains = map(
        np.hstack, zip(*pilot.each(sampled, seen.design, arrays), strict=True)
    )
    advantages = gains[0] if gains else None
    return Decisions(seen.view.coding, labels, values, logged, new, advantages).compare()

"""Learn a policy by pessimistic policy iteration, with LSTD as the critic."""

import itertools
import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from regretless.offline.advantage import Doubt, fit_advantages
from regretless.offline.bellman import Chain, residuals
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import Steps
from regretless.offline.tilt import Tilt, taken
from regretless.parallel.shards import PerShard, lazy
from regretless.regression.evidence import Fit, Regression

_MOST_ROUNDS, _MOST_FURTHER_ROUNDS = 30, 6
_MOST_EVENING = 20.0
_SIGNIFICANT = 1e-4
_SETTLED = 0.02  # the share of decisions that a last round may still change
_MOST_RATIO = 100.0

progress = logging.getLogger("regretless")


class Lesson(NamedTuple):
    """Where policy iteration stands."""

    policy: PerShard  # actions × rows
    luck: PerShard  # the part of each row's outcome that no model explains
    values: PerShard
    logged_values: PerShard
    weights: PerShard  # of the rows, in the regression of advantages
    ridge: np.ndarray | None  # of the critic
    tilt: Tilt | None = None


@dataclass(frozen=True, eq=False)
class Learner:
    """`chances` is the estimated logged policy. `critic` may see more than `design`.

    `known` rows set the caution, so that a draft from fewer is as bold as the final policy.
    """

    steps: PerShard
    design: PerShard
    critic: PerShard
    logged: Chain
    chances: PerShard
    propensities: PerShard
    count: int
    exploration: float
    known: int

    def __call__(self, folds: Folds, lesson: Lesson | None = None) -> Lesson:
        """Learn on these folds; from the start, or on from a `lesson` learned on a part of them."""
        steps, scale = self.steps, folds.reward_spread
        rounds = _MOST_FURTHER_ROUNDS if lesson else _MOST_ROUNDS
        weights = lesson.weights if lesson else steps.weights
        regression = Regression(self.design, weights, steps.actions, self.count, folds)

        def advantages(values: PerShard, dense_ridge: np.ndarray | None = None) -> Fit:
            return fit_advantages(regression, lazy(residuals, steps, values) / scale, dense_ridge)[
                1
            ]

        if lesson:
            lesson = self._valued(folds, lesson, 1.0)
            fit = advantages(lesson.values)
        else:
            lesson = self._first_lesson(folds, regression, weights)
            fit = advantages(lesson.values)
            ratios = lazy(taken, self.chances, steps) / self.propensities
            evening = lazy(np.minimum, ratios, _MOST_EVENING)
            if self._is_confounded(folds, evening, fit.residuals):
                lesson = lesson._replace(weights=weights * evening)
                regression = Regression(
                    self.design, lesson.weights, steps.actions, self.count, folds
                )
                fit = advantages(lesson.values)

        floors, pace, moved = self._floors(folds), 1.0, np.inf
        for round_ in itertools.count(1):
            progress.info("Learning on %s rows, round %d", f"{folds.total('rows'):,}", round_)
            noise = regression.noise(fit)
            caution, doubt = (noise / self.known) ** 0.5 + 1e-9, Doubt.of(regression, fit, noise)
            tilt = Tilt(fit.effects, scale, doubt, floors, caution, self.exploration)
            before, policy = lesson.policy, lazy(tilt, self.design, self.chances)
            lesson = lesson._replace(policy=policy, luck=scale * fit.residuals, tilt=tilt)
            if not folds.has_future:
                break
            moved, last = _share_changed(folds.pilot, before, policy), moved
            # Among cells that are laws to themselves, one wrong turn in a rare cell is a trap.
            if moved < (_SETTLED / 100 if doubt.decisive else _SETTLED) or round_ == rounds:
                break
            if round_ > 2 and moved > max(0.8 * last, _SETTLED):
                pace /= 2  # policies cycle: average their values, to settle between them
            lesson = self._valued(folds, lesson, pace)
            fit = advantages(lesson.values, fit.dense_ridge if round_ > 1 else None)
        return lesson

    def _first_lesson(self, folds: Folds, regression: Regression, weights: PerShard) -> Lesson:
        values, ridge = 0.0, None
        if folds.has_future:
            valuation = regression.pooled()
            if self.critic is not self.design:
                valuation = Regression(self.critic, weights, rows=folds)
            ridge = valuation.fit(self.steps.returns(folds.level)).ridge
            values = self.logged.values(folds, ridge, folds.level)
        return Lesson(self.chances, 0.0, values, values, weights, ridge)

    def _valued(self, folds: Folds, lesson: Lesson, pace: float) -> Lesson:
        """With its values moved toward those of its policy."""
        if lesson.ridge is None:
            return lesson
        ratios = lazy(taken, lesson.policy, self.steps) / self.propensities
        ratios = lazy(np.minimum, ratios, _MOST_RATIO)
        chain = Chain(folds, self.critic, self.steps, ratios, lesson.luck)
        values = chain.values(folds, lesson.ridge, lesson.logged_values)
        if pace < 1:
            values = lesson.values + pace * (values - lesson.values)
        return lesson._replace(values=values)

    def _is_confounded(self, folds: Folds, evening: PerShard, errors: PerShard) -> bool:
        """Whether the logged policy saw something that the state lacks and that affects outcomes.

        Weighting rows by `evening` undoes that, but adds noise, so it is done only on evidence.
        """
        steps = self.steps
        sums, rows = folds.sum(_by_action, steps, self.count, evening, 1.0)
        scores = (evening - lazy(np.take, sums / rows.clip(1e-12), steps.actions)) * errors
        sums, variances = folds.sum(_by_action, steps, self.count, scores, scores * scores)
        surprise = (sums**2 / variances.clip(1e-12)).sum()
        return bool(chdtrc(max(np.count_nonzero(rows), 1), surprise) < _SIGNIFICANT)

    def _floors(self, folds: Folds) -> np.ndarray:
        """An action counts as tried from a chance of 1%, or less where the log has it that rare."""
        parts = np.array(folds.pilot.each(_rarity, self.steps, self.propensities, self.count))
        rarest, rates = parts[:, 0].min(axis=0), parts[:, 1].sum(axis=0) / parts[:, 1].sum()
        floors = np.clip(rarest / 2, rates / 100, None).clip(max=np.minimum(0.01, rates / 10))
        return np.where(rates > 0, floors, 1.0).astype(np.float32)


def _share_changed(folds: Folds, before: PerShard, after: PerShard) -> float:
    change, rows = folds.sum(lambda a, b: (float(abs(a - b).sum()), a.shape[1]), before, after)
    return change / rows / 2


def _by_action(steps: Steps, count: int, *terms: np.ndarray | float) -> list[np.ndarray]:
    return [np.bincount(steps.actions, steps.weights * term, count) for term in terms]


def _rarity(steps: Steps, propensities: np.ndarray, count: int) -> list[np.ndarray]:
    """Each action's least propensity, and its count."""
    rarest = np.ones(count)
    np.minimum.at(rarest, steps.actions, propensities)
    return [rarest, np.bincount(steps.actions, minlength=count)]

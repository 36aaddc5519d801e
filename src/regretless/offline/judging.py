"""Turn critics' terms into estimates with intervals, and say where the log falls short."""

import logging
import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from regretless.features.design import Design
from regretless.intervals import Estimate, interval
from regretless.offline import bellman
from regretless.offline.critics import Critic, Terms
from regretless.offline.results import Coverage
from regretless.offline.steps import FOLDS, Steps, accumulate
from regretless.regression.evidence import Regression

# Bias costs coverage where noise only costs width, so critics take less ridge than predicts best.
_UNDERSMOOTHING = float(os.environ.get("UND", 0.3))
_AFFORDABLE = 1.5  # growth in Σ weight² that is worth paying to assume less
_SUSPECT, _REFUTED = 0.99, 0.9999  # levels at which two estimates differ
_HOPELESS = 0.05  # share of untried decisions beyond which no bound is given

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class Mean:
    """An estimate with each unit's share of its error; units not used have none."""

    value: float
    errors: np.ndarray
    samples: int
    unbalanced: np.ndarray | float = 0.0

    @classmethod
    def of(cls, steps: Steps, terms: np.ndarray, unbalanced: np.ndarray | float = 0.0) -> Self:
        sums, starts = np.bincount(steps.units, terms), np.bincount(steps.units, steps.start)
        value = sums.sum() / starts.sum()
        samples = int(np.count_nonzero(starts))
        return cls(float(value), (sums - value * starts) / starts.sum(), samples, unbalanced)

    def plus(self, other: "Mean", sign: float = 1.0) -> "Mean":
        return Mean(
            self.value + sign * other.value,
            self.errors + sign * other.errors,
            min(self.samples, other.samples),
            self.unbalanced + sign * other.unbalanced,
        )

    def estimate(self, level: float, unseen: tuple[float, float] = (0.0, 0.0)) -> Estimate:
        if not np.isfinite(self.errors).all():
            return Estimate(math.nan, -math.inf, math.inf)
        extra = float(np.sum(self.unbalanced**2))
        return interval(
            self.value, self.errors, self.samples, level, unseen=unseen, extra_variance=extra
        )

    def differs_from_zero(self, level: float) -> bool:
        estimate = self.estimate(level)
        return estimate.low > 0 or estimate.high < 0


class Judge:
    """Values of the logged policy and of others. `notes` gathers what the reader must know."""

    def __init__(self, steps: Steps, design: Design | None, actions: int, level: float) -> None:
        """`design` may be None if only the logged policy is judged and nothing was cut off."""
        self.steps, self._design, self.actions, self.level = steps, design, actions, level
        self.notes: list[str] = []
        rewards = steps.rewards
        mean = rewards.mean()
        # How far below and above the usual a rare reward may lie.
        self.reward_range = np.array([mean - rewards.min(), rewards.max() - mean])
        if np.ptp(rewards) == 0:
            self.reward_range = np.array([max(mean, 0), max(-mean, 0)])
        if not rewards.any():
            self.reward_range = np.full(2, np.inf)
            self.notes.append("Every reward is 0, so the log cannot say what a rare one is worth.")

    def baseline(self) -> Estimate:
        return self._baseline.estimate(self.level, self._unseen(self.steps, self.steps.reach))

    def compare(
        self, policy: np.ndarray, ratios: np.ndarray, untried: np.ndarray, first_fold: int
    ) -> tuple[Estimate, Estimate, Coverage]:
        """A policy's value and its gain, from the folds that it was not learned on.

        `untried` is each row's probability of actions known to be absent there.
        """
        rows = self.steps.span(first_fold, FOLDS)
        held = self.steps[rows]
        gains, weights = self._gains(policy, ratios, first_fold)
        chosen, rival = self._choose(gains, [w * ratios[rows] for w in weights])
        coverage, margin = self._coverage(held, weights[chosen], ratios[rows], untried[rows])
        unseen = self._unseen(held, weights[chosen], ratios - 1)

        def estimate(shift: Mean | None, unseen: tuple[float, float]) -> Estimate:
            first, *others = (
                (gains[k].plus(shift) if shift else gains[k]).estimate(self.level, unseen)
                for k in (chosen, rival)
            )
            hull = Estimate(
                first.value, min(first.low, others[0].low), max(first.high, others[0].high)
            )
            return hull.widened(margin)

        value_unseen = np.maximum(unseen, self._unseen(self.steps, self.steps.reach))
        return estimate(self._baseline, tuple(value_unseen)), estimate(None, unseen), coverage

    @property
    def design(self) -> Design:
        assert self._design is not None
        return self._design

    @cached_property
    def _by_action(self) -> Regression:
        return Regression(self.design, self.steps.weights, self.steps.actions, max(self.actions, 1))

    @cached_property
    def _logged(self) -> Critic:
        return Critic(self.design, self.steps, np.ones(len(self.steps)))

    @cached_property
    def _logged_ridge(self) -> np.ndarray:
        pooled = self._by_action.pooled()
        guess = bellman.choose_ridge(pooled, self.steps, self._logged.ratios, None)
        return self._logged.choose_ridge(pooled, guess) if self.steps.has_future else guess

    @cached_property
    def _baseline(self) -> Mean:
        """Observed returns, with a model only for what follows a cut."""
        steps = self.steps
        if not steps.has_tail or steps.units[-1] == 0:
            return Mean.of(steps, steps.reach * steps.rewards)
        progress.info("Valuing what follows the end of the log")
        ridge = _UNDERSMOOTHING * self._logged_ridge
        (observed,) = self._logged.terms(0, [steps.reach], ridge, self._by_action)
        # The model stands in for the reward of a row that was cut off; put the observed one back.
        dropped = steps.reach * (1 - steps.weights)
        regression = Regression(self.design, steps.own * 1.0)
        restored = regression.fit(dropped).residuals * regression.fit(steps.rewards).residuals
        return Mean.of(steps, observed.terms + steps.own * restored, observed.unbalanced)

    def _gains(
        self, policy: np.ndarray, ratios: np.ndarray, first_fold: int
    ) -> tuple[list[Mean], list[np.ndarray]]:
        """Paired differences and their weights, each assuming less than the one before.

        The first trusts the state to hold all that matters. The second follows each decision to
        its observed returns, which is right to first order in the change of policy. The third
        multiplies the ratios along the episode, which is exact and often very noisy.
        """
        progress.info("Judging the policy")
        steps, critic = self.steps, Critic(self.design, self.steps, ratios, policy)
        ridge = critic.choose_ridge(self._by_action.pooled(), self._logged_ridge)
        ridge = _UNDERSMOOTHING * np.minimum(ridge, self._logged_ridge)
        held = steps[steps.span(first_fold, FOLDS)]
        if not steps.has_future:
            (exact,) = critic.terms(first_fold, [steps.start], ridge, self._by_action)
            return [Mean.of(held, exact.terms - held.rewards, exact.unbalanced)], [exact.weights]
        none, plain = np.zeros(len(steps)), accumulate(steps.start, steps.carry)
        added = accumulate(
            steps.start + np.roll(steps.carry * plain * (ratios - 1), 1), steps.carry
        )
        multiplied = accumulate(steps.start, steps.carry * ratios).clip(max=1e12)
        new = critic.terms(first_fold, [none, added, multiplied], ridge, self._by_action)
        marginal, observed = self._logged.terms(first_fold, [none, plain], ridge, self._by_action)
        pairs: list[tuple[Terms, Terms]] = list(
            zip(new, [marginal, observed, observed], strict=True)
        )
        gains = [Mean.of(held, a.terms - b.terms, a.unbalanced - b.unbalanced) for a, b in pairs]
        return gains, [terms.weights for terms in new]

    def _choose(self, gains: list[Mean], weights: list[np.ndarray]) -> tuple[int, int]:
        """The estimate to report, and one whose interval it must also span."""
        sizes = [weight @ weight for weight in weights]
        chosen = rival = max(k for k, size in enumerate(sizes) if not size > _AFFORDABLE * sizes[0])
        if os.environ.get("DBG"):
            print(
                [(g.value, g.estimate(0.95), np.sum(g.unbalanced**2) ** 0.5) for g in gains], sizes
            )
        for sturdier in range(chosen + 1, len(gains)):
            difference = gains[sturdier].plus(gains[chosen], -1)
            if difference.differs_from_zero(_REFUTED):
                chosen = rival = sturdier
            elif difference.differs_from_zero(_SUSPECT) and rival == chosen:
                rival = sturdier
            else:
                continue
            self.notes.append(
                "Actions seem to have later effects that the state columns do not show, so the "
                "interval leans on observed returns and is wider. More state columns may help."
            )
        return chosen, rival

    def _coverage(
        self, held: Steps, weights: np.ndarray, ratios: np.ndarray, untried: np.ndarray
    ) -> tuple[Coverage, float]:
        """How well the log covers the policy, and the margin for what it does not."""
        visits = abs(weights) * held.own
        decisions = Mean.of(held, visits).value
        # Ratios average 1 if the log can take every action that the policy can.
        missing = Mean.of(held, visits * (1 - ratios))
        gap = Mean.of(held, visits * untried).value
        if missing.estimate(0.999).low > 0:
            gap = max(gap, missing.value)
        share = gap / decisions if decisions > 0 else 1.0
        used = visits * ratios
        effective = used.sum() ** 2 / (used @ used) if used.any() else 0.0
        coverage = Coverage(int(held.own.sum()), float(effective), float(share))
        margin = math.inf if share > _HOPELESS else gap * np.ptp(self.steps.returns())
        if share > 1e-3:
            self.notes.append(
                f"About {share:.1%} of the policy's decisions are actions that the log does not "
                "try in such states, so their worth is unknown. Log some exploration there."
            )
        return coverage, margin

    def _unseen(
        self, steps: Steps, weights: np.ndarray, factors: np.ndarray | None = None
    ) -> tuple[float, float]:
        """How far down and up one rare reward would move an estimate with weights × factors."""
        if np.isinf(self.reward_range).any():
            return math.inf, math.inf
        sizes = self.reward_range
        if factors is not None:
            sizes = np.maximum(
                _typical(factors.clip(0)) * sizes, _typical(-factors.clip(max=0)) * sizes[::-1]
            )
        down, up = sizes * _typical(abs(weights)) / steps.start.sum()
        return float(down), float(up)


def _typical(sizes: np.ndarray) -> float:
    """The mean of non-negative sizes, each counted in proportion to itself."""
    return float(sizes @ sizes / sizes.sum()) if sizes.any() else 0.0

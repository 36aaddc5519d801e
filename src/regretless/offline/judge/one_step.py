"""Judge a policy on decisions that have no future.

With Q a model of the reward and ρ = π(a) / propensity, a row's doubly robust term is

    Σₐ π(a | x) Q(x, a) + ρ (r − Q(x, a)).

Its mean is the policy's value if either Q or the propensity is right (Dudík, Langford and Li 2011).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.intervals import Mean
from regretless.offline.calibration import ALLOWANCES
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.baseline import baseline_notes, group_starts, observed_baseline
from regretless.offline.judge.interval import Uncertain, rare_reward, typical
from regretless.offline.judge.protocol import Candidate, Findings, findings
from regretless.offline.judge.support import (
    Coverage,
    WeightSums,
    missing_decisions,
    untried_margins,
)
from regretless.offline.logged import LoggedPolicy


def doubly_robust(
    policy: np.ndarray, outcomes: np.ndarray, ratios: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Each row's term. `policy` and `outcomes` are rows × actions.

    What a row of the policy lacks of 1 went to actions that the log never shows. Those are taken
    to be worth the mean of the others.
    """
    unknown = (1 - policy.sum(axis=1)) * outcomes.mean(axis=1)
    return np.einsum("ia,ia->i", policy, outcomes) + unknown + ratios * residuals


class _Sums(NamedTuple):
    gains: np.ndarray  # by group
    starts: np.ndarray  # by group
    weights: WeightSums
    untried_outcomes: float  # Σ Q over the untried decisions
    squared_residuals: float
    logged_counts: np.ndarray  # by action
    policy_counts: np.ndarray
    prospects: np.ndarray  # Σ of the rows' mean Q, over the rows of each logged action


class OneStepJudge:
    """`outcomes` is Q for each row and action, from models that did not see the row's fold."""

    def __init__(self, data: Folds, logged: LoggedPolicy, outcomes: Column[np.ndarray]) -> None:
        self.data, self.logged, self.outcomes = data, logged, outcomes
        self.baseline = observed_baseline(data)
        self.notes = tuple(baseline_notes(data, self.baseline))

    def judge(self, candidate: Candidate) -> Findings:
        sums = self.data.sum(_sums, candidate.probabilities, self.logged, self.outcomes)
        return self._findings(candidate, sums)

    def judge_all(self, candidates: Sequence[Candidate]) -> list[Findings]:
        policies = [candidate.probabilities for candidate in candidates]
        sums = self.data.sum(_each_sums, policies, self.logged, self.outcomes)
        return [self._findings(*pair) for pair in zip(candidates, sums, strict=True)]

    def _findings(self, candidate: Candidate, sums: _Sums) -> Findings:
        total = self.data.total
        weights, known = sums.weights, sums.weights.untried / total.starts
        sizes = typical(weights.rises), typical(weights.falls)
        rewards = total.reward_range, total.reward_mean
        gain = Uncertain(
            Mean.of(sums.gains, sums.starts), rare_reward(*rewards, 1 / total.starts, sizes)
        )
        untried = known
        if self.logged.is_estimated:
            margin = _unchecked_margin(sums, known) + _confounding_margin(sums)
            gain = gain.widened(margin, margin)
        else:
            untried = max(known, missing_decisions(weights, sums.starts))
        assumed = sums.untried_outcomes / weights.untried if known else total.reward_mean
        gain = gain.widened(*untried_margins(untried, assumed, total.value_range))
        coverage = Coverage(total.rows, weights.effective_rows, min(untried, 1.0))
        rare = rare_reward(*rewards, typical(weights.used) / total.starts)
        return findings(self.baseline, gain, rare, candidate, 1.0, coverage, [])


def _unchecked_margin(sums: _Sums, untried: float) -> float:
    """Where ratios fall short of 1 on average, that share of the value rests on Q alone."""
    missing = Mean.of(sums.weights.missing, sums.starts)
    unchecked = max(missing.value - missing.standard_error - untried, 0.0)
    return ALLOWANCES.unchecked * unchecked * (sums.squared_residuals / sums.starts.sum()) ** 0.5


def _confounding_margin(sums: _Sums) -> float:
    """A share of the bias that comparing the actions' plain means would have had."""
    rows, counts = sums.logged_counts.sum(), sums.logged_counts
    selection = (sums.prospects - counts * sums.prospects.sum() / rows) / counts.clip(1e-12)
    return ALLOWANCES.confounding * abs(float((sums.policy_counts - counts) @ selection)) / rows


def _each_sums(
    batch: Batch,
    candidates: list[Column[np.ndarray]],
    logged: LoggedPolicy,
    outcomes: Column[np.ndarray],
) -> list[_Sums]:
    sums = []
    for candidate in candidates:
        sums.append(_sums(batch, candidate, logged, outcomes))
        batch.forget(candidate)
    return sums


def _sums(
    batch: Batch, candidate: Column[np.ndarray], logged: LoggedPolicy, outcomes: Column[np.ndarray]
) -> _Sums:
    steps, policy, predicted = batch.steps, batch[candidate], batch[outcomes]
    ratios, untried = logged.ratios(batch, policy), logged.untried(batch, policy)
    start, residuals, count = steps.start, steps.rewards - steps.taken(predicted), policy.shape[1]
    gains = doubly_robust(policy, predicted, ratios, residuals) - steps.rewards
    rates = np.bincount(steps.actions, start, count)
    shares = rates / (rates.sum() or 1.0)  # a batch may have no row that starts an episode
    return _Sums(
        gains=steps.by_group(start * gains),
        starts=group_starts(batch),
        weights=WeightSums.of(
            start, ratios, untried.sum(axis=1), steps.by_group(start * (1 - ratios))
        ),
        untried_outcomes=start @ np.einsum("ia,ia->i", untried, predicted),
        squared_residuals=start @ residuals**2,
        logged_counts=rates,
        policy_counts=start @ policy,
        prospects=np.bincount(steps.actions, start * (predicted @ shares), count),
    )

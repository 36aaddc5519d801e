"""The logged policy's value, where the log shows its whole return."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regretless.core.intervals import Mean
from regretless.offline.data.batch import Batch
from regretless.offline.data.folds import Folds
from regretless.offline.judge.interval import Uncertain, rare_reward, size_sums, typical
from regretless.offline.judge.protocol import Candidate, Findings, no_findings


def observed_baseline(data: Folds) -> Uncertain:
    """The mean of the discounted rewards that were logged, with nothing added for a cut."""
    returns, starts, reach = data.sum(_returns)
    total = data.total
    rare = rare_reward(total.reward_range, total.reward_mean, typical(reach) / total.starts)
    return Uncertain(Mean.of(returns, starts), rare, limits=total.value_range)


class ObservedJudge:
    """A `Judge` with no models, which values the logged policy if no episode was cut off."""

    def __init__(self, data: Folds) -> None:
        self.baseline = observed_baseline(data)
        if data.total.has_tail:
            self.baseline = replace(self.baseline, mean=replace(self.baseline.mean, samples=0))
        self.notes = tuple(baseline_notes(data, self.baseline))

    def judge_all(self, candidates: Sequence[Candidate]) -> list[Findings]:
        return [self.judge(candidate) for candidate in candidates]

    def judge(self, candidate: Candidate) -> Findings:
        return no_findings(self.baseline, "There is no model to judge a policy by.")


def baseline_notes(data: Folds, baseline: Uncertain) -> list[str]:
    notes = []
    if data.total.reward_range == (0, 0):
        notes.append("Every reward is 0, so the log cannot say what a rare one is worth.")
    if baseline.mean.samples < 2:
        notes.append("The log has too few independent episodes or transitions to narrow the value.")
    return notes


def group_starts(batch: Batch) -> np.ndarray:
    return batch.steps.by_group(batch.steps.start)


def _returns(batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    steps = batch.steps
    return steps.by_group(steps.reach * steps.rewards), group_starts(batch), size_sums(steps.reach)

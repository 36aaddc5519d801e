"""Answer all that is asked of one policy, once it has been judged against the logged one."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regretless.logs import Label
from regretless.offline.audit.drift import with_drift
from regretless.offline.data.batch import Column
from regretless.offline.judge.protocol import Candidate, Findings
from regretless.offline.learn.budget import Pricing
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions import rivals, segments
from regretless.offline.questions.drivers import drivers
from regretless.offline.questions.outcomes import outcome_changes
from regretless.offline.questions.question import Question
from regretless.offline.questions.robustness import robustness
from regretless.offline.questions.sample import Sample
from regretless.offline.questions.scores import Scores, action_scores, observed_scores
from regretless.offline.questions.shortfall import shortfall
from regretless.offline.questions.spending import budget_curve, mean_spend, spending_of
from regretless.offline.results import Judgement, Setting, judgement_of
from regretless.offline.rules import STAGES, Decisions, PolicyChanges
from regretless.policies import Policy

_EXPLORES = (
    "The policy is the baseline but for its exploration, so the gain is only what exploring costs."
)
_ALIKE = 0.02  # share of the decisions

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class Subject:
    """A policy that has been judged. Only one that was learned here has the later fields."""

    candidate: Candidate
    found: Findings
    policy: Policy | None = None  # the final one, for which the `candidate` stands in
    advantages: Column[np.ndarray] | None = None  # of models that did not see the row
    pricing: Pricing | None = None  # if the question names a spend
    leaves: segments.Segments | None = None  # if it is a tree


def answer(
    log: PreparedLog, question: Question, setting: Setting, subject: Subject, notes: list[str]
) -> Judgement:
    """The judgement against the question's baseline, with every answer that the log can give."""
    progress.info("Comparing it with other policies")
    return _Analysis(log, question, setting, subject).judgement(notes)


class _Analysis:
    """Holds what several answers share."""

    def __init__(
        self, log: PreparedLog, question: Question, setting: Setting, subject: Subject
    ) -> None:
        self.log, self.question, self.setting, self.subject = log, question, setting, subject
        self.level, self.policy = setting.level, subject.candidate.probabilities
        self.kind, self.against = question.against(log.head)
        self.action = question.baseline_action(log.head)
        self.baseline = None if self.kind == "logged" else rivals.baseline_policy(log, self.action)
        pricing = subject.pricing
        self.spending = pricing.spending if pricing else spending_of(log, question)
        self.scores: Scores = observed_scores(log, subject.advantages)
        asked = [self.policy, log.logged.probabilities, self.scores.observed, self.baseline]
        asked += [subject.advantages, self.spending.expected if self.spending else None]
        self.asked = [column for column in asked if column is not None]
        log.pilot.keep([*self.asked, *[self.scores.by_action] * (log.critic is None)])

    def judgement(self, notes: list[str]) -> Judgement:
        log, subject, level = self.log, self.subject, self.level
        spend = self.spending.means if self.spending else None
        wanted = [] if self.action is None else [self.action]
        wanted += [] if spend is None else [int(spend.argmin())]  # any budget affords the cheapest
        actions = rivals.worth_judging(log, lambda: self.quick_scores, wanted)
        singles = rivals.SingleActions.judge(log, actions, spend, self.question.budget)
        best, over_constant = singles.beaten_by(subject.found.gain, level)
        found, usual = subject.found, None
        if self.baseline is not None:
            if self.action is None:
                usual = log.judge.judge(Candidate(self.baseline))
            else:
                usual = singles.always[self.action]
            reasons = (*found.notes, *(f"Of the baseline: {note}" for note in usual.notes))
            found = found._replace(gain=rivals.difference(found.gain, usual.gain), notes=reasons)
            notes = notes + [_EXPLORES] * self._only_explores()
        comparison = self._comparison(found)
        setting = with_drift(self.setting, log.data, found.gain.mean)
        plain = judgement_of(log.judge, found, notes, setting, comparison, usual and usual.value)

        labels: tuple[Label, ...] = log.head.action_labels
        values = singles.values(len(labels), level)
        result = replace(
            plain,
            against=self.against,
            against_kind=self.kind,
            actions={labels[a]: self.setting.in_units(value) for a, value in values.items()},
            best_action=labels[best],
            over_constant=over_constant,
            outcomes=outcome_changes(log, subject.candidate, self.baseline, level),
            needed=shortfall(plain.gain, found.gain, self.setting),
        )
        if subject.policy is not None:
            result = replace(result, drivers=drivers(subject.policy, self.sample, self.new, level))
        if log.logged.is_estimated:
            parts = log.data.total.rows, self.sample, self.sample.columns[self.scores.observed]
            result = replace(result, robustness=robustness(plain.gain, found.gain.mean, *parts))
        return self._with_spending(result, usual)

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.log, self.asked)

    @cached_property
    def new(self) -> np.ndarray:
        """The final policy's probabilities on the sample."""
        if self.subject.policy is None:
            return self.sample.columns[self.policy]
        return self.sample.decisions(self.subject.policy, self.sample.values)

    @cached_property
    def quick_scores(self) -> Column[np.ndarray]:
        """Those with the least noise, for choices that no interval rests on."""
        if self.log.critic is None:
            return self.scores.by_action
        return action_scores(self.log, self.policy, self.subject.advantages)

    def _only_explores(self) -> bool:
        assert self.baseline is not None
        changed = abs(self.new - self.sample.columns[self.baseline]).sum(axis=1).mean() / 2
        return bool(self.subject.policy is not None and 0 < changed < _ALIKE)

    def _comparison(self, found: Findings) -> PolicyChanges:
        log, subject, sample = self.log, self.subject, self.sample
        logged, gains = sample.columns[log.logged.probabilities], None
        if subject.advantages is not None:
            usual = logged if self.baseline is None else sample.columns[self.baseline]
            leads = sample.columns[subject.advantages]
            gains = ((self.new - usual) * (leads - leads.mean(axis=1, keepdims=True))).sum(axis=1)
        rows = sample.values, sample.positions, logged.T, self.new.T, gains
        decisions = Decisions(sample.coding, log.head.action_labels, *rows)
        is_weighted = log.head.weights is not None
        contrast = segments.Contrast(
            self.policy, self.baseline, log.logged, log.state.values, is_weighted
        )
        if (parts := subject.leaves) is None:
            longest = log.data.total.longest
            is_staged = log.head.kind == "episodes" and longest <= len(STAGES)
            leaves = decisions.leaves(longest if is_staged else 1)
            if subject.policy is not None and len(leaves) > 1:
                leaves = segments.merged(
                    log, decisions, leaves, contrast, self.quick_scores, self.level
                )
            parts = segments.Segments.of(decisions, leaves)
        estimates = segments.segment_gains(
            log, parts, contrast, self.scores, subject.candidate, found.gain, self.level
        )
        places = parts.places(sample.values, sample.positions)
        rules = [
            replace(decisions.rule(conditions, np.flatnonzero(places == k)), gain=gain)
            for k, (conditions, gain) in enumerate(zip(parts.conditions, estimates, strict=True))
        ]
        return decisions.comparison(rules)

    def _with_spending(self, result: Judgement, usual: Findings | None) -> Judgement:
        log, question, subject = self.log, self.question, self.subject
        if self.spending is None:
            return result
        columns = self.sample.columns
        shift = ((self.new - columns[self.policy]) * columns[self.spending.expected]).sum(axis=1)
        spend = mean_spend(log, self.spending, subject.candidate, float(shift.mean()), self.level)
        result = replace(result, costs=question.costs, budget=question.budget, spend=spend)
        if subject.pricing is None:
            return result
        progress.info("Trying other budgets")
        own = None if question.budget is None else (question.budget, subject.found.gain)
        parts = subject.pricing, own, usual and usual.gain, spend, self.level
        return replace(result, curve=budget_curve(log, *parts))

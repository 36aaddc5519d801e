"""Learn and judge a policy over items, shown singly or in lists."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.core.intervals import Mean
from regretless.features.table.design import Design
from regretless.logs import Log
from regretless.logs.choices import Items
from regretless.models.items.reward import ItemWeights
from regretless.offline import targets
from regretless.offline.actions.items.choosing import Chooser, Plan, within_budget
from regretless.offline.actions.items.costs import with_costs
from regretless.offline.actions.items.judge import (
    FittedItems,
    ItemJudge,
    fit_items,
    items_of,
)
from regretless.offline.actions.items.space import ItemSpace, by_item
from regretless.offline.data.batch import Answers, Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.baseline import group_starts
from regretless.offline.judge.one_step import doubly_robust
from regretless.offline.judge.protocol import Candidate, Findings
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.question import BASELINE_STATES, Question
from regretless.offline.questions.rivals import difference
from regretless.offline.questions.robustness import robustness
from regretless.offline.questions.sample import Sample
from regretless.offline.questions.scores import Scores
from regretless.offline.questions.segments import Contrast, Segments, segment_gains
from regretless.offline.questions.shortfall import shortfall
from regretless.offline.questions.spending import curve_of
from regretless.offline.results import Improvement, Judgement, Setting, judgement_of
from regretless.offline.rules import Decisions, PolicyChanges
from regretless.policies.choices.charges import FREE
from regretless.policies.choices.lists import SlotChances
from regretless.policies.items import ItemPolicy

_SAMPLE = 300  # rows of each fold on which the final policy is set against the folds'
_CLEAR = 2.0  # standard errors by which a later slot must be better to get a better item
_POINTS = 4  # of the curve, besides the budget itself; each costs a search for every row
_NO_GAIN = (
    "No learned policy was estimated to beat the logged one. Keep the system that is running now."
)


class _Contender(NamedTuple):
    """A policy on the rows of a log."""

    chances: Column[SlotChances]
    candidate: Candidate  # has its probabilities of the groups

    @classmethod
    def of(cls, chances: Column[SlotChances], space: ItemSpace) -> "_Contender":
        return cls(chances, Candidate(Column(_of_groups, chances, space.described.groups)))


def prepare_items(question: Question, policy: Any, space: ItemSpace, log: Log) -> Log:
    """As `Question.prepare`, and with what `policy`, if any, says of each row."""
    log = with_costs(question, space, log)
    extras = dict(log.extras)
    for option, asked in (("policy", policy), ("baseline", question.baseline)):
        if asked is not None:
            chances = space.asked(asked, log, option)._asdict()
            extras |= {f"{option} {part}": array for part, array in chances.items()}
    if question.baseline is not None:
        extras[BASELINE_STATES] = targets.known_states(question.baseline, by_item(log))
    return replace(log, extras=extras)


def prepared_answers(policy: Any, space: ItemSpace, log: Log) -> Answers:
    """Of a log that `prepare_items` has asked."""
    chances = _given(log, "policy").of_groups(space.described.groups)
    return Answers(chances, targets.known_states(policy, by_item(log)))


def evaluate_items(
    log: PreparedLog, space: ItemSpace, question: Question, setting: Setting, notes: list[str]
) -> Judgement:
    """Judge the policy that `prepare_items` asked."""
    policy = _Contender.of(Column(_given, "policy"), space)
    return _judgement(log, space, _judge(log, space), policy, question, setting, notes, {})


def improve_items(
    log: PreparedLog,
    space: ItemSpace,
    exploration: float,
    question: Question,
    setting: Setting,
    notes: list[str],
) -> Improvement:
    """Act on the mean of the folds' models, and judge that by each fold's own policy."""
    if len(log.data.numbers) < 3 or log.options.outcome_model is not None:
        raise InputError(
            f"{setting.source}: a policy over items needs several independent rows or clusters, "
            "and takes no outcome_model"
        )
    judge, items, design = _judge(log, space), log.head.choices, log.state.design
    assert isinstance(items, Items)
    first = next(iter(judge.fits.values()))
    weights = ItemWeights.mean([fit.weights for fit in judge.fits.values()])
    final = log.pilot.run(_final_fit, weights, first, space, design)
    ranks = _ranks(final, log.data.total.rows, log.data.total.reward_mean)
    choose, plan = Chooser(design, log.logged, ranks), Plan.of(final, space, exploration)
    plans = {k: Plan.of(fit, space, exploration) for k, fit in judge.fits.items()}
    schedule: dict[float, dict[int, Plan]] = {}
    if question.budget is not None:
        parts = choose, space, plan, judge.fits, question.budget, _POINTS
        plan, schedule = log.pilot.run(within_budget, *parts)
        plans = schedule[question.budget]
    costs = space.costs(space.catalogue)
    disagreement, departure, lead, rows = log.pilot.sum(_compare, choose, plan, plans, costs)
    instability, lead = disagreement / (departure + 1e-12), lead * max(judge.slope.value, 0) / rows

    def contender(plans: dict[int, Plan]) -> _Contender:
        plain = _Contender.of(Column(choose.held_out, plans), space)
        return plain._replace(
            candidate=replace(plain.candidate, instability=instability, lead=lead)
        )

    policy = contender(plans)
    others = {k: policy if own is plans else contender(own) for k, own in schedule.items()}
    judgement = _judgement(log, space, judge, policy, question, setting, notes, others)
    if judgement.gain.value < 0 and question.baseline is None and question.budget is None:
        judgement = replace(judgement, notes=(_NO_GAIN, *judgement.notes))
    shipped = ItemPolicy(
        actions=tuple(space.catalogue.ids),
        vectors=final.items.vectors,
        biases=final.items.biases,
        groups=final.items.groups,
        probes=final.items.probes,
        roles=log.head.columns.roles,
        view=log.state.view,
        behaviour=log.logged.behaviour,
        floors=log.logged.floors,
        known=space.known,
        weights=weights,
        slots=items.slot_labels,
        ranks=ranks,
        exploration=plan.exploration,
        charges=plan.charges,
        item_charges=plan.charges(space.catalogue),
        provenance=log.provenance,
    )
    return Improvement(**vars(judgement), policy=shipped)


def _judge(log: PreparedLog, space: ItemSpace, outcome: str | None = None) -> ItemJudge:
    """Of the reward, or of another outcome."""
    assert isinstance(log.head.choices, Items)
    costs = space.costs(space.catalogue) * (outcome is None)
    rewards, slots = Column(_outcome, outcome), max(len(log.head.choices.slot_labels), 1)
    fits = log.pilot.run(fit_items, space, log.state.design, Column(_gross, rewards, costs), slots)
    data = log.data if outcome is None else log.data.changed(partial(_with_rewards, rewards))
    return ItemJudge(log, data, space, fits, costs)


def _judgement(
    log: PreparedLog,
    space: ItemSpace,
    judge: ItemJudge,
    policy: _Contender,
    question: Question,
    setting: Setting,
    notes: list[str],
    by_budget: dict[float, _Contender],
) -> Judgement:
    """`by_budget` has the policies for the curve, if there is a budget."""
    kind, against = question.against(by_item(log.head))
    baseline = None if kind == "logged" else _Contender.of(Column(_given, "baseline"), space)
    log.data.keep([policy.chances])
    found, usual = _findings(judge, policy, baseline)
    comparison = _comparison(log, judge, policy, baseline, found, setting.level)
    result = judgement_of(judge.by_groups, found, notes, setting, comparison, usual and usual.value)
    unled = policy._replace(candidate=replace(policy.candidate, lead=0.0))
    outcomes = {
        name: _findings(_judge(log, space, name), unled, baseline)[0].gain.estimate(setting.level)
        for name in log.head.outcomes
    }
    result = replace(
        result,
        against=against,
        against_kind=kind,
        outcomes=outcomes,
        costs=question.costs,
        budget=question.budget,
        needed=shortfall(result.gain, found.gain, setting),
    )
    if log.logged.is_estimated:
        sample = Sample.of(log, [])
        parts = log.data.total.rows, sample, sample.rewards
        result = replace(result, robustness=robustness(result.gain, found.gain.mean, *parts))
    if space.spend is not FREE:
        amounts = space.spend(space.catalogue), space.described.groups
        mean = Mean.of(*log.data.sum(_spend_sums, policy.chances, *amounts))
        # The final policy is priced on a sample, whose luck counts once more.
        spend = replace(mean, extra_variance=mean.standard_error**2).estimate(setting.level)
        result = replace(result, spend=spend)
    if by_budget:
        gains = {
            budget: found.gain if own is policy else _findings(judge, own, baseline)[0].gain
            for budget, own in by_budget.items()
        }
        result = replace(result, curve=curve_of(gains, setting.level))
    return result


def _findings(
    judge: ItemJudge, policy: _Contender, baseline: _Contender | None
) -> tuple[Findings, Findings | None]:
    """The policy's, with its gain over the baseline; and the baseline's own."""
    found, *usual = (
        judge.judge(each.candidate, each.chances) for each in filter(None, (policy, baseline))
    )
    if not usual:
        return found, None
    reasons = (*found.notes, *(f"Of the baseline: {note}" for note in usual[0].notes))
    return found._replace(gain=difference(found.gain, usual[0].gain), notes=reasons), usual[0]


def _comparison(
    log: PreparedLog,
    judge: ItemJudge,
    policy: _Contender,
    baseline: _Contender | None,
    found: Findings,
    level: float,
) -> PolicyChanges:
    """The policy's groups in each segment of the log, and its gain there."""
    groups, logged = policy.candidate.probabilities, log.logged
    sample = Sample.of(log, [groups, logged.probabilities])
    shares = sample.columns[logged.probabilities].T, sample.columns[groups].T
    rows = sample.values, sample.positions
    decisions = Decisions(sample.coding, log.head.action_labels, *rows, *shares, None)
    parts = Segments.of(decisions, decisions.leaves())
    # The segments' gains are Σ π Γ less what was observed, so the rest is taken off that.
    scores = Scores.of(Column(_outcome, None), judge.typical, logged)
    contenders = [
        (each.candidate.probabilities, judge.leads(each.chances, each.candidate.probabilities))
        for each in filter(None, (policy, baseline))
    ]
    rest = Column(_rest, judge.typical, logged, judge.slope.value, *contenders)
    contrast = Contrast(groups, None, logged, log.state.values, log.head.weights is not None)
    whole = found.gain
    if len(parts.conditions) > 1:  # all segments share the error of λ
        shared = 2 * judge.slope.standard_error * abs(log.data.sum(_total, contenders[0][1]))
        whole = whole.widened(*[shared / log.data.total.starts] * 2)
    gains = segment_gains(
        log, parts, contrast, replace(scores, observed=rest), policy.candidate, whole, level
    )
    owners = parts.places(*rows)
    rules = [
        decisions.rule(path, np.flatnonzero(owners == k)) for k, path in enumerate(parts.conditions)
    ]
    return decisions.comparison(
        [replace(r, gain=gain) for r, gain in zip(rules, gains, strict=True)]
    )


def _rest(
    batch: Batch,
    typical: Column[np.ndarray],
    logged: LoggedPolicy,
    slope: float,
    policy: tuple[Column[np.ndarray], Column[np.ndarray]],
    baseline: tuple[Column[np.ndarray], Column[np.ndarray]] | None = None,
) -> np.ndarray:
    """What the baseline earns in each row, less the policy's lead within the groups."""
    usual = batch.steps.rewards
    if baseline is not None:
        groups, residuals = batch[baseline[0]], usual - batch.steps.taken(batch[typical])
        usual = doubly_robust(groups, batch[typical], logged.ratios(batch, groups), residuals)
        usual += [slope, 1] @ batch[baseline[1]]
    return usual - [slope, 1] @ batch[policy[1]]


def _ranks(fit: FittedItems, rows: int, mean: float) -> np.ndarray:
    """Slots get their items in order, unless a later one is clearly the better place."""
    effects, rate = fit.weights.positions, (mean - fit.link.origin) / fit.link.scale
    information = rows / len(effects) * (rate * (1 - rate) if fit.link.is_binary else 1.0)
    step = _CLEAR * (2 / max(information, 1e-9)) ** 0.5
    return np.argsort(step * np.arange(len(effects)) - effects, kind="stable").argsort()


def _final_fit(
    pilot: Folds, weights: ItemWeights, like: FittedItems, space: ItemSpace, design: Column[Design]
) -> FittedItems:
    return FittedItems.of(weights, like.link, space, pilot.shards[0][design])


def _compare(
    batch: Batch, choose: Chooser, final: Plan, plans: dict[int, Plan], costs: np.ndarray
) -> tuple[float, float, float, int]:
    """As for a `Proposal`: the folds' disagreement, their departure from the log, and the lead."""
    rows, fit = slice(_SAMPLE), final.fit
    usual, slots = batch[choose.logged.probabilities][rows], items_of(batch).slots[rows]
    queries, policies, values = fit.weights.queries(batch[choose.design][rows]), [], []
    for plan in (final, *plans.values()):
        chances = choose(batch, plan, rows)
        policies.append(chances.of_groups(fit.items.groups))
        rewards = [fit.of_items(queries, slots, items) - costs[items] for items in chances.items.T]
        values.append((chances.chances.T * rewards).sum())
    folds, inverse = np.array(policies[1:]), 1 / usual.clip(1e-6)
    # The folds share most of their rows, and fits on fresh logs would switch about twice as often.
    disagreement = (len(plans) - 1) ** 0.5 * (folds.var(axis=0, ddof=1) * inverse).sum()
    departure = (((folds - usual) ** 2).mean(axis=0) * inverse).sum()
    return disagreement, departure, values[0] - np.mean(values[1:]), len(usual)


def _given(rows: Batch | Log, option: str) -> SlotChances:
    return SlotChances(*(rows.extras[f"{option} {part}"] for part in SlotChances._fields))


def _of_groups(batch: Batch, chances: Column[SlotChances], groups: np.ndarray) -> np.ndarray:
    return batch[chances].of_groups(groups).clip(0)


def _outcome(batch: Batch, name: str | None) -> np.ndarray:
    return batch.steps.rewards if name is None else batch.outcomes[name]


def _with_rewards(rewards: Column[np.ndarray], batch: Batch) -> Batch:
    return replace(batch, steps=replace(batch.steps, rewards=batch[rewards]))


def _total(batch: Batch, leads: Column[np.ndarray]) -> float:
    return batch.steps.start @ batch[leads][0]


def _gross(batch: Batch, rewards: Column[np.ndarray], costs: np.ndarray) -> np.ndarray:
    return batch[rewards] + costs[items_of(batch).shown]


def _spend_sums(
    batch: Batch, policy: Column[SlotChances], spend: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    spent = batch.steps.start * batch[policy].mean(spend, groups)
    return batch.steps.by_group(spent), group_starts(batch)

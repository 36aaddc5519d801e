"""Learn and judge a policy over items, shown singly or in lists."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.logs import Log
from regretless.logs.choices import Items, Offers
from regretless.logs.choices.offers import places
from regretless.models.items.reward import ItemWeights
from regretless.offline import targets
from regretless.offline.actions.items.judge import FittedItems, ItemJudge, fit_items, items_of
from regretless.offline.actions.items.space import ItemSpace, by_item
from regretless.offline.data.batch import Answers, Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.one_step import doubly_robust
from regretless.offline.judge.protocol import Candidate, Findings
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.question import BASELINE_STATES, Question
from regretless.offline.questions.rivals import difference
from regretless.offline.questions.sample import Sample
from regretless.offline.questions.scores import Scores
from regretless.offline.questions.segments import Contrast, Segments, segment_gains
from regretless.offline.questions.shortfall import shortfall
from regretless.offline.results import Improvement, Judgement, Setting, judgement_of
from regretless.offline.rules import Decisions, PolicyChanges
from regretless.policies.choices.lists import Lists, SlotChances, tried_groups
from regretless.policies.items import ItemPolicy
from regretless.tables.names import matching
from regretless.tables.wording import shown

_SAMPLE = 300  # rows of each fold on which the final policy is set against the folds'
_CLEAR = 2.0  # standard errors by which a later slot must be better to get a better item
_COST = "\0cost"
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
    if question.budget is not None or question.spend is not question.costs:
        raise InputError(
            "a policy over items takes no budget or spend; give costs, which come off the reward, "
            "and raise them until it spends little enough"
        )
    if question.costs is not None:
        table, name = log.table, question.costs
        if not isinstance(name, str) or not matching(name, table.columns):
            table, name = table.with_columns(_incurred(question, log).alias(_COST)), _COST
        charged = Question(costs=name, spend=name).prepare(space, replace(log, table=table))
        log = replace(charged, table=log.table)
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
    return _judgement(log, space, _judge(log, space), policy, question, setting, notes)


def improve_items(
    log: PreparedLog,
    space: ItemSpace,
    exploration: float,
    question: Question,
    setting: Setting,
    notes: list[str],
) -> Improvement:
    """Act on the mean of the folds' models, and judge that by each fold's own policy."""
    if len(log.data.numbers) < 2 or log.options.outcome_model is not None:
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
    choose = _Chooser(design, log.logged, ranks, exploration)
    policy = _Contender.of(Column(_held_out, choose, judge.fits), space)
    disagreement, departure, lead, rows = log.pilot.sum(_compare, choose, final, judge.fits)
    lead *= max(judge.slope.value, 0.0) / rows
    candidate = replace(policy.candidate, instability=disagreement / (departure + 1e-12), lead=lead)
    policy = policy._replace(candidate=candidate)
    judgement = _judgement(log, space, judge, policy, question, setting, notes)
    if judgement.gain.value < 0 and question.baseline is None:
        judgement = replace(judgement, notes=(_NO_GAIN, *judgement.notes))
    scored, logged = final.items, log.logged
    shipped = ItemPolicy(
        *(tuple(items.catalogue.ids), scored.vectors, scored.biases, scored.groups, scored.probes),
        *(log.head.columns.roles, log.state.view, logged.behaviour, logged.floors, space.known),
        *(weights, items.slot_labels, ranks, exploration, log.provenance),
    )
    return Improvement(**vars(judgement), policy=shipped)


@dataclass(frozen=True, eq=False)
class _Chooser:
    """All that a policy needs besides its fit."""

    design: Column[Design]
    logged: LoggedPolicy
    ranks: np.ndarray
    exploration: float

    def __call__(self, batch: Batch, fit: FittedItems, rows: slice) -> SlotChances:
        items, queries = items_of(batch), fit.weights.queries(batch[self.design][rows])
        offers: Offers | None = items.offers and items.offers.take(rows)
        tried = tried_groups(batch[self.logged.probabilities][rows], self.logged.floors)
        lists = Lists.of(fit.items, queries, tried, offers, self.ranks, self.exploration)
        return lists.chances(items.slots[rows])


def _judge(log: PreparedLog, space: ItemSpace, outcome: str | None = None) -> ItemJudge:
    """Of the reward, or of another outcome."""
    assert isinstance(log.head.choices, Items)
    rewards, slots = Column(_outcome, outcome), max(len(log.head.choices.slot_labels), 1)
    fits = log.pilot.run(fit_items, space, log.state.design, rewards, slots)
    data = log.data if outcome is None else log.data.changed(partial(_with_rewards, rewards))
    return ItemJudge(log, data, fits)


def _judgement(
    log: PreparedLog,
    space: ItemSpace,
    judge: ItemJudge,
    policy: _Contender,
    question: Question,
    setting: Setting,
    notes: list[str],
) -> Judgement:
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
    needed = shortfall(result.gain, found.gain, setting)
    asked = {"against": against, "against_kind": kind, "costs": question.costs}
    return replace(result, outcomes=outcomes, needed=needed, **asked)  # type: ignore[arg-type]


def _findings(
    judge: ItemJudge, policy: _Contender, baseline: _Contender | None
) -> tuple[Findings, Findings | None]:
    """The policy's, with its gain over the baseline; and the baseline's own."""
    found, *usual = (
        judge.judge(each.candidate, judge.leads(each.chances, each.candidate.probabilities))
        for each in filter(None, (policy, baseline))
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
        usual += slope * batch[baseline[1]]
    return usual - slope * batch[policy[1]]


def _incurred(question: Question, log: Log) -> pl.Series:
    """Each row's cost, from a dict by item or from a column of the items."""
    items, costs = log.choices, question.costs
    assert isinstance(items, Items) and costs is not None
    catalogue = items.catalogue
    if isinstance(costs, str):
        found = matching(costs, catalogue.features.columns)
        if (
            not found
            or catalogue.features[found[0]].dtype == pl.String
            or catalogue.features[found[0]].has_nulls()
        ):
            raise InputError(
                f"costs is {costs!r}; name a column of the log, or one of the items that has a "
                "number in every row"
            )
        return catalogue.features[found[0]].gather(items.shown)
    named, each = (
        places(pl.Series([*map(str, costs)], dtype=pl.String), catalogue.ids),
        np.zeros(len(catalogue)),
    )
    for (item, cost), place in zip(costs.items(), named, strict=True):
        if place < 0 or isinstance(cost, str):
            raise InputError(
                f"costs has {shown(item)}: {cost!r}; give each of the log's items a number"
            )
        each[place] = cost
    return pl.Series(each[items.shown])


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
    batch: Batch, choose: _Chooser, final: FittedItems, fits: dict[int, FittedItems]
) -> tuple[float, float, float, int]:
    """As for a `Proposal`: the folds' disagreement, their departure from the log, and the lead."""
    rows = slice(_SAMPLE)
    usual, slots = batch[choose.logged.probabilities][rows], items_of(batch).slots[rows]
    queries, policies, values = final.weights.queries(batch[choose.design][rows]), [], []
    for fit in (final, *fits.values()):
        chances = choose(batch, fit, rows)
        policies.append(chances.of_groups(fit.items.groups))
        picks = zip(chances.items.T, chances.chances.T, strict=True)
        values.append(sum(share @ final.of_items(queries, slots, items) for items, share in picks))
    folds, inverse = np.array(policies[1:]), 1 / usual.clip(1e-6)
    # The folds share most of their rows, and fits on fresh logs would switch about twice as often.
    disagreement = (len(fits) - 1) ** 0.5 * (folds.var(axis=0, ddof=1) * inverse).sum()
    departure = (((folds - usual) ** 2).mean(axis=0) * inverse).sum()
    return disagreement, departure, values[0] - np.mean(values[1:]), len(usual)


def _held_out(batch: Batch, choose: _Chooser, fits: dict[int, FittedItems]) -> SlotChances:
    return choose(batch, fits[batch.fold], slice(None))


def _given(rows: Batch | Log, option: str) -> SlotChances:
    return SlotChances(*(rows.extras[f"{option} {part}"] for part in SlotChances._fields))


def _of_groups(batch: Batch, chances: Column[SlotChances], groups: np.ndarray) -> np.ndarray:
    return batch[chances].of_groups(groups).clip(0)


def _outcome(batch: Batch, name: str | None) -> np.ndarray:
    return batch.steps.rewards if name is None else batch.outcomes[name]


def _with_rewards(rewards: Column[np.ndarray], batch: Batch) -> Batch:
    return replace(batch, steps=replace(batch.steps, rewards=batch[rewards]))


def _total(batch: Batch, terms: Column[np.ndarray]) -> float:
    return batch.steps.start @ batch[terms]

"""The main job: what is a policy worth, and which would be better?"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.logs import Label, Log, LogFiles
from regretless.logs.choices import Items
from regretless.logs.choices.amounts import refuse_vectors
from regretless.models.flexible import cloned
from regretless.offline import targets
from regretless.offline.actions import grouped
from regretless.offline.actions.amounts.response import with_response
from regretless.offline.actions.items.job import (
    evaluate_items,
    improve_items,
    prepare_items,
    prepared_answers,
)
from regretless.offline.actions.items.space import ItemSpace
from regretless.offline.audit.checks import audit
from regretless.offline.audit.dropouts import with_unknowns_weighted
from regretless.offline.audit.repeats import check_files
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.dealing import MOST_ACTIONS
from regretless.offline.data.folds import Folds
from regretless.offline.data.opening import open_log
from regretless.offline.data.sharding import Request
from regretless.offline.features import named_columns
from regretless.offline.improvement import JudgedPolicy, learn_policy, logged_again, within_budget
from regretless.offline.judge.baseline import ObservedJudge
from regretless.offline.judge.history import critic_features
from regretless.offline.judge.protocol import Candidate, Judge, no_findings
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.prepared import ModelOptions, PreparedLog
from regretless.offline.questions.answers import Subject, answer
from regretless.offline.questions.question import BASELINE_STATES, Question
from regretless.offline.questions.rivals import always
from regretless.offline.questions.spending import pricing_of, spending_of
from regretless.offline.results import Costs, Evaluation, Improvement, Setting, judgement_of
from regretless.offline.rules import PolicyChanges
from regretless.offline.simplifying import check_depth, simplified, with_spellings
from regretless.parallel.threads import serial_blas, using_workers
from regretless.policies.provenance import LoggedRows, Provenance
from regretless.tables.forks import check_polars

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

MOST_STATE_COLUMNS = 1_000
_FEWEST_FOLDS = 3  # with two rows, each fold's model has seen only one action

_TOO_FEW = (
    "Too few episodes are left to judge a policy on. Log more, or give one long run without an "
    "episode column."
)
_ALL_LEARNED = (
    "The policy was learned on this log, so no row of it can judge the policy. Its verdict is the "
    "one that `improve` gave; for another, evaluate it on a later log."
)
_BASELINE_LEARNED = (
    "the baseline policy was learned on this log, so no row of it can judge that policy; give a "
    "later log, or another baseline"
)

progress = logging.getLogger("regretless")


def evaluate(
    log: Log | LogFiles,
    *,
    policy: Any = None,
    baseline: Any = None,
    costs: Costs | None = None,
    spend: Costs | None = None,
    discount: float = 0.99,
    level: float = 0.95,
    features: Any = None,
    outcome_model: Any = None,
    behaviour_model: Any = None,
    seed: int = 0,
    workers: int | None = None,
    client: "Client | None" = None,
) -> Evaluation:
    """The value of the logged policy, or of `policy`, with its interval.

    `policy` is any `Policy`, a trained bandit, or a function of the log's table. That returns rows
    × actions in the order of `log.action_labels`, or a table with a column for each action, or one
    action for each row. It may also be an action's label, which is then always taken, or the name
    of a column of the log that holds a rule's choices. The other options are as for `improve`.
    """
    options = ModelOptions(features, outcome_model, behaviour_model, seed)
    question = Question.of(baseline, costs, None, spend)
    if policy is None:
        if baseline is not None or spend is not None:
            raise InputError("baseline and spend apply to a policy; give one, or leave them out")
        check = partial(_check_columns, int(isinstance(costs, Mapping)))
        prepare = partial(question.prepare, options.space)
        if costs is not None and isinstance(getattr(log, "choices", None), Items):
            space, log = grouped(log, None)
            assert isinstance(space, ItemSpace)
            prepare = partial(prepare_items, question, None, space)
        request = Request(discount, seed, check, compares=False, prepare=prepare)
        return _run(_evaluate_logged, log, request, level, options, workers, client)
    space, log = grouped(log, policy, costs, spend)
    options, policy = replace(options, space=space), space.as_policy(policy)
    question = replace(question, baseline=space.as_policy(baseline))
    ask, prepare = partial(space.answers, policy), partial(question.prepare, space)
    if isinstance(space, ItemSpace):
        ask = partial(prepared_answers, policy, space)
        prepare = partial(prepare_items, question, policy, space)
    request = Request(discount, seed, partial(_check_columns, 1), ask, prepare=prepare)
    name = policy if targets.is_name(policy) else None
    job = partial(_evaluate_policy, targets.provenance(policy), name, question.for_job())
    return _run(job, log, request, level, options, workers, client)


def improve(
    log: Log | LogFiles,
    *,
    discount: float = 0.99,
    level: float = 0.95,
    exploration: float = 0.01,
    baseline: Any = None,
    costs: Costs | None = None,
    budget: float | None = None,
    spend: Costs | None = None,
    depth: int | None = None,
    features: Any = None,
    outcome_model: Any = None,
    behaviour_model: Any = None,
    seed: int = 0,
    workers: int | None = None,
    client: "Client | None" = None,
) -> Improvement:
    """Learn a policy from a log, and judge it against the logged policy or another baseline.

    exploration: the share of decisions spread over all actions, so that the next log can teach too.
    baseline: what the gain is over, in any form that `evaluate` takes as its `policy`.
    costs: taken off the reward. A dict from actions to numbers, or to the columns that hold them;
        or the name of the column that has what each logged decision cost.
    budget: the most that a decision may spend on average.
    spend: what counts toward the budget, in the forms of `costs`; by default the costs.
    depth: from 1 to 4. The policy is then a tree of at most so many levels, and is judged as that.
    features: replaces the automatic ones: a function from a Polars frame of states to a matrix, or
        a scikit-learn transformer.
    outcome_model: a scikit-learn regressor that joins the models of a one-step reward.
    behaviour_model: a scikit-learn classifier that estimates the propensities, if the log has none.
    seed: deals the episodes into folds.
    workers: the most threads to use; by default one for each core.
    client: a Dask client. The work then runs on its cluster, and gives the same result.
    """
    space, log = grouped(log, None, costs, spend)
    question = Question.of(space.as_policy(baseline), costs, budget, spend)
    exploration = check_fraction("exploration", exploration)
    job = partial(_improve, exploration, check_depth(depth, space), question.for_job())
    options = ModelOptions(features, outcome_model, behaviour_model, seed, space)
    prepare = partial(question.prepare, space)
    if isinstance(space, ItemSpace):
        prepare = partial(prepare_items, question, None, space)
    request = Request(discount, seed, partial(_check_columns, 2), prepare=prepare)
    return with_spellings(_run(job, log, request, level, options, workers, client), log)


@serial_blas()
def _run(
    job: Callable[[Folds, Log, Setting, ModelOptions], Result],
    log: Log | LogFiles,
    request: Request,
    level: float,
    options: ModelOptions,
    workers: int | None,
    client: "Client | None",
) -> Result:
    if not isinstance(log, Log | LogFiles):
        raise InputError(f"log is a {type(log).__name__}; pass it through read_log first")
    check_polars()
    discount = check_fraction("discount", request.discount)
    seed, checks = check_count("seed", request.seed), partial(audit, compares=request.compares)
    request = replace(request, discount=discount, seed=seed, audit=checks)
    level = check_fraction("level", level, zero=False, one=False)
    for name, method in (("outcome_model", "predict"), ("behaviour_model", "predict_proba")):
        if (estimator := getattr(options, name)) is not None:
            cloned(estimator, name, method)
    if isinstance(log, LogFiles):
        check_files(log)
    with using_workers(workers, client):
        head, data = with_unknowns_weighted(*open_log(log, request, client), seed)
        setting = replace(_setting(head, data, discount, level), actions=options.space.kind)
        if len(data) == len(data.numbers):  # a small log is worked on in one place
            return data.run(job, head, setting, options)
        return job(data, head, setting, options)


def _setting(head: Log, data: Folds, discount: float, level: float) -> Setting:
    total = data.total
    if discount == 1 and not total.ended:
        raise InputError(
            f"{head.source}: no episode ends, so a discount of 1 sums rewards for ever; "
            "give a discount below 1"
        )
    episodes = 1 if head.kind == "run" else total.episodes
    counts = total.rows, episodes, episodes - total.ended
    found = bool(head.options.minimize), head.audit
    setting = Setting(head.source, head.kind, *counts, head.columns, discount, level, *found)
    limits = setting.in_units(Estimate(0.0, *total.value_range))
    return replace(setting, limits=(limits.low, limits.high))


def _evaluate_logged(data: Folds, head: Log, setting: Setting, options: ModelOptions) -> Evaluation:
    judge = _baseline_judge(data, head, options)
    estimate = setting.in_units(judge.baseline.estimate(setting.level))
    return Evaluation(**vars(estimate), setting=setting, notes=judge.notes)


def _baseline_judge(data: Folds, head: Log, options: ModelOptions) -> Judge:
    """One that needs no model of the logged policy, and so can value only that."""
    if not data.total.has_tail or len(data.numbers) < 2:
        return ObservedJudge(data)
    progress.info("Building features")
    pilot, states = data.pilot(), named_columns(head.states.columns)
    features = pilot.run(critic_features, states, None, options.features, options.seed)
    pilot.keep([*features.worth_keeping, features.design])
    if pilot is not data:
        data.keep(features.worth_keeping)
    return SequentialJudge(data, pilot, features, None, head.kind == "run")


def _evaluate_policy(
    provenance: Provenance | None,
    name: Label | None,
    question: Question,
    data: Folds,
    head: Log,
    setting: Setting,
    options: ModelOptions,
) -> Evaluation:
    """`name` is the policy, if it was given as an action or a column."""
    data, notes = _new_to_baseline(data, head, question)
    fresh = _new_to(provenance, Column(_asked_rows, head.action_labels), data)
    if fresh is not data:
        share = fresh.total.rows / setting.rows if fresh.numbers else 0
        notes.append(f"The policy was learned on part of this log, so {share:.0%} of it judged.")
    if len(fresh.numbers) < 2 or not fresh.total.starts:
        comparison = PolicyChanges.overall(
            head.action_labels, *data.sum(_action_counts, Column(_asked))
        )
        judge = _baseline_judge(data, head, options)
        found = no_findings(judge.baseline, _TOO_FEW if fresh is data else _ALL_LEARNED)
        judgement = judgement_of(judge, found, [], setting, comparison)
    elif isinstance(options.space, ItemSpace):
        log = PreparedLog(fresh, head, options, learns=False)
        judgement = evaluate_items(log, options.space, question, setting, notes + log.notes)
    else:
        log, policy = PreparedLog(fresh, head, options, learns=False), Column(_asked)
        if name is not None and (action := targets.action_place(name, head)) >= 0:
            policy = always(log, action)
        subject = Subject(Candidate(policy), log.judge.judge(Candidate(policy)))
        judgement = answer(log, question, setting, subject, notes + log.notes)
        judgement = with_response(judgement, log, subject)
    return Evaluation(
        **vars(judgement.value),
        setting=judgement.setting,
        notes=judgement.notes,
        judgement=judgement,
    )


def _improve(
    exploration: float,
    depth: int | None,
    question: Question,
    data: Folds,
    head: Log,
    setting: Setting,
    options: ModelOptions,
) -> Improvement:
    data, notes = _new_to_baseline(data, head, question)
    log = PreparedLog(data, head, options, learns=True)
    if isinstance(options.space, ItemSpace):
        return improve_items(log, options.space, exploration, question, setting, notes + log.notes)
    if len(log.data.numbers) < _FEWEST_FOLDS:
        if depth is not None:
            raise InputError(f"{setting.source}: no tree can be learned. {_TOO_FEW}")
        return _keep_logged(log, data, exploration, question, setting)
    learned, pricing = learn_policy(log, exploration, setting.level), None
    if (spending := spending_of(log, question)) is not None:
        pricing = pricing_of(log, learned.tilts, spending)
        if question.budget is not None:
            learned = within_budget(log, learned, pricing, question.budget)
    policy = learned.policy(log, question.baseline_action(head))
    candidate, advantages = learned.proposal.candidate, learned.advantages(log)
    subject = Subject(candidate, learned.found, policy, advantages, pricing)
    if depth is not None:
        tree, given_up = simplified(log, question, subject, depth, exploration, setting.level)
        judgement = answer(log, question, setting, tree, notes + log.notes)
        assert tree.policy is not None
        return Improvement(**vars(judgement), policy=tree.policy, given_up=given_up)
    judgement = answer(log, question, setting, subject, notes + log.notes + learned.notes)
    judgement = with_response(judgement, log, subject)
    return Improvement(
        **vars(judgement), policy=options.space.policy(policy), kept_logged=learned.kept_logged
    )


def _keep_logged(
    log: PreparedLog, data: Folds, exploration: float, question: Question, setting: Setting
) -> Improvement:
    """For a log that is too small to learn from."""
    if question.budget is not None or question.baseline is not None:
        raise InputError(f"{setting.source}: no budget or baseline can be applied. {_TOO_FEW}")
    judge = ObservedJudge(data)
    found = no_findings(judge.baseline, f"{_TOO_FEW} Until then, the policy is the logged one.")
    learned = JudgedPolicy(logged_again(log, exploration), found, {}, kept_logged=True)
    counts = log.data.sum(_action_counts, learned.proposal.candidate.probabilities)
    comparison = PolicyChanges.overall(log.head.action_labels, *counts)
    judgement = judgement_of(judge, found, log.notes, setting, comparison)
    policy = log.options.space.policy(learned.policy(log))
    return Improvement(**vars(judgement), policy=policy, kept_logged=True)


def _new_to(provenance: Provenance | None, rows: Column[LoggedRows], data: Folds) -> Folds:
    """The units that a policy was not learned on; `data` itself, if that is all of them."""
    if provenance and provenance.overlaps(data.sum(_evidence, provenance, rows)):
        return data.changed(partial(_fresh_units, provenance, rows))
    return data


def _new_to_baseline(data: Folds, head: Log, question: Question) -> tuple[Folds, list[str]]:
    """The rows that a baseline policy learned from would flatter it, so they are set aside."""
    fresh = _new_to(question.provenance, Column(_baseline_rows, head.action_labels), data)
    if fresh is data:
        return data, []
    if len(fresh.numbers) < 2 or not fresh.total.starts:
        raise InputError(f"{head.source}: {_BASELINE_LEARNED}")
    share = fresh.total.rows / data.total.rows
    return fresh, [f"The baseline was learned on part of this log, so {share:.0%} of it was used."]


def _baseline_rows(batch: Batch, labels: tuple) -> LoggedRows:
    return batch.logged_rows(batch.extras[BASELINE_STATES], labels)


def _asked(batch: Batch) -> np.ndarray:
    assert batch.answers is not None
    return batch.answers.probabilities


def _asked_rows(batch: Batch, labels: tuple) -> LoggedRows:
    assert batch.answers is not None
    return batch.logged_rows(batch.answers.states, labels)


def _action_counts(batch: Batch, policy: Column[np.ndarray]) -> list[np.ndarray]:
    asked = batch[policy].sum(axis=0)
    return [np.bincount(batch.steps.actions, minlength=len(asked)), asked]


def _evidence(batch: Batch, provenance: Provenance, rows: Column[LoggedRows]) -> np.ndarray:
    return provenance.evidence(batch[rows])


def _fresh_units(provenance: Provenance, rows: Column[LoggedRows], batch: Batch) -> Batch:
    return batch.take(np.flatnonzero(provenance.fresh_units(batch[rows])))


def _check_columns(least: int, log: Log) -> None:
    """The job needs `least` different actions."""
    count, width = len(log.action_labels), len(log.columns.state)
    if width > MOST_STATE_COLUMNS:
        raise InputError(
            f"{log.source} has {width:,} state columns, and the limit is "
            f"{MOST_STATE_COLUMNS:,}; name fewer with the state option"
        )
    if not least:
        return
    if log.actions is None:
        refuse_vectors(log.table, log.source)
        raise InputError(
            f"{log.source} has no column 'action'; name the column of decisions with the action "
            f"option. Its columns are {', '.join(log.table.columns[:20])}"
        )
    place = f"{log.source}, column {log.columns.roles['action']!r}"
    if count < least:
        raise InputError(
            f"{place}: every row has the single action {log.action_labels[0]!r}, so there is "
            "nothing to compare it with; log at least two actions"
        )
    if count > MOST_ACTIONS:
        raise InputError(
            f"{place} has {count:,} different actions, and the limit is {MOST_ACTIONS:,}; "
            "group them, give their features as items, or say that they are continuous"
        )

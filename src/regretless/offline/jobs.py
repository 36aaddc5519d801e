"""The main job: what is a policy worth, and which would be better?"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.logs import Log, LogFiles
from regretless.offline import targets
from regretless.offline.data.dealing import FOLDS, LEARNING_FOLDS, MOST_ACTIONS
from regretless.offline.data.folds import Folds
from regretless.offline.data.portions import TARGET, Request
from regretless.offline.dealt import Dealt
from regretless.offline.judging import Candidate, Judge
from regretless.offline.memory import Hindsight, hindsight
from regretless.offline.policy import Policy
from regretless.offline.provenance import Provenance
from regretless.offline.results import Evaluation, Improvement, Setting
from regretless.offline.trial import Trial, sample_of
from regretless.parallel.shards import lazy
from regretless.parallel.threads import serial_blas, using_workers

MOST_STATE_COLUMNS = 1_000
MOST_GRAM_ENTRIES = 10**9  # state columns² × actions
_FEWEST_FOR_DRAFT = 100  # episodes
_ALIKE = 0.6  # below this correlation a draft removes too little noise to pay for its critics

progress = logging.getLogger("regretless")


def evaluate(
    log: Log | LogFiles,
    *,
    policy: Any = None,
    discount: float = 0.99,
    level: float = 0.95,
    features: Any = None,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> Evaluation:
    """The value of the logged policy, or of `policy`, with its interval.

    `policy` comes from `improve` or `load`, or is a function of the log's table. That returns rows
    × actions in the order of `log.action_labels`, or a table with a column for each action, or one
    action for each row. The other options are as for `improve`.
    """
    if policy is None:
        if isinstance(log, Log) and log.terminated.sum() == log.episodes:
            log = replace(log, states=pl.DataFrame(height=len(log)))  # returns alone will do
        request = Request(discount, seed, partial(_check_columns, 0))
        with using_workers(workers, client):
            return _run(partial(_evaluate_logged, features, seed), log, request, level, client)
    ask = partial(targets.probabilities, policy)
    request = Request(discount, seed, partial(_check_columns, 1), ask)
    job = partial(_evaluate_policy, targets.provenance(policy), features, seed)
    with using_workers(workers, client):
        return _run(job, log, request, level, client)


def improve(
    log: Log | LogFiles,
    *,
    discount: float = 0.99,
    level: float = 0.95,
    exploration: float = 0.01,
    features: Any = None,
    seed: int = 0,
    workers: int | None = None,
    client: Any = None,
) -> Improvement:
    """Learn a policy on three fifths of the episodes, and judge it on the others.

    `exploration` is the share of decisions left to the logged policy, so that the new policy's own
    log can be learned from. `features` replaces the automatic ones: a function from a Polars frame
    of states to a matrix, or a scikit-learn transformer. `seed` deals the episodes. With a Dask
    `client` the work runs on its cluster, and gives the same result. Here it uses at most `workers`
    threads.
    """
    job = partial(_improve, check_fraction("exploration", exploration), features, seed)
    with using_workers(workers, client):
        return _run(job, log, Request(discount, seed, partial(_check_columns, 2)), level, client)


@serial_blas()
def _run(job: Callable[..., Any], log: Any, request: Request, level: float, client: Any) -> Any:
    if not isinstance(log, Log | LogFiles):
        raise InputError(f"log is a {type(log).__name__}; pass it through read_log first")
    discount = check_fraction("discount", request.discount)
    request = replace(request, discount=discount, seed=check_count("seed", request.seed))
    level = check_fraction("level", level, zero=False, one=False)
    dealt, folds = Dealt.of(log, request, client)
    head, ended = dealt.head, folds.total("ended")
    if discount == 1 and not ended:
        raise InputError(
            f"{head.source}: no episode ends, so a discount of 1 sums rewards for ever; "
            "give a discount below 1"
        )
    episodes = 1 if head.kind == "run" else folds.total("units")
    counts = folds.total("rows"), episodes, episodes - ended
    setting = Setting(head.source, head.kind, *counts, head.columns, discount, level)
    return folds.run(job, dealt, setting) if dealt.is_small else job(folds, dealt, setting)


def _evaluate_logged(
    features: Any, seed: int, folds: Folds, log: Dealt, setting: Setting
) -> Evaluation:
    def choose(pilot: Folds) -> Hindsight:
        sample = sample_of(pilot, log.steps, range(FOLDS))
        return hindsight(sample, log.steps, features, np.random.default_rng(seed))

    critic = Hindsight(lazy(Design.constant, lazy(len, log.steps)), [])
    if folds.has_tail:
        progress.info("Building features")
        critic = folds.pilot.run(choose)
        folds.keep([log.steps, *critic.worth_keeping], in_pilot=[critic.design])
    count = len(log.head.action_labels)
    count = count if 0 < count <= MOST_ACTIONS else 1
    judge = Judge(folds, log.steps, critic, count, setting.kind == "run", setting.level)
    return Evaluation(**vars(judge.baseline()), setting=setting, notes=tuple(judge.notes))


def _evaluate_policy(
    provenance: Provenance | None,
    features: Any,
    seed: int,
    folds: Folds,
    log: Dealt,
    setting: Setting,
) -> Evaluation:
    fresh = provenance.fresh(folds, log.head.action_labels) if provenance else True
    trial = Trial(folds, log, setting, range(FOLDS), fresh, features, seed)
    ledger = trial.judge.ledger
    if learned := 1 - ledger.fresh_rows / setting.rows:
        trial.judge.notes.append(
            f"The policy was learned on {learned:.0%} of this log, so the rest judged it."
        )
    judgement = trial.compare(trial.candidate(TARGET, None, ledger.judging))
    return Evaluation(
        **vars(judgement.value), setting=setting, notes=judgement.notes, judgement=judgement
    )


def _improve(
    exploration: float, features: Any, seed: int, folds: Folds, log: Dealt, setting: Setting
) -> Improvement:
    known, labels = range(LEARNING_FOLDS), log.head.action_labels
    deal = None if log.is_small else log.deal
    provenance = folds.among(known).pilot.run(Provenance.of, deal, labels)
    fresh = lazy(LEARNING_FOLDS.__le__, log.steps.fold)
    trial = Trial(folds, log, setting, known, fresh, features, seed)
    learner, draft = trial.learner(exploration), None
    # The draft, from the first fold, is where a large log's learning starts.
    if folds.total("units") > _FEWEST_FOR_DRAFT or not log.is_small:
        draft = folds.among([0]).pilot.run(learner)
    lesson = learner(folds.among(known), None if log.is_small else draft)
    assert lesson.tilt is not None
    candidate, rival = trial.learned(lesson, known), draft and trial.learned(draft, range(1))
    is_alike = rival and _are_alike(folds.pilot, rival, candidate)
    judgement = trial.compare(candidate, rival if is_alike else None, lesson.tilt)
    allowed = setting.columns.roles.get("allowed")
    policy = Policy(labels, allowed, trial.seen.view, trial.behaviour, lesson.tilt, provenance)
    return Improvement(**vars(judgement), policy=policy)


def _are_alike(folds: Folds, one: Candidate, other: Candidate) -> bool:
    """Whether two policies depart from the logged one in the same rows."""
    shared, *own = folds.sum(lambda a, b: (a @ b, a @ a, b @ b), one.ratios - 1, other.ratios - 1)
    return bool(shared > _ALIKE * np.sqrt(np.prod(own)))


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
            "group them, or round an amount to a few levels"
        )
    if count * width**2 > MOST_GRAM_ENTRIES:
        raise InputError(
            f"{place}: {count:,} actions are too many for {width:,} state columns; "
            "group the actions, or name fewer columns with the state option"
        )

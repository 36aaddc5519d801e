"""The main job: what is a policy worth, and which would be better?"""

import logging
from typing import Any

import numpy as np

from regretless.errors import InputError, check_count, check_fraction
from regretless.features.design import Design
from regretless.logs import Log
from regretless.offline import targets
from regretless.offline.judging import Candidate, Judge
from regretless.offline.memory import Hindsight, hindsight
from regretless.offline.policy import Policy
from regretless.offline.provenance import Provenance
from regretless.offline.results import Evaluation, Improvement, Setting
from regretless.offline.steps import LEARNING_FOLDS, MOST_ACTIONS, Steps
from regretless.offline.trial import Trial
from regretless.threads import serial_blas

MOST_STATE_COLUMNS = 1_000
MOST_CHANCES = 10**9  # rows × actions, and state columns² × actions
_FEWEST_FOR_DRAFT = 100  # episodes
_ALIKE = 0.6  # below this correlation a draft removes too little noise to pay for its critics

progress = logging.getLogger("regretless")


@serial_blas()
def evaluate(
    log: Log,
    *,
    policy: Any = None,
    discount: float = 0.99,
    level: float = 0.95,
    features: Any = None,
    seed: int = 0,
) -> Evaluation:
    """The value of the logged policy, or of `policy`, with its interval.

    `policy` comes from `improve` or `load`, or is a function of the log's table. That returns rows
    × actions in the order of `log.action_labels`, or a table with a column for each action, or one
    action for each row. `features` is as for `improve`.
    """
    setting, rng = _check(log, discount, level, seed)
    if policy is None:
        steps = Steps.of(log, setting.discount, rng)
        critic = Hindsight(Design.constant(len(steps)))
        if steps.has_tail:
            progress.info("Building features")
            critic = hindsight(log.states, steps, slice(None), features, rng)
        judge = Judge(steps, critic, int(steps.actions.max()) + 1, setting.level)
        return Evaluation(**vars(judge.baseline()), setting=setting, notes=tuple(judge.notes))

    _check_actions(log, least=1)
    chances = targets.probabilities(policy, log)
    learned = targets.learned_rows(policy, log)
    trial = Trial(
        log, setting, Steps.of(log, setting.discount, rng, learned), slice(None), features, rng
    )
    first_fold = 0
    if learned is not None:
        first_fold = LEARNING_FOLDS
        trial.judge.notes.append(
            f"The policy was learned on {learned.mean():.0%} of this log, so the rest judged it."
        )
    chances = chances[trial.steps.rows].T.astype(np.float32, order="C")
    judgement = trial.compare(trial.candidate(chances, first_fold))
    return Evaluation(
        **vars(judgement.value), setting=setting, notes=judgement.notes, judgement=judgement
    )


@serial_blas()
def improve(
    log: Log,
    *,
    discount: float = 0.99,
    level: float = 0.95,
    exploration: float = 0.01,
    features: Any = None,
    seed: int = 0,
) -> Improvement:
    """Learn a policy on three fifths of the episodes, and judge it on the others.

    `exploration` is the share of decisions left to the logged policy, so that the new policy's own
    log can be learned from. `features` replaces the automatic ones: a function from a Polars frame
    of states to a matrix, or a scikit-learn transformer. `seed` deals the episodes.
    """
    setting, rng = _check(log, discount, level, seed)
    exploration = check_fraction("exploration", exploration)
    _check_actions(log, least=2)
    steps = Steps.of(log, setting.discount, rng)
    rows = steps.span(0, LEARNING_FOLDS)
    trial = Trial(log, setting, steps, rows, features, rng)
    tilt, candidate = trial.learn(LEARNING_FOLDS, exploration)
    draft = trial.learn(1, exploration)[1] if steps.units[-1] >= _FEWEST_FOR_DRAFT else None
    judgement = trial.compare(
        candidate, draft if draft and _alike(draft, candidate) else None, tilt
    )
    provenance = Provenance.of(log, steps.rows[rows][steps.own[rows]])
    allowed = log.columns.roles.get("allowed")
    policy = Policy(log.action_labels, allowed, trial.seen.view, trial.behaviour, tilt, provenance)
    return Improvement(**vars(judgement), policy=policy)


def _alike(one: Candidate, other: Candidate) -> bool:
    """Whether two policies depart from the logged one in the same rows."""
    first, second = one.ratios - 1, other.ratios - 1
    return bool(first @ second > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))


def _check(
    log: Log, discount: float, level: float, seed: int
) -> tuple[Setting, np.random.Generator]:
    if not isinstance(log, Log):
        raise InputError(f"log is a {type(log).__name__}; pass it through read_log first")
    discount = check_fraction("discount", discount)
    level = check_fraction("level", level, zero=False, one=False)
    ended = int(log.terminated.sum())
    if discount == 1 and not ended:
        raise InputError(
            f"{log.source}: no episode ends, so a discount of 1 sums rewards for ever; "
            "give a discount below 1"
        )
    if len(log.columns.state) > MOST_STATE_COLUMNS:
        raise InputError(
            f"{log.source} has {len(log.columns.state):,} state columns, and the limit is "
            f"{MOST_STATE_COLUMNS:,}; name fewer with the state option"
        )
    cut_off = log.episodes - ended
    setting = Setting(
        log.source, log.kind, len(log), log.episodes, cut_off, log.columns, discount, level
    )
    return setting, np.random.default_rng(check_count("seed", seed))


def _check_actions(log: Log, least: int) -> None:
    count = len(log.action_labels)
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
    if count * max(len(log), len(log.columns.state) ** 2) > MOST_CHANCES:
        raise InputError(
            f"{place}: {count:,} actions are too many for {len(log):,} rows and "
            f"{len(log.columns.state):,} state columns; group the actions or sample the episodes"
        )

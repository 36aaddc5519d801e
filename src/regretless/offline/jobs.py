"""The main job: what is a policy worth, and which would be better?"""

import logging
from typing import Any

import numpy as np

from regretless.errors import InputError, check_count, check_fraction
from regretless.logs import Log
from regretless.offline import learning, targets
from regretless.offline.behaviour import Behaviour
from regretless.offline.judging import Judge
from regretless.offline.policy import Policy
from regretless.offline.provenance import Provenance
from regretless.offline.results import Evaluation, Improvement, Judgement, Setting
from regretless.offline.rules import SAMPLE, Comparison
from regretless.offline.steps import LEARNING_FOLDS, Steps
from regretless.offline.views import Seen, critic_design

MOST_ACTIONS = 1_000
MOST_STATE_COLUMNS = 1_000
_LEAST_PROPENSITY = 1e-4  # of estimated ones

progress = logging.getLogger("regretless")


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
        design = None
        if steps.has_tail:
            progress.info("Building features")
            design = critic_design(log.states, steps, slice(None), features, rng)
        judge = Judge(steps, design, len(log.action_labels), setting.level)
        return Evaluation(**vars(judge.baseline()), setting=setting, notes=tuple(judge.notes))

    _check_actions(log, least=1)
    chances = targets.probabilities(policy, log)
    learned = targets.learned_rows(policy, log)
    job = _Job(
        log, setting, Steps.of(log, setting.discount, rng, learned), slice(None), features, rng
    )
    first_fold = 0
    if learned is not None:
        first_fold = LEARNING_FOLDS
        job.judge.notes.append(
            f"The policy was learned on {learned.mean():.0%} of this log, so the rest judged it."
        )
    judgement = job.compare(chances[job.steps.rows].T.astype(np.float32, order="C"), first_fold)
    return Evaluation(
        **vars(judgement.value), setting=setting, notes=judgement.notes, judgement=judgement
    )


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
    job = _Job(log, setting, steps, rows, features, rng)
    design, critic = job.seen.design[rows], job.judge.design
    tilt = learning.learn(
        steps[rows],
        design,
        design if critic is job.seen.design else critic[rows],
        job.chances[:, rows],
        job.propensities(job.chances)[rows],
        exploration,
    )
    provenance = Provenance.of(log, steps.rows[rows][steps.own[rows]])
    allowed = log.columns.roles.get("allowed")
    policy = Policy(log.action_labels, allowed, job.seen.view, job.behaviour, tilt, provenance)
    advantages = tilt.scale * tilt.advantages(job.seen.design[job.sample]).astype(float)
    judgement = job.compare(
        learning.apply(tilt, job.seen.design, job.chances), LEARNING_FOLDS, advantages
    )
    return Improvement(**vars(judgement), policy=policy)


class _Job:
    """What judging a policy needs. Features and the logged policy come from the `known` rows."""

    def __init__(
        self,
        log: Log,
        setting: Setting,
        steps: Steps,
        known: slice,
        features: Any,
        rng: np.random.Generator,
    ) -> None:
        self.log, self.setting, self.steps, self.known = log, setting, steps, known
        self.allowed = None if log.allowed is None else log.allowed[steps.rows]
        self.sample = np.sort(rng.choice(len(steps), min(len(steps), SAMPLE), replace=False))
        progress.info("Building features")
        self.seen = Seen.of(log.states, steps, known, features, rng)
        design = critic_design(log.states, steps, known, features, rng, self.seen)
        self.judge = Judge(steps, design, len(log.action_labels), setting.level)
        self.behaviour, self.chances = self._behaviour(known)

    def _behaviour(self, rows: slice) -> tuple[Behaviour, np.ndarray]:
        progress.info("Estimating the logged policy")
        count = len(self.log.action_labels)
        behaviour = Behaviour.fit(self.seen, rows, self.steps.actions, count, self.allowed)
        return behaviour, behaviour(self.seen.values, self.seen.design, self.allowed)

    def propensities(self, chances: np.ndarray) -> np.ndarray:
        if self.log.propensities is not None:
            return self.log.propensities[self.steps.rows]
        return self._taken(chances).clip(_LEAST_PROPENSITY)

    def _taken(self, chances: np.ndarray) -> np.ndarray:
        return chances[self.steps.actions, np.arange(len(self.steps))].astype(float)

    def compare(
        self, policy: np.ndarray, first_fold: int, advantages: np.ndarray | None = None
    ) -> Judgement:
        """`policy` is actions × rows; `advantages` is for the sample."""
        behaviour, chances = self.behaviour, self.chances
        if self.log.propensities is None and self.known != slice(None):
            behaviour, chances = self._behaviour(slice(None))
        ratios = self._taken(policy) / self.propensities(chances)
        blocked = behaviour.gaps.blocked(self.seen.values, self.allowed)
        untried = 1 - policy.sum(axis=0, where=~blocked)
        baseline = self.judge.baseline()
        value, gain, coverage = self.judge.compare(
            policy, ratios, untried * (untried > 1e-5), first_fold
        )
        sampled = (array[:, self.sample] for array in (self.seen.values, chances, policy))
        comparison = Comparison(self.seen.view.coding, self.log.action_labels, *sampled, advantages)
        notes = tuple(dict.fromkeys(self.judge.notes))
        return Judgement(baseline, value, gain, coverage, self.setting, notes, comparison)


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

"""One log, prepared for learning policies and for judging them."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regretless.logs import Log
from regretless.offline.data import sticky
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features, named_columns
from regretless.offline.judge.history import CriticFeatures, critic_features
from regretless.offline.judge.one_step import OneStepJudge
from regretless.offline.judge.protocol import Judge
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.learn.outcomes import Outcomes, fit_outcomes
from regretless.offline.logged import LoggedPolicy
from regretless.offline.space import ActionSpace
from regretless.policies.provenance import Detail, Fingerprints, LoggedRows, hash_states

progress = logging.getLogger("regretless")


@dataclass(frozen=True)
class ModelOptions:
    """The user's own features and estimators, each None unless given."""

    features: Any
    outcome_model: Any
    behaviour_model: Any
    seed: int
    space: ActionSpace = field(default_factory=ActionSpace)


class _Choices(NamedTuple):
    """What is settled on the pilot."""

    state: Features
    causes: Features
    critic: CriticFeatures | None
    logged: LoggedPolicy


class PreparedLog:
    """A log of two folds or more, with its features and the estimate of its logged policy.

    A policy sees the state. The models that judge it also see the other columns of the batches.
    """

    def __init__(self, data: Folds, head: Log, options: ModelOptions, *, learns: bool) -> None:
        self.head, self.options, self.notes = head, options, [*options.space.notes]
        state, count = list(head.columns.state), len(head.action_labels)
        original = data
        if head.kind == "episodes" and sticky.is_sticky(data, count):
            changing = sticky.changing_columns(data)
            state = [name for name in state if name not in changing]
            data = sticky.as_trial(data, count)
            self.notes.append(
                "The action is fixed within each episode, so this was judged as a trial of whole "
                "episodes: the policy decides once, by the columns that do not change."
            )
        self.data, self.pilot = data, data.pilot()
        progress.info("Building features")
        choices = self.pilot.run(_choose, state, count, options)
        self.state, self.causes, self.critic, self.logged = choices
        if learns:
            self.provenance = fingerprints(original, head, self.state.view.coding.names)
        kept = [*self.state.worth_keeping, *self.causes.worth_keeping, self.logged.propensities]
        kept += self.critic.worth_keeping if self.critic else []
        designs = [self.state.design, self.causes.design, *(self.critic or ())[:1]]
        self.pilot.keep([*kept, *designs, self.logged.probabilities])
        if self.pilot is not data:
            data.keep(kept)

    @cached_property
    def outcomes(self) -> Outcomes:
        """The model of the reward, where decisions have no future."""
        designs = self.state.design, self.causes.design
        regressor = self.options.outcome_model
        return fit_outcomes(self.data, self.pilot, *designs, self.logged, regressor)

    @cached_property
    def predictions(self) -> Column[np.ndarray]:
        """Of the `outcomes`, for each row and action."""
        return self.outcomes.predictions(self.state.design)

    @cached_property
    def judge(self) -> Judge:
        if self.critic is None:
            return OneStepJudge(self.data, self.logged, self.predictions)
        is_run = self.head.kind == "run"
        return SequentialJudge(self.data, self.pilot, self.critic, self.logged, is_run)


def fingerprints(data: Folds, head: Log, columns: tuple[str, ...]) -> Fingerprints:
    """By which a policy that reads these columns will know the log again."""
    rows = Column(_logged_rows, head.action_labels, list(columns))
    detail = data.pilot().run(lambda pilot: Detail.needed(pilot.each(rows)))
    limit = Fingerprints.limit_for(data.total.rows)
    return Fingerprints.joined(data.each(_fingerprints, rows, detail, limit))


def _logged_rows(batch: Batch, labels: tuple, columns: list[str]) -> LoggedRows:
    return batch.logged_rows(hash_states(named_columns(columns)(batch)), labels)


def _fingerprints(
    batch: Batch, rows: Column[LoggedRows], detail: Detail, limit: int
) -> Fingerprints:
    return Fingerprints.of(batch[rows], detail, limit)


def _choose(pilot: Folds, names: list[str], actions: int, options: ModelOptions) -> _Choices:
    code, seed, every = options.features, options.seed, pilot.shards[0].states.columns
    state = causes = Features.fit(pilot, named_columns(names), code, seed)
    if len(every) > len(names):
        code = None  # the user's features are of the state alone
        causes = Features.fit(pilot, named_columns(every), code, seed)
    critic = None
    if pilot.total.has_future:
        critic = critic_features(pilot, named_columns(every), causes, code, seed)
    logged = LoggedPolicy.fit(pilot, state, causes, actions, options.behaviour_model)
    return _Choices(state, causes, critic, options.space.refined(logged, pilot, state, causes))

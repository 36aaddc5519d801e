"""What kind of thing an action is.

The job learns and judges among a few actions. Amounts and items reach it as a few groups: bands of
the amount, or groups of like items. An action space makes those groups, says how their
probabilities relate to the log's own propensities, and turns a policy over groups back into one
over the user's actions. The subclasses are in `actions/`.
"""

from typing import Any, Literal

import numpy as np

from regretless.logs import Log
from regretless.offline import targets
from regretless.offline.data.batch import Answers
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.logged import LoggedPolicy
from regretless.policies import LearnedPolicy, Policy

ActionKind = Literal["labels", "amounts", "items", "lists"]

_TOO_HEAVY = 1.5
_FEWEST_ROWS = 30
_SURE = 4.0  # z-score


class ActionSpace:
    """Unordered labels, each of which is its own group."""

    kind: ActionKind = "labels"
    notes: tuple[str, ...] = ()  # what the results assume of the groups

    def as_policy(self, policy: Any) -> Any:
        """What the user gave as a policy or a baseline, in a form that the job can ask."""
        return policy

    def answers(self, policy: Any, log: Log) -> Answers:
        """A policy's probabilities of the groups, on the rows of the grouped log."""
        return targets.answers(policy, log)

    def refined(
        self, logged: LoggedPolicy, pilot: Folds, state: Features, causes: Features
    ) -> LoggedPolicy:
        """The estimate of the logged policy over the groups, with what this space adds to it."""
        return logged

    def policy(self, learned: LearnedPolicy) -> Policy:
        """The policy to ship, for one that was learned over the groups."""
        return learned


def excess_weight(weights: np.ndarray) -> float:
    """The mean of weights that true propensities hold to 1, if it is surely far more; or else 0."""
    capped = weights.clip(max=np.quantile(weights, 0.99))
    is_sure = capped.mean() - _SURE * capped.std() / len(capped) ** 0.5 > _TOO_HEAVY
    return float(capped.mean()) if is_sure and len(capped) >= _FEWEST_ROWS else 0.0

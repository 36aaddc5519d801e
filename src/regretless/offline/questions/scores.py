"""Doubly robust scores: for each row, an unbiased guess at what every action would have earned.

With y what followed the decision, and Q a model of it that did not see the row's fold,

    Γ(x, a) = Q(x, a) + 1[a was taken] (y − Q(x, a)) / propensity.

The mean of Σₐ π(a | x) Γ(x, a) over any rows that are picked by their state is what a decision by π
earns there (Athey and Wager 2021). Rewards are net of costs, and more is better.
"""

from dataclasses import dataclass

import numpy as np

from regretless.features.table.design import Design
from regretless.offline.data.batch import Batch, Column
from regretless.offline.judge.critics import UNDERSMOOTHING
from regretless.offline.judge.lstd import Following, ValueFunction
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog

_MOST_RATIO = 100.0


@dataclass(frozen=True, eq=False)
class Scores:
    """y for each row, and Γ for each row and action."""

    observed: Column[np.ndarray]
    by_action: Column[np.ndarray]

    @classmethod
    def of(
        cls, observed: Column[np.ndarray], model: Column[np.ndarray], logged: LoggedPolicy
    ) -> "Scores":
        return cls(observed, Column(corrected, observed, model, logged))


def action_scores(
    log: PreparedLog, policy: Column[np.ndarray], advantages: Column[np.ndarray] | None = None
) -> Column[np.ndarray]:
    """Γ, for learning from. In a sequential log, y is the reward and then the value of `policy`.

    `advantages` are a model's, in the reward's units. They only take out noise.
    """
    judge = log.judge
    if not isinstance(judge, SequentialJudge):
        return observed_scores(log).by_action
    critics = judge.critics
    following = Following(
        critics.design, Column(clipped_ratios, log.logged, policy), log.data.total
    )
    equations, ridge = following.equations(log.pilot), UNDERSMOOTHING * critics.ridges.value
    values = {k: following.solve(equations, k, ridge, c.value) for k, c in critics.logged.items()}
    state_values = Column(_values, critics.design, values)
    model = Column(_action_values, state_values, advantages, policy)
    return Scores.of(Column(_backups, state_values), model, log.logged).by_action


def observed_scores(log: PreparedLog, advantages: Column[np.ndarray] | None = None) -> Scores:
    """For intervals. In a sequential log, y is the observed return, so the logged policy follows.

    That is noisier than a critic's value, but right even if the critic's features are not.
    """
    judge = log.judge
    if not isinstance(judge, SequentialJudge):
        return Scores.of(Column(_rewards), log.predictions, log.logged)
    values = {fold: critic.value for fold, critic in judge.critics.logged.items()}
    state_values = Column(_values, judge.critics.design, values)
    model = Column(_action_values, state_values, advantages, log.logged.probabilities)
    return Scores.of(Column(_returns, state_values), model, log.logged)


def corrected(
    batch: Batch, observed: Column[np.ndarray], model: Column[np.ndarray], logged: LoggedPolicy
) -> np.ndarray:
    """Γ from y and Q."""
    steps, scores = batch.steps, np.array(batch[model], float)
    residuals = (batch[observed] - steps.taken(scores)) * (steps.weights > 0)
    scores[np.arange(len(steps)), steps.actions] += residuals / batch[logged.propensities]
    return scores


def row_weights(batch: Batch, is_weighted: bool) -> np.ndarray:
    """Each decision counts by its episode's sampling weight, if what followed it was seen."""
    steps = batch.steps
    weights = steps.start[np.arange(len(steps)) - steps.position] if is_weighted else 1.0
    return weights * (steps.weights > 0)


def _rewards(batch: Batch) -> np.ndarray:
    return batch.steps.rewards


def clipped_ratios(batch: Batch, logged: LoggedPolicy, policy: Column[np.ndarray]) -> np.ndarray:
    return logged.ratios(batch, batch[policy]).clip(max=_MOST_RATIO)


def _values(batch: Batch, design: Column[Design], values: dict[int, ValueFunction]) -> np.ndarray:
    return values[batch.fold](batch[design])


def _backups(batch: Batch, values: Column[np.ndarray]) -> np.ndarray:
    return batch.steps.rewards + batch.steps.ahead(batch[values])


def _returns(batch: Batch, values: Column[np.ndarray]) -> np.ndarray:
    return batch.steps.returns(batch[values])


def _action_values(
    batch: Batch,
    values: Column[np.ndarray],
    advantages: Column[np.ndarray] | None,
    policy: Column[np.ndarray],
) -> np.ndarray:
    """Q, whose mean under the `policy` is V."""
    leads = np.zeros_like(batch[policy]) if advantages is None else batch[advantages]
    return leads + (batch[values] - np.einsum("ia,ia->i", leads, batch[policy]))[:, None]

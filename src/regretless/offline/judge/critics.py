"""The critics V and W of one policy, fitted without each fold in turn.

W is how often the policy meets a state, relative to the log. It is an *anchor*, which needs no
model, plus the linear function of the features that balances it, so that no error of V in their
span matters.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.features.table.design import Design
from regretless.models.linear.regression import NO_FOLD, Regression
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import Steps, accumulate
from regretless.offline.judge.equations import LstdSystem
from regretless.offline.judge.lstd import Equations, Following, ValueFunction
from regretless.parallel.shards import others

# Bias costs coverage where noise only costs width, so critics take less ridge than predicts best.
UNDERSMOOTHING = 0.3
_MOST_DIFFERENCE_RIDGE = 50.0
_MOST_RIDGE_PAST_PILOT = 1_000.0  # what the pilot cannot see may still matter in the whole log
_FEW = 0.05  # share of rows


@dataclass(frozen=True, eq=False)
class Critic:
    """For one fold, from the other folds."""

    value: ValueFunction
    balancing: np.ndarray  # for each anchor, the weights of the features that are added to it
    unbalanced: np.ndarray  # for each anchor, the variance that the ridge leaves, per unit of noise
    occupancy: np.ndarray  # of each sparse feature in the other folds

    def visits(
        self, design: Design, steps: Steps, ratios: np.ndarray | float, anchors: list[np.ndarray]
    ) -> list[np.ndarray]:
        """W, for each anchor."""
        visits = [a + design.times(w) for a, w in zip(anchors, self.balancing, strict=True)]
        if design.dense.shape[1] > 1 or not design.blocks:
            return visits
        strangers = design.wide @ self.occupancy == 0
        if strangers.mean() >= _FEW:
            return visits
        # In a bare table, a state that nothing is known of takes the weight that leads to it.
        passed_on = steps.carry * ratios * np.roll(strangers, -1)
        return [accumulate(np.where(strangers, steps.start, w), passed_on) for w in visits]


class Ridges(NamedTuple):
    """What the evidence of the pilot favours."""

    value: np.ndarray
    visits: np.ndarray
    pilot_value: ValueFunction  # from all of the pilot


def logged_ridges(pilot: Folds, pooled: Regression[Batch], following: Following) -> Ridges:
    """For the logged policy's critics, which shrink toward a constant."""
    level = following.total.level
    first = pooled.fit(partial(centred_returns, level)).ridge
    value = following.solve(following.equations(pilot), NO_FOLD, first)
    ridge = pooled.fit(Column(_backups, following, value, None)).ridge
    return Ridges(ridge, ridge, value)


def policy_ridges(
    pilot: Folds, pooled: Regression[Batch], following: Following, logged: Ridges
) -> Ridges:
    """For another policy's critics. They shrink toward the logged policy's less noisy ones."""
    value = following.solve(following.equations(pilot), NO_FOLD, logged.value, logged.pilot_value)
    ridge = pooled.fit(Column(_backups, following, value, logged.pilot_value)).ridge
    # One backup understates a difference that builds up over many steps, so a feature that
    # matters to the logged policy is never switched off.
    ridge = np.minimum(ridge, np.maximum(logged.value, _MOST_DIFFERENCE_RIDGE))
    # Were V shrunk as much as W, their errors would go together and bias the value.
    return Ridges(np.minimum(ridge, logged.value), ridge, value)


def fit_critics(
    data: Folds,
    following: Following,
    anchors: Column[list[np.ndarray]],
    ridges: Ridges,
    is_pilot: bool,
    priors: dict[int, Critic] | None = None,
) -> dict[int, Critic]:
    """For all folds, or those with `priors`, whose `balancing` has a row for each anchor."""
    most = np.inf if is_pilot else _MOST_RIDGE_PAST_PILOT
    value_ridge, ridge = (UNDERSMOOTHING * np.minimum(r, most) for r in ridges[:2])
    sums = data.sum_by_group(_sums, following, following.column(data), anchors)
    critics = {}
    for fold in priors or sums:
        (matrix, rewards, _), imbalances = others(sums, fold)
        system = value_system = LstdSystem(matrix, ridge)
        if (ridge != value_ridge).any():
            value_system = LstdSystem(matrix, value_ridge)
        usual = priors[fold].balancing if priors else np.zeros_like(imbalances)
        rewards = rewards + value_ridge * priors[fold].value.weights if priors else rewards
        balancing = np.array([system.solve(b, transposed=True) for b in imbalances + ridge * usual])
        critics[fold] = Critic(
            ValueFunction(value_system.solve(rewards), following.total),
            balancing,
            (balancing - usual) ** 2 @ ridge / max(data.starts_without(fold), 1) ** 2,
            abs(matrix.wide_diagonal()),
        )
    return critics


def centred_returns(level: float, batch: Batch) -> np.ndarray:
    return batch.steps.returns(level) - level


def _backups(
    batch: Batch, following: Following, value: ValueFunction, prior: ValueFunction | None
) -> np.ndarray:
    design, steps = batch[following.design], batch.steps
    values, ratios = value(design), following.weights(batch) / steps.weights.clip(1e-12)
    usual = following.total.level if prior is None else prior(design)
    return values + ratios * steps.bellman_errors(values) - usual


def _sums(
    batch: Batch,
    following: Following,
    equations: Column[Equations],
    anchors: Column[list[np.ndarray]],
) -> tuple[Equations, np.ndarray]:
    return batch[equations], np.array([following.imbalance(batch, a) for a in batch[anchors]])

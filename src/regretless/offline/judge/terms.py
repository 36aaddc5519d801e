"""The doubly robust terms of a policy's value, where decisions have a future.

Whatever the weights W, the value is the mean over starts of

    Σ start × V(s) + Σ W × e,    e = ρ (δ − A(s, a)) + Σₐ π(a | s) A(s, a),

if V is right. Whatever V, it is so if W is right. The advantages A only take out noise.
"""

from typing import NamedTuple

import numpy as np

from regretless.features.table.design import Design
from regretless.models.linear.effects import Effects
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.steps import Steps
from regretless.offline.judge.critics import Critic
from regretless.offline.judge.one_step import doubly_robust
from regretless.offline.judge.support import WeightSums
from regretless.offline.logged import LoggedPolicy


class Terms(NamedTuple):
    """The sums of the terms for one anchor."""

    predictions: np.ndarray  # Σ start × V, by group
    corrections: np.ndarray  # Σ W × e, by group
    unbalanced: float  # the variance from what the ridge kept from being balanced, × the starts
    weights: WeightSums
    negative: float  # Σ |W| over the rows where it is below 0, as no true one is

    @property
    def sums(self) -> np.ndarray:
        return self.predictions + self.corrections


def logged_terms(
    batch: Batch,
    design: Column[Design],
    critics: dict[int, Critic],
    anchors: Column[list[np.ndarray]],
) -> list[Terms]:
    """For the logged policy, whose ratios are all 1."""
    critic, steps = critics[batch.fold], batch.steps
    values = critic.value(batch[design])
    visits = critic.visits(batch[design], steps, 1.0, batch[anchors])
    return _terms(steps, critic, values, steps.bellman_errors(values), visits, 1.0, None)


def policy_terms(
    batch: Batch,
    design: Column[Design],
    critics: dict[int, Critic],
    anchors: Column[list[np.ndarray]],
    advantage_design: Column[Design],
    advantages: dict[int, Effects],
    policy: Column[np.ndarray],
    logged: LoggedPolicy,
) -> list[Terms]:
    """`advantages` are in units of the rewards' spread."""
    critic, steps, total = critics[batch.fold], batch.steps, critics[batch.fold].value.total
    values, ratios = critic.value(batch[design]), logged.ratios(batch, batch[policy])
    outcomes = advantages[batch.fold](batch[advantage_design]) * np.float64(total.reward_spread)
    outcomes = (outcomes + values[:, None]).clip(*total.value_range)
    residuals = steps.bellman_errors(values) + values - steps.taken(outcomes)
    errors = doubly_robust(batch[policy], outcomes, ratios, residuals) - values
    visits = critic.visits(batch[design], steps, ratios, batch[anchors])
    untried = logged.untried(batch, batch[policy]).sum(axis=1)
    return _terms(steps, critic, values, errors, visits, ratios, untried)


def _terms(
    steps: Steps,
    critic: Critic,
    values: np.ndarray,
    errors: np.ndarray,
    visits: list[np.ndarray],
    ratios: np.ndarray | float,
    untried: np.ndarray | None,
) -> list[Terms]:
    errors, predictions = errors * steps.weights, steps.by_group(steps.start * values)
    noise = errors @ errors / max(steps.weights.sum(), 1) * steps.start.sum()
    terms = []
    for weights, unbalanced in zip(visits, critic.unbalanced, strict=True):
        sizes, rho = abs(weights) * steps.own, np.broadcast_to(ratios, len(steps))
        unknown = np.zeros(len(steps)) if untried is None else untried
        sums = WeightSums.of(sizes, rho, unknown, steps.by_group(sizes * (1 - rho)))
        corrections, negative = steps.by_group(weights * errors), sizes @ (weights < 0)
        terms.append(Terms(predictions, corrections, noise * unbalanced, sums, negative))
    return terms

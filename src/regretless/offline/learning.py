"""Learn a policy by pessimistic policy iteration, with LSTD as the critic."""

import itertools
import logging

import numpy as np
from scipy.special import chdtrc

from regretless.features.design import Design
from regretless.offline import bellman
from regretless.offline.advantage import Doubt, fit_advantages
from regretless.offline.steps import Steps
from regretless.offline.tilt import Tilt
from regretless.regression.evidence import Fit, Regression

_MOST_ROUNDS = 30
_MOST_EVENING = 20.0
_SIGNIFICANT = 1e-4
_SETTLED = 0.02  # the share of decisions that a last round may still change
_MOST_RATIO = 100.0

progress = logging.getLogger("regretless")


def learn(
    steps: Steps,
    design: Design,
    critic: Design,
    chances: np.ndarray,
    propensities: np.ndarray,
    exploration: float,
    known: int,
) -> tuple[Tilt, np.ndarray]:
    """Return the policy, and each row's luck: the part of its outcome that no model explains.

    `chances` is the estimated logged policy, actions × rows. `critic` may see more than `design`.
    `known` rows set the caution, so that a draft from fewer is as bold as the final policy.
    """
    count, rows = len(chances), np.arange(len(steps))
    regression = Regression(design, steps.weights, steps.actions, count)
    scale = float(np.std(steps.rewards) or abs(steps.rewards).max() or 1.0)
    values = logged = luck = np.zeros(len(steps))
    if steps.has_future:
        valuation = regression.pooled() if critic is design else Regression(critic, steps.weights)
        following = bellman.Following(critic, steps, np.ones(len(steps)), luck)
        ridge = valuation.fit(steps.returns()).ridge
        values = logged = following.values(following.sums(), ridge, steps.level())

    def advantages(dense_ridge: np.ndarray | None) -> Fit:
        return fit_advantages(regression, bellman.residuals(steps, values) / scale, dense_ridge)[1]

    fit = advantages(None)
    evening = np.minimum(chances[steps.actions, rows] / propensities, _MOST_EVENING)
    if _confounded(steps, evening, fit.residuals):
        regression = Regression(design, steps.weights * evening, steps.actions, count)
        fit = advantages(None)

    floors = _floors(steps.actions, propensities, count)
    policy, pace, moved = chances, 1.0, np.inf
    for round_ in itertools.count(1):
        progress.info("Learning the policy, round %d", round_)
        caution = float(np.sqrt(fit.noise / known)) + 1e-9
        tilt = Tilt(fit.effects, scale, Doubt.of(regression, fit), floors, caution, exploration)
        luck = scale * fit.residuals
        before, policy = policy, tilt(design, chances)
        moved, last = float(abs(policy - before).sum(axis=0).mean()) / 2, moved
        # Among cells that are laws to themselves, one wrong turn in a rare cell is a trap.
        settled = _SETTLED / 100 if tilt.doubt.decisive else _SETTLED
        if moved < settled or round_ == _MOST_ROUNDS or not steps.has_future:
            break
        if round_ > 2 and moved > max(0.8 * last, _SETTLED):
            pace /= 2  # policies cycle: average their values, to settle between them
        ratios = np.minimum(policy[steps.actions, rows] / propensities, _MOST_RATIO)
        following = bellman.Following(critic, steps, ratios, luck)
        values = values + pace * (following.values(following.sums(), ridge, logged) - values)
        fit = advantages(fit.dense_ridge if round_ > 1 else None)
    return tilt, luck


def _confounded(steps: Steps, evening: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether the logged policy saw something that is not in the state and that affects outcomes.

    Weighting rows by `evening` undoes that, but adds noise, so it is done only on evidence.
    """

    def by_action(terms: np.ndarray) -> np.ndarray:
        return np.bincount(steps.actions, steps.weights * terms)

    usual = by_action(evening) / by_action(np.ones(len(steps))).clip(1e-12)
    scores = (evening - usual[steps.actions]) * residuals
    variances = by_action(scores**2)
    surprise = (by_action(scores) ** 2 / variances.clip(1e-12)).sum()
    return bool(chdtrc(len(variances), surprise) < _SIGNIFICANT)


def _floors(actions: np.ndarray, propensities: np.ndarray, count: int) -> np.ndarray:
    """An action counts as tried from a chance of 1%, or less where the log shows it that rare."""
    rarest = np.ones(count)
    np.minimum.at(rarest, actions, propensities)
    rates = np.bincount(actions, minlength=count) / len(actions)
    floors = np.clip(rarest / 2, rates / 100, None).clip(max=np.minimum(0.01, rates / 10))
    return np.where(rates > 0, floors, 1.0).astype(np.float32)

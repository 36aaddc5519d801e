"""Learn a policy by pessimistic policy iteration, with LSTD as the critic."""

import logging
import os

import numpy as np

from regretless.features.design import Design
from regretless.offline import bellman
from regretless.offline.advantage import Doubt, fit_advantages
from regretless.offline.steps import Steps
from regretless.offline.tilt import Tilt
from regretless.regression.evidence import Regression

_PESSIMISM = float(os.environ.get("PES", 1))
_CAUTION = float(os.environ.get("CAU", 1))  # times the noise, over the root of the rows
_MOST_ROUNDS = int(os.environ.get("ROUNDS", 30))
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
    valuation = regression.pooled() if critic is design else Regression(critic, steps.weights)
    floors = _floors(steps.actions, propensities, count)
    scale = float(np.std(steps.rewards) or abs(steps.rewards).max() or 1.0)
    policy, values, luck = chances, np.zeros(len(steps)), np.zeros(len(steps))
    ratios, action_ridge = np.ones(len(steps)), None
    pace, moved = 1.0, np.inf
    for round_ in range(_MOST_ROUNDS if steps.has_future else 1):
        progress.info("Learning the policy, round %d", round_ + 1)
        if steps.has_future:
            following = bellman.Following(critic, steps, ratios, luck)
            if round_ == 0:
                weak = valuation.fit(steps.returns()).ridge
                values = logged = following.values(following.sums(), weak, bellman.level(steps))
            else:
                ridge = following.choose_ridge(valuation, values, logged)
                fresh = following.values(following.sums(), bellman.capped(ridge, weak), logged)
                values = values + pace * (fresh - values)
        residuals = bellman.residuals(steps, values) / scale
        own = fit_advantages(regression, residuals, action_ridge if round_ > 1 else None)[1]
        action_ridge, luck = own.dense_ridge, scale * own.residuals
        caution = _CAUTION * np.sqrt(own.noise / known) + 1e-9
        doubt = Doubt.of(regression, own)
        tilt = Tilt(own.effects, scale, doubt, floors, _PESSIMISM, float(caution), exploration)
        before, policy = policy, tilt(design, chances)
        moved, last = float(abs(policy - before).sum(axis=0).mean()) / 2, moved
        if os.environ.get("DBG"):
            print(
                round_,
                moved,
                pace,
                values[steps.start > 0].mean(),
                [b.ridge for b in own.blocks],
                own.dense_ridge[:3],
                own.noise,
            )
        if moved < _SETTLED:
            break
        if round_ > 1 and moved > 0.8 * last:  # policies cycle: average values to settle between
            pace /= 2
        ratios = np.minimum(policy[steps.actions, rows] / propensities, _MOST_RATIO)
    return tilt, luck


def _floors(actions: np.ndarray, propensities: np.ndarray, count: int) -> np.ndarray:
    """An action counts as tried from a chance of 1%, or less where the log shows it that rare."""
    rarest = np.ones(count)
    np.minimum.at(rarest, actions, propensities)
    rates = np.bincount(actions, minlength=count) / len(actions)
    floors = np.clip(rarest / 2, rates / 100, None).clip(max=np.minimum(0.01, rates / 10))
    return np.where(rates > 0, floors, 1.0).astype(np.float32)

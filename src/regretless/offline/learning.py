"""Learn a policy by pessimistic policy iteration, with LSTD as the critic."""

import logging
import os
import numpy as np

from regretless.features.design import Design
from regretless.offline import bellman
from regretless.offline.advantage import Doubt, Tilt, fit_advantages
from regretless.offline.steps import Steps
from regretless.regression.evidence import Regression

_PESSIMISM = float(os.environ.get("PES", 0.3))
_TEMPERATURE = float(os.environ.get("TEM", 0.3))
_MOST_ROUNDS = int(os.environ.get("ROUNDS", 30))
_SETTLED = 0.02  # the share of decisions that a last round may still change
_MOST_RATIO = 100.0
_CHUNK = 8192

progress = logging.getLogger("regretless")


def learn(
    steps: Steps,
    design: Design,
    critic: Design,
    chances: np.ndarray,
    propensities: np.ndarray,
    exploration: float,
) -> Tilt:
    """`chances` is the estimated logged policy, actions × rows. `critic` may see more than `design`."""
    count, rows = len(chances), np.arange(len(steps))
    regression = Regression(design, steps.weights, steps.actions, count)
    valuation = regression.pooled() if critic is design else Regression(critic, steps.weights)
    floors = _floors(steps.actions, propensities, count)
    scale = float(np.std(steps.rewards) or abs(steps.rewards).max() or 1.0)
    policy, values = chances, np.zeros(len(steps))
    ratios, action_ridge = np.ones(len(steps)), None
    pace, moved = 1.0, np.inf
    for round_ in range(_MOST_ROUNDS if steps.has_future else 1):
        progress.info("Learning the policy, round %d", round_ + 1)
        if steps.has_future:
            ridge = bellman.choose_ridge(valuation, steps, ratios, values if round_ else None)
            sums = bellman.Sums.of(critic, steps, ratios)
            values += pace * (bellman.fit_values(critic, steps, ratios, sums, ridge) - values)
        residuals = bellman.residuals(steps, values) / scale
        own = fit_advantages(regression, residuals, action_ridge if round_ > 1 else None)[1]
        action_ridge = own.dense_ridge
        doubt = Doubt.of(regression, own)
        tilt = Tilt(own.effects, scale, doubt, floors, _PESSIMISM, _TEMPERATURE, exploration)
        before, policy = policy, apply(tilt, design, chances)
        moved, last = float(abs(policy - before).sum(axis=0).mean()) / 2, moved
        if os.environ.get("DBG"):
            print(round_, moved, pace, values[steps.start > 0].mean(), own.block_ridges, own.noise)
        if moved < _SETTLED:
            break
        if moved > 0.8 * last:  # policies are cycling: average the values to settle between them
            pace /= 2
        ratios = np.minimum(policy[steps.actions, rows] / propensities, _MOST_RATIO)
    return tilt


def apply(tilt: Tilt, design: Design, chances: np.ndarray) -> np.ndarray:
    policy = np.empty_like(chances)
    for rows, chunk in design.chunks(_CHUNK):
        policy[:, rows] = tilt(chunk, chances[:, rows])
    return policy


def _floors(actions: np.ndarray, propensities: np.ndarray, count: int) -> np.ndarray:
    """An action counts as tried from a chance of 1%, or less where the log shows it that rare."""
    rarest = np.ones(count)
    np.minimum.at(rarest, actions, propensities)
    rates = np.bincount(actions, minlength=count) / len(actions)
    floors = np.clip(rarest / 2, rates / 100, None).clip(max=np.minimum(0.01, rates / 10))
    return np.where(rates > 0, floors, 1.0).astype(np.float32)

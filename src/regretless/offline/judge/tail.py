"""What follows a cut is modelled. These are the corrections and the margin for that."""

from functools import partial

import numpy as np

from regretless.features.table.design import Design
from regretless.models.linear.effects import Effects
from regretless.models.linear.regression import Observations, Regression
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.lstd import ValueFunction

_BEYOND_CHANCE = 2.5  # standard errors


def last_rewards(data: Folds, pilot: Folds, design: Column[Design]) -> np.ndarray:
    """By group, what puts the real reward of each row that was cut off in place of the model's."""
    regression = Regression(pilot, partial(_own_rows, design), 1)
    mean = data.total.reward_mean
    models = [regression.fit(target).predictor for target in (_dropped, partial(_rewards, mean))]
    return data.sum(_restored, design, mean, *models)


def trend_margin(pilot: Folds, design: Column[Design], values: dict[int, ValueFunction]) -> float:
    """How far the value at a cut may be off, because the episodes had not yet settled.

    The model's value is set against two plain forecasts from the later half of the steps before
    the cut: that rewards stay as they are, and that their trend goes on for as long again. The
    margin is the larger difference that is beyond chance, less its standard error.
    """
    reach, position, modelled = pilot.sum(_at_cuts, design, values)
    if not reach:
        return 0.0
    last = round(position / reach)
    gram, moments, squares, transitions, leak = pilot.sum(_late_rows, last)
    if gram[0, 0] < 10 or not leak or np.linalg.det(gram) < 1:
        return 0.0
    lifetime, inverse = transitions / leak, np.linalg.inv(gram)
    line = inverse @ moments
    noise = max(squares - line @ moments, 0) / gram[0, 0]
    margin = 0.0
    for ahead in (gram[0, 1] / gram[0, 0], min(last + 1, lifetime)):
        point = np.array([1, ahead])
        forecast = lifetime * (line @ point)
        error = lifetime * np.sqrt(noise * point @ inverse @ point)
        # Endings are rare, so their rate is uncertain too.
        endings = max(leak - transitions * (1 - pilot.total.discount), 0)
        error = np.hypot(error, forecast * endings**0.5 / leak)
        if (gap := abs(forecast - modelled / reach)) > _BEYOND_CHANCE * error:
            margin = max(margin, gap - error)
    return float(margin)


def _at_cuts(batch: Batch, design: Column[Design], values: dict[int, ValueFunction]) -> np.ndarray:
    steps, cut = batch.steps, np.flatnonzero(batch.steps.cut)
    figures = np.ones(len(cut)), steps.position[cut], values[batch.fold](batch[design][cut])
    return np.array(figures) @ steps.reach[cut]


def _late_rows(batch: Batch, last: int) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    """The sums for a line through the rewards against the step, and for the rate of endings."""
    steps = batch.steps
    first = max(0, min(last // 2, last - 3))
    late = steps[(first <= steps.position) & (steps.position <= last) & (steps.reach > 0)]
    points = np.array([np.ones(len(late)), late.position - last])
    rewards, leak = late.rewards, late.weights @ (1 - late.carry)
    return points @ points.T, points @ rewards, rewards @ rewards, late.weights.sum(), leak


def _own_rows(design: Column[Design], batch: Batch) -> Observations:
    return Observations(batch[design], batch.steps.own * 1.0, np.zeros_like(batch.steps.actions))


def _dropped(batch: Batch) -> np.ndarray:
    """The weight in the observed returns that each row loses as a transition."""
    return batch.steps.reach * (1 - batch.steps.weights)


def _rewards(mean: float, batch: Batch) -> np.ndarray:
    return batch.steps.rewards - mean


def _restored(
    batch: Batch, features: Column[Design], mean: float, dropped: Effects, rewards: Effects
) -> np.ndarray:
    design, own, actions = _own_rows(features, batch)
    surprises = _rewards(mean, batch) - rewards.of_actions(design, actions)
    return batch.steps.by_group(
        own * (_dropped(batch) - dropped.of_actions(design, actions)) * surprises
    )

"""The step size of a one-step learner, and the test for divergence."""

import math

from regretless.compiled.kernel import inline
from regretless.compiled.structs import Struct


class Schedule(Struct):
    """What a kernel needs to size its steps. The options set the first group of fields."""

    discount: float  # γ
    automatic: bool  # whether the steps are the default ones
    first: float  # αₙ = first (c / (c + n)) ** power
    c: float
    power: float
    squared_horizon: bool  # default steps multiply c by the horizon, or with this by its square
    averaging: float  # the first n iterates together weigh n ** averaging in the mean
    leeway: float  # this many times the largest possible return counts as divergence

    steps: float
    episodes: float
    radius: float  # the largest squared length of a recent row
    reward_peak: float
    value_limit: float  # another limit on the values, for a start from given weights
    scaled: bool  # whether the columns' gains are in use; see `steps`
    diverged: bool


@inline
def step_size(schedule: Schedule) -> float:
    """α for the step that has just been counted."""
    steps, c = schedule.steps, schedule.c
    if not schedule.power:
        return schedule.first / schedule.radius if schedule.automatic else schedule.first
    if not schedule.automatic:
        return schedule.first * (c / (c + steps - 1)) ** schedule.power
    discount = schedule.discount
    horizon = steps / ((1 - discount) * steps + discount * (schedule.episodes + 1))
    c *= horizon * horizon if schedule.squared_horizon else horizon
    return schedule.first * math.sqrt(c / (c + steps - 1)) / schedule.radius


@inline
def diverges(schedule: Schedule, size: float) -> bool:
    """Whether a value of this size is far beyond any return that the rewards so far allow."""
    horizon = 1 / (1 - schedule.discount + 1 / (schedule.steps + 100))
    limit = schedule.leeway * schedule.reward_peak * (horizon + 4)
    if not size <= min(limit, schedule.value_limit):
        schedule.diverged = True
    return schedule.diverged


@inline
def earlier_weight(schedule: Schedule) -> float:
    """The weight that the iterates before this step have in the mean.

    The mean of θ₁ ... θₙ is θₙ less the lag, Σ earlier_weight × change, over their whole weight.
    So averaging costs one more sparse update a step, however wide the rows are.
    """
    before = schedule.steps - 1
    return before if schedule.averaging == 1 else before * before

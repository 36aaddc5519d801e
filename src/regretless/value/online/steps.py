"""The operations from which the one-step kernels are written.

A learner's `table` has a row for each vector that it learns. The first is the weights θ, and the
second, where it averages, their lag. `gains` holds 1 / peakⱼ², where peakⱼ is the largest size that
column j has had. A default step moves θⱼ by gainsⱼ φⱼ in place of φⱼ, which changes no fixed point
and makes the units of the columns irrelevant (as in Ross, Mineiro and Langford 2013). While every
row has been all ones, so is every gain, and they are not read.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.rows import Binary, Rows, dot, entry, length
from regretless.rows.ops import stored_as
from regretless.rows.transitions import TransitionArrays
from regretless.value.online.schedule import Schedule, earlier_weight

Order = np.ndarray | tuple[int, ...]  # the rows to take steps on
WEIGHTS, LAG = 0, 1

# A column's peak may be passed by this factor, squared, before its gain is brought up to date.
_SLACK = 1.5
# Squares below this are taken for zero, as their reciprocals could overflow a sum.
_TINY = 1e-200


@inline
def observe(
    batch: TransitionArrays,
    i: int,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
    vectors: int,
    summed: int = -1,
) -> tuple[float, float]:
    """Count the step on row i, and return θᵀφ and θᵀφ′. The latter is 0 after termination.

    The first `vectors` rows of `table` are in the units of weights. Row `summed`, if any, is
    instead a sum of steps that have not been taken yet.
    """
    rows, next_rows, weights, scaled = batch.rows, batch.next_rows, table[WEIGHTS], schedule.scaled
    for _ in range(2):
        value, norm, outgrown = _measure(rows, i, scaled, gains, weights)
        next_value, next_norm, next_outgrown = 0.0, 0.0, False
        if not batch.terminated[i]:
            next_value, next_norm, next_outgrown = _measure(next_rows, i, scaled, gains, weights)
        if not (outgrown or next_outgrown):
            break
        _raise_peaks(rows, i, gains, table, vectors, summed)
        if next_outgrown:
            _raise_peaks(next_rows, i, gains, table, vectors, summed)

    if schedule.automatic:
        # The radius forgets, ever more slowly, because the first rows are all at their peaks.
        remembered = schedule.radius * schedule.steps / (schedule.steps + 1)
        norm = max(max(max(norm, next_norm) * max(batch.ratios[i], 1.0), remembered), 1e-3)
    schedule.radius = norm
    schedule.steps += 1
    schedule.episodes += batch.terminated[i]
    schedule.reward_peak = max(schedule.reward_peak, abs(batch.rewards[i]))
    return value, next_value


@inline
def add_row(
    rows: Rows, i: int, amount: float, schedule: Schedule, gains: np.ndarray, vector: np.ndarray
) -> None:
    """vector += amount φ."""
    scaled = schedule.scaled
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        vector[j] += amount * (gains[j] * value if scaled else np.float64(value))


@inline
def add_to_weights(
    rows: Rows, i: int, amount: float, schedule: Schedule, gains: np.ndarray, table: np.ndarray
) -> None:
    """θ += amount φ, and the mean of the iterates follows."""
    add_to_pair(rows, i, amount, amount * earlier_weight(schedule), schedule, gains, table)


@inline
def add_to_pair(
    rows: Rows,
    i: int,
    amount: float,
    lag_amount: float,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add multiples of φ to the weights and to their lag, in one pass."""
    scaled = schedule.scaled
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        change = gains[j] * value if scaled else np.float64(value)
        table[WEIGHTS, j] += amount * change
        table[LAG, j] += lag_amount * change


@inline
def _measure(
    rows: Rows, i: int, scaled: bool, gains: np.ndarray, weights: np.ndarray
) -> tuple[float, float, bool]:
    """Row i's value, its squared length under the gains, and whether it passes a column's peak."""
    if stored_as(rows, Binary) and not scaled:
        return dot(rows, i, weights), float(length(rows, i)), False
    total, norm, outgrown = 0.0, 0.0, False
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        square, gain = np.float64(value) * value, gains[j] if scaled else 1.0
        total += value * weights[j]
        norm += square * gain
        outgrown |= scaled & _outgrows(square, gain)
    return total, norm, outgrown


@inline
def _outgrows(square: float, gain: float) -> bool:
    return (square * gain > _SLACK) | ((gain == 0) & (square > _TINY))


@kernel
def _raise_peaks(
    rows: Rows, i: int, gains: np.ndarray, table: np.ndarray, vectors: int, summed: int
) -> None:
    """A weight learned on small values would overshoot on a larger one, so shrink it in step."""
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        square = np.float64(value) * value
        if _outgrows(square, gains[j]):
            shrink = 1 / math.sqrt(square * gains[j]) if gains[j] else 1.0
            gains[j] = 1 / square
            for vector in range(vectors):
                table[vector, j] *= shrink * shrink if vector == summed else shrink

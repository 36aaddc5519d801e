"""What the one-step kernels share: each column's scale, the step size, and the divergence test.

A learner's state is three arrays. `memory` is one record of settings and counters, called the pace.
`table` has a row for each vector that is learned, the weights first. `gains` holds 1 / peakⱼ²,
where peakⱼ is the largest size that column j has had. A default step moves θⱼ by gainsⱼ φⱼ in place
of φⱼ, which changes no fixed point and makes the units of the columns irrelevant (as in Ross,
Mineiro and Langford 2013).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.compiled.hints import prefetch
from regretless.compiled.kernel import inline, kernel
from regretless.rows import Binary, Dense, Rows, add_scaled, dot, entry, length, squared_norm
from regretless.rows.ops import stored_as
from regretless.rows.prefetching import STRETCH, fetch_stretch
from regretless.rows.single import single_row

DONE, REFUSED, DIVERGED = 0, 1, 2

_SHARED = (
    "discount",
    "automatic",  # whether the steps are the default ones
    "first",  # αₙ = first (c / (c + n)) ** power; by default, over the squared radius
    "c",  # by default, this is multiplied by the horizon to the power `patience`
    "power",
    "patience",
    "averaging",  # the first n iterates weigh n ** averaging in the mean, together
    "leeway",  # how many times the largest possible return counts as divergence
    "ceiling",  # another limit on the values, for a start from given weights
    "steps",
    "ends",
    "radius",  # the largest squared length of a recent row
    "reward_peak",
    "gained",  # false while every gain is 1, which spares reading them
    "diverged",
)
# A column's peak may be passed by this factor, squared, before its gain is brought up to date.
_SLACK = 1.5
# Squares below this are taken for zero, as their reciprocals could overflow a sum.
_TINY = 1e-200
_CACHED_WIDTH = 30_000


class Steps(NamedTuple):
    """`Transitions` for a kernel. Empty `ratios` are all 1, and only traces need `follows`."""

    rows: Any
    rewards: Any
    next_rows: Any
    terminated: Any
    ratios: Any
    follows: Any


def record(*own: str) -> np.dtype:
    """The layout of a learner's pace: the shared fields, then its own."""
    return np.dtype([(name, np.float64) for name in (*_SHARED, *own)])


@inline
def one_step(step: Any, width: int) -> tuple[Steps, bool]:
    """The arguments of `update` as `Steps`, and whether they are fit for use."""
    features, reward, next_features, terminated, ratio = step
    rows, fit = single_row(features, width)
    next_rows, next_fit = single_row(next_features, width)
    fit &= next_fit and width > 0 and math.isfinite(reward) and 0 <= ratio < np.inf
    fit &= terminated == 0 or terminated == 1
    return Steps(rows, (reward,), next_rows, (terminated == 1,), (ratio,), (False,)), fit


@inline
def turned(steps: Steps) -> Steps:
    """The same steps with φ and φ′ exchanged."""
    return Steps(steps[2], steps[1], steps[0], steps[3], steps[4], steps[5])


@inline
def prepare(rows: Rows, pace: Any, gains: np.ndarray, table: np.ndarray) -> None:
    """Start to use the gains when the first rows come that are not all ones."""
    if pace.automatic and not pace.gained and not stored_as(rows, Binary):
        pace.gained = True
        for j in range(len(gains) if pace.steps else 0):
            gains[j] = table[:, j].any()


@inline
def look(
    steps: Steps, i: int, pace: Any, gains: np.ndarray, table: np.ndarray, vectors: int
) -> tuple[float, float, float, float]:
    """Take in row i. Return table[0] times φ and times γφ′, the importance ratio and the step.

    The first `vectors` rows of `table` are in the units of weights.
    """
    for _ in range(2):
        value, norm, outgrown = _measure(steps.rows, i, pace.gained, gains, table[0])
        ahead, next_norm, next_outgrown = 0.0, 0.0, False
        if not steps.terminated[i]:
            measured = _measure(steps.next_rows, i, pace.gained, gains, table[0])
            ahead, next_norm, next_outgrown = measured
        if not (outgrown or next_outgrown):
            break
        _raise_peaks(steps.rows, i, gains, table, vectors)
        if next_outgrown:
            _raise_peaks(steps.next_rows, i, gains, table, vectors)

    ratio, n = steps.ratios[i] if len(steps.ratios) else 1.0, pace.steps
    pace.steps += 1
    pace.ends += steps.terminated[i]
    pace.reward_peak = max(pace.reward_peak, abs(steps.rewards[i]))
    if pace.automatic:
        # The radius forgets, ever more slowly, because the first rows are all at their peaks.
        pace.radius = max(max(norm, next_norm) * max(ratio, 1.0), pace.radius * n / (n + 1), 1e-3)
        horizon = (n + 1) / ((1 - pace.discount) * (n + 1) + pace.discount * (pace.ends + 1))
        c = pace.c * (horizon if pace.patience == 1 else horizon * horizon)
        step = pace.first * (math.sqrt(c / (c + n)) if pace.power else 1.0) / pace.radius
    else:
        pace.radius = norm
        step = pace.first * (pace.c / (pace.c + n)) ** pace.power if pace.power else pace.first
    return value, pace.discount * ahead, ratio, step


@inline
def foresee(
    steps: Steps, order: Any, place: int, pace: Any, gains: np.ndarray, table: np.ndarray
) -> None:
    """Prefetch the scattered columns that a sparse row will need two steps from now."""
    if not stored_as(steps.rows, Dense) and place + 2 < len(order) and len(gains) > _CACHED_WIDTH:
        i = order[place + 2]
        _fetch_columns(steps.next_rows, i, pace, gains, table[0])
        if i != order[place + 1] + 1:  # in order, a row is mostly the next row of the one before
            _fetch_columns(steps.rows, i, pace, gains, table[0])


@inline
def runs_away(pace: Any, value: float) -> bool:
    """Whether `value` is far beyond any return that the rewards so far could add up to."""
    horizon = 1 / (1 - pace.discount + 1 / (pace.steps + 100))
    if not abs(value) <= min(pace.leeway * pace.reward_peak * (horizon + 4), pace.ceiling):
        pace.diverged = True
    return pace.diverged != 0


@inline
def earlier_weight(pace: Any) -> float:
    """The weight in the mean of the iterates before this step.

    The mean of θ₁ ... θₙ is θₙ less Σ earlier_weight × change, over the weight of them all. So it
    costs one more sparse update a step, however wide the rows.
    """
    before = pace.steps - 1
    return before if pace.averaging == 1 else before * before


@inline
def move(
    rows: Rows, i: int, pace: Any, gains: np.ndarray, amount: float, vector: np.ndarray
) -> None:
    """vector += amount × gains × row i."""
    if not pace.gained:
        add_scaled(rows, i, amount, vector)
        return
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        vector[j] += amount * (gains[j] * value)


@inline
def move_both(
    steps: Steps,
    i: int,
    upcoming: int,
    pace: Any,
    gains: np.ndarray,
    amounts: tuple[float, float],
    table: np.ndarray,
) -> None:
    """`move` the first two rows of `table` in one pass, while the `upcoming` row is fetched."""
    rows, gained, first, second = steps.rows, pace.gained != 0, table[0], table[1]
    for start in range(0, length(rows, i), STRETCH):
        stop = min(start + STRETCH, length(rows, i))
        fetch_stretch(rows, steps.next_rows, i, upcoming, start, stop)
        for k in range(np.uint64(start), np.uint64(stop)):
            j, value = entry(rows, i, k)
            change = gains[j] * value if gained else np.float64(value)
            first[j] += amounts[0] * change
            second[j] += amounts[1] * change


@inline
def _fetch_columns(rows: Rows, i: int, pace: Any, gains: np.ndarray, weights: np.ndarray) -> None:
    for k in range(length(rows, i)):
        j = entry(rows, i, k)[0]
        prefetch(weights, j)
        if pace.gained:
            prefetch(gains, j)


@inline
def _measure(
    rows: Rows, i: int, gained: float, gains: np.ndarray, weights: np.ndarray
) -> tuple[float, float, bool]:
    """Row i's value, its squared length under the gains, and whether it passes a peak."""
    if not gained:
        norm = length(rows, i) if stored_as(rows, Binary) else squared_norm(rows, i)
        return dot(rows, i, weights), float(norm), False
    total, norm, outgrown = 0.0, 0.0, False
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        square = np.float64(value) * value
        total += value * weights[j]
        norm += square * gains[j]
        outgrown |= _outgrows(square, gains[j])
    return total, norm, outgrown


@inline
def _outgrows(square: float, gain: float) -> bool:
    return (square * gain > _SLACK) | ((gain == 0) & (square > _TINY))


@kernel
def _raise_peaks(rows: Rows, i: int, gains: np.ndarray, table: np.ndarray, vectors: int) -> None:
    """A weight learned on small values would overshoot on a larger one, so shrink it in step."""
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        square = np.float64(value) * value
        if _outgrows(square, gains[j]):
            shrink = 1 / math.sqrt(square * gains[j]) if gains[j] else 1.0
            gains[j] = 1 / square
            for vector in range(vectors):
                table[vector, j] *= shrink

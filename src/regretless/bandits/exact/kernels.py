"""One round of the hybrid model of Li, Chu, Langford and Schapire (2010).

An arm with features z, in context x, pays zᵀβ + xᵀθ. β is shared and θ is the arm's own. Given β,
the arm's θ has mean u − Cβ and covariance P; β has covariance Q. With z̃ = z − Cᵀx,

    mean = xᵀu + z̃ᵀβ        variance = xᵀPx + z̃ᵀQz̃     (in units of the noise)

which is Li's Algorithm 2 with the inverses kept by Sherman–Morrison. Without x it is the shared
model, and without z a model per arm. Entry 0 of both z and x is the intercept's.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.bandits.changes import watch
from regretless.bandits.compiling import inlined, nested
from regretless.bandits.exact.halves import TOGETHER, covariance, half_products
from regretless.bandits.model import CHOOSE, DONE, RETRY, Offer, optimism, recency, spread_of
from regretless.bandits.normals import add_normals, mix_normals, sample_rows, window
from regretless.compiled.hints import prefetch, unowned
from regretless.compiled.vectors import LANES, all_within, load, load_within, splat, store, total
from regretless.rows.symmetric import (
    add_multiple,
    inner,
    product,
    quadratic,
    sparse_quadratic,
    subtract_square,
)

_SAMPLED_SPREAD = 0.5  # of the posterior's, which explores more than pays
_MOST_FACTORS = 64  # what doubt is left after these is sampled arm by arm
_AHEAD = 512  # values by which reading from memory runs ahead of the arithmetic
_WIDE = 128  # from here on it pays to look for zeros


class Exact(NamedTuple):
    state: np.ndarray
    shared: np.ndarray  # β, then Q
    own: np.ndarray  # a row for each slot: u, then P, then the columns of C
    frame: (
        np.ndarray
    )  # over (z, x): the origin, the reach from it, and `_bound`'s centre and weights
    pending: np.ndarray  # rows (z, x, reward, slot) that the Gram matrices have yet to receive


class Sampled(NamedTuple):
    state: np.ndarray
    shared: np.ndarray
    own: np.ndarray
    frame: np.ndarray
    pending: np.ndarray
    normals: np.ndarray


@inlined
def _shift(model: Exact | Sampled, values: np.ndarray, start: int, out: np.ndarray) -> bool:
    """Write (0, values) less the origin. False if a value is out of reach, or NaN."""
    within, reach = True, start + model.frame.shape[1]
    for j in range(0, len(out), LANES):
        shifted = load_within(values, j - 1) - load(model.frame, start + j)
        within &= all_within(shifted, load(model.frame, reach + j))
        store(out, j, shifted)
    return within


@nested
def _wide_variance(matrix: np.ndarray, x: np.ndarray) -> float:
    columns, count = np.empty(len(x), np.int64), 0
    for j in range(len(x)):
        columns[count] = j
        count += x[j] != 0
    if count * LANES < len(x):
        return sparse_quadratic(matrix, x, columns[:count])
    return quadratic(matrix, x)


@inlined
def _variance(weights: np.ndarray, x: np.ndarray) -> float:
    """xᵀMx, where M follows the weights in their array."""
    matrix = weights[len(x) :]
    return max(_wide_variance(matrix, x) if len(x) > _WIDE else quadratic(matrix, x), 0.0)


@inlined
def _couplings(own: np.ndarray, x: np.ndarray, j: int) -> np.ndarray:
    """Column j of C."""
    return own[len(x) * (len(x) + LANES) // 2 + (j + 1) * len(x) :]


@inlined
def _predict(
    model: Exact | Sampled, offer: Offer, place: int, x: np.ndarray, z: np.ndarray
) -> tuple[bool, float]:
    """Write z̃. Return whether the features are in reach, and the mean."""
    row = offer[0][place]
    for j in range(0, len(row), LANES):
        prefetch(row, j + _AHEAD)
    within, mean = _shift(model, row, 0, z), 0.0
    if len(x):
        own = model.own[offer[3][place]]
        mean = inner(x, own)
        for j in range(offer[0].shape[1] + 1):
            z[j] -= inner(x, _couplings(own, x, j))
    return within, mean + inner(z, model.shared)


@inlined
def _bound(model: Exact, start: int, x: np.ndarray) -> float:
    """At least the variance, in O(d). It held at the last rebuild, and rewards only lower that."""
    width, sums = model.frame.shape[1], splat(0.0)
    for j in range(0, len(x), LANES):
        away = load(x, j) - load(model.frame, 2 * width + start + j) * splat(x[0])
        sums = sums + away * away * load(model.frame, 3 * width + start + j)
    return total(sums) * (1 + 1e-6)


@nested
def score_exact(
    model: Exact, offer: Offer, t: int, first: int, count: int, purpose: int
) -> tuple[int, np.ndarray]:
    """Upper confidence bounds. An arm that loses even with `_bound` for its doubt is left so."""
    model, offer = unowned((model, offer))
    state, scores = model.state[0], np.empty((count, 2))
    z, x = model.pending[-1, : state.shared_size], model.pending[-2, : state.own_size]
    ready, weight = _shift(model, offer[2][t], len(z), x), optimism(state, count)
    own_bound, favourite, highest = _bound(model, len(z), x), 0, -np.inf
    for arm in range(count):
        within, mean = _predict(model, offer, first + arm, x, z)
        ready &= within
        scores[arm, 0] = mean
        scores[arm, 1] = mean + weight * math.sqrt(own_bound + _bound(model, 0, z))
        favourite, highest = (arm, mean) if mean > highest else (favourite, highest)
    best = -np.inf
    for turn in range(count):
        arm = turn + favourite - count * (turn + favourite >= count)
        if scores[arm, 1] >= best or purpose != CHOOSE:
            _predict(model, offer, first + arm, x, z)
            variance = _variance(model.shared, z)
            if len(x):
                variance += _variance(model.own[offer[3][first + arm]], x)
            scores[arm, 1] = scores[arm, 0] + weight * math.sqrt(variance)
            best = max(best, scores[arm, 1])
    return DONE if ready else RETRY, scores


@nested
def score_sampled(
    model: Sampled, offer: Offer, t: int, first: int, count: int, purpose: int
) -> tuple[int, np.ndarray]:
    """Joint draws of the arms' means, by a pivoted Cholesky factor of z̃ᵀQz̃."""
    model, offer = unowned((model, offer))
    state = model.state[0]
    size, x = state.shared_size, model.pending[-2, : state.own_size]
    space = np.empty((2, -(-count // TOGETHER) * TOGETHER, size))
    z, halves, means = space[0], space[1], np.empty(count)
    scores = sample_rows(count, 1 + state.samples)
    ready = _shift(model, offer[2][t], size, x)
    for arm in range(count):
        within, means[arm] = _predict(model, offer, first + arm, x, z[arm])
        ready &= within
    if not ready:
        return RETRY, scores
    z[count:] = 0.0
    half_products(model.shared[size:], z, halves)
    loadings, used, left = _factored(z[:count], halves)
    starts = np.empty(loadings.shape[1], np.int64)
    for factor in range(len(starts)):
        starts[factor] = window(state, factor)
    weight = _SAMPLED_SPREAD * spread_of(state) if math.isnan(state.alpha) else state.alpha
    for arm in range(count):
        scores[arm, 0], draws, variance = means[arm], scores[arm, 1:], left[arm]
        mix_normals(model.normals, starts, loadings[arm, : used[arm]], means[arm], weight, draws)
        if len(x):
            variance += _variance(model.own[offer[3][first + arm]], x)
        if variance > 0:
            source = _MOST_FACTORS + (offer[3][first + arm] if len(x) else arm)
            add_normals(model.normals, state, source, weight * math.sqrt(variance), draws)
    return DONE, scores


@inlined
def _factored(z: np.ndarray, halves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each arm's loadings on the factors, how many it has, and the variance that they leave."""
    count = len(z)
    loadings = np.empty((count, min(count, _MOST_FACTORS)))
    used, left = np.zeros(count, np.int64), np.empty(count)
    for arm in range(count):
        left[arm] = covariance(z, halves, arm, arm)
    negligible = 1e-12 * max(left[_largest(left)], 0.0)
    for factor in range(loadings.shape[1]):
        pivot = _largest(left)
        if not left[pivot] > negligible:
            break
        share = 1 / math.sqrt(left[pivot])
        for arm in range(count):
            if left[arm] > negligible:  # which an earlier pivot is not
                common = covariance(z, halves, arm, pivot)
                for earlier in range(factor):
                    common -= loadings[arm, earlier] * loadings[pivot, earlier]
                loadings[arm, factor], used[arm] = common * share, factor + 1
                left[arm] -= (common * share) ** 2
        left[pivot] = 0.0
    for arm in range(count):
        left[arm] *= left[arm] > negligible
    return loadings, used, left


@nested
def _largest(values: np.ndarray) -> int:
    best = 0
    for place in range(len(values)):
        best = place if values[place] > values[best] else best
    return best


@nested
def _absorb(
    weights: np.ndarray, x: np.ndarray, error: float, noise: float, gain: np.ndarray
) -> float:
    """A Kalman step for an observation of this noise. Return its whole variance s.

    `gain` is left as Mx / √s.
    """
    matrix = weights[len(x) :]
    product(matrix, x, gain)
    variance = noise + max(inner(x, gain), 0.0)
    add_multiple(gain, error / variance, weights)
    root = 1 / math.sqrt(variance)
    for j in range(0, len(gain), LANES):
        store(gain, j, load(gain, j) * splat(root))
    subtract_square(matrix, gain)
    return variance


@nested
def update_exact(
    model: Exact, row: np.ndarray, context: np.ndarray, slot: int, reward: float, note: int
) -> int:
    """The arm learns first. What it cannot explain, with its doubt as noise, teaches β."""
    model, row, context = unowned((model, row, context))
    state, shared = model.state[0], model.shared
    size, end = state.shared_size, state.shared_size + state.own_size
    kept = model.pending[state.waiting]
    x, z, gain = kept[size:end], model.pending[-1, :size], model.pending[-2]
    if not (_shift(model, row, 0, kept[:size]) and _shift(model, context, size, x)):
        return RETRY
    kept[end], kept[end + 1] = reward, slot
    state.waiting += 1
    for j in range(0, size, LANES):
        store(z, j, load(kept, j))
    error, noise = reward, 1.0
    if len(x):
        own = model.own[slot]
        error -= inner(x, own)
        noise = _absorb(own, x, error, 1.0, gain[: len(x)])
        for j in range(len(row) + 1):
            z[j] -= inner(x, _couplings(own, x, j))
            add_multiple(gain[: len(x)], z[j] / math.sqrt(noise), _couplings(own, x, j))
    error -= inner(z, shared)
    variance = _absorb(shared, z, error, noise, gain[:size])
    state.noise += recency(state) * (error * error / variance - state.noise)
    watch(state, reward - error, reward, variance)
    return DONE

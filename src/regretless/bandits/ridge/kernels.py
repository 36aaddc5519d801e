"""One round of the hybrid model of Li, Chu, Langford and Schapire (2010).

An arm with features z, in context x, pays zᵀβ + xᵀθ. β is shared and θ is the arm's own. Given β,
the arm's θ has mean u − Cβ and covariance P; β has covariance Q. With z̃ = z − Cᵀx,

    mean = xᵀu + z̃ᵀβ        variance = xᵀPx + z̃ᵀQz̃     (in units of the noise)

which is Li's Algorithm 2 with the inverses kept by Sherman–Morrison. Without x it is the shared
model, and without z a model per arm. Entry 0 of both z and x is the intercept's.

Vectors are padded, and P and Q are packed, as `rows.symmetric` wants them.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.bandits.engine.model import Offer, recency
from regretless.bandits.ridge.columns import ORIGIN, REACH
from regretless.compiled.hints import prefetch
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.compiled.vectors import LANES, all_within, load, load_within, splat, store
from regretless.rows.symmetric import (
    add_multiple,
    inner,
    product,
    quadratic,
    sparse_quadratic,
    subtract_square,
)

PENDING = 512  # rewards that may wait for the Gram matrices
_AHEAD = 512  # values by which reading from memory runs ahead of the arithmetic
_WIDE = 128  # from here on it pays to look for zeros


class RidgePosterior(NamedTuple):
    beta: np.ndarray
    Q: np.ndarray
    u: np.ndarray  # for each slot, as are P and C
    P: np.ndarray
    C: np.ndarray  # transposed: a row for each entry of z
    z_frame: np.ndarray  # see `ColumnScales`
    x_frame: np.ndarray
    pending: np.ndarray  # a ring of rows (z, x, reward, slot)
    z: np.ndarray  # this and the rest are scratch
    x: np.ndarray
    gain: np.ndarray
    nonzero: np.ndarray


@kernel(inline=True)
def shift(values: np.ndarray, frame: np.ndarray, out: np.ndarray) -> bool:
    """out = (0, values) − origin. False if a value is out of reach, or NaN."""
    within = True
    for j in range(0, len(out), LANES):
        shifted = load_within(values, j - 1) - load(frame, ORIGIN * len(out) + j)
        within &= all_within(shifted, load(frame, REACH * len(out) + j))
        store(out, j, shifted)
    return within


@kernel(inline=True)
def predict(model: RidgePosterior, offer: Offer, place: int, z: np.ndarray) -> tuple[bool, float]:
    """Write z̃, given the model's x. Return whether the features are in reach, and the mean."""
    row = offer.features[place]
    for j in range(0, len(row), LANES):
        prefetch(row, j + _AHEAD)
    within, x, mean = shift(row, model.z_frame, z), model.x, 0.0
    if len(x):
        slot = offer.slots[place]
        mean = inner(x, model.u[slot])
        for j in range(model.C.shape[1]):
            z[j] -= inner(x, model.C[slot, j])
    return within, mean + inner(z, model.beta)


@kernel
def variance_of(matrix: np.ndarray, x: np.ndarray, nonzero: np.ndarray) -> float:
    """xᵀMx, which rounding must not make negative."""
    count = len(x)
    if count > _WIDE:
        count = 0
        for j in range(len(x)):
            nonzero[count] = j
            count += x[j] != 0
    is_sparse = count * LANES < len(x)
    variance = sparse_quadratic(matrix, x, nonzero[:count]) if is_sparse else quadratic(matrix, x)
    return variance if variance > 0 else 0.0


@kernel
def _observe(
    mean: np.ndarray, M: np.ndarray, x: np.ndarray, error: float, noise: float, gain: np.ndarray
) -> float:
    """A Kalman step for an observation of this noise. Return its whole variance s = noise + xᵀMx.

        mean += Mx error / s        M −= Mx xᵀM / s

    `gain` is left as Mx / √s.
    """
    product(M, x, gain)
    s = inner(x, gain)
    s = noise + s if s > 0 else noise
    add_multiple(gain, error / s, mean)
    for j in range(0, len(gain), LANES):
        store(gain, j, load(gain, j) * splat(1 / math.sqrt(s)))
    subtract_square(M, gain)
    return s


def update(
    model: RidgePosterior,
    state: Struct,
    row: np.ndarray,
    context: np.ndarray,
    slot: int,
    reward: float,
    note: int,
) -> bool:
    """The arm learns first. What it cannot explain, with its uncertainty as noise, teaches β."""
    z, x, kept = model.z, model.x, model.pending[state.learned % PENDING]
    if not (shift(row, model.z_frame, z) and shift(context, model.x_frame, x)):
        return False
    for j in range(0, len(z), LANES):
        store(kept, j, load(z, j))
    for j in range(0, len(x), LANES):
        store(kept, len(z) + j, load(x, j))
    kept[len(z) + len(x)], kept[len(z) + len(x) + 1] = reward, slot
    error, noise = reward, 1.0
    if len(x):
        gain = model.gain[: len(x)]
        error -= inner(x, model.u[slot])
        noise = _observe(model.u[slot], model.P[slot], x, error, 1.0, gain)
        for j in range(model.C.shape[1]):
            z[j] -= inner(x, model.C[slot, j])
            add_multiple(gain, z[j] / math.sqrt(noise), model.C[slot, j])
    error -= inner(z, model.beta)
    state.variance = _observe(model.beta, model.Q, z, error, noise, model.gain[: len(z)])
    state.predicted = reward - error
    state.noise += recency(state) * (error * error / state.variance - state.noise)
    return True

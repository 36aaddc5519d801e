"""The talk's fLinUCB (Korda, Prashanth and Munos 2015), which tracks LinUCB by stochastic steps.

θ follows the regression by fast GD, SVRG or SAG. Each arm x has a vector φ that tracks (XᵀX)⁻¹x,

    φ += α(x/n − (φᵀxᵢ)xᵢ)        for a random past row xᵢ,

and its bonus is √(xᵀφ). So φ means little when an arm's features change from round to round.
An arm is a row of the catalogue, a named arm, or else a place in the offer.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.bandits.compiling import inlined, nested
from regretless.bandits.kalman.kernels import Row, row_of
from regretless.bandits.model import (
    DONE,
    LOOK,
    RETRY,
    Layout,
    Model,
    Offer,
    Settings,
    check_bytes,
    optimism,
    recency,
    require,
)
from regretless.core.errors import InputError
from regretless.regression.kernels import descent as steps
from regretless.regression.kernels.descent import (
    Descent,
    has_room,
    step_size,
    store_row,
    take_steps,
)
from regretless.regression.stochastic import SAG, SVRG, FastGD
from regretless.rows import add_scaled, dot
from regretless.rows.ops import draw

SOLVERS = {"gd": FastGD, "svrg": SVRG, "sag": SAG}


class Tracking(NamedTuple):
    state: np.ndarray
    descent: Descent
    phi: np.ndarray  # arms × columns


@inlined
def _joined(state: Any, row: Row, context: Row, slot: int) -> Row:
    """The features, then the context in the arm's own block of columns."""
    shared, size = len(row[0]), len(row[0]) + len(context[0])
    columns, values = np.empty(size, np.uint32), np.empty(size)
    for k in range(shared):
        columns[k], values[k] = row[0][k], row[1][k]
    for k in range(size - shared):
        columns[shared + k] = state.shared + slot * state.stride + context[0][k]
        values[shared + k] = context[1][k]
    return columns, values


@nested
def score_tracking(
    model: Tracking, offer: Offer, t: int, first: int, count: int, purpose: int
) -> tuple[int, np.ndarray]:
    state, descent, scores = model.state[0], model.descent, np.empty((count, 2))
    solver, (features, rows, contexts, slots) = descent.state[0], offer
    keys = rows[first:] if len(rows) else slots[first:] if len(slots) else np.arange(count)
    for arm in range(count):
        state.arms_wanted = max(state.arms_wanted, keys[arm] + 1)
    if state.arms_wanted > len(model.phi):
        return RETRY, scores
    weight, size = optimism(state, count), step_size(solver, 0.0)
    past = draw(~solver.seed, state.draws, solver.count)
    for arm in range(count):
        row = row_of(features, rows[first + arm] if len(rows) else first + arm)
        slot, phi = slots[first + arm] if len(slots) else 0, model.phi[keys[arm]]
        columns, values = _joined(state, row, row_of(contexts, t), slot) if len(slots) else row
        if purpose != LOOK and solver.count:
            add_scaled(descent.history, past, -size * dot(descent.history, past, phi), phi)
            for k in range(len(values)):
                phi[columns[k]] += size / solver.count * values[k]
        mean = doubt = 0.0
        for k in range(len(values)):
            j = columns[k]
            mean += values[k] * (solver.a * descent.w[j] + solver.b * descent.g[j])
            doubt += values[k] * phi[j]
        scores[arm, 0], scores[arm, 1] = mean, mean + weight * math.sqrt(max(doubt, 0.0))
    return DONE, scores


@nested
def update_tracking(
    model: Tracking, row: Row, context: Row, slot: int, reward: float, note: int
) -> int:
    state = model.state[0]
    columns, values = _joined(state, row, context, slot)
    if not has_room(model.descent, len(values)):
        state.entries_wanted = len(values)
        return RETRY
    error = store_row(model.descent, columns, values, reward)
    state.noise += recency(state) * (error * error - state.noise)
    take_steps(model.descent, model.descent.state[0].steps)
    return DONE


class TrackingModel(Model):
    """Without a `ridge` the regularisation is adaptive, as in the talk."""

    fields = tuple((name, "i8") for name in ("shared", "stride", "arms_wanted", "entries_wanted"))

    def __init__(self, layout: Layout, settings: Settings, method: str) -> None:
        super().__init__(layout, settings)
        self.state["adaptive"] = 0
        self.state["shared"], self.state["stride"] = layout.features, layout.context
        self._check_room(1, layout.features)
        solver = SOLVERS[method](
            ridge=settings.ridge or 1.0, adaptive=settings.ridge is None, seed=settings.seed
        )
        descent = steps.new_descent(max(layout.features, 1), **solver.settings)
        self.arrays = Tracking(self.record, descent, np.zeros((0, len(descent.w))))

    def _check_room(self, arms: int, width: int) -> None:
        what = f"a vector of {width:,} weights for each of {arms:,} arms"
        check_bytes(8 * (arms + 3) * width, what, "leave `method` at its default")

    def _width(self, slots: int) -> int:
        return max(self.layout.features + slots * self.layout.context, 1)

    def reserve(self, slots: int) -> None:
        self._grow(max(slots, len(self.arrays.phi)), self._width(max(slots, self.slots)))
        super().reserve(slots)

    def widen(self, features: Any, contexts: Any) -> None:
        wanted, self.state["arms_wanted"] = int(self.state["arms_wanted"]), 0
        self._grow(max(wanted, len(self.arrays.phi)), self._width(self.slots))

    def _grow(self, arms: int, width: int) -> None:
        self._check_room(arms, width)
        _, descent, phi = self.arrays
        larger = steps.with_room(descent, 1, int(self.state["entries_wanted"]), width)
        if (arms, width) != phi.shape:
            phi = np.zeros((arms, width))
            phi[: len(self.arrays.phi), : len(descent.w)] = self.arrays.phi
        self.arrays = Tracking(self.record, larger, phi)

    def catalogue_changed(self, catalogue: Any) -> None:
        self._grow(catalogue.rows.shape[0], self._width(0))

    def release(self, slot: int) -> None:
        descent, first = self.arrays.descent, self.layout.features + slot * self.layout.context
        own, columns = slice(first, first + self.layout.context), descent.history.indices
        descent.history.data[(own.start <= columns) & (columns < own.stop)] = 0
        descent.w[own] = descent.g[own] = descent.anchor[own] = self.arrays.phi[slot] = 0

    def maintain(self, keep: float = 1.0) -> None:
        if keep < 1:
            raise InputError("the talk's methods cannot forget; leave `method` at its default")
        self.state["due"] = 2**62

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights, (_, shared, stride, _) = steps.weights_of(self.arrays.descent), self.layout
        own = weights[shared : shared + self.slots * stride].reshape(max(self.slots, 1), stride)
        return weights[:shared], own, np.zeros(len(own))

    def tensors(self) -> dict[str, np.ndarray]:
        return {"phi": self.arrays.phi}

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"descent": steps.snapshot_of(self.arrays.descent)}

    def restore(self, saved: dict[str, Any]) -> None:
        descent, width = steps.restored(saved["descent"]), self._width(self.slots)
        require(descent.state["steps"] == self.arrays.descent.state["steps"])
        self.arrays = Tracking(self.record, descent, np.zeros((len(saved["phi"]), width)))
        super().restore(saved)
        require(len(descent.w) == width and len(self.arrays.phi) >= self.slots)
        require((self.state["shared"], self.state["stride"]) == self.layout[1:3])

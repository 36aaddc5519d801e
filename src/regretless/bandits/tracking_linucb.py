"""fLinUCB (Korda, Prashanth and Munos 2015), which tracks LinUCB by stochastic steps.

θ follows the regression by fast GD, SVRG or SAG. Each arm x has a vector φ that tracks (XᵀX)⁻¹x,

    φ += α(x/n − (φᵀxᵢ)xᵢ)        for a random past row xᵢ,

and its bonus is √(xᵀφ). So φ means little when an arm's features change from round to round.
An arm is a row of the catalogue, a named arm, or else a place in the offer. `FastLinUCB` runs this
model as its methods "gd", "svrg" and "sag".
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.bandits.engine.model import LOOK, NEVER, Model, Offer, Settings, Sheet, recency
from regretless.bandits.engine.optimism import bonus, bonus_terms
from regretless.bandits.offers.catalogue import Catalogue
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.limits import check_bytes
from regretless.bandits.offers.matrices import Matrix, Row, grown, longest_row, row_of
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.core.checks import check_choice
from regretless.core.errors import InputError
from regretless.core.schema import Array, Checked, State, expect
from regretless.core.storage import stored
from regretless.regression.kernels import descent as steps
from regretless.regression.kernels.descent import (
    Descent,
    SavedDescent,
    has_room,
    step_size,
    store_row,
    take_steps,
)
from regretless.regression.stochastic import SAG, SVRG, FastGD
from regretless.rows import add_scaled, dot
from regretless.rows.ops import draw

SOLVERS = {"gd": FastGD, "svrg": SVRG, "sag": SAG}


class TrackingArrays(NamedTuple):
    descent: Descent
    phi: np.ndarray  # arms × columns
    layout: ModelColumns
    columns: np.ndarray  # scratch for one joined row
    values: np.ndarray

    def score(self, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
        state, descent, columns, x = sheet.state[0], self.descent, self.columns, self.values
        solver, (features, rows, context, slots) = descent.state[0], offer
        for place in range(count):
            size = len(row_of(features, rows[place] if len(rows) else place)[0]) + len(context[0])
            if size > len(x):
                return False
        terms = bonus_terms(state, count, 0.0, np.inf)  # φ is too rough to tell what is settled
        alpha = step_size(solver, 0.0)
        past = draw(~solver.seed, state.draws, solver.count)
        for place in range(count):
            i, slot = rows[place] if len(rows) else place, slots[place] if len(slots) else 0
            size = _join(self.layout, row_of(features, i), context, slot, columns, x)
            phi = self.phi[slot if len(slots) else i]
            if purpose != LOOK and solver.count:
                add_scaled(descent.history, past, -alpha * dot(descent.history, past, phi), phi)
                for k in range(size):
                    phi[columns[k]] += alpha / solver.count * x[k]
            mean = variance = 0.0
            for k in range(size):
                mean += x[k] * (solver.a * descent.w[columns[k]] + solver.b * descent.g[columns[k]])
                variance += x[k] * phi[columns[k]]
            sheet.means[place] = mean
            sheet.scores[place, 0] = mean + (bonus(terms, variance, 0.0) if variance > 0 else 0.0)
        return True

    def update(
        self, state: Struct, row: Row, context: Row, slot: int, reward: float, note: int
    ) -> bool:
        size = len(row[0]) + len(context[0])
        if size > len(self.values) or not has_room(self.descent, size):
            return False
        _join(self.layout, row, context, slot, self.columns, self.values)
        error = store_row(self.descent, self.columns[:size], self.values[:size], reward)
        state.noise += recency(state) * (error * error - state.noise)
        take_steps(self.descent, self.descent.state[0].steps)
        return True


@kernel(inline=True)
def _join(
    layout: ModelColumns, row: Row, context: Row, slot: int, columns: np.ndarray, values: np.ndarray
) -> int:
    """Write the features, then the context in the arm's own block of columns. Return their size."""
    size = len(row[0])
    for k in range(size):
        columns[k], values[k] = row[0][k], row[1][k]
    for k in range(len(context[0])):
        columns[size + k] = layout.features + slot * layout.context + context[0][k]
        values[size + k] = context[1][k]
    return size + len(context[0])


@stored("bandits.TrackingModel")
class TrackingModel(Model):
    """Without a `ridge` the regularisation is adaptive, as in the paper."""

    Arrays, dense = TrackingArrays, False
    _ARGUMENTS = ("layout", "settings", "method")
    _SCHEMA = {
        "method": Checked(partial(check_choice, choices=SOLVERS)),
        "descent": SavedDescent(),
        "phi": Array(float, None, None),
    }

    def __init__(self, layout: ModelColumns, settings: Settings, method: str) -> None:
        super().__init__(layout, settings)
        self.state["adaptive"], self.method, self.phi = 0, method, np.zeros((0, 0))
        self._check_room(1, layout.features)
        solver = SOLVERS[method](
            ridge=settings.ridge or 1.0, adaptive=settings.ridge is None, seed=settings.seed
        )
        self.descent = steps.new_descent(max(layout.features, 1), **solver.settings)
        self.columns, self.values = np.empty(0, np.uint32), np.empty(0)
        self._make_room(0)

    def _check_room(self, arms: int, width: int) -> None:
        what = f"a vector of {width:,} weights for each of {arms:,} arms"
        check_bytes(8 * (arms + 3) * width, what, "leave `method` at its default")
        if width >= 2**32:
            raise InputError(f"{what} is too wide; leave `method` at its default")

    def _make_room(self, arms: int, slots: int = 0, entries: int = 0) -> None:
        """Make room for these arms' φ, these slots' weights, and one more row of this size."""
        width = max(self.layout.features + max(slots, self.slots) * self.layout.context, 1)
        self._check_room(arms := max(arms, len(self.phi)), width)
        self.descent = steps.with_room(self.descent, 1, entries, width)
        if self.phi.shape != (arms, width):
            self.phi = grown(self.phi, np.zeros((arms, width)))
        if entries > len(self.values):
            self.columns, self.values = np.empty(entries, np.uint32), np.empty(entries)
        self._bind()

    def reserve(self, slots: int) -> None:
        self._make_room(slots, slots)
        super().reserve(slots)

    def make_room(self, places: int) -> None:
        if not self.layout.arms:
            self._make_room(max(places, len(self.sheet.means) * 5 // 4))
        super().make_room(places)

    def prepare(self, features: Matrix, contexts: Matrix) -> None:
        self._make_room(0, entries=longest_row(features) + longest_row(contexts))

    def catalogue_changed(self, catalogue: Catalogue) -> None:
        self._make_room(catalogue.rows.shape[0])

    def release(self, slot: int) -> None:
        descent, first = self.descent, self.layout.features + slot * self.layout.context
        own, columns = slice(first, first + self.layout.context), descent.history.indices
        descent.history.data[(own.start <= columns) & (columns < own.stop)] = 0
        descent.w[own] = descent.g[own] = descent.anchor[own] = self.phi[slot] = 0

    def maintain(self, keep: float = 1.0) -> None:
        if keep < 1:
            raise InputError(f"method {self.method!r} cannot forget; leave `method` at its default")
        self.state["due"] = NEVER

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights, (shared, stride, _) = steps.weights_of(self.descent), self.layout
        own = weights[shared : shared + self.slots * stride].reshape(max(self.slots, 1), stride)
        return weights[:shared], own, np.zeros(len(own))

    def _restore(self, state: State) -> None:
        descent, phi = state.pop("descent"), state.pop("phi")
        super()._restore(state)
        expect(descent.state["steps"] == self.descent.state["steps"], "the solver")
        expect(len(descent.w) == self.phi.shape[1] == phi.shape[1] and len(phi) >= self.slots, "φ")
        self.descent, self.phi = descent, phi
        self._bind()

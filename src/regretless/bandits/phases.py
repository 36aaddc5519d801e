"""The model of PEGE: cycles of exploring a basis and then exploiting what it showed."""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.bandits.compiling import inlined, nested
from regretless.bandits.model import (
    DONE,
    LARGEST,
    LOOK,
    RETRY,
    Layout,
    Model,
    Offer,
    Settings,
    check_bytes,
    require,
)
from regretless.core.errors import InputError
from regretless.regression.kernels import descent as steps
from regretless.regression.kernels.descent import Descent, has_room, store_row, take_steps
from regretless.regression.least_squares import back_substitute, rotate_in
from regretless.regression.stochastic import FastGD
from regretless.rows import Dense, add_scaled, as_matrix, dot, squared_norm

_RATE = 3.4  # patience × λmin, in the middle of the range for which the talk proves its rate


class Phases(NamedTuple):
    state: np.ndarray
    basis: np.ndarray  # orthonormal, spanning the arms that this cycle has explored
    theta: np.ndarray
    factor: np.ndarray  # of the exact solution
    descent: Descent


@inlined
def _most_novel(model: Phases, arms: Dense) -> int:
    """The first arm that lies furthest from the span of the basis, or −1 if all lie in it."""
    best, furthest = -1, 0.0
    for arm in range(len(arms.data)):
        away = whole = squared_norm(arms, arm)
        for axis in range(model.state[0].found):
            away -= dot(arms, arm, model.basis[axis]) ** 2
        if away > max(furthest * (1 + 1e-9), whole * 1e-13):
            best, furthest = arm, away
    return best


@inlined
def _extend(model: Phases, row: np.ndarray) -> None:
    found, basis = model.state[0].found, Dense(model.basis)
    axis = model.basis[found]
    for j in range(len(row)):
        axis[j] = row[j]
    for turn in range(2 * found):  # twice, for what rounding leaves the first time
        add_scaled(basis, turn % found, -dot(basis, turn % found, axis), axis)
    length = math.sqrt(squared_norm(basis, found))
    for j in range(len(row)):
        axis[j] /= length
    model.state[0].found += 1


@nested
def score_phases(
    model: Phases, offer: Offer, t: int, first: int, count: int, purpose: int
) -> tuple[int, np.ndarray]:
    """The note is 1 for a pull that explores."""
    state, arms, scores = (
        model.state[0],
        Dense(offer[0][first : first + count]),
        np.empty((count, 2)),
    )
    for arm in range(count):
        if not squared_norm(arms, arm) <= LARGEST**5:
            return RETRY, scores
        scores[arm, :] = dot(arms, arm, model.theta)
    exploring = state.greedy_left == 0 and state.found < len(model.theta)
    novel = _most_novel(model, arms) if exploring else -1
    if novel >= 0:
        scores[novel, 1] = np.inf
    if purpose != LOOK:
        state.note = novel >= 0
        if novel >= 0:
            _extend(model, arms.data[novel])
        elif state.greedy_left > 0:
            state.greedy_left -= 1
        else:  # the first of this cycle's greedy pulls
            state.found, state.greedy_left, state.cycles = 0, state.cycles, state.cycles + 1
    return DONE, scores


@nested
def update_phases(
    model: Phases, row: np.ndarray, context: np.ndarray, slot: int, reward: float, note: int
) -> int:
    state, descent, width = model.state[0], model.descent, len(row)
    if note and state.fast:
        if not has_room(descent, width):
            return RETRY
        store_row(descent, np.arange(width).astype(np.uint32), row, reward)
        take_steps(descent, 1)
        for j in range(width):
            model.theta[j] = descent.state[0].a * descent.w[j]
    elif note:
        joined, largest = np.empty(width + 1), 0.0
        for j in range(width):
            joined[j], largest = row[j], max(largest, abs(row[j]))
        joined[width] = reward
        for j in range(width * (model.factor[0, 0] == 0)):
            model.factor[j, j] = 1e-7 * largest  # a ridge for directions that no arm has
        if model.factor[0, 0] != 0:
            rotate_in(model.factor, joined)
            back_substitute(model.factor, model.theta)
    return DONE


class PhasedModel(Model):
    fields = tuple((name, "i8") for name in ("fast", "found", "greedy_left", "cycles"))

    def __init__(self, layout: Layout, settings: Settings, fast: bool) -> None:
        super().__init__(layout, settings)
        if layout.context or not (width := layout.features):
            raise InputError("PEGE has one shared model; give it `features`, a row for each arm")
        check_bytes(16 * width**2, f"a basis for {width:,} features", "use FastLinUCB")
        self.state["adaptive"], self.state["fast"] = 0, fast
        solver = FastGD(ridge=0, decay=1, step_size=0.25, patience=4 * width, seed=settings.seed)
        factor = np.zeros((0, 0) if fast else (width + 1, width + 1))
        descent = steps.new_descent(width, **solver.settings)
        self.arrays = Phases(
            self.record, np.zeros((width, width)), np.zeros(width), factor, descent
        )

    def widen(self, features: Any, contexts: Any) -> None:
        descent = steps.with_room(self.arrays.descent, 1, self.layout.features)
        self.arrays = self.arrays._replace(descent=descent)

    def maintain(self, keep: float = 1.0) -> None:
        """Fit fast GD's steps to the basis. The first cycle is enough where the arms stay."""
        if keep < 1:
            raise InputError("PEGE cannot forget; use LinUCB")
        rows, solver = steps.stored_rows(self.arrays.descent), self.arrays.descent.state
        if solver["longest"][0] > 0:
            matrix = as_matrix(rows).toarray()
            spectrum = np.linalg.eigvalsh(matrix.T @ matrix / len(matrix) / solver["longest"][0])
            # Rounded up, so that LAPACK's last digits cannot reach a resumed run.
            solver["patience"] = math.ceil(_RATE / spectrum[spectrum > 1e-9].min(initial=1.0))
        learned = int(self.state["learned"])
        self.state["due"] = max(4 * learned, self.layout.features) if self.state["fast"] else 2**62

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slots = max(self.slots, 1)
        return self.arrays.theta.copy(), np.zeros((slots, 0)), np.zeros(slots)

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: getattr(self.arrays, name) for name in ("basis", "theta", "factor")}

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"descent": steps.snapshot_of(self.arrays.descent)}

    def restore(self, saved: dict[str, Any]) -> None:
        require(saved["state"]["fast"] == self.state["fast"] and saved["state"]["found"] >= 0)
        super().restore(saved)
        descent = steps.restored(saved["descent"])
        require(descent.state["steps"] == self.arrays.descent.state["steps"])
        self.arrays = self.arrays._replace(descent=descent)
        require(len(self.arrays.descent.w) == self.layout.features)

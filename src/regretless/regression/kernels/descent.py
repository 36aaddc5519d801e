"""Stochastic steps toward the ridge solution of all rows so far, at O(non-zeros) a step.

A step draws a stored row i, finds its error e = yᵢ − θᵀxᵢ, and sets

    θ += α(c xᵢ + g/n − λθ)

    fast GD:  c = e, g = 0                            (Korda, Prashanth and Munos 2015)
    SVRG:     c = e − ēᵢ, g = Σēⱼxⱼ at an anchor θ̄     (Johnson and Zhang 2013)
    SAG:      c = 0, g = Σeⱼxⱼ at each row's last e    (Le Roux, Schmidt and Bach 2012)

θ is held as a w + b g, so that the terms which touch every weight change only a and b.
"""

from typing import NamedTuple

import numpy as np

from regretless.compiled.hints import prefetch, unowned
from regretless.compiled.kernel import inline, kernel
from regretless.core.schema import Sizes, State, Type
from regretless.rows import Csr, Dense, add_scaled, dot
from regretless.rows.ops import draw, stored_as

GD, SVRG, SAG = range(3)

_AHEAD = 4  # steps, by which a row is fetched before its turn

_STATE = [
    *((name, "i8") for name in ("method", "seed", "steps", "count", "turn", "renew", "anchored")),
    ("size", "f8"),  # α, in units of 1 / (‖x‖² + λ) for the longest row x
    ("patience", "f8"),  # α falls as (patience / (patience + age))^decay
    ("decay", "f8"),
    ("ridge", "f8"),  # nλ = ridge × n^growth
    ("growth", "f8"),
    *((name, "f8") for name in ("longest", "a", "b")),
]


class Descent(NamedTuple):
    state: np.ndarray
    history: Csr  # with room for more rows than `state.count`
    targets: np.ndarray
    errors: np.ndarray
    w: np.ndarray
    g: np.ndarray
    anchor: np.ndarray


def new_descent(width: int, **settings: float) -> Descent:
    state = np.zeros(1, _STATE)
    for name, value in (settings | {"a": 1.0}).items():
        state[name] = value
    history = Csr(np.empty(0), np.empty(0, np.uint32), np.zeros(1, np.uint64), (0, width))
    return Descent(state, history, np.empty(0), np.empty(0), *np.zeros((3, width)))


def with_room(old: Descent, rows: int, entries: int, width: int = 0) -> Descent:
    """The same, with room for this many more rows and entries, and at least this wide."""
    count = int(old.state["count"][0])
    rows, entries = rows + count, entries + int(old.history.indptr[count])
    if rows <= len(old.targets) and entries <= len(old.history.data) and width <= len(old.w):
        return old

    def longer(array: np.ndarray, size: int, spare: int = 2) -> np.ndarray:
        if size <= len(array):
            return array
        room = np.zeros(spare * size, array.dtype)  # its pages cost nothing until they are used
        room[: len(array)] = array
        return room

    targets, errors = longer(old.targets, rows), longer(old.errors, rows)
    vectors = [longer(vector, width, 1) for vector in old[4:]]
    data, indices = (longer(part, entries) for part in old.history[:2])
    history = Csr(
        data, indices, longer(old.history.indptr, len(targets) + 1, 1), (0, len(vectors[0]))
    )
    return Descent(old.state, history, targets, errors, *vectors)


def stored_rows(descent: Descent) -> Csr:
    count, (data, indices, indptr, shape) = int(descent.state["count"][0]), descent.history
    return Csr(
        data[: indptr[count]], indices[: indptr[count]], indptr[: count + 1], (count, shape[1])
    )


def weights_of(descent: Descent) -> np.ndarray:
    return descent.state["a"] * descent.w + descent.state["b"] * descent.g


def snapshot_of(descent: Descent) -> State:
    """The state as a tuple, and copies of the arrays without their spare room."""
    rows = stored_rows(descent)
    arrays = [*rows[:3], *(part[: rows.shape[0]] for part in descent[2:4]), *descent[4:]]
    return {"state": descent.state[0].tolist(), "arrays": [array.copy() for array in arrays]}


def restored(saved: State) -> Descent:
    """Check what `snapshot_of` gave, and undo it."""
    kinds = (np.float64, np.uint32, np.uint64, *[np.float64] * 5)
    arrays = [
        np.array(array, kind).ravel() for array, kind in zip(saved["arrays"], kinds, strict=True)
    ]
    data, indices, indptr, targets, errors, w, g, anchor = arrays
    state = np.array([tuple(saved["state"])], _STATE)
    if not (
        state["count"][0] == len(targets) == len(errors) == len(indptr) - 1
        and 0 <= state["turn"][0] < 2**62
        and indptr[0] == 0
        and indptr[-1] == len(data) == len(indices)
        and (indptr[1:] >= indptr[:-1]).all()
        and len(w) == len(g) == len(anchor) > indices.max(initial=0)
    ):
        raise ValueError("its rows do not fit its weights")
    return Descent(state, Csr(data, indices, indptr, (0, len(w))), targets, errors, w, g, anchor)


class SavedDescent(Type):
    """A `Descent` in a schema."""

    def write(self, value: Descent) -> State:
        return snapshot_of(value)

    def read(self, saved: State, sizes: Sizes) -> Descent:
        return restored(saved)


@inline
def has_room(descent: Descent, entries: int) -> np.bool_:
    count = descent.state[0].count
    used = np.int64(descent.history.indptr[count])
    return count < len(descent.targets) and used + entries <= len(descent.history.data)


@inline
def shrinkage(state: np.record) -> float:
    """λ."""
    return state.ridge * float(state.count) ** (state.growth - 1)


@inline
def step_size(state: np.record, shrink: float) -> float:
    """α. It is 0 while every row is."""
    if state.longest == 0:
        return 0.0
    # SAG acts on each new row's noise until that row is drawn again, so it must slow as n grows.
    age = state.turn if state.method == GD else state.count if state.method == SAG else 0
    slowing = (state.patience / (state.patience + age)) ** state.decay
    return state.size * slowing / (state.longest + shrink)


@inline
def _error(descent: Descent, i: int) -> float:
    state = descent.state[0]
    value = state.a * dot(descent.history, i, descent.w)
    if state.method != GD:
        value += state.b * dot(descent.history, i, descent.g)
    return descent.targets[i] - value


@inline
def _record(descent: Descent, i: int, error: float) -> None:
    """Put row i's error into g, leaving θ as it is."""
    state, change = descent.state[0], error - descent.errors[i]
    descent.errors[i] = error
    add_scaled(descent.history, i, change, descent.g)
    add_scaled(descent.history, i, -change * state.b / state.a, descent.w)


@inline
def _fetch_row(descent: Descent, i: int) -> None:
    width = len(descent.w)
    for place in range(0, min(width, 128) + 7, 8):  # the processor follows a longer row by itself
        prefetch(descent.history[0], i * width + place)


@kernel
def _flatten(descent: Descent) -> None:
    """Make θ = w, before a underflows or b swamps it."""
    state = descent.state[0]
    for j in range(len(descent.w)):
        descent.w[j] = state.a * descent.w[j] + state.b * descent.g[j]
    state.a, state.b = 1.0, 0.0
    state.renew = state.turn + state.count + len(descent.w)


@kernel
def _set_anchor(descent: Descent) -> None:
    state = descent.state[0]
    _flatten(descent)
    for j in range(len(descent.w)):
        descent.anchor[j], descent.g[j] = descent.w[j], 0.0
    for i in range(state.count):
        descent.errors[i] = descent.targets[i] - dot(descent.history, i, descent.anchor)
        add_scaled(descent.history, i, descent.errors[i], descent.g)
    state.anchored = state.turn + 2 * state.count


@kernel
def take_steps(descent: Descent, steps: int) -> None:
    """For this call alone, the history may be the same rows as `Dense`."""
    descent = unowned(descent)
    state = descent.state[0]
    shrink = shrinkage(state)
    size = step_size(state, shrink)
    for _ in range(steps if state.count else 0):
        if state.method == SVRG and state.turn >= state.anchored:
            _set_anchor(descent)
        if state.method == GD:
            size = step_size(state, shrink)
        if stored_as(descent.history, Dense):
            _fetch_row(descent, draw(state.seed, state.turn + _AHEAD, state.count))
        i = draw(state.seed, state.turn, state.count)
        error = _error(descent, i)
        if state.method == SAG:
            _record(descent, i, error)
        state.turn += 1
        state.a *= 1 - size * shrink
        state.b = state.b * (1 - size * shrink) + size / state.count
        if state.a < 1e-6 or state.turn >= state.renew:
            _flatten(descent)
        if state.method != SAG:
            add_scaled(descent.history, i, size * (error - descent.errors[i]) / state.a, descent.w)


@kernel
def store_row(descent: Descent, columns: np.ndarray, values: np.ndarray, target: float) -> float:
    """Add a row, for which there must be room. Return θ's error on it."""
    state, history = descent.state[0], descent.history
    i, square = state.count, 0.0
    first = np.int64(history.indptr[i])
    for k in range(len(values)):
        history.indices[first + k], history.data[first + k] = columns[k], values[k]
    # Beside those stores, the order of this sum would depend on where the arrays lie in memory.
    for k in range(len(values)):
        square += values[k] * values[k]
    history.indptr[i + 1], descent.targets[i], descent.errors[i] = first + len(values), target, 0.0
    state.count, state.longest = i + 1, max(state.longest, square)
    if state.method == SVRG:
        _record(descent, i, target - dot(history, i, descent.anchor))
    return _error(descent, i)


@kernel
def take_rows(descent: Descent, rows: Csr, targets: np.ndarray, steps: int | None) -> None:
    """Let the rows arrive one by one, with `steps` steps after each, or with none."""
    descent, rows = unowned((descent, rows))
    for i in range(len(targets)):
        first, last = rows.indptr[i], rows.indptr[i + 1]
        store_row(descent, rows.indices[first:last], rows.data[first:last], targets[i])
        if steps is not None:  # which is known when compiling
            take_steps(descent, steps)

"""Incremental LSTD (Geramifard, Bowling, Zinkevich and Sutton 2007)."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.core.checks import check_count
from regretless.core.storage import Fits, stored
from regretless.rows import dot, entry, length
from regretless.rows.transitions import Transitions
from regretless.value import columns as store
from regretless.value import pace as shared
from regretless.value.columns import Columns
from regretless.value.linear import LinearValues
from regretless.value.online import Online
from regretless.value.pace import Steps

_PACE = shared.record("moves", "rows")
# _SIZE is Σ φⱼ² + (γφ′ⱼ)², and _CEILING bounds the priorities in each block of columns.
_WEIGHTS, _RESIDUAL, _SIZE, _PEAK, _CEILING = range(5)
_BLOCK = 256


@kernel
def sweep(
    steps: Steps, order: np.ndarray, fresh: int, memory: np.ndarray, table: np.ndarray, a: Columns
) -> int:
    """Add each of the first `fresh` rows of `order` to the sums; after every row, `moves` times:

    j = argmax |eⱼ|      Δ = α eⱼ / rows      θⱼ += Δ      e −= Δ A[:, j]

    so that e = b − Aθ throughout. By default Δ = eⱼ / sizeⱼ and j maximises eⱼ² / sizeⱼ, which is
    free of units. Return the rows done, which are fewer if A needs more room, or -1 on divergence.
    """
    steps, table, a = unowned((steps, table, a))
    pace = memory.view(_PACE)[0]
    for place in range(len(order)):
        i = order[place]
        if place < fresh:
            count = length(steps.rows, i)
            if not store.has_room(a, count * (count + length(steps.next_rows, i))):
                return place
            _absorb(steps, i, pace, table, a)
        step = pace.first * (pace.c / (pace.c + pace.steps)) ** pace.power
        pace.steps += 1
        for _ in range(int(pace.moves)):
            j = _most_urgent(pace, table)
            scale = table[_SIZE, j] if pace.automatic else pace.rows
            if table[_RESIDUAL, j] != 0 and scale > 0:
                _shift(j, step * table[_RESIDUAL, j] / scale, pace, table, a)
        if shared.runs_away(pace, dot(steps.rows, i, table[_WEIGHTS])):
            return -1
    return len(order)


@inline
def _absorb(steps: Steps, i: int, pace: Any, table: np.ndarray, a: Columns) -> None:
    """A += ρφ (φ − γφ′)ᵀ and e += ρδφ."""
    rows, ratio = steps.rows, steps.ratios[i] if len(steps.ratios) else 1.0
    onward = 0.0 if steps.terminated[i] else pace.discount
    pace.rows += 1
    pace.reward_peak = max(pace.reward_peak, abs(steps.rewards[i]))
    _note_sizes(rows, i, ratio, pace, table, a)
    _note_sizes(steps.next_rows, i, ratio * onward**2, pace, table, a)
    ahead = onward * dot(steps.next_rows, i, table[_WEIGHTS])
    error = steps.rewards[i] + ahead - dot(rows, i, table[_WEIGHTS])
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        store.add_to_column(a, j, ratio * value, rows, i)
        _add_residual(j, ratio * error * value, pace, table)
    for k in range(length(steps.next_rows, i)):
        j, value = entry(steps.next_rows, i, k)
        store.add_to_column(a, j, -ratio * onward * value, rows, i)


@kernel
def _note_sizes(rows: Any, i: int, weight: float, pace: Any, table: np.ndarray, a: Columns) -> None:
    """Add to the columns' sizes. A weight learned on much smaller values shrinks in step."""
    for k in range(length(rows, i) if pace.automatic and weight else 0):
        j, value = entry(rows, i, k)
        table[_SIZE, j] += weight * value * value
        if abs(value) > 2 * table[_PEAK, j]:
            _shift(j, table[_WEIGHTS, j] * (table[_PEAK, j] / abs(value) - 1), pace, table, a)
            table[_PEAK, j] = abs(value)


@kernel
def _shift(j: int, change: float, pace: Any, table: np.ndarray, a: Columns) -> None:
    table, a = unowned((table, a))
    table[_WEIGHTS, j] += change
    if len(a.array):
        for row in range(len(a.array)):
            if a.array[j, row] != 0:
                _add_residual(row, -change * a.array[j, row], pace, table)
    else:
        link = a.heads[j]
        while link:
            _add_residual(a.links[link, store.ROW], -change * a.values[link], pace, table)
            link = a.links[link, store.NEXT]


@inline
def _add_residual(j: int, amount: float, pace: Any, table: np.ndarray) -> None:
    table[_RESIDUAL, j] += amount
    block = np.int64(j) // _BLOCK
    table[_CEILING, block] = max(table[_CEILING, block], _priority(j, pace, table))


@inline
def _priority(j: int, pace: Any, table: np.ndarray) -> float:
    residual, size = table[_RESIDUAL, j], table[_SIZE, j] if pace.automatic else 1.0
    return residual * (residual / size) if size > 0 else 0.0


@inline
def _most_urgent(pace: Any, table: np.ndarray) -> int:
    """Search the block with the highest ceiling, and lower that, until it proves to be exact."""
    width = table.shape[1]
    ceilings = table[_CEILING, : (width + _BLOCK - 1) // _BLOCK]
    best, searched, block = 0, -1, int(np.argmax(ceilings))
    while block != searched:
        best, most = block * _BLOCK, 0.0
        for j in range(block * _BLOCK, min((block + 1) * _BLOCK, width)):
            priority = _priority(j, pace, table)
            if priority > most:
                best, most = j, priority
        ceilings[block] = most
        searched, block = block, int(np.argmax(ceilings))
    return best


@stored("value.ILSTD")
@dataclass(kw_only=True, eq=False)
class ILSTD(Online):
    """Keeps LSTD's sums, and after each row corrects the `moves` most wrong weights; see `sweep`.

    Memory is that of A's non-zeros, and a row with k non-zeros costs k² to add. `fit` adds each row
    once, and its further passes only correct.
    """

    tol: float = 1e-6
    moves: int = 1

    _PACE = _PACE
    update = LinearValues.update  # A may have to grow, so there is no shorter way

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if sums := state.get("_sums"):
            state["_sums"] = sums.array if len(sums.array) else store.entries(sums)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        sums, width = state.get("_sums"), len(self._gains)
        if isinstance(sums, tuple):
            self._sums = store.from_entries(width, *sums)
        elif width:
            self._sums = store.from_array(np.array(sums, np.float64).reshape(width, width))

    def _check_options(self) -> None:
        super()._check_options()
        self.moves = check_count("moves", self.moves, least=1)

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        fits(0 <= self._pace["moves"] <= max(self.moves, 2**20), "moves")

    def _start(self, data: Transitions) -> None:
        super()._start(data)
        self._table, self._sums = np.zeros(self._table.shape), store.empty(data.rows)

    def _settings(self, data: Transitions) -> dict[str, float]:
        return {"moves": self.moves, "first": 1, "c": 1, "power": 0}

    def _vectors(self) -> int:
        return 5

    def _mixture(self) -> np.ndarray:
        return np.ones(1)

    def _step_cost(self, data: Transitions) -> float:
        return 10 * self.moves * min(data.width, _BLOCK + 100 * super()._step_cost(data))

    def _go_over(self, steps: Steps, first: int, last: int) -> None:
        count = len(steps.rewards)
        for start in range(first, last, 2**14):
            order = np.arange(start, min(start + 2**14, last)) % count
            self._run(steps, order, fresh=count - start)

    def _run(self, steps: Steps, order: np.ndarray, fresh: int = sys.maxsize) -> None:
        while (done := sweep(steps, order, fresh, self._memory, self._table, self._sums)) >= 0:
            order, fresh = order[done:], fresh - done
            if not len(order):
                return
            self._sums = store.enlarged(self._sums)
        raise self._divergence()

"""Incremental LSTD (Geramifard, Bowling, Zinkevich and Sutton 2007)."""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.core.checks import check_count
from regretless.core.options import Configurable
from regretless.core.schema import COUNT, Array, Field, Maybe, Record, State, expect
from regretless.core.storage import stored
from regretless.rows import Rows, dot, entry, length
from regretless.rows.transitions import TransitionArrays, Transitions
from regretless.value.linear import LinearValues
from regretless.value.migrations import ilstd_from_format_1
from regretless.value.online import columns
from regretless.value.online.columns import GrowingMatrix
from regretless.value.online.learner import OnlineLearner
from regretless.value.online.schedule import Schedule, diverges

# _SIZE is Σ φⱼ² + (γφ′ⱼ)², and _CEILING bounds the priorities in each block of columns.
_WEIGHTS, _RESIDUAL, _SIZE, _PEAK, _CEILING = range(5)
_BLOCK = 256


@kernel
def ilstd_sweep(
    batch: TransitionArrays,
    order: np.ndarray,
    fresh: int,
    schedule: Schedule,
    table: np.ndarray,
    a: GrowingMatrix,
    summed: int,
    moves: int,
) -> int:
    """Add each of the first `fresh` rows of `order` to the sums; after every row, `moves` times:

    j = argmax |eⱼ|      Δ = α eⱼ / n      θⱼ += Δ      e −= Δ A[:, j]

    so that e = b − Aθ throughout. n counts the rows in the sums, `summed` at first. By default
    Δ = eⱼ / sizeⱼ and j maximises eⱼ² / sizeⱼ, which is free of units. Return the number of rows
    done, which are fewer if A needs more room.
    """
    batch, table, a = unowned((batch, table, a))
    for place in range(len(order)):
        i = order[place]
        if place < fresh:
            count = length(batch.rows, i)
            if not columns.has_room(a, count * (count + length(batch.next_rows, i))):
                return place
            _absorb(batch, i, schedule, table, a)
            summed += 1
        alpha = schedule.first * (schedule.c / (schedule.c + schedule.steps)) ** schedule.power
        schedule.steps += 1
        for _ in range(moves):
            j = _most_urgent(schedule, table)
            n = table[_SIZE, j] if schedule.automatic else summed
            if table[_RESIDUAL, j] != 0 and n > 0:
                _shift(j, alpha * table[_RESIDUAL, j] / n, schedule, table, a)
        if diverges(schedule, abs(dot(batch.rows, i, table[_WEIGHTS]))):
            break
    return len(order)


@inline
def _absorb(
    batch: TransitionArrays, i: int, schedule: Schedule, table: np.ndarray, a: GrowingMatrix
) -> None:
    """A += ρφ (φ − γφ′)ᵀ and e += ρδφ."""
    rows, rho = batch.rows, batch.ratios[i]
    gamma = 0.0 if batch.terminated[i] else schedule.discount
    schedule.reward_peak = max(schedule.reward_peak, abs(batch.rewards[i]))
    _note_sizes(rows, i, rho, schedule, table, a)
    _note_sizes(batch.next_rows, i, rho * gamma**2, schedule, table, a)
    next_value = gamma * dot(batch.next_rows, i, table[_WEIGHTS])
    delta = batch.rewards[i] + next_value - dot(rows, i, table[_WEIGHTS])
    for k in range(length(rows, i)):
        j, value = entry(rows, i, k)
        columns.add_to_column(a, j, rho * value, rows, i)
        _add_residual(j, rho * delta * value, schedule, table)
    for k in range(length(batch.next_rows, i)):
        j, value = entry(batch.next_rows, i, k)
        columns.add_to_column(a, j, -rho * gamma * value, rows, i)


@kernel
def _note_sizes(
    rows: Rows, i: int, weight: float, schedule: Schedule, table: np.ndarray, a: GrowingMatrix
) -> None:
    """Add to the columns' sizes. A weight learned on much smaller values shrinks in step."""
    for k in range(length(rows, i) if schedule.automatic and weight else 0):
        j, value = entry(rows, i, k)
        table[_SIZE, j] += weight * value * value
        if abs(value) > 2 * table[_PEAK, j]:
            _shift(j, table[_WEIGHTS, j] * (table[_PEAK, j] / abs(value) - 1), schedule, table, a)
            table[_PEAK, j] = abs(value)


@kernel
def _shift(j: int, change: float, schedule: Schedule, table: np.ndarray, a: GrowingMatrix) -> None:
    table, a = unowned((table, a))
    table[_WEIGHTS, j] += change
    if len(a.array):
        for row in range(len(a.array)):
            if a.array[j, row] != 0:
                _add_residual(row, -change * a.array[j, row], schedule, table)
    else:
        link = a.heads[j]
        while link:
            _add_residual(a.links[link, columns.ROW], -change * a.values[link], schedule, table)
            link = a.links[link, columns.NEXT]


@inline
def _add_residual(j: int, amount: float, schedule: Schedule, table: np.ndarray) -> None:
    table[_RESIDUAL, j] += amount
    block = np.int64(j) // _BLOCK
    table[_CEILING, block] = max(table[_CEILING, block], _priority(j, schedule, table))


@inline
def _priority(j: int, schedule: Schedule, table: np.ndarray) -> float:
    residual, size = table[_RESIDUAL, j], table[_SIZE, j] if schedule.automatic else 1.0
    return residual * (residual / size) if size > 0 else 0.0


@inline
def _most_urgent(schedule: Schedule, table: np.ndarray) -> int:
    """Search the block with the highest ceiling, and lower that, until it proves to be exact."""
    width = table.shape[1]
    ceilings = table[_CEILING, : (width + _BLOCK - 1) // _BLOCK]
    best, searched, block = 0, -1, _argmax(ceilings)
    while block != searched:
        best, most = block * _BLOCK, 0.0
        for j in range(block * _BLOCK, min((block + 1) * _BLOCK, width)):
            priority = _priority(j, schedule, table)
            if priority > most:
                best, most = j, priority
        ceilings[block] = most
        searched, block = block, _argmax(ceilings)
    return best


@inline
def _argmax(values: np.ndarray) -> int:
    """NumPy's takes half a second to compile."""
    best = 0
    for place in range(len(values)):
        if values[place] > values[best]:
            best = place
    return best


@stored("value.ILSTD", upgrades=[ilstd_from_format_1])
@dataclass(kw_only=True, eq=False)
class ILSTD(OnlineLearner):
    """Keeps LSTD's sums A and b, and after each row corrects the `moves` most wrong weights.

    Memory is that of A's non-zeros, and a row with k non-zeros costs k² to add. `fit` adds each row
    once, and its further passes only correct.
    """

    tol: float = 1e-6
    moves: int = 1

    _OPTIONS = {"moves": partial(check_count, least=1, most=2**31)}
    _SCHEMA = {
        "rows": Field("_summed", COUNT),
        "columns": Field("_columns", Maybe(Array(float, "width", "width", finite=False))),
        "entries": Field(
            "_entries",
            Maybe(
                Record(
                    {
                        "places": Array(np.uint32, "entries", 2, below="width"),
                        "values": Array(float, "entries", finite=False),
                    }
                )
            ),
        ),
    }

    update = LinearValues.update  # A may have to grow, so there is no shorter way

    def _reset(self, width: int, dense: bool) -> None:
        super()._reset(width, True)
        self._matrix, self._summed = columns.zeros(width, dense), 0

    def _default_steps(self, width: int) -> dict[str, float]:
        return {"first": 1, "c": 1, "power": 0}

    def _vectors(self) -> int:
        return 5

    def _mixture(self) -> np.ndarray:
        return np.ones(1)

    def _step_cost(self, data: Transitions) -> float:
        return 10 * self.moves * min(data.width, _BLOCK + 100 * super()._step_cost(data))

    def _go_over(self, batch: TransitionArrays, first: int, last: int) -> None:
        count = len(batch.rewards)
        for start in range(first, last, 2**14):
            self._sweep(batch, np.arange(start, min(start + 2**14, last)) % count, count - start)
            self._check_learned()

    def _sweep(self, batch: TransitionArrays, order: np.ndarray, fresh: int = sys.maxsize) -> None:
        while True:
            state = self._schedule, self._table, self._matrix, self._summed
            done = ilstd_sweep(batch, order, fresh, *state, self.moves)
            self._summed += min(done, max(fresh, 0))
            order, fresh = order[done:], fresh - done
            if not len(order):
                return
            self._matrix = columns.enlarged(self._matrix)

    def _apply_option(self, name: str) -> None:
        """A holds the discount, and only default steps keep the columns' sizes."""
        switched = name == "step_size" and (self.step_size is None) != self._schedule.automatic
        if len(self._gains) and (name == "discount" or switched):
            Configurable._apply_option(self, name)
        super()._apply_option(name)

    @property
    def _columns(self) -> np.ndarray | None:
        return None if len(self._matrix.heads) else self._matrix.array

    @property
    def _entries(self) -> dict[str, np.ndarray] | None:
        places, values = columns.entries(self._matrix)
        return {"places": places, "values": values} if len(self._matrix.heads) else None

    def _restore(self, state: State) -> None:
        array, entries = state.pop("columns"), state.pop("entries")
        super()._restore(state | {"interleaved": False})
        expect((array is None) != (entries is None), "the matrix")
        if entries is None:
            self._matrix = columns.from_array(array)
        else:
            self._matrix = columns.from_entries(len(self._gains), **entries)

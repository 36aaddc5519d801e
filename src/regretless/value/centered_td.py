"""Centered TD (Korda and Prashanth 2015): a control variate in place of a shrinking step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.core.checks import check_count, check_positive
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.rows import dot
from regretless.rows.transitions import Transitions
from regretless.value import pace as shared
from regretless.value.entry_points import opened
from regretless.value.online import Online
from regretless.value.pace import DIVERGED, DONE, REFUSED, Steps

# θ = anchor + offset + drifted × mean: the dense part of a step adds to one number.
_PACE = shared.record("epoch_length", "growth", "taken", "drifted")
_NEXT_ANCHOR, _NEXT_SUM, _ANCHOR, _OFFSET, _MEAN = range(5)


@kernel
def sweep(
    steps: Steps, order: Any, memory: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> int:
    """Take a step on each row in `order`. With f(θ) = ρδφ, an anchor θ̄ and F the mean of f(θ̄):

    θ += α (f(θ) − f(θ̄) + F)

    Each epoch also gathers F at the weights that it started from, which anchor the next epoch.
    So no row is kept or read twice.
    """
    steps, gains, table = unowned((steps, gains, table))
    pace, rows = memory.view(_PACE)[0], steps.rows
    shared.prepare(rows, pace, gains, table)
    for place in range(len(order)):
        i = order[place]
        shared.foresee(steps, order, place, pace, gains, table)
        value, ahead, ratio, step = shared.look(steps, i, pace, gains, table, 5)
        offset = change = _from_anchor(rows, i, pace, table)
        if not steps.terminated[i]:
            change -= pace.discount * _from_anchor(steps.next_rows, i, pace, table)
        if shared.runs_away(pace, max(abs(value), abs(offset))):
            return DIVERGED
        error = steps.rewards[i] + ahead - value
        shared.move(rows, i, pace, gains, ratio * error, table[_NEXT_SUM])
        shared.move(rows, i, pace, gains, -step * ratio * change, table[_OFFSET])
        pace.drifted += step
        pace.taken += 1
        if pace.taken >= pace.epoch_length:
            _end_epoch(pace, table)
    return DONE


@inline
def _from_anchor(rows: Any, i: int, pace: Any, table: np.ndarray) -> float:
    return dot(rows, i, table[_OFFSET]) + pace.drifted * dot(rows, i, table[_MEAN])


@inline
def _end_epoch(pace: Any, table: np.ndarray) -> None:
    for j in range(table.shape[1]):
        weight = table[_ANCHOR, j] + table[_OFFSET, j] + pace.drifted * table[_MEAN, j]
        table[_ANCHOR, j], table[_OFFSET, j] = (
            table[_NEXT_ANCHOR, j],
            weight - table[_NEXT_ANCHOR, j],
        )
        table[_MEAN, j] = table[_NEXT_SUM, j] / pace.taken
        table[_NEXT_ANCHOR, j], table[_NEXT_SUM, j] = weight, 0.0
    pace.epoch_length *= pace.growth
    pace.taken, pace.drifted = 0.0, 0.0


@kernel
def _step(state: Any, step: Any) -> int:
    memory, gains, table = opened(state)
    steps, fit = shared.one_step(opened(step), len(gains))
    return sweep(steps, (0,), memory, gains, table) if fit else REFUSED


@stored("value.CenteredTD")
@dataclass(kw_only=True, eq=False)
class CenteredTD(Online):
    """TD(0) whose steps have a variance that vanishes; see `sweep`.

    In `fit` an epoch is the whole batch, shuffled by `seed`. F is then exact, and the weights reach
    LSTD's at a geometric rate. On a stream the first epoch has `epoch_length` rows, and each is
    `growth` times the last. The weights first move in the second epoch. With `growth=1`, as in the
    paper, they come no nearer to the fixed point than one epoch's rows can tell.
    """

    tol: float = 1e-6
    epoch_length: int = 32
    growth: float = 1.5

    _PACE = _PACE
    _sweep = staticmethod(sweep)
    _step = staticmethod(_step)

    def _check_options(self) -> None:
        super()._check_options()
        self.epoch_length = check_count("epoch_length", self.epoch_length, least=1)
        if check_positive("growth", self.growth) < 1:
            raise InputError(f"growth is {self.growth}; give a number from 1")

    def _settings(self, data: Transitions) -> dict[str, float]:
        epochs = {"epoch_length": self.epoch_length, "growth": self.growth}
        return epochs | {"first": 0.25, "c": data.width}

    def _vectors(self) -> int:
        return 5

    def _mixture(self) -> np.ndarray:
        return np.array([0, 0, 1, 1, self._pace["drifted"]])

    def _go_over(self, steps: Steps, first: int, last: int) -> None:
        pace, count = self._pace, len(steps.rewards)
        # Only on a stream, whose rows are correlated, does the default step have to shrink.
        power = pace["power"]
        pace["epoch_length"], pace["growth"], pace["power"] = (
            count,
            1,
            power * (not pace["automatic"]),
        )
        super()._go_over(steps, first, last)
        pace["epoch_length"], pace["growth"] = max(count, self.epoch_length), self.growth
        pace["power"] = power

    def _shuffles(self) -> bool:
        return True

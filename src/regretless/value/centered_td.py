"""Centered TD (Korda and Prashanth 2015): a control variate in place of a shrinking step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.compiled.structs import Struct
from regretless.core.checks import check_count, check_number
from regretless.core.storage import stored
from regretless.rows import Rows, dot
from regretless.rows.transitions import Step, TransitionArrays, arrays_of_step
from regretless.value.migrations import centered_td_from_format_1
from regretless.value.online.learner import OnlineLearner, struct_field
from regretless.value.online.schedule import Schedule, diverges, step_size
from regretless.value.online.steps import Order, add_row, observe

# θ = anchor + offset + drift × mean, so that the dense part of a step adds to one number.
_NEXT_ANCHOR, _NEXT_SUM, _ANCHOR, _OFFSET, _MEAN = range(5)


class Epoch(Struct):
    length: float
    growth: float
    steps: float
    drift: float  # the sum of the step sizes so far


@kernel
def centered_td_sweep(
    batch: TransitionArrays,
    order: Order,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
    epoch: Epoch,
) -> None:
    """Take a step on each row in `order`. With f(θ) = ρδφ, an anchor θ̄ and F the mean of f(θ̄):

    θ += α (f(θ) − f(θ̄) + F)      f(θ) − f(θ̄) = ρ (γφ′ − φ)ᵀ(θ − θ̄) φ

    Each epoch also sums f at the weights that it started from, which anchor the next epoch.
    So no row is kept or read twice.
    """
    batch, gains, table = unowned((batch, gains, table))
    rows, gamma = batch.rows, schedule.discount
    for i in order:
        value, next_value = observe(batch, i, schedule, gains, table, 5, _NEXT_SUM)
        alpha, rho = step_size(schedule), batch.ratios[i]
        gap = _from_anchor(rows, i, epoch, table)
        next_gap = 0.0 if batch.terminated[i] else _from_anchor(batch.next_rows, i, epoch, table)
        if diverges(schedule, max(abs(value), abs(gap))):
            return
        add_row(rows, i, alpha * rho * (gamma * next_gap - gap), schedule, gains, table[_OFFSET])
        epoch.drift += alpha

        delta = batch.rewards[i] + gamma * next_value - value  # at the next anchor
        add_row(rows, i, rho * delta, schedule, gains, table[_NEXT_SUM])
        epoch.steps += 1
        if epoch.steps >= epoch.length:
            _end_epoch(epoch, table)


@inline
def _from_anchor(rows: Rows, i: int, epoch: Epoch, table: np.ndarray) -> float:
    """φᵀ(θ − θ̄)."""
    return dot(rows, i, table[_OFFSET]) + epoch.drift * dot(rows, i, table[_MEAN])


@inline
def _end_epoch(epoch: Epoch, table: np.ndarray) -> None:
    for j in range(table.shape[1]):
        weight = table[_ANCHOR, j] + table[_OFFSET, j] + epoch.drift * table[_MEAN, j]
        table[_ANCHOR, j] = table[_NEXT_ANCHOR, j]
        table[_OFFSET, j] = weight - table[_ANCHOR, j]
        table[_MEAN, j] = table[_NEXT_SUM, j] / epoch.steps
        table[_NEXT_ANCHOR, j], table[_NEXT_SUM, j] = weight, 0.0
    epoch.length *= epoch.growth
    epoch.steps, epoch.drift = 0.0, 0.0


@kernel
def _centered_td_step(
    schedule: np.ndarray, gains: np.ndarray, table: np.ndarray, epoch: np.ndarray, step: Step
) -> bool:
    batch, usable = arrays_of_step(step, len(gains))
    if usable:
        centered_td_sweep(batch, (0,), schedule[0], gains, table, epoch[0])
    return usable and not schedule[0].diverged


@stored("value.CenteredTD", upgrades=[centered_td_from_format_1])
@dataclass(kw_only=True, eq=False)
class CenteredTD(OnlineLearner):
    """TD(0) whose steps have a variance that vanishes, as each is corrected by an epoch's mean.

    In `fit` an epoch is the whole batch, shuffled by `seed`. The mean is then exact, and the
    weights reach LSTD's at a geometric rate. On a stream the first epoch has `epoch_length` rows,
    and each is `growth` times the last. The weights first move in the second epoch. With
    `growth=1`, as in the paper, they come no nearer to the fixed point than one epoch can tell.
    """

    tol: float = 1e-6
    epoch_length: int = 32
    growth: float = 1.5

    _OPTIONS = {
        "epoch_length": partial(check_count, least=1),
        "growth": partial(check_number, least=1),
    }
    _SCHEMA = {"epoch": struct_field("_epoch", Epoch)}

    def _reset(self, width: int, dense: bool) -> None:
        super()._reset(width, dense)
        self._epoch = Epoch(length=self.epoch_length, growth=self.growth)

    def _vectors(self) -> int:
        return 5

    def _mixture(self) -> np.ndarray:
        return np.array([0, 0, 1, 1, self._epoch.drift])

    def _shuffles(self) -> bool:
        return True

    def _sweep(self, batch: TransitionArrays, order: np.ndarray) -> None:
        centered_td_sweep(batch, order, self._schedule, self._gains, self._table, self._epoch)

    def _step_kernel(self) -> tuple[Callable[..., bool], Epoch]:
        return _centered_td_step, self._epoch

    def _go_over(self, batch: TransitionArrays, first: int, last: int) -> None:
        epoch, count = self._epoch, len(batch.rewards)
        epoch.length, epoch.growth = count, 1
        if self.step_size is None:  # it has to shrink only on a stream, whose rows are correlated
            self._schedule.power = 0
        super()._go_over(batch, first, last)
        epoch.length, epoch.growth = max(count, self.epoch_length), self.growth
        self._configure()

    def _apply_option(self, name: str) -> None:
        super()._apply_option(name)
        self._epoch.growth = self.growth
        if name == "epoch_length":
            self._epoch.length = self.epoch_length

"""Gradient TD methods, which converge off-policy too (Sutton et al. 2008, 2009)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.compiled.structs import Struct
from regretless.core.checks import check_positive, optional
from regretless.core.storage import stored
from regretless.rows import dot
from regretless.rows.transitions import Step, TransitionArrays, arrays_of_step
from regretless.value.migrations import gradient_td_from_format_1
from regretless.value.online.learner import AveragingLearner, struct_field
from regretless.value.online.schedule import Schedule, diverges, step_size
from regretless.value.online.steps import Order, add_row, add_to_weights, observe

_W = 2
_GTD, _GTD2, _TDC = range(3)


class Auxiliary(Struct):
    """The second vector w is `scale` × table[_W], so that GTD can shrink it without a full pass."""

    method: int
    step_ratio: float  # η
    scale: float


@kernel
def gradient_td_sweep(
    batch: TransitionArrays,
    order: Order,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
    w: Auxiliary,
) -> None:
    """Take a step on each row in `order`. Both updates read the old θ and w:

    GTD     θ += α ρ (φ − γφ′) φᵀw      w += ηα (ρδφ − w)
    GTD2    θ += α ρ (φ − γφ′) φᵀw      w += ηα (ρδ − φᵀw) φ
    TDC     θ += α ρ (δφ − γφ′ φᵀw)     w += ηα (ρδ − φᵀw) φ
    """
    batch, gains, table = unowned((batch, gains, table))
    rows, next_rows, gamma = batch.rows, batch.next_rows, schedule.discount
    for i in order:
        value, next_value = observe(batch, i, schedule, gains, table, 3)
        delta = batch.rewards[i] + gamma * next_value - value
        alpha, rho, phi_w = step_size(schedule), batch.ratios[i], w.scale * dot(rows, i, table[_W])

        along_phi = alpha * rho * (delta if w.method == _TDC else phi_w)
        if diverges(schedule, abs(value) + abs(phi_w) + abs(along_phi) * schedule.radius):
            return
        add_to_weights(rows, i, along_phi, schedule, gains, table)
        if not batch.terminated[i]:
            along_next = -alpha * rho * gamma * phi_w
            add_to_weights(next_rows, i, along_next, schedule, gains, table)

        beta, error = w.step_ratio * alpha, rho * delta
        if w.method == _GTD:
            _shrink(1 - beta * (schedule.radius if schedule.automatic else 1.0), w, table[_W])
        else:
            error -= phi_w
        add_row(rows, i, beta * error / w.scale, schedule, gains, table[_W])


@inline
def _shrink(factor: float, w: Auxiliary, vector: np.ndarray) -> None:
    """w *= factor."""
    w.scale *= factor
    if not 1e-100 < abs(w.scale) < 1e100:
        for j in range(len(vector)):
            vector[j] *= w.scale if abs(vector[j]) > 1e-150 else 0.0
        w.scale = 1.0


@kernel
def _gradient_td_step(
    schedule: np.ndarray, gains: np.ndarray, table: np.ndarray, w: np.ndarray, step: Step
) -> bool:
    batch, usable = arrays_of_step(step, len(gains))
    if usable:
        gradient_td_sweep(batch, (0,), schedule[0], gains, table, w[0])
    return usable and not schedule[0].diverged


@dataclass(kw_only=True, eq=False)
class _GradientTD(AveragingLearner):
    step_ratio: float | None = None

    _METHOD: ClassVar[int]
    _CRAWLS = True
    _OPTIONS = {"step_ratio": optional(check_positive)}
    _SCHEMA = {"auxiliary": struct_field("_auxiliary", Auxiliary, "scale")}

    def _reset(self, width: int, dense: bool) -> None:
        self._auxiliary = Auxiliary(scale=1)
        super()._reset(width, dense)

    def _default_steps(self, width: int) -> dict[str, float]:
        ratio = self.step_ratio or (4 if self._METHOD == _TDC else 1)
        first = min(0.25, 0.75 / ratio)
        if self._METHOD == _GTD and self.step_size is None and self.step_ratio is None:
            first, ratio = 0.5, 0.03  # its w is a plain mean, too noisy unless it is a long one
        self._auxiliary.method, self._auxiliary.step_ratio = self._METHOD, ratio
        return {
            "first": first,
            "c": 5 * width ** (2 if self._METHOD == _GTD else 1),
            "squared_horizon": True,  # these descend on a square, and so have slower modes than TD
            "leeway": 1000,  # an off-policy fixed point can lie far beyond every return
        }

    def _vectors(self) -> int:
        return 3

    def _sweep(self, batch: TransitionArrays, order: np.ndarray) -> None:
        gradient_td_sweep(batch, order, self._schedule, self._gains, self._table, self._auxiliary)

    def _step_kernel(self) -> tuple[Callable[..., bool], Auxiliary]:
        return _gradient_td_step, self._auxiliary


@stored("value.GTD", upgrades=[gradient_td_from_format_1])
class GTD(_GradientTD):
    """Minimises ‖b − Aθ‖², and is the slowest of the three gradient methods.

    `step_ratio` is the step of its auxiliary weights, as a multiple of the main step.
    """

    _METHOD = _GTD


@stored("value.GTD2", upgrades=[gradient_td_from_format_1])
class GTD2(_GradientTD):
    """Minimises the projected Bellman error. `step_ratio` is as for `GTD`, and by default 1."""

    _METHOD = _GTD2


@stored("value.TDC", upgrades=[gradient_td_from_format_1])
class TDC(_GradientTD):
    """TD with a gradient correction, stable if `step_ratio` is large enough; by default it is 4."""

    _METHOD = _TDC

"""Gradient TD methods, which converge off-policy too (Sutton et al. 2008, 2009)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.core.checks import check_positive
from regretless.core.storage import stored
from regretless.rows import dot
from regretless.rows.transitions import Transitions
from regretless.value import pace as shared
from regretless.value.entry_points import opened
from regretless.value.online import Online
from regretless.value.pace import DIVERGED, DONE, REFUSED, Steps

# The second vector w is `fade` × table[_HELPER], so that GTD can shrink it without a full pass.
_PACE = shared.record("method", "step_ratio", "fade")
_HELPER = 2
_GTD, _GTD2, _TDC = range(3)


@kernel
def sweep(
    steps: Steps, order: Any, memory: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> int:
    """Take a step on each row in `order`. Both updates read the old θ and w:

    GTD     θ += α ρ (φ − γφ′) φᵀw      w += ηα (ρδφ − w)
    GTD2    θ += α ρ (φ − γφ′) φᵀw      w += ηα (ρδ − φᵀw) φ
    TDC     θ += α ρ (δφ − γφ′ φᵀw)     w += ηα (ρδ − φᵀw) φ
    """
    steps, gains, table = unowned((steps, gains, table))
    pace, rows, helper = memory.view(_PACE)[0], steps.rows, table[_HELPER]
    shared.prepare(rows, pace, gains, table)
    for place in range(len(order)):
        i, upcoming = order[place], order[min(place + 1, len(order) - 1)]
        shared.foresee(steps, order, place, pace, gains, table)
        value, ahead, ratio, step = shared.look(steps, i, pace, gains, table, 3)
        error, expected = steps.rewards[i] + ahead - value, pace.fade * dot(rows, i, helper)
        here = step * ratio * (error if pace.method == _TDC else expected)
        if shared.runs_away(pace, abs(value) + abs(expected) + abs(here) * pace.radius):
            return DIVERGED
        earlier = shared.earlier_weight(pace)
        shared.move_both(steps, i, upcoming, pace, gains, (here, here * earlier), table)
        if not steps.terminated[i]:
            there = -step * ratio * pace.discount * expected
            onward = shared.turned(steps)
            shared.move_both(onward, i, i, pace, gains, (there, there * earlier), table)

        step *= pace.step_ratio
        if pace.method == _GTD:
            pace.fade *= 1 - step * (pace.radius if pace.automatic else 1.0)
            if not 1e-100 < abs(pace.fade) < 1e100:
                for j in range(len(helper)):
                    helper[j] *= pace.fade if abs(helper[j]) > 1e-150 else 0.0
                pace.fade = 1.0
            expected = 0.0
        shared.move(rows, i, pace, gains, step * (ratio * error - expected) / pace.fade, helper)
    return DONE


@kernel
def _step(state: Any, step: Any) -> int:
    memory, gains, table = opened(state)
    steps, fit = shared.one_step(opened(step), len(gains))
    return sweep(steps, (0,), memory, gains, table) if fit else REFUSED


@dataclass(kw_only=True, eq=False)
class _GradientTD(Online):
    step_ratio: float | None = None
    average: str | None = "recent"

    _METHOD: ClassVar[int]
    _PACE = _PACE
    _sweep = staticmethod(sweep)
    _step = staticmethod(_step)

    def _check_options(self) -> None:
        super()._check_options()
        if self.step_ratio is not None:
            self.step_ratio = check_positive("step_ratio", self.step_ratio)

    def _settings(self, data: Transitions) -> dict[str, float]:
        ratio = self.step_ratio or (4 if self._METHOD == _TDC else 1)
        first = min(0.25, 0.75 / ratio)
        if self._METHOD == _GTD and self.step_size is None and self.step_ratio is None:
            first, ratio = 0.5, 0.03  # its w is a plain mean, too noisy unless it is a long one
        # These descend on a square, so their slowest mode is the square of TD's.
        return {
            "method": self._METHOD,
            "step_ratio": ratio,
            "fade": 1,
            "first": first,
            "c": 5 * data.width ** (2 if self._METHOD == _GTD else 1),
            "patience": 2,
            "leeway": 1000,  # an off-policy fixed point can lie far beyond every return
        }

    def _vectors(self) -> int:
        return 3

    def _mixture(self) -> np.ndarray:
        return self._averaged()


@stored("value.GTD")
@dataclass(kw_only=True, eq=False)
class GTD(_GradientTD):
    """Minimises ‖b − Aθ‖², and is the slowest of the three. `step_ratio` is η in `sweep`."""

    _METHOD = _GTD


@stored("value.GTD2")
@dataclass(kw_only=True, eq=False)
class GTD2(_GradientTD):
    """Minimises the projected Bellman error. `step_ratio` is η in `sweep`, by default 1."""

    _METHOD = _GTD2


@stored("value.TDC")
@dataclass(kw_only=True, eq=False)
class TDC(_GradientTD):
    """TD with a gradient correction, stable if `step_ratio` is large enough; by default it is 4."""

    _METHOD = _TDC

"""Least-squares temporal difference learning (Bradtke and Barto 1996; Boyan 2002)."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_choice, check_fraction, check_positive
from regretless.core.errors import InputError, NotFittedError
from regretless.core.schema import Array, Field, Maybe, Record, Size, State, expect
from regretless.core.storage import stored
from regretless.rows import add_scaled, entry, length
from regretless.rows.single import Row
from regretless.rows.transitions import (
    Ending,
    Step,
    Transitions,
    arrays_of_step,
    check_horizon,
    check_transitions,
    quick_step,
)
from regretless.value.batch.equations import BellmanEquations
from regretless.value.batch.fixed_point import SOLVERS, Answer, FixedPoint, Scaled, solve_directly
from regretless.value.errors import warn_unconverged
from regretless.value.history import ENDING, History
from regretless.value.linear import LinearValues
from regretless.value.migrations import lstd_from_format_1

# Up to this width `partial_fit` keeps A (128 MB at most), and beyond it the rows.
_WIDEST_SUMS = 4096


class _RunningSums(NamedTuple):
    matrix: np.ndarray  # A
    target: np.ndarray  # b
    squares: np.ndarray  # of each column
    trace: np.ndarray  # the last z


_VECTOR = Array(float, "width", finite=False)
_SUMS = {"matrix": Array(float, "width", "width"), "target": _VECTOR, "trace": _VECTOR}
_SUMS |= {"squares": Array(float, "width", least=0)}


@kernel
def _add_step(
    step: Step, discount: float, matrix: np.ndarray, target: np.ndarray, squares: np.ndarray
) -> bool:
    """A += ρφ (φ − γφ′)ᵀ and b += ρφr. Return False, with no change, if the step is unusable."""
    batch, usable = arrays_of_step(step, len(target))
    for k in range(length(batch.rows, 0) if usable else 0):
        j, value = entry(batch.rows, 0, k)
        if value != 0:
            z = batch.ratios[0] * value
            add_scaled(batch.rows, 0, z, matrix[j])
            if not batch.terminated[0]:
                add_scaled(batch.next_rows, 0, -discount * z, matrix[j])
            target[j] += z * batch.rewards[0]
            squares[j] += value * value
    return usable


@stored("value.LSTD", upgrades=[lstd_from_format_1])
@dataclass(kw_only=True, eq=False)
class LSTD(LinearValues):
    """The TD(λ) fixed point of a batch: the θ that solves (A + ridge I) θ = b, where

        A = Σ zₜ (φₜ − γ φ′ₜ)ᵀ      b = Σ zₜ rₜ      zₜ = ρₜ (φₜ + γλ zₜ₋₁)

    with γ the `discount`, λ the `trace_decay` and ρ the data's importance ratios, if any.
    `tol` is the relative error allowed in the values. `solver` is "auto", "direct" or "iterative".

    >>> states = np.eye(2)
    >>> data = Transitions(states, [1.0, 2.0], states[::-1], terminated=[False, True])
    >>> LSTD(discount=0.5).fit(data).predict(states)
    array([2., 2.])
    """

    discount: float = 0.99
    trace_decay: float = 0.0
    ridge: float = 0.0
    tol: float = 1e-3
    solver: str = "auto"

    _OPTIONS = {
        "discount": check_fraction,
        "trace_decay": check_fraction,
        "ridge": partial(check_positive, zero=True),
        "tol": check_positive,
        "solver": partial(check_choice, choices=SOLVERS),
    }
    _SCHEMA = {
        "width": Field("_columns", Maybe(Size("width", least=1))),
        "answer": Field(
            "_answer", Maybe(Record({"weights": _VECTOR, "error": float, "route": str}, Answer))
        ),
        "sums": Field("_sums", Maybe(Record(_SUMS, _RunningSums))),
        "history": Field("_history", History | None),
        "ending": Field("_ending", ENDING),
    }

    def __post_init__(self) -> None:
        self._columns: int | None = None
        self._answer: Answer | None = None
        self._sums: _RunningSums | None = None
        self._history: History | None = None
        self._ending = Ending()

    def fit(self, data: Transitions) -> Self:
        """Forget everything, and solve for `data` by the fastest route."""
        check_horizon(self.discount, check_transitions(data))
        fixed_point = self._fixed_point(data)
        self._report(fixed_point.solve())
        self._columns, self._sums, self._history = data.width, None, None
        if fixed_point.route == "direct":
            equations = fixed_point.equations
            moments = (fixed_point.target, fixed_point.squares)
            self._sums = _RunningSums(equations.matrix(), *moments, equations.last_trace)
            self._ending = Ending.of(data) if self.trace_decay else Ending()
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Add `data` to all that came before. The solve waits until the weights are asked for."""
        check_transitions(data, self._columns)
        if self._columns is None and (data.width > _WIDEST_SUMS or self.solver == "iterative"):
            self._history = History(data.width)
        if self._history is not None:
            self._history.add(data, actions=False)
        elif self._columns is None or self._sums is not None:
            self._add_sums(data)
        else:
            raise InputError(
                "fit solved this model by iteration and kept neither A nor the rows, so it cannot "
                "add more; give every batch to partial_fit, or fit with solver='direct'"
            )
        self._columns, self._answer = data.width, None
        return self

    def update(
        self,
        features: Row,
        reward: float,
        next_features: Row,
        terminated: bool = False,
        ratio: float = 1.0,
    ) -> None:
        """Learn from one step. Features are a vector, a sparse matrix of one row, or `Ones`."""
        if self._sums is not None and not self.trace_decay:
            width = len(self._sums.target)
            step = quick_step(features, reward, next_features, terminated, ratio, width)
            if step is not None and _add_step(step, self.discount, *self._sums[:3]):
                self._answer = None
                return
        super().update(features, reward, next_features, terminated, ratio)

    @property
    def weights_(self) -> np.ndarray:
        return self._solved().weights

    @property
    def error_(self) -> float:
        """The relative error left, as measured by refining the answer; infinite if unknown."""
        return self._solved().error

    @property
    def converged_(self) -> bool:
        return self.error_ <= self.tol

    @property
    def route_(self) -> str:
        """How the weights were found: "direct", "sampled", "sparse" or "factored"."""
        return self._solved().route

    def _apply_option(self, name: str) -> None:
        """The sums hold the discount and the traces, but can be solved again in any other way."""
        if self._history is not None or (self._sums and name not in ("discount", "trace_decay")):
            self._answer = None
        elif self._columns is not None:
            super()._apply_option(name)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(self._columns or not (self._answer or self._sums), "the width")
        if (history := self._history) is not None:
            expect(history.width == self._columns and history.count and not self._sums, "a row")

    def _fixed_point(self, data: Transitions) -> FixedPoint:
        equations = BellmanEquations(data, self.discount, trace_decay=self.trace_decay)
        return FixedPoint(equations, ridge=self.ridge, tol=self.tol, solver=self.solver)

    def _add_sums(self, data: Transitions) -> None:
        carried = self._sums and self.trace_decay and self._ending.leads_to(data)
        trace = self._sums.trace if self._sums and carried else None
        equations = BellmanEquations(data, self.discount, trace_decay=self.trace_decay, trace=trace)
        moments = equations.moments()
        if self._sums is None:
            self._sums = _RunningSums(equations.matrix(), *moments, equations.last_trace)
        else:
            sums, target, squares, _ = self._sums
            equations.add_to(sums)
            target, squares = target + moments[0], squares + moments[1]
            self._sums = _RunningSums(sums, target, squares, equations.last_trace)
        self._ending = Ending.of(data) if self.trace_decay else Ending()

    def _solved(self) -> Answer:
        if self._answer is not None:
            return self._answer
        if self._history is not None:
            return self._report(self._fixed_point(self._history.transitions()).solve())
        if self._sums is None:
            raise NotFittedError(self)
        sums, target, squares, _ = self._sums
        return self._report(solve_directly(sums, target, Scaled(squares, self.ridge), self.tol))

    def _report(self, answer: Answer) -> Answer:
        if not answer.error <= self.tol:
            warn_unconverged(
                f"LSTD's error is {answer.error:.2g}, above tol={self.tol:g}: these rows barely "
                "determine the weights; add a ridge, or use fewer features"
            )
        self._answer = answer
        return answer

"""Least-squares temporal difference learning (Bradtke and Barto 1996; Boyan 2002)."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regretless.core.checks import check_choice, check_count, check_fraction, check_positive
from regretless.core.errors import InputError, NotFittedError
from regretless.core.storage import Fits, stored
from regretless.rows.one_state import quick_row
from regretless.rows.transitions import Ending, Transitions, check_horizon, check_transitions
from regretless.value.equations import Equations
from regretless.value.fixed_point import SOLVERS, Answer, FixedPoint, Scaled, solve_directly
from regretless.value.history import History
from regretless.value.linear import LinearValues
from regretless.value.one_sum import add_step
from regretless.value.outcomes import warn_unconverged

# Up to this width `partial_fit` keeps A (128 MB at most), and beyond it the rows.
_WIDEST_SUMS = 4096


@stored("value.LSTD")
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

    def __post_init__(self) -> None:
        self._check_options()
        self._width: int | None = None
        self._answer: tuple[np.ndarray, float, str] | None = None
        self._sums: tuple[np.ndarray, ...] | None = None  # A, b, the squares, the last trace
        self._history: History | None = None
        self._ending = Ending()

    def fit(self, data: Transitions) -> Self:
        """Forget everything, and solve for `data` by the fastest route."""
        self._check_options()
        check_horizon(self.discount, check_transitions(data))
        fixed_point = self._fixed_point(data)
        self._report(fixed_point.solve())
        self._width, self._sums, self._history = data.width, None, None
        if fixed_point.route == "direct":
            equations = fixed_point.equations
            moments = (fixed_point.target, fixed_point.squares)
            self._sums = (equations.matrix(), *moments, equations.last_trace)
            self._ending = Ending.of(data) if self.trace_decay else Ending()
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Add `data` to all that came before. The solve waits until the weights are asked for."""
        self._check_options()
        check_transitions(data, self._width)
        if self._width is None and (data.width > _WIDEST_SUMS or self.solver == "iterative"):
            self._history = History(data.width)
        if self._history is not None:
            self._history.add(data, actions=False)
        elif self._width is None or self._sums is not None:
            self._add_sums(data)
        else:
            raise InputError(
                "fit solved this model by iteration and kept neither A nor the rows, so it cannot "
                "add more; give every batch to partial_fit, or fit with solver='direct'"
            )
        self._width, self._answer = data.width, None
        return self

    def update(
        self,
        features: Any,
        reward: float,
        next_features: Any,
        terminated: bool = False,
        ratio: float = 1.0,
    ) -> None:
        """Learn from one step. Features are a vector, a sparse matrix of one row, or `Ones`."""
        if self._sums is not None and self._history is None and not self.trace_decay:
            discount, width = check_fraction("discount", self.discount), len(self._sums[1])
            row, next_row = quick_row(features, width), quick_row(next_features, width)
            if type(row) is type(next_row) and row is not None:
                with suppress(TypeError, ValueError):  # the general way says what is wrong
                    step = (row, float(reward), next_row, float(terminated), float(ratio))
                    if add_step(*step, discount, *self._sums[:3]):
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _ending=Ending(*state["_ending"]))

    def _check_loaded(self, fits: Fits) -> None:
        self._check_options()
        fits(isinstance(self._ending.fingerprint, float), "the last row")
        fits(isinstance(self._ending.episode, str | None), "the last row")
        width = 0 if self._width is None else check_count("width", self._width, least=1)
        if self._sums is not None:
            for part, axes in zip(self._sums, (2, 1, 1, 1), strict=True):
                fits.array(part, *[width] * axes)
            fits((self._sums[2] >= 0).all(), "a sum of squares")
        if self._answer is not None:
            weights, error, route = self._answer
            fits.array(weights, width, finite=False)
            fits(isinstance(error, int | float) and isinstance(route, str), "the answer")
        if self._history is not None:
            fits(type(self._history) is History and self._history.width == width, "a row")
            fits(self._history.count, "the history")

    def _check_options(self) -> None:
        self.discount = check_fraction("discount", self.discount)
        self.trace_decay = check_fraction("trace_decay", self.trace_decay)
        self.ridge = check_positive("ridge", self.ridge, zero=True)
        self.tol = check_positive("tol", self.tol)
        check_choice("solver", self.solver, SOLVERS)

    def _fixed_point(self, data: Transitions) -> FixedPoint:
        equations = Equations(data, self.discount, trace_decay=self.trace_decay)
        return FixedPoint(equations, ridge=self.ridge, tol=self.tol, solver=self.solver)

    def _add_sums(self, data: Transitions) -> None:
        carried = self._sums and self.trace_decay and self._ending.leads_to(data)
        trace = self._sums[3] if self._sums and carried else None
        equations = Equations(data, self.discount, trace_decay=self.trace_decay, trace=trace)
        moments = equations.moments()
        if self._sums is None:
            self._sums = (equations.matrix(), *moments, equations.last_trace)
        else:
            sums, target, squares, _ = self._sums
            equations.add_to(sums)
            self._sums = (sums, target + moments[0], squares + moments[1], equations.last_trace)
        self._ending = Ending.of(data) if self.trace_decay else Ending()

    def _solved(self) -> Answer:
        if self._answer is not None:
            return Answer(*self._answer)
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

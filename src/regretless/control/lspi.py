"""Least-squares policy iteration (Lagoudakis and Parr 2003)."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from regretless.control.migrations import lspi_from_format_1
from regretless.control.q.action_values import ActionValues, check_decisions
from regretless.control.q.approximate_rounds import ApproximateRounds
from regretless.control.q.coverage import cautious
from regretless.control.q.exact_rounds import ExactRounds
from regretless.core.checks import (
    check_choice,
    check_count,
    check_fraction,
    check_positive,
    optional,
)
from regretless.core.errors import InputError
from regretless.core.schema import COUNT, Field, State, expect, once_fitted
from regretless.core.seeds import Seeded
from regretless.core.storage import stored
from regretless.rows.transitions import Transitions
from regretless.value.batch.fixed_point import SOLVERS
from regretless.value.errors import warn_unconverged
from regretless.value.history import History
from regretless.value.online.learner import AVERAGES
from regretless.value.step_sizes import Decay, check_step_size

_MOST_ROUNDS = 200


@stored("control.LSPI", upgrades=[lspi_from_format_1])
@dataclass(kw_only=True, eq=False)
class LSPI(ActionValues, Seeded):
    """Alternate LSTDQ with π(s′) = argmaxₐ Q(s′, a), until π repeats on the batch.

    With approximate values the policies may cycle or wander. Then `converged_` is false, and the
    weights are those of the round whose policy was nearest to greedy for them.

    By default there is no ridge, unless the policies then fail to settle, or settle on values that
    the rewards could never add up to. They then go on under one, and `regularised_` is true.
    An action counts as the worst in states where it was never tried. `ridge=0` is textbook LSPI.

    solver="sa" is fLSPI-SA: each round evaluates by `steps` steps of `value.FastLSTD`, which also
    gives `step_size`, `average` and `seed` their meaning. It may raise `value.DivergenceError`.
    `tol` is the relative error of an evaluation, by default 1e-4; for "sa" it is how little the
    values must move when the rounds double, by default 0.1.

    >>> data = Transitions(np.ones((2, 1)), [0.0, 1.0], np.ones((2, 1)), actions=["rest", "work"])
    >>> LSPI(discount=0.5).fit(data).predict([1.0])
    'work'
    """

    discount: float = 0.99
    ridge: float | None = None
    tol: float | None = None
    max_rounds: int | None = None
    solver: str = "auto"
    steps: int = 500
    step_size: float | Decay | None = None
    average: str | None = "recent"
    seed: int | None = 0

    _OPTIONS = {
        "discount": check_fraction,
        "ridge": optional(partial(check_positive, zero=True)),
        "tol": optional(check_positive),
        "max_rounds": optional(partial(check_count, least=1)),
        "solver": partial(check_choice, choices=(*SOLVERS, "sa")),
        "steps": partial(check_count, least=1),
        "step_size": check_step_size,
        "average": partial(check_choice, choices=AVERAGES),
    }
    _SCHEMA = {
        "history": Field("_history", History | None),
        **once_fitted(rounds=COUNT, cycled=bool, regularised=bool),
    }

    def __post_init__(self) -> None:
        self._apply_option("solver")
        self._history: History | None = None

    def fit(self, data: Transitions) -> Self:
        """Forget everything, and learn from `data`. The rows are not kept."""
        self._learn(check_decisions(data, self.discount), None)
        self._history = None
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Add `data` to the earlier batches, and learn from them all."""
        if self._history is not None:
            check_decisions(data, 0.0, self._history.width)
        elif hasattr(self, "weights_"):
            raise InputError(
                "fit keeps no rows, so this model cannot add to them; "
                "give every batch to partial_fit"
            )
        history = self._history or History(check_decisions(data, self.discount).width)
        history.add(data, actions=True)
        rows, start = history.transitions(), getattr(self, "weights_", None)
        if start is not None:
            start = np.pad(start, ((0, len(rows.action_labels) - len(start)), (0, 0)))
        self._history = history
        self._learn(rows, start)
        return self

    def _apply_option(self, name: str) -> None:
        if self.solver == "sa" and self.ridge:
            raise InputError("solver='sa' has no ridge; leave it out, or use another solver")

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._apply_option("solver")
        if self._history is not None:
            expect(self._history.count, "the history")
            rows = self._history.transitions()
            expect(rows.action_codes is not None, "the history")
            if "weights" in state:
                known = rows.action_labels[: len(self.actions_)], rows.width
                expect(known == (list(self.actions_), self.weights_.shape[1]), "the history")

    def _approximator(self) -> ApproximateRounds:
        return ApproximateRounds(
            discount=self.discount,
            tol=self.tol or 0.1,
            steps=self.max_rounds and self.max_rounds * self.steps,
            steps_per_round=self.steps,
            step_size=self.step_size,
            average=self.average,
            seed=self._key,
        )

    def _learn(self, data: Transitions, start: np.ndarray | None) -> None:
        data, untried = (data, 0.0) if self.ridge == 0 else cautious(data, self.discount)
        if self.solver == "sa":
            self._approximate(data)
        else:
            self._iterate(data, start, self.tol or 1e-4)
        self.weights_ = self.weights_ + untried

    def _approximate(self, data: Transitions) -> None:
        learner = self._approximator().learn(data)
        self._keep(data, learner.weights_)
        self.error_, self.route_, self.rounds_ = np.inf, "sa", learner.rounds_
        self.converged_, self.cycled_ = getattr(learner, "converged_", False), False
        self.regularised_ = False

    def _iterate(self, data: Transitions, start: np.ndarray | None, tol: float) -> None:
        rounds = ExactRounds(data, self.discount, start)
        most, regularised = self.max_rounds or _MOST_ROUNDS, bool(self.ridge)
        outcome = rounds.run(self.ridge or 0.0, tol, self.solver, most)
        if self.ridge is None and rounds.count < most and not rounds.is_sound(outcome, tol):
            outcome = rounds.run(rounds.cautious_ridge(), tol, self.solver, most - rounds.count)
            regularised = True
        weights, error, route = outcome.answer
        if not error <= tol:
            warn_unconverged(
                f"LSPI's error is {error:.2g}, above tol={tol:g}: these rows barely determine "
                "the values; give a larger ridge, or use fewer features"
            )
        self._keep(data, weights)
        self.error_, self.route_, self.rounds_ = error, route, rounds.count
        self.converged_ = bool(error <= tol) and not outcome.step.changes
        self.cycled_, self.regularised_ = outcome.cycled, regularised

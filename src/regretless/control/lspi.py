"""Least-squares policy iteration (Lagoudakis and Parr 2003)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.control.action_values import ActionValues, check_decisions
from regretless.control.approximate_rounds import ApproximateRounds
from regretless.control.exact_rounds import ExactRounds
from regretless.core.checks import check_choice, check_count, check_fraction, check_positive
from regretless.core.errors import InputError
from regretless.core.seeds import seed_or_fresh
from regretless.core.storage import Fits, stored
from regretless.rows.transitions import Transitions
from regretless.value.batch.fixed_point import SOLVERS
from regretless.value.errors import warn_unconverged
from regretless.value.history import History
from regretless.value.online.learner import AVERAGES
from regretless.value.step_sizes import Decay, check_step_size

_MOST_ROUNDS = 200


@stored("control.LSPI")
@dataclass(kw_only=True, eq=False)
class LSPI(ActionValues):
    """Alternate LSTDQ with π(s′) = argmaxₐ Q(s′, a), until π repeats on the batch.

    With approximate values the policies may cycle or wander. Then `converged_` is false, and the
    weights are those of the round whose policy was nearest to greedy for them.

    By default there is no ridge, unless the policies then fail to settle, or settle on values that
    the rewards could never add up to. They then go on under one, and `regularised_` is true.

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

    def __post_init__(self) -> None:
        self._check_options()
        self._history: History | None = None

    def fit(self, data: Transitions) -> Self:
        """Forget everything, and learn from `data`. The rows are not kept."""
        self._check_options()
        self._learn(check_decisions(data, self.discount), None)
        self._history = None
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Add `data` to the earlier batches, and learn from them all."""
        self._check_options()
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

    def _check_options(self) -> None:
        self.discount = check_fraction("discount", self.discount)
        if self.ridge is not None:
            self.ridge = check_positive("ridge", self.ridge, zero=True)
        check_choice("solver", self.solver, (*SOLVERS, "sa"))
        self.steps, self.seed = check_count("steps", self.steps, least=1), seed_or_fresh(self.seed)
        if self.tol is not None:
            self.tol = check_positive("tol", self.tol)
        if self.max_rounds is not None:
            self.max_rounds = check_count("max_rounds", self.max_rounds, least=1)
        if self.solver == "sa" and self.ridge:
            raise InputError("solver='sa' has no ridge; leave it out, or use another solver")
        self.step_size = check_step_size("step_size", self.step_size)
        check_choice("average", self.average, list(AVERAGES))

    def _check_loaded(self, fits: Fits) -> None:
        self._check_options()
        super()._check_loaded(fits)
        if self._history is not None:
            fits(type(self._history) is History and self._history.count, "the history")
            rows = self._history.transitions()
            fits(rows.action_codes is not None, "the history")
            if hasattr(self, "weights_"):
                known = rows.action_labels[: len(self.actions_)], rows.width
                fits(known == (list(self.actions_), self.weights_.shape[1]), "the history")

    def _approximator(self) -> ApproximateRounds:
        return ApproximateRounds(
            discount=self.discount,
            tol=self.tol or 0.1,
            steps=self.max_rounds and self.max_rounds * self.steps,
            steps_per_round=self.steps,
            step_size=self.step_size,
            average=self.average,
            seed=self.seed,
        )

    def _learn(self, data: Transitions, start: np.ndarray | None) -> None:
        if self.solver != "sa":
            self._iterate(data, start, self.tol or 1e-4)
            return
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
        self.converged_ = error <= tol and not outcome.step.changes
        self.cycled_, self.regularised_ = outcome.cycled, regularised

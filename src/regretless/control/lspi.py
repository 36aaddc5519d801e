"""Least-squares policy iteration (Lagoudakis and Parr 2003)."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.control.action_values import ActionValues, check_decisions, improve, next_offers
from regretless.control.approximate_rounds import ApproximateRounds
from regretless.errors import InputError, check_count, check_fraction
from regretless.kernel import kernel
from regretless.rows.ops import draw
from regretless.storage import stored
from regretless.transitions import Transitions
from regretless.value.equations import Equations
from regretless.value.fixed_point import SOLVERS, FixedPoint
from regretless.value.history import History
from regretless.value.options import check_choice, check_seed, check_size
from regretless.value.outcomes import warn_unconverged
from regretless.value.step_sizes import Decay

# A matrix is updated from round to round, so it is worth as much as this many iterative solves.
_SOLVES = 4
_MOST_ROUNDS = 30


@stored("control.LSPI")
@dataclass(kw_only=True, eq=False)
class LSPI(ActionValues):
    """Alternate LSTDQ with π(s′) = argmaxₐ Q(s′, a), until π repeats on the batch.

    With approximate values the policies may cycle, or wander for `max_rounds`. Then `converged_`
    is false, and the weights are those of the round whose policy was nearest to greedy for them.

    solver="sa" is fLSPI-SA: each round evaluates by `steps` steps of `value.FastLSTD`, which also
    gives `step_size`, `average` and `seed` their meaning. It may raise `value.DivergenceError`.
    `tol` is the relative error of an evaluation, by default 1e-4; for "sa" it is how little the
    values must move when the rounds double, by default 0.1.

    >>> data = Transitions(np.ones((2, 1)), [0.0, 1.0], np.ones((2, 1)), actions=["rest", "work"])
    >>> LSPI(discount=0.5).fit(data).predict([1.0])
    'work'
    """

    discount: float = 0.99
    ridge: float = 0.0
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
        """Add `data` to the earlier batches, and learn from them all, from the present policy."""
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
        self.ridge = check_size("ridge", self.ridge, zero=True)
        check_choice("solver", self.solver, (*SOLVERS, "sa"))
        self.steps, self.seed = check_count("steps", self.steps, least=1), check_seed(self.seed)
        if self.tol is not None:
            self.tol = check_size("tol", self.tol)
        if self.max_rounds is not None:
            self.max_rounds = check_count("max_rounds", self.max_rounds, least=1)
        if self.solver == "sa" and self.ridge:
            raise InputError("solver='sa' has no ridge; leave it out, or use another solver")
        self._approximator()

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

    def _iterate(self, data: Transitions, start: np.ndarray | None, tol: float) -> None:
        offers = next_offers(data)
        choices = _random_choices(offers, len(data))
        if start is not None:
            improve(data, offers, start, choices, 0.0)
        equations = Equations(data, self.discount, policy=choices)
        fixed_point = FixedPoint(
            equations, ridge=self.ridge, tol=tol, solver=self.solver, solves=_SOLVES
        )
        seen: list[int] = []
        least = (True, np.inf)
        while True:
            answer = fixed_point.solve()
            margin = 1e-10 + min(answer.error, tol)
            changes, gains = improve(data, offers, answer.weights, choices, margin)
            if not seen or (answer.error > tol, gains) <= least:
                best, least = answer, (answer.error > tol, gains)
            seen.append(zlib.crc32(choices.data))
            cycled = changes > 0 and seen[-1] in seen[:-1]
            if not changes or cycled or len(seen) == (self.max_rounds or _MOST_ROUNDS):
                break
            equations.switch(choices)
        if not best.error <= tol:
            warn_unconverged(
                f"LSPI's error is {best.error:.2g}, above tol={tol:g}: these rows barely "
                "determine the values; add a ridge, or use fewer features"
            )
        self._keep(data, best.weights)
        self.error_, self.route_, self.rounds_ = best.error, best.route, len(seen)
        self.converged_, self.cycled_ = least == (False, 0), cycled


@kernel
def _random_choices(offers: np.ndarray, count: int) -> np.ndarray:
    """A first policy that favours no action, and that ends an episode if any policy can."""
    choices, actions = np.empty(count, np.int32), offers.shape[1]
    for i in range(count):
        choice = draw(0, i, actions)
        for _ in range(actions if len(offers) else 0):
            if not offers[i, choice]:
                choice = (choice + 1) % actions
        choices[i] = choice
    return choices

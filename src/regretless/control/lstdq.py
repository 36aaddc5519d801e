"""LSTDQ: the action values of a given policy (Lagoudakis and Parr 2003)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.control.migrations import attributes_from_format_1
from regretless.control.q.action_values import ActionValues, check_decisions
from regretless.core.checks import check_choice, check_fraction, check_positive
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.rows import as_matrix, as_rows
from regretless.rows.storages import Matrix
from regretless.rows.transitions import Transitions, encode
from regretless.value.batch.equations import BellmanEquations
from regretless.value.batch.fixed_point import SOLVERS, FixedPoint
from regretless.value.errors import warn_unconverged


@stored("control.LSTDQ", upgrades=[attributes_from_format_1])
@dataclass(kw_only=True, eq=False)
class LSTDQ(ActionValues):
    """Solve Σ φ(s, a) (φ(s, a) − γ φ(s′, π(s′)))ᵀ θ + ridge θ = Σ φ(s, a) r.

    φ(s, a) holds the state's features in the block of action a. The data may come from any policy.
    The options are those of `value.LSTD`.

    >>> data = Transitions(np.ones((2, 1)), [0.0, 1.0], np.ones((2, 1)), actions=["rest", "work"])
    >>> LSTDQ(discount=0.5).fit(data, ["work", "work"]).q_values([1.0])
    array([1., 2.])
    """

    discount: float = 0.99
    ridge: float = 0.0
    tol: float = 1e-4
    solver: str = "auto"

    _OPTIONS = {
        "discount": check_fraction,
        "ridge": partial(check_positive, zero=True),
        "tol": check_positive,
        "solver": partial(check_choice, choices=SOLVERS),
    }

    def fit(self, data: Transitions, policy: ArrayLike | Callable[[Matrix], ArrayLike]) -> Self:
        """`policy` gives each row's next action, or a rows × actions table of their probabilities.

        It may also be a function that returns either one from the next features.
        """
        check_decisions(data, self.discount)
        chosen = policy(as_matrix(data.next_rows)) if callable(policy) else policy
        equations = BellmanEquations(data, self.discount, policy=_checked_policy(chosen, data))
        answer = FixedPoint(equations, ridge=self.ridge, tol=self.tol, solver=self.solver).solve()
        if not answer.error <= self.tol:
            warn_unconverged(
                f"LSTDQ's error is {answer.error:.2g}, above tol={self.tol:g}: these rows barely "
                "determine the policy's values; add a ridge, or collect rows that follow it"
            )
        self._keep(data, answer.weights)
        self.error_, self.route_, self.converged_ = *answer[1:], bool(answer.error <= self.tol)
        return self


def _checked_policy(policy: ArrayLike, data: Transitions) -> np.ndarray:
    shape, going = (len(data), len(data.action_labels)), ~data.terminated
    if np.ndim(policy) != 2:
        checked = encode(policy, "policy", len(data), data.action_labels)[1]
    elif np.shape(policy) != shape:
        raise InputError(
            f"policy has shape {np.shape(policy)}; give an action a row, or {shape} probabilities"
        )
    else:
        checked = as_rows(np.asarray(policy), "policy")[0].astype(np.float64)
        wrong = going & ((checked < 0).any(axis=1) | (abs(checked.sum(axis=1) - 1) > 1e-5))
        if wrong.any():
            row = wrong.argmax()
            raise InputError(
                f"policy, row {row}: {checked[row]} are not probabilities; make them sum to 1"
            )
    if data.next_allowed is not None:
        taken = checked > 0 if checked.ndim == 2 else checked[:, None] == np.arange(shape[1])
        wrong = going & (taken & ~data.next_allowed).any(axis=1)
        if wrong.any():
            raise InputError(
                f"policy, row {wrong.argmax()}: it takes an action that next_allowed rules out; "
                "choose among those allowed"
            )
    return checked

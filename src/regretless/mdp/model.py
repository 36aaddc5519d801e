"""A finite Markov decision process that is known, and all that can be asked of it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.core.checks import check_count, check_fraction, check_positive
from regretless.core.errors import InputError
from regretless.core.schema import Array, Maybe, OneOf, Schema, State
from regretless.core.storage import Saveable, stored
from regretless.mdp import checks, total
from regretless.mdp.algorithms import graph
from regretless.mdp.average import solve_average
from regretless.mdp.chain import Chain
from regretless.mdp.checks import Matrix
from regretless.mdp.discounted import solve_discounted
from regretless.mdp.dynamics import Dynamics, as_csr, entry_rows
from regretless.mdp.horizon import solve_horizon
from regretless.mdp.results import AverageSolution, Solution
from regretless.mdp.sources import arrays
from regretless.mdp.sources.function import Actions, OutcomeFunction, read_function
from regretless.mdp.sources.outcomes import gather
from regretless.mdp.sources.toy_text import read_environment

if TYPE_CHECKING:
    from gymnasium import Env

    from regretless.logs import Log


@stored("mdp.MDP")
class MDP(Saveable):
    """A finite Markov decision process with S states and A actions.

    `P` is (S, A, S), or (S·A, S) with row s·A + a, dense or sparse. `R` is by state (S,), by
    action (S, A), or by transition in either shape of `P`. `start` is a state or a distribution,
    by default uniform. An action is left out where `allowed` (S × A) is false or `R` is −∞.
    `states` and `actions` give names; arrays and policies go by place.

    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0])
    >>> swap.solve(discount=0.5).values.round(4)
    array([1.3333, 0.6667])
    >>> swap.solve_average().gain, swap.diameter()
    (array([0.5, 0.5]), 1.0)
    """

    _SCHEMA: ClassVar[Schema] = {
        "states": Maybe(list[object]),
        "actions": Maybe(list[object]),
        "moves": tuple[Array(float, None), Array(np.integer, None), Array(np.integer, None)],  # type: ignore[misc]
        "R": OneOf(Array(float, None), Array(float, None, None)),  # by move, or by pair
        "start": Array(float, None),
        "allowed": Array(bool, None, None),
        "reward_range": tuple[float, float] | None,
    }

    def __init__(
        self,
        P: Matrix,
        R: Matrix,
        start: object = None,
        *,
        allowed: ArrayLike | None = None,
        reward_range: tuple[float, float] | None = None,
        states: Sequence[Hashable] | None = None,
        actions: Sequence[Hashable] | None = None,
    ) -> None:
        matrix = checks.pair_matrix(P, "P")
        pairs, count = matrix.shape
        self._names = names = checks.Names(
            checks.labels(states, count, "states"),
            checks.labels(actions, pairs // count, "actions"),
        )
        table, mask = checks.reward_table(R, names), checks.allowed_pairs(allowed, names)
        if isinstance(table, np.ndarray):
            mask &= table != -np.inf
        matrix = checks.stochastic(matrix, mask, names)
        self._declared = checks.reward_bounds(reward_range)
        rewards, self._paid = checks.checked_rewards(table, matrix, mask, self._declared, names)
        self._model = Dynamics(as_csr(matrix), rewards)
        self._start = checks.start_distribution(start, names)

    @classmethod
    def from_arrays(
        cls,
        P: Matrix,
        R: Matrix,
        start: object = None,
        *,
        layout: str | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """From QuantEcon's arrays (`layout="sas"`, or pairs with the two lists of indices) or
        pymdptoolbox's (`layout="ass"`). The layout must be given only if S = A."""
        if s_indices is None and a_indices is None:
            return cls(**arrays.from_layout(P, R, layout), start=start, **options)
        return cls(**arrays.from_pairs(P, R, s_indices, a_indices), start=start, **options)

    @classmethod
    def from_function(
        cls,
        outcomes: OutcomeFunction,
        start: object,
        actions: Actions,
        *,
        restart: bool = False,
        reward_range: tuple[float, float] | None = None,
        max_states: int = 2_000_000,
    ) -> Self:
        """From `outcomes(state, action)`, which yields (chance, next state, reward).

        The model has the states that can be reached from `start`: a state, a list of them, or a
        dict of their chances. States and actions are any hashable labels. `actions` is a list, or
        a function from a state to one. An action with no outcomes is not allowed there. An episode
        ends in a state with no action, or at an outcome with a fourth part that is true.

        >>> def gamble(cash, stake):
        ...     yield 0.4, cash + stake, cash + stake == 4
        ...     yield 0.6, cash - stake, 0
        >>> casino = MDP.from_function(gamble, 2, lambda cash: range(1, min(cash, 4 - cash) + 1))
        >>> best = casino.solve(discount=1)
        >>> best.action(2), round(best.value(2), 6)
        (2, 0.4)
        """
        most = check_count("max_states", max_states, least=1)
        parts = read_function(outcomes, start, actions, restart, most)
        return cls(**parts, reward_range=reward_range)

    @classmethod
    def from_gymnasium(cls, env: "Env", *, restart: bool = False) -> Self:
        """From a toy-text environment's table, as its wrappers change it. Time limits are no part.

        Termination leads to a state that pays nothing for ever, added last if there is none.
        With `restart` it leads to the start, which gives the average reward a meaning.
        """
        return cls(**gather(*read_environment(env), restart))

    @classmethod
    def from_table(
        cls,
        source: object,
        start: object = None,
        *,
        restart: bool = False,
        reward_range: tuple[float, float] | None = None,
        **notation: str | None,
    ) -> Self:
        """From a file or frame with state, action, next_state, probability (or count), reward
        and perhaps terminated. `notation` takes the options of `read_table`."""
        from regretless.mdp.tables import read_transitions
        from regretless.tables.notation import Notation

        parts = read_transitions(source, start, restart, Notation(**notation))
        try:
            return cls(**parts, reward_range=reward_range)
        except InputError as error:
            place = source if isinstance(source, str | PathLike) else "the table"
            raise InputError(f"{place}: {error}") from None

    @classmethod
    def from_log(cls, log: "Log", *, restart: bool = False) -> Self:
        """From the moves in a log. A state is a distinct row of its state columns, and allows
        the actions seen there. One with no recorded move stays put at the log's least reward."""
        from regretless.mdp.tables import count_log

        return cls(**count_log(log, restart))

    @classmethod
    def from_counts(cls, counts: Matrix, R: Matrix, start: object = None, **options: Any) -> Self:
        """From how often each move was seen, in a shape of `P`. Unseen pairs are not allowed."""
        matrix = checks.pair_matrix(counts, "counts")
        totals = np.abs(matrix).sum(axis=1)
        with np.errstate(invalid="ignore"):
            matrix.data = matrix.data / totals[entry_rows(matrix)]
        return cls(matrix, R, start, allowed=(totals != 0).reshape(matrix.shape[1], -1), **options)

    def with_rewards(self, R: Matrix) -> Self:
        """The same world with other rewards. The transitions are shared, not copied."""
        other, model = object.__new__(type(self)), self._model
        table = checks.reward_table(R, self._names)
        rewards, paid = checks.checked_rewards(table, model.matrix, self.allowed, None, self._names)
        vars(other).update(vars(self), _model=model.paying(rewards), _paid=paid, _declared=None)
        return other

    def reachable(self) -> Self:
        """The model without the states that no policy reaches from `start`."""
        matrix = self._model.matrix
        kept = np.flatnonzero(graph.reachable(matrix, self._start))
        pairs = (kept[:, None] * self.shape[1] + np.arange(self.shape[1])).reshape(-1)
        if len(kept) == self.shape[0]:
            return self
        paid = sparse.csr_array(
            (self.transition_rewards, matrix.indices, matrix.indptr), matrix.shape
        )
        by_move = self._paid is not None and len(kept) > 1
        return type(self)(
            matrix[pairs][:, kept],
            paid[pairs][:, kept] if by_move else self.rewards[kept],
            self._start[kept],
            allowed=self.allowed[kept],
            reward_range=self._declared,
            states=[self.states[state] for state in kept.tolist()],
            actions=self.actions,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return self._model.shape

    @property
    def states(self) -> Sequence[Hashable]:
        return self._names.states

    @property
    def actions(self) -> Sequence[Hashable]:
        return self._names.actions

    @property
    def transitions(self) -> sparse.csr_array:
        """(S·A, S), read-only. The row of an action that is not allowed is empty."""
        matrix = self._model.matrix
        parts = tuple(map(_read_only, (matrix.data, matrix.indices, matrix.indptr)))
        return sparse.csr_array(parts, shape=matrix.shape)

    @property
    def rewards(self) -> np.ndarray:
        """S × A, expected; 0 for an action that is not allowed."""
        return _read_only(self._model.rewards)

    @property
    def transition_rewards(self) -> np.ndarray:
        """The reward of each entry of `transitions.data`."""
        if self._paid is None:
            return self.rewards.reshape(-1)[entry_rows(self._model.matrix)]
        return _read_only(self._paid)

    @property
    def reward_range(self) -> tuple[float, float]:
        """As declared; else [0, 1] if that holds every reward, else the least range that does."""
        if self._declared:
            return self._declared
        paid = self.rewards[self.allowed] if self._paid is None else self._paid
        low, high = float(paid.min()), float(paid.max())
        if low >= 0 and high <= 1:
            return 0.0, 1.0
        return (low, high) if low < high else (min(low, 0.0), max(high, 0.0))

    @property
    def allowed(self) -> np.ndarray:
        return _read_only(self._model.allowed)

    @property
    def start(self) -> np.ndarray:
        return _read_only(self._start)

    def solve(self, discount: float = 0.99, *, tol: float = 1e-6) -> Solution:
        """The best discounted values. A discount of 1 gives the total reward of episodes."""
        if check_fraction("discount", discount) == 1:
            best = total.solve_total(self._model, check_positive("tol", tol), self._names)
        else:
            best = solve_discounted(self._model, float(discount), check_positive("tol", tol))
        return replace(best, names=self._names)

    def solve_horizon(
        self, horizon: int, *, discount: float = 1.0, final: ArrayLike | None = None
    ) -> Solution:
        """The best reward over `horizon` steps, after which a state is worth `final`, or 0."""
        count = self.shape[0]
        last = np.zeros(count) if final is None else checks.vector(final, count, "final")
        steps, discount = check_count("horizon", horizon), check_fraction("discount", discount)
        return replace(solve_horizon(self._model, steps, discount, last), names=self._names)

    def solve_average(self, *, tol: float = 1e-8) -> AverageSolution:
        """The best long-run reward per step from each state, with its bias and gaps."""
        return replace(solve_average(self._model, check_positive("tol", tol)), names=self._names)

    def chain(self, policy: ArrayLike) -> Chain:
        """The chain of a policy: an action's place for each state, or S × A probabilities."""
        checked = checks.checked_policy(policy, self.allowed, self._names)
        return Chain(*self._model.follow(checked), self.start)

    def evaluate(self, policy: ArrayLike, discount: float = 0.99) -> np.ndarray:
        """A policy's value in each state, by a linear solve."""
        return self.chain(policy).values(discount)

    def q_values(self, values: ArrayLike, discount: float = 0.99) -> np.ndarray:
        """r + discount × P values, S × A, with −∞ for actions that are not allowed."""
        checked = checks.vector(values, self.shape[0], "values")
        return self._model.q_values(checked, check_fraction("discount", discount))

    def stationary_distribution(self, policy: ArrayLike) -> np.ndarray:
        """A policy's long-run share of time in each state, from `start`."""
        return self.chain(policy).stationary_distribution()

    def mixing_time(self, policy: ArrayLike, epsilon: float = 0.25) -> float:
        """See `Chain.mixing_time`."""
        return self.chain(policy).mixing_time(epsilon)

    def hitting_times(self, target: object, policy: ArrayLike | None = None) -> np.ndarray:
        """Expected steps to a state, or to any in a list: the least, or those of `policy`.

        They are ∞ where the target may never be reached.
        """
        goals = checks.goal_states(target, self._names, "target")
        if policy is None:
            return total.hitting_times(self._model, goals)
        moves = as_csr(self.chain(policy).transitions)
        return total.hitting_times(Dynamics(moves, np.zeros((len(goals), 1))), goals)

    def diameter(self) -> float:
        """The longest of the least expected times from one state to another; it may be ∞."""
        return total.diameter(self._model)

    def __repr__(self) -> str:
        states, actions = self.shape
        return f"MDP({states=:,}, {actions=:,}, transitions={self._model.matrix.nnz:,})"

    def _state_to_save(self) -> State:
        matrix, labels = self._model.matrix, {"states": self.states, "actions": self.actions}
        named = {kind: None if isinstance(v, range) else list(v) for kind, v in labels.items()}
        return named | {
            "moves": (matrix.data, matrix.indices, matrix.indptr),
            "R": self._model.rewards if self._paid is None else self._paid,
            "start": self._start,
            "allowed": self._model.allowed,
            "reward_range": self._declared,
        }

    def _restore(self, state: State) -> None:
        (data, *places), R = state.pop("moves"), state.pop("R")
        shape = state["allowed"].size, len(state["start"])
        if R.ndim == 1 and shape[1] > 1:
            R = sparse.csr_array((R, *places), shape)
        MDP.__init__(self, sparse.csr_array((data, *places), shape), R, **state)


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be made writeable again, as kernels trust what was checked."""
    return np.asarray(array.data.toreadonly())

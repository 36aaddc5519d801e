"""A known chain with features: what the learners should find, worked out exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_count, check_fraction, check_positive
from regretless.core.errors import InputError
from regretless.core.linear_system import solve
from regretless.rows import as_matrix, as_rows
from regretless.rows.transitions import Transitions


class Moves(NamedTuple):
    """Every step that can be logged. After one that ends an episode, `after` is the new start."""

    state: np.ndarray
    after: np.ndarray
    ends: np.ndarray
    chance: np.ndarray  # given the state
    ratio: np.ndarray


class MarkovChain:
    """A small chain, held as dense arrays.

    P: next-state chances. What a row lacks of 1 is the chance that the episode ends.
    rewards: the mean reward for leaving each state, to which Gaussian `noise` is added.
    features: a row per state; one-hot by default.
    start: where episodes begin; anywhere by default.
    behaviour: the chances that the logged steps follow, if they are off-policy.

    >>> swap = MarkovChain([[0, 1], [1, 0]], [3, 0])
    >>> swap.values(0.5), swap.mixing_time()
    (array([4., 2.]), inf)
    """

    def __init__(
        self,
        P: ArrayLike,
        rewards: ArrayLike,
        features: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        noise: float = 0.0,
        behaviour: ArrayLike | None = None,
    ) -> None:
        self.rewards = _table(np.reshape(rewards, (-1, 1)), "rewards")[:, 0]
        states = len(self.rewards)
        self.P = _chances(P, "P", (states, states))
        self.behaviour = (
            self.P if behaviour is None else _chances(behaviour, "behaviour", self.P.shape)
        )
        self.features = np.eye(states) if features is None else _table(features, "features")
        self.noise = check_positive("noise", noise, zero=True)
        given = np.full(states, 1 / states) if start is None else start
        self.start = _chances(np.reshape(given, (1, -1)), "start", (1, states))[0]
        if len(self.features) != states or abs(self.start.sum() - 1) > 1e-9:
            raise InputError(f"give {states} rows of features, and a start that sums to 1")
        from regretless.mdp import Chain  # here, so that the learners load without the planner

        moves = self.moves()
        walk = sparse.csr_array((moves.chance, (moves.state, moves.after)), shape=self.P.shape)
        self._walk = Chain(walk, self.rewards, self.start)

    def __repr__(self) -> str:
        return "MarkovChain({} states, {} features)".format(*self.features.shape)

    def values(self, discount: float) -> np.ndarray:
        """The true value of each state: (I − γP)⁻¹ r."""
        system = np.eye(len(self.P)) - check_fraction("discount", discount) * self.P
        return _solved(system, self.rewards, "some episodes never end; lower the discount")

    def stationary(self) -> np.ndarray:
        """The long-run share of logged steps that leave each state."""
        return self._walk.stationary_distribution()

    def equations(self, discount: float, trace_decay: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """A = ΦᵀΨ (I − γλP)⁻¹ (I − γP) Φ and b = ΦᵀΨ (I − γλP)⁻¹ r, Ψ being `stationary`."""
        step = check_fraction("discount", discount) * self.P
        spread = np.eye(len(step)) - check_fraction("trace_decay", trace_decay) * step
        traces = np.linalg.solve(spread.T, self.stationary()[:, None] * self.features).T
        return traces @ (self.features - step @ self.features), traces @ self.rewards

    def fixed_point(self, discount: float, trace_decay: float = 0.0) -> np.ndarray:
        """The weights that TD(λ) and LSTD(λ) tend to; the shortest, if there are several."""
        return _solved(*self.equations(discount, trace_decay), "TD has no fixed point here")

    def mixing_time(self, distance: float = 0.25) -> float:
        """The fewest steps after which every start is within `distance` of stationary.

        The distance is total variation. A chain that is periodic or falls apart never mixes.
        """
        distance = check_fraction("distance", distance, zero=False, one=False)
        return self._walk.mixing_time(distance)

    def sample(self, steps: int, seed: int | None = 0, *, independent: bool = False) -> Transitions:
        """One run of `steps`; or if `independent`, steps from states drawn by `stationary`."""
        generator, moves = np.random.default_rng(seed), self.moves()
        steps = check_count("steps", steps, least=1)
        if independent:
            chances = self.stationary()[moves.state] * moves.chance
            taken = generator.choice(len(chances), steps, p=chances / chances.sum())
        else:
            edges = np.searchsorted(moves.state, np.arange(len(self.P) + 1))
            first = generator.choice(len(self.P), p=self.start)
            taken = _follow(edges, moves.chance, moves.after, first, generator.random(steps))
        states, off_policy = moves.state[taken], self.behaviour is not self.P
        return Transitions(
            self.features[states],
            generator.normal(self.rewards[states], self.noise),
            self.features[moves.after[taken]],
            terminated=moves.ends[taken],
            episodes=np.arange(steps) if independent else None,
            ratios=moves.ratio[taken] if off_policy else None,
        )

    def moves(self) -> Moves:
        def outcomes(chances: np.ndarray) -> np.ndarray:
            ending = 1 - chances.sum(axis=1)
            return np.hstack([chances, np.outer(ending * (ending > 1e-9), self.start)])

        target, logged = outcomes(self.P), outcomes(self.behaviour)
        if (unseen := ((target > 0) & (logged == 0)).any(axis=1)).any():
            raise InputError(
                f"behaviour, row {unseen.argmax()}: it never makes a move that P does; "
                "give every such move a chance"
            )
        state, outcome = np.nonzero(logged)
        ends, after = np.divmod(outcome, len(self.P))
        chance = logged[state, outcome]
        return Moves(state, after, ends == 1, chance, target[state, outcome] / chance)


def _table(values: ArrayLike, name: str) -> np.ndarray:
    matrix = as_matrix(as_rows(values, name))
    if 0 in matrix.shape:
        raise InputError(f"{name} is empty; give a row for each state")
    return np.array(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)


def _chances(values: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    chances = _table(values, name)
    if chances.shape != shape:
        raise InputError(f"{name} has shape {chances.shape}; give {shape}, to match the rewards")
    if (wrong := (chances < 0).any(axis=1) | (chances.sum(axis=1) > 1 + 1e-9)).any():
        raise InputError(f"{name}, row {wrong.argmax()}: give chances from 0 that sum to at most 1")
    return chances


def _solved(system: np.ndarray, target: np.ndarray, complaint: str) -> np.ndarray:
    solution = solve(system, target, tol=1e-6)
    if not solution.converged:
        raise InputError(complaint)
    return solution.x


@kernel
def _follow(
    edges: np.ndarray, chances: np.ndarray, after: np.ndarray, state: int, draws: np.ndarray
) -> np.ndarray:
    taken = np.empty(len(draws), np.int64)
    for step, left in enumerate(draws):
        move = edges[state]
        while move + 1 < edges[state + 1] and left >= chances[move]:
            left -= chances[move]
            move += 1
        taken[step], state = move, after[move]
    return taken

"""A Markov chain with rewards: what a policy makes of an MDP."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.mdp.algorithms.graph import closed_classes
from regretless.mdp.dynamics import EPSILON, entry_rows
from regretless.mdp.linear import ChainSystem

MOST_MIXING_STATES = 3_000
_MOST_SQUARINGS = 60


class Chain:
    """Made by `MDP.chain`. It may be periodic, and may have several recurrent classes."""

    def __init__(
        self, transitions: sparse.csr_array, rewards: np.ndarray, start: np.ndarray | None = None
    ) -> None:
        self.transitions, self.rewards = transitions, rewards
        self.start = np.full(len(rewards), 1 / len(rewards)) if start is None else start

    def __repr__(self) -> str:
        return f"Chain(states={len(self.rewards):,}, recurrent classes={self.classes.max() + 1:,})"

    @cached_property
    def classes(self) -> np.ndarray:
        """Each state's recurrent class, counted from 0, or −1 if it is transient."""
        return closed_classes(self.transitions)

    def values(self, discount: float) -> np.ndarray:
        """(I − γP)⁻¹ r. Without discounting it is the total reward, which may be infinite."""
        if check_fraction("discount", discount) < 1:
            return ChainSystem(self.transitions, discount).solve(self.rewards)
        noise = 100 * EPSILON * self._long_run(np.abs(self.rewards))
        return np.where(np.abs(self.gain) > noise, np.copysign(np.inf, self.gain), self.bias)

    def occupancy(self, discount: float) -> np.ndarray:
        """Each state's share of the discounted time from the start."""
        discount = check_fraction("discount", discount, one=False)
        system = ChainSystem(self.transitions, discount)
        return (1 - discount) * system.solve(self.start, transposed=True).clip(0)

    @cached_property
    def gain(self) -> np.ndarray:
        """The long-run reward per step from each state."""
        return self._long_run(self.rewards)

    @cached_property
    def bias(self) -> np.ndarray:
        """h with gain + h = r + P h, and a long-run mean of 0."""
        excess, (anchors, system) = self.rewards - self.gain, self._anchored
        bias, steps = system.solve(np.column_stack([excess, np.ones(len(excess))])).T
        # Rounding in the gain adds up over a return to the anchor: spread it over those steps.
        returns = self.transitions[anchors]
        drift = (excess[anchors] + returns @ bias) / (1 + returns @ steps)
        bias = bias - drift[self.classes] * steps
        bias = np.where(self.classes < 0, 0.0, bias - self._class_means(bias)[self.classes])
        return bias + self._transient.solve(excess + self.transitions @ bias)

    def stationary_distribution(self) -> np.ndarray:
        """The long-run share of time in each state, from the start."""
        visits = self._transient.solve(self.start, transposed=True)
        arrivals = self.start + visits @ self.transitions
        shares = self._class_sums(arrivals)[self.classes] * self._shares
        return shares / shares.sum()

    @cached_property
    def period(self) -> int:
        """The least common multiple of the recurrent classes' periods."""
        classes, rows = self.classes, entry_rows(self.transitions)
        roots = self._leaders(np.zeros(len(classes)))
        level = dijkstra(self.transitions, indices=roots, unweighted=True, min_only=True)
        inside = classes[rows] >= 0
        jumps = level[rows[inside]] + 1 - level[self.transitions.indices[inside]]
        periods = np.zeros(len(roots), np.int64)
        np.gcd.at(periods, classes[rows[inside]], jumps.astype(np.int64))
        return math.lcm(*set(periods.tolist()))

    def mixing_time(self, epsilon: float = 0.25) -> float:
        """The fewest steps after which every start is within `epsilon` of stationarity.

        Distance is total variation. A periodic chain, or one with two classes, never mixes: ∞.
        """
        epsilon = check_fraction("epsilon", epsilon, zero=False, one=False)
        if self.classes.max() > 0 or self.period > 1:
            return math.inf
        if len(self.rewards) > MOST_MIXING_STATES:
            raise InputError(
                f"the chain has {len(self.rewards):,} states, and mixing times are exact only up "
                f"to {MOST_MIXING_STATES:,}; merge some states"
            )

        def mixed(power: np.ndarray) -> bool:
            return bool(np.abs(power - self._shares).sum(axis=1).max() / 2 <= epsilon)

        if 1 - self._shares.min() <= epsilon:
            return 0
        powers = [self.transitions.toarray()]
        while not mixed(powers[-1]):
            if len(powers) > _MOST_SQUARINGS:
                raise InputError(f"2⁶⁰ steps do not come within {epsilon=}; give a larger one")
            square = powers[-1] @ powers[-1]
            square[square < 1e-150] = 0  # subnormal numbers are slow
            powers.append(square / square.sum(axis=1, keepdims=True))
        steps, reached = 0, None
        for bit in reversed(range(len(powers) - 1)):
            further = powers[bit] if reached is None else reached @ powers[bit]
            if not mixed(further):
                steps, reached = steps + 2**bit, further
        return steps + 1

    def _long_run(self, rewards: np.ndarray) -> np.ndarray:
        means = self._class_means(rewards)
        if means.min() == means.max():
            return np.full(len(rewards), means[0])
        settled = np.where(self.classes < 0, 0.0, means[self.classes])
        return settled + self._transient.solve(self.transitions @ settled)

    def _class_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes + 1, values)[1:]

    def _class_means(self, values: np.ndarray) -> np.ndarray:
        return self._class_sums(self._shares * values)

    def _leaders(self, scores: np.ndarray) -> np.ndarray:
        """The state of highest score in each class."""
        order = np.lexsort((-scores, self.classes))
        return order[np.searchsorted(self.classes[order], np.arange(self.classes.max() + 1))]

    @cached_property
    def _transient(self) -> ChainSystem:
        return ChainSystem(self.transitions, among=self.classes < 0)

    @cached_property
    def _anchored(self) -> tuple[np.ndarray, ChainSystem]:
        """A much-visited state of each class, and the system of the other recurrent states.

        Around a rare state the bias would be a difference of astronomical numbers.
        """
        recurrent = self.classes >= 0
        nearly = ChainSystem(self.transitions, 1 - 1e-9, recurrent)
        anchors = self._leaders(nearly.solve(np.ones(len(recurrent)), transposed=True))
        others = recurrent.copy()
        others[anchors] = False
        return anchors, ChainSystem(self.transitions, among=others)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each class's own stationary distribution: visits between returns to its anchor."""
        anchors, system = self._anchored
        visits = system.solve(self.transitions[anchors].sum(axis=0), transposed=True).clip(0)
        visits[anchors] = 1.0
        return visits / self._class_sums(visits)[self.classes]

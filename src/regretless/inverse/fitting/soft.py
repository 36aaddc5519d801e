"""Planning for an agent whose every choice carries unit logit noise."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.mdp import MDP
from regretless.mdp.dynamics import as_csr
from regretless.mdp.linear import PolicySystems, ScaledSystem
from regretless.parallel.threads import spread
from regretless.rows import Csr

_TOLERANCE = 1e-11  # of the Bellman residual's span, relative to the size of the values
_MOST_ROUNDS = 1000
_LEAST_LOG = -150.0  # smaller chances are taken as 0: their products would be subnormal, and slow


@dataclass(frozen=True, eq=False)
class SoftPlan:
    """V = ln Σ exp Q with Q = r + γ P V, less a constant, and the policy π = exp(Q − V)."""

    planner: "SoftPlanner"
    values: np.ndarray
    log_policy: np.ndarray
    policy: np.ndarray
    converged: bool

    @cached_property
    def system(self) -> ScaledSystem:
        return self.planner.system(self.policy)


class SoftPlanner:
    """Newton's method, V += (I − γ P_π)⁻¹ (TV − V), whose speed does not suffer as γ nears 1."""

    def __init__(self, mdp: MDP, discount: float) -> None:
        self.mdp, self.discount, self.shape = mdp, discount, mdp.shape
        self.moves = as_csr(mdp.transitions)
        self._systems = PolicySystems(mdp.transitions, discount)

    def system(self, policy: np.ndarray, tol: float = 1e-11) -> ScaledSystem:
        return self._systems.of(policy, tol)

    def solve(self, rewards: np.ndarray, guess: np.ndarray | None = None) -> SoftPlan:
        """`rewards` is S × A or S × 1, and `guess` is near the values."""
        count, paid = self.shape[0], np.empty(self.shape)
        paid[:] = rewards
        values, change = np.zeros(count) if guess is None else guess.copy(), np.empty(count)
        log_policy, policy = np.empty(self.shape), np.empty(self.shape)
        arrays = values, change, log_policy, policy
        backup = partial(_soft_backup, self.moves, paid, self.discount, *arrays)
        size, loosest, before = 1 + np.abs(paid).max(), 0.03, np.inf
        for _ in range(_MOST_ROUNDS):
            # A constant changes no choice, and small values keep their digits.
            values -= values.mean()
            spread(backup, count, cost=len(self.moves.data) / count + 20 * self.shape[1])
            span, enough = change.max() - change.min(), _TOLERANCE * (size + np.abs(values).max())
            if span <= enough or self.discount == 0 or not np.isfinite(span):
                break
            # Only exact steps are sure to converge, so each setback makes them more exact.
            loosest, before = max(loosest / 5, 1e-9) if span > before else loosest, span
            tol = min(loosest, max(span / 10, enough / span / 10))
            values += self.system(policy, tol).solve(change - change.mean(), tol=tol)
        return SoftPlan(self, values, log_policy, policy, span <= enough or self.discount == 0)


@kernel(allocates=False)
def _soft_backup(
    moves: Csr,
    rewards: np.ndarray,
    discount: float,
    values: np.ndarray,
    change: np.ndarray,
    log_policy: np.ndarray,
    policy: np.ndarray,
    first: int,
    last: int,
) -> None:
    """With Q = r + γ P V and TV = ln Σ exp Q: change = TV − V, and log_policy = Q − TV."""
    data, indices, indptr, _ = moves
    actions = rewards.shape[1]
    for s in range(first, last):
        best = -math.inf
        for a in range(actions):
            start, stop = indptr[s * actions + a], indptr[s * actions + a + 1]
            ahead = 0.0
            for entry in range(start, stop):
                ahead += data[entry] * values[indices[entry]]
            log_policy[s, a] = rewards[s, a] + discount * ahead if stop > start else -math.inf
            best = max(best, log_policy[s, a])
        total = 0.0
        for a in range(actions):
            log_policy[s, a] -= best
            policy[s, a] = math.exp(log_policy[s, a]) if log_policy[s, a] > _LEAST_LOG else 0.0
            total += policy[s, a]
        excess = math.log(total)
        for a in range(actions):
            log_policy[s, a] -= excess
            policy[s, a] /= total
        change[s] = best + excess - values[s]

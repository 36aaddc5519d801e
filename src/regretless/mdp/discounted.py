"""Discounted and finite-horizon planning."""

import numpy as np

from regretless.errors import InputError
from regretless.kernel import kernel
from regretless.mdp.dynamics import Dynamics
from regretless.mdp.linear import ChainSystem
from regretless.mdp.results import Solution
from regretless.rows import Csr, dot, length

MOST_HORIZON_ENTRIES = 500_000_000


@kernel
def backup(
    moves: Csr,
    rewards: np.ndarray,
    discount: float,
    values: np.ndarray,
    updated: np.ndarray,
    policy: np.ndarray,
) -> None:
    states, actions = rewards.shape
    for s in range(states):
        best = -np.inf
        for a in range(actions):
            if length(moves, s * actions + a):
                q = rewards[s, a] + discount * dot(moves, s * actions + a, values)
                if q > best:
                    best, policy[s] = q, a
        updated[s] = best


def solve_discounted(model: Dynamics, discount: float, tol: float) -> Solution:
    values, updated = np.zeros((2, model.shape[0]))
    policy, reach, tried = np.zeros(len(values), np.int64), discount / (1 - discount), set()
    while True:
        backup(model.moves, model.rewards, discount, values, updated, policy)
        change = updated - values
        low, high = change.min(), change.max()
        error = float(reach * (high - low) + model.rounding(values) / (1 - discount))
        if error <= tol or hash(policy.tobytes()) in tried:
            return Solution(
                updated + reach * (low + high) / 2, policy, error, error <= tol, len(tried)
            )
        tried.add(hash(policy.tobytes()))
        values += ChainSystem(model.follow(policy)[0], discount).solve(change)
        values -= values.mean()


def solve_horizon(model: Dynamics, horizon: int, discount: float, final: np.ndarray) -> Solution:
    """Backward induction, whose only error is rounding."""
    if (horizon + 1) * len(final) > MOST_HORIZON_ENTRIES:
        raise InputError(
            f"{horizon:,} steps × {len(final):,} states is over the limit of "
            f"{MOST_HORIZON_ENTRIES:,} values; solve with a discount or for the average reward"
        )
    values, policy = np.empty((horizon + 1, len(final))), np.zeros((horizon, len(final)), np.int64)
    values[horizon] = final
    for t in reversed(range(horizon)):
        backup(model.moves, model.rewards, discount, values[t + 1], values[t], policy[t])
    return Solution(values, policy, 2 * horizon * model.rounding(values), True, horizon)

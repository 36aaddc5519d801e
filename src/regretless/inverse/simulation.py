"""Simulated experts, to try a method where the truth is known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import check_count, check_fraction
from regretless.inverse.fitting.soft import SoftPlanner
from regretless.mdp import MDP
from regretless.mdp.checks import Names, checked_policy, start_distribution
from regretless.parallel.threads import serial_blas


class SimulatedEpisodes(NamedTuple):
    """A row for each decision, by place in the model."""

    states: np.ndarray
    actions: np.ndarray
    episodes: np.ndarray


@serial_blas()
def soft_policy(mdp: MDP, *, discount: float = 0.99) -> np.ndarray:
    """The S × A policy of an agent who seeks the model's rewards with unit logit noise."""
    discount = check_fraction("discount", discount, one=False)
    return SoftPlanner(mdp, discount).solve(mdp.rewards).policy


def demonstrate(
    mdp: MDP,
    policy: ArrayLike,
    *,
    episodes: int,
    steps: int,
    start: object = None,
    seed: int | None = 0,
) -> SimulatedEpisodes:
    """Follow `policy` (an action for each state, or S × A) from `start`, or from the model's."""
    names, rows = Names(mdp.states, mdp.actions), check_count("episodes", episodes, least=1)
    rng = np.random.default_rng(None if seed is None else check_count("seed", seed))
    chances = checked_policy(policy, mdp.allowed, names)
    edges = (np.eye(mdp.shape[1])[chances] if chances.ndim == 1 else chances).cumsum(axis=1)
    matrix = mdp.transitions
    reached = np.append(0.0, matrix.data.cumsum())
    first = mdp.start if start is None else start_distribution(start, names)
    states, actions = np.empty((2, rows, check_count("steps", steps, least=1)), np.int64)
    state = rng.choice(mdp.shape[0], rows, p=first)
    for step in range(steps):
        action = (edges[state] <= rng.random((rows, 1)) * edges[state, -1:]).sum(axis=1)
        states[:, step], actions[:, step] = state, action
        low, high = (matrix.indptr[state * mdp.shape[1] + action + side] for side in (0, 1))
        entry = np.searchsorted(reached, reached[low] + rng.random(rows), side="right") - 1
        state = matrix.indices[entry.clip(low, high - 1)].astype(np.int64)
    return SimulatedEpisodes(states.reshape(-1), actions.reshape(-1), np.arange(rows).repeat(steps))

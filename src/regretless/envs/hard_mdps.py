"""The MDPs behind the lower bound on regret (Jaksch, Ortner and Auer 2010, section 6)."""

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.envs.moves import moves
from regretless.mdp import MDP
from regretless.mdp.checks import check_size


def lower_bound(
    p: float = 0.1,
    epsilon: float = 0.05,
    *,
    actions: int = 2,
    copies: int = 1,
    seed: int | None = 0,
) -> MDP:
    """State 0 pays 0 and state 1 pays 1. Every action switches state with probability p, but
    for one in state 0, with p + ε. The gain is (p + ε)/(2p + ε), and the diameter 1/p.

    Several `copies` (states 2c and 2c + 1) have one good action among them, placed by `seed`.
    Their poor states then form a tree, with `actions` + 1 further actions to move along it.
    Telling the good action apart within T steps is hardest for ε near √(p · copies · actions/T).

    >>> lower_bound(0.1, 0.05).solve_average().gain.round(9)
    array([0.6, 0.6])
    """
    if check_fraction("p", p, zero=False) + check_fraction("epsilon", epsilon) > 1:
        raise InputError(f"p + epsilon is {p + epsilon:g}; it is a probability, so lower one")
    check_count("actions", actions, least=1)
    states = 2 * check_count("copies", copies, least=1)
    width = actions if copies == 1 else 2 * actions + 1
    check_size(states, width)
    rng = np.random.default_rng(None if seed is None else check_count("seed", seed))
    here = np.arange(states).repeat(width).reshape(states, width)
    there, switch = here ^ 1, np.full(here.shape, float(p))
    switch[2 * rng.integers(copies), rng.integers(actions)] += epsilon
    if copies > 1:
        copy = np.arange(copies)[:, None]
        near = np.hstack([(copy - 1) // actions, copy * actions + np.arange(1, actions + 1)])
        there[::2, actions:] = 2 * np.where((near >= 0) & (near < copies), near, copy)
        switch[::2, actions:] = 1.0
    after, chances = np.dstack([here, there]), np.dstack([1 - switch, switch])
    return MDP(moves(after.reshape(-1, 2), chances.reshape(-1, 2), states), here % 2, 0)

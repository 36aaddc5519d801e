from types import SimpleNamespace

import numpy as np
import pytest
from inverse.worlds import featured
from scipy.special import log_softmax, logsumexp

import regretless as rl


@pytest.fixture(scope="session")
def log_policy():
    """The oracle: soft value iteration, run until it stands still."""

    def solve(mdp, rewards, discount):
        rewards = np.where(mdp.allowed, np.reshape(rewards, (mdp.shape[0], -1)), -np.inf)
        values, moves = np.zeros(mdp.shape[0]), mdp.transitions
        while True:
            q = rewards + discount * (moves @ values).reshape(mdp.shape)
            values, before = logsumexp(q, axis=1), values
            if np.ptp(values - before) < 1e-13 * (1 + np.abs(values).max()):
                return log_softmax(q, axis=1)

    return solve


@pytest.fixture(scope="session")
def world():
    """A random world and 2,000 decisions of a noisy expert in it, at a discount of 0.9."""
    mdp, features, weights = featured(rl.envs.random_mdp(25, 3, 3, seed=1), 4, 1)
    expert = rl.inverse.soft_policy(mdp, discount=0.9)
    shown = rl.inverse.demonstrate(mdp, expert, episodes=50, steps=40)
    return SimpleNamespace(
        mdp=mdp, features=features, weights=weights, expert=expert, shown=shown, rows=shown[:2]
    )

"""RiverSwim (Strehl and Littman 2008), where the good reward lies far upstream."""

import numpy as np

from regretless.envs.moves import moves
from regretless.errors import check_count
from regretless.mdp import MDP
from regretless.mdp.checks import check_size


def riverswim(states: int = 6, *, flipped: bool = False) -> MDP:
    """Swimming left always works, and pays 0.005 in the first state, where a run starts.

    Swimming right gains a state 35% of the time and loses one 5%; it pays 1 in the last state.
    `flipped` gives the mirror image, with the same start.

    >>> round(float(riverswim(6).solve_average().gain[0]) * 16805, 6)
    7203.0
    """
    check_size(check_count("states", states, least=2), 2)
    chances = np.tile([[1.0, 0.0, 0.0], [0.05, 0.6, 0.35]], (states, 1))
    chances[1], chances[-1] = [0.0, 0.4, 0.6], [0.4, 0.6, 0.0]
    after = (np.arange(states).repeat(2)[:, None] + [-1, 0, 1]).clip(0, states - 1)
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1.0
    if flipped:
        chances, after, rewards = chances[::-1], states - 1 - after[::-1], rewards[::-1, ::-1]
    return MDP(moves(after, chances, states), rewards, 0, actions=("left", "right"))

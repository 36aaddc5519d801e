"""RiverSwim (Strehl and Littman 2008), where the good reward lies far upstream."""

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.envs.moves import moves
from regretless.mdp import MDP, Drift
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


def continuous_riverswim(
    goal: float = 0.8, *, width: float = 0.15, current: float = 0.05, noise: float = 0.05
) -> Drift:
    """A stroke in [−1, 1] moves a swimmer by a tenth of it, less the `current`, plus `noise`.

    The bank at 0, where a run starts, pays 0.005. Food pays 1 at `goal`, and falls along a parabola
    to nothing `width` away. So the best stroke is full on the way up, and eases off near the food.
    """
    check_fraction("goal", goal)
    check_fraction("width", width, zero=False)
    check_fraction("current", current)

    def reward(x: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.maximum(1 - ((x - goal) / width) ** 2, 0.005 * (1 - 10 * x).clip(0))

    return Drift(lambda _, stroke: stroke / 10 - current, reward, noise=noise)

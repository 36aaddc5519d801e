"""Random MDPs with a few successors for each state and action."""

import numpy as np

from regretless.core.checks import check_count
from regretless.envs.moves import moves
from regretless.mdp import MDP
from regretless.mdp.checks import check_size


def random_mdp(
    states: int = 20,
    actions: int = 4,
    successors: int = 3,
    *,
    communicating: bool = True,
    seed: int | None = 0,
) -> MDP:
    """Uniform rewards, and Dirichlet(1) chances of successors drawn with replacement.

    `communicating` threads a ring through the states, by one random action of each.
    """
    for name, count in {"states": states, "actions": actions, "successors": successors}.items():
        check_count(name, count, least=1)
    check_size(states, actions, states * actions * successors)
    rng = np.random.default_rng(None if seed is None else check_count("seed", seed))
    after = rng.integers(states, size=(states * actions, successors), dtype=np.int32)
    chances = rng.dirichlet(np.ones(successors), size=states * actions)
    if communicating:
        ring = rng.permutation(states)
        after[ring * actions + rng.integers(actions, size=states), 0] = np.roll(ring, -1)
    return MDP(moves(after, chances, states), rng.random((states, actions)))

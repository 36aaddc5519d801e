"""Policies for new tasks, from the model that a learner has seen."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.mdp import MDP
from regretless.mdp.algorithms.graph import reachable
from regretless.mdp.checks import Names, goal_states

_FAR_SIGHT = 1 - 1e-4


class Fallback(NamedTuple):
    """What to play where the model is no guide, and the states that the model has seen."""

    policy: np.ndarray
    seen: np.ndarray


def route(model: MDP, fallback: Fallback, goal: object) -> np.ndarray:
    """The quickest known way to a goal.

    A slight discount stands in for the least expected time, which is infinite in the model
    whenever a slip may end in a state with no known way on.
    """
    (states, actions), moves = model.shape, model.transitions
    goals = goal_states(goal, Names(model.states, model.actions), "goal")
    ended = goals.repeat(actions)
    stays = sparse.csr_array(
        (ended * 1.0, (np.arange(len(ended)), np.arange(states).repeat(actions)))
    )
    stopped = sparse.diags_array(1.0 - ended) @ moves + stays
    task = MDP(stopped, goals - 1.0, allowed=model.allowed)
    gather = sparse.kron(sparse.eye_array(states), np.ones((1, actions)), format="csr")
    leads_there = reachable((gather @ moves).T.tocsr(), goals)
    return _completed(task.solve(_FAR_SIGHT, tol=1e-4).policy, fallback, leads_there)


def solve(model: MDP, fallback: Fallback, rewards: ArrayLike, discount: float) -> np.ndarray:
    return _completed(model.with_rewards(rewards).solve(discount).policy, fallback, True)


def _completed(actions: np.ndarray, fallback: Fallback, useful: np.ndarray | bool) -> np.ndarray:
    chosen = np.arange(fallback.policy.shape[1]) == actions[:, None]
    return np.where((fallback.seen & useful)[:, None], chosen, fallback.policy)

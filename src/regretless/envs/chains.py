"""Chains with features, on which a value learner's answer can be checked exactly."""

import numpy as np

from regretless.core.checks import check_count
from regretless.value.markov_chain import MarkovChain


def random_walk(states: int = 5) -> MarkovChain:
    """Step left or right from the middle until an end, of which the right one pays 1 (Sutton 1988).

    >>> random_walk(3).values(1.0)
    array([0.25, 0.5 , 0.75])
    """
    places = np.eye(check_count("states", states, least=1))
    moves = (np.eye(states, k=1) + np.eye(states, k=-1)) / 2
    return MarkovChain(moves, places[-1] / 2, start=places[states // 2])


def boyan_chain(features: int = 4) -> MarkovChain:
    """Count down by one or two at a cost of 3 a step (Boyan 2002).

    The features interpolate between every fourth state, and hold the undiscounted values exactly.
    """
    states = 4 * check_count("features", features, least=2) - 3
    moves = (np.eye(states, k=-1) + np.eye(states, k=-2)) / 2
    moves[1, 0] = 1
    rewards = np.concatenate([[0, -2], np.full(states - 2, -3.0)])
    hats = 1 - abs(np.arange(states)[:, None] / 4 - np.arange(features))
    return MarkovChain(moves, rewards, hats.clip(0), start=np.eye(states)[-1])


def baird() -> MarkovChain:
    """Baird's star (1995), on which off-policy TD diverges at discount 0.99.

    Every value is 0, so start from other weights; the usual ones are (1, 1, 1, 1, 1, 1, 10, 1).
    """
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    return MarkovChain(np.eye(7)[[6] * 7], np.zeros(7), features, behaviour=np.full((7, 7), 1 / 7))


def random_chain(
    states: int = 20, features: int | None = None, *, noise: float = 0.1, seed: int | None = 0
) -> MarkovChain:
    """An endless chain that mixes fast, with random features no longer than 1, or one-hot ones."""
    generator = np.random.default_rng(seed)
    moves = generator.dirichlet(np.full(check_count("states", states, least=1), 0.3), states)
    rewards, table = generator.random(states), None
    if features is not None:
        table = generator.normal(size=(states, check_count("features", features, least=1)))
        table[:, 0] = 1
        table /= np.linalg.norm(table, axis=1).max()
    return MarkovChain(moves, rewards, table, noise=noise)

"""Top-k lists, with the exact probability of each arm in its position."""

import numpy as np


def ranked(
    scores: np.ndarray, k: int, exploration: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places, best first, and their probabilities. `scores` is places × voters.

    With the chance `exploration` the list is uniformly random. Otherwise a random voter orders
    it, and shuffles its ties.
    """
    count, voters = scores.shape
    scores = np.where(np.isnan(scores), -np.inf, scores)
    tops = -np.sort(np.partition(-scores, k - 1, axis=0)[:k], axis=0)
    if rng.random() < exploration:
        places = rng.choice(count, k, replace=False)
    else:
        voter = rng.integers(voters)
        contenders = rng.permutation(np.flatnonzero(scores[:, voter] >= tops[-1, voter]))
        places = contenders[np.argsort(-scores[contenders, voter], kind="stable")[:k]]
    # An arm can stand where its score does, and shares that with the arms it ties.
    shares = np.zeros(k)
    for voter in np.flatnonzero((fits := scores[places] == tops).any(axis=0)):
        rivals = np.sort(scores[scores[:, voter] >= tops[-1, voter], voter])
        ties = rivals.searchsorted(tops[:, voter], "right") - rivals.searchsorted(tops[:, voter])
        shares += fits[:, voter] / ties
    return places, np.minimum(exploration / count + (1 - exploration) * shares / voters, 1.0)

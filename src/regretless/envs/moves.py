"""The transition matrix of a world in which every pair has equally many outcomes."""

import numpy as np
from scipy import sparse


def moves(after: np.ndarray, chances: np.ndarray, states: int) -> sparse.csr_array:
    """Pair i leads to after[i, k] with probability chances[i, k]. Repeats add up."""
    pairs, outcomes = after.shape
    data = np.broadcast_to(chances, after.shape).flatten()
    entries = data, after.astype(np.int32).reshape(-1), np.arange(pairs + 1) * outcomes
    matrix = sparse.csr_array(entries, shape=(pairs, states))
    matrix.sum_duplicates()
    return matrix

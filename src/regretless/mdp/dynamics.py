"""A checked model in the form that the solvers take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from regretless.rows import Csr

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Row s·A + a of `moves` is p(· | s, a). It is empty where s does not allow a."""

    moves: Csr
    rewards: np.ndarray  # S × A, expected

    @property
    def shape(self) -> tuple[int, int]:
        return self.rewards.shape[0], self.rewards.shape[1]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """`moves` for SciPy, in the same memory."""
        data, indices, indptr, shape = self.moves
        return sparse.csr_array((data, indices.view(np.int32), indptr.view(np.int32)), shape=shape)

    @cached_property
    def allowed(self) -> np.ndarray:
        return (self.moves.indptr[1:] > self.moves.indptr[:-1]).reshape(self.shape)

    @cached_property
    def incoming(self) -> Csr:
        """Row s lists the pairs that can lead to s."""
        return as_csr(self.matrix.T.tocsr())

    @cached_property
    def reward_size(self) -> float:
        return float(max(self.rewards.max(), -self.rewards.min()))

    def paying(self, rewards: np.ndarray) -> "Dynamics":
        """The same moves with other rewards."""
        other = replace(self, rewards=rewards)
        shared = ("matrix", "allowed", "incoming")
        vars(other).update({name: vars(self)[name] for name in shared if name in vars(self)})
        return other

    def q_values(self, values: np.ndarray, discount: float) -> np.ndarray:
        """r + γ P values, and −∞ for actions that are not allowed."""
        ahead = (self.matrix @ values).reshape(self.shape)
        return np.where(self.allowed, self.rewards + discount * ahead, -np.inf)

    def follow(self, policy: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """The chain and rewards of a policy: an action per state, or S × A probabilities."""
        states, actions = self.shape
        if policy.ndim == 1:
            pairs = np.arange(states) * actions + policy
            return self.matrix[pairs], self.rewards.reshape(-1)[pairs]
        pairs = np.flatnonzero(policy)
        weights = (policy.reshape(-1)[pairs], (pairs // actions, pairs))
        mixer = sparse.csr_array(weights, shape=(states, policy.size))
        return mixer @ self.matrix, (policy * self.rewards).sum(axis=1)

    def rounding(self, values: np.ndarray) -> float:
        """What floating point may add to one Bellman update of `values`."""
        return 4 * EPSILON * (self.reward_size + float(max(values.max(), -values.min())))


def as_csr(matrix: sparse.csr_array) -> Csr:
    """Wrap a matrix that is known to be sound, with fewer than 2³¹ entries."""
    indices, indptr = (
        np.asarray(part, np.int32).view(np.uint32) for part in (matrix.indices, matrix.indptr)
    )
    return Csr(matrix.data, indices, indptr, (int(matrix.shape[0]), int(matrix.shape[1])))


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))

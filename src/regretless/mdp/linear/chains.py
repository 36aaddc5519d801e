"""Build I − γP from a chain, or from a model and a policy."""

from functools import partial

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import kernel
from regretless.mdp.dynamics import as_csr, entry_rows
from regretless.mdp.linear.factors import LinkPattern
from regretless.mdp.linear.system import ScaledSystem
from regretless.parallel.threads import spread
from regretless.rows import Csr


class ChainSystem:
    """I − γP, with the rows and columns of the states `among` (a mask; by default all).

    P is stochastic, and without discounting the chain must be sure to leave those states. Answers
    are exact to rounding, and in a small or narrow chain they stay so however slowly it leaves.
    """

    def __init__(
        self, chain: sparse.csr_array, discount: float = 1.0, among: np.ndarray | None = None
    ) -> None:
        self.among = np.ones(chain.shape[0], bool) if among is None else among
        count, place = int(self.among.sum()), np.cumsum(self.among, dtype=np.int32) - 1
        rows, columns = entry_rows(chain), chain.indices
        inside = self.among[rows] & self.among[columns] & (rows != columns)
        rows, columns, links = place[rows[inside]], place[columns[inside]], chain.data[inside]
        # The diagonal is a sum of all that leaves a state, as 1 − γ P(s, s) would lose digits.
        leak = 1 - discount + discount * (chain @ ~self.among)[self.among]
        diagonal = leak + discount * np.bincount(rows, links, count)
        own = np.arange(count, dtype=np.int32)
        entries = np.append(-discount * links / diagonal[rows], np.ones(count))
        places = np.append(rows, own), np.append(columns, own)
        matrix = sparse.csr_array((entries, places), shape=(count, count))
        self._system = ScaledSystem(LinkPattern(matrix), matrix.data, diagonal, leak / diagonal)

    def solve(self, target: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """x for a vector or for each column of a matrix; 0 on the states left out."""
        answer = np.zeros(target.shape)
        if self.among.any():
            # One at a time, so that a column of small numbers is as exact as one of large.
            columns = target[self.among].reshape(self.among.sum(), -1).T.astype(float, order="C")
            solved = [self._system.solve(column, transposed=transposed) for column in columns]
            answer[self.among] = np.transpose(solved).reshape(-1, *target.shape[1:])
        return answer


class PolicySystems:
    """Makes I − γ P_π for one policy after another, with γ below 1."""

    def __init__(self, transitions: sparse.csr_array, discount: float) -> None:
        self._moves, self._discount, count = as_csr(transitions), discount, transitions.shape[1]
        states = entry_rows(transitions) // (transitions.shape[0] // count)
        moves = np.ones(transitions.nnz, bool), (states, transitions.indices.astype(np.int32))
        linked = sparse.csr_array(moves, shape=(count, count))
        linked += sparse.eye_array(count, dtype=bool, format="csr")
        self._pattern = LinkPattern(linked)
        keys = entry_rows(linked) * np.int64(count) + linked.indices
        self._slots = keys.searchsorted(states * np.int64(count) + transitions.indices)
        self._slots = self._slots.astype(np.uint32)  # the link that each move adds to

    def of(self, policy: np.ndarray, tol: float) -> ScaledSystem:
        """Actions are left out that are too unlikely to change an answer by `tol`."""
        pattern, discount = self._pattern, self._discount
        links = as_csr(pattern.linked)._replace(data=np.empty(pattern.linked.nnz))
        diagonal, negligible = np.empty(pattern.count), tol * (1 - discount) / policy.shape[1]
        places = self._moves, self._slots, pattern.diagonal_places
        fill = partial(_fill_links, *places, policy, discount, negligible, links, diagonal)
        spread(fill, pattern.count, cost=len(self._slots) / pattern.count)
        return ScaledSystem(pattern, links.data, diagonal)


@kernel(allocates=False)
def _fill_links(
    moves: Csr,
    slots: np.ndarray,
    middles: np.ndarray,
    policy: np.ndarray,
    discount: float,
    negligible: float,
    links: Csr,
    diagonal: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Write I − γ P_π to `links`, each row divided by its entry of `diagonal`.

    Actions with a `negligible` chance give it up to the others.
    """
    actions, data = policy.shape[1], links.data
    for s in range(first, last):
        for entry in range(links.indptr[s], links.indptr[s + 1]):
            data[entry] = 0.0
        kept = 0.0
        for a in range(actions):
            kept += policy[s, a] if policy[s, a] > negligible else 0.0
        for a in range(actions):
            if policy[s, a] <= negligible:
                continue
            weight = discount * policy[s, a] / kept
            for entry in range(moves.indptr[s * actions + a], moves.indptr[s * actions + a + 1]):
                data[slots[entry]] -= weight * moves.data[entry]
        diagonal[s] = max(1.0 + data[middles[s]], 1.0 - discount)
        scale = 1.0 / diagonal[s]
        for entry in range(links.indptr[s], links.indptr[s + 1]):
            data[entry] *= scale
        data[middles[s]] = 1.0

"""Solve (I − γP) x = b on the states that a chain will leave, by the cheapest sound route."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, splu

from regretless.compiled.kernel import kernel
from regretless.mdp.dynamics import EPSILON, entry_rows

_BAND_ENTRIES = 30_000_000
_BAND_WORK = 1e9
_MOST_ITERATIONS = 400
_FEWEST_ITERATIONS = 40


class ChainSystem:
    """I − γP, with the rows and columns of the states `among` (a mask; by default all).

    P is stochastic, and without discounting the chain must be sure to leave those states.
    A narrow band is eliminated without subtraction (Grassmann, Taksar and Heyman 1985), which
    stays accurate however slowly the chain leaves. Otherwise BiCGSTAB gets about the time that
    a factorisation would take, and then one is made, and kept for later right-hand sides.
    """

    def __init__(
        self, chain: sparse.csr_array, discount: float = 1.0, among: np.ndarray | None = None
    ) -> None:
        self.among = np.ones(chain.shape[0], bool) if among is None else among
        count = int(self.among.sum())
        place = np.cumsum(self.among, dtype=np.int32) - 1
        rows, columns = entry_rows(chain), chain.indices
        inside = self.among[rows] & self.among[columns] & (rows != columns)
        self._leak = 1 - discount + discount * (chain @ ~self.among)[self.among]
        indptr = np.zeros(count + 1, np.int32)
        np.cumsum(np.bincount(place[rows[inside]], minlength=count), out=indptr[1:])
        entries = discount * chain.data[inside], place[columns[inside]], indptr
        self._links = sparse.csr_array(entries, shape=(count, count))
        self._factors: Callable[[np.ndarray, bool], np.ndarray] | None = None

    def solve(self, target: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """x for a vector or for each column of a matrix; 0 on the states left out."""
        answer = np.zeros(target.shape)
        if self.among.any():
            columns = target[self.among].reshape(len(self._leak), -1).T
            solved = [self._solve(np.array(column, float), transposed) for column in columns]
            answer[self.among] = np.transpose(solved).reshape(-1, *target.shape[1:])
        return answer

    def _solve(self, target: np.ndarray, transposed: bool) -> np.ndarray:
        if self._factors is None:
            count, width = len(target), self._band[1]
            work = count * width**2
            # An iteration costs about as much as this many steps of elimination.
            iterations = min(work // (20 * self._links.nnz + 400_000), _MOST_ITERATIONS)
            if iterations >= _FEWEST_ITERATIONS:
                answer = self._iterate(target, transposed, iterations)
                if answer is not None:
                    return answer
            narrow = work <= _BAND_WORK and count * (2 * width + 1) <= _BAND_ENTRIES
            self._factors = self._band_factors() if narrow else self._sparse_factors()
        return self._factors(target, transposed)

    @cached_property
    def _band(self) -> tuple[np.ndarray, int]:
        """Each state's place in an order that keeps linked states close, and how close."""
        rank = np.arange(len(self._leak))
        if len(rank) > 100:
            rank[reverse_cuthill_mckee(self._links)] = rank.copy()
        reach = rank[entry_rows(self._links)] - rank[self._links.indices]
        return rank, int(np.abs(reach).max(initial=0))

    @cached_property
    def _scaled(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The matrix with each row divided by its diagonal entry, and those entries."""
        diagonal = self._leak + self._links.sum(axis=1)
        links = sparse.diags_array(1 / diagonal) @ self._links
        return sparse.eye_array(len(diagonal), format="csr") - links, diagonal

    def _iterate(self, target: np.ndarray, transposed: bool, iterations: int) -> np.ndarray | None:
        matrix, diagonal = self._scaled
        matrix, target = (matrix.T, target) if transposed else (matrix, target / diagonal)
        # BiCGSTAB breaks down on a residual with few entries, which a dense start avoids.
        answer = np.cos(np.arange(len(target))) * np.abs(target).max()
        before = np.inf
        with np.errstate(all="ignore"):
            while True:
                residual = target - matrix @ answer
                size = np.abs(residual).max()
                floor = EPSILON * (np.abs(answer).max() + np.abs(target).max())
                slow = not size < before / 100
                if size <= (100 if slow else 4) * floor < np.inf:
                    return answer / diagonal if transposed else answer
                if slow:
                    return None
                enough = max(1e-10, floor / size / 2)
                step = bicgstab(matrix, residual / size, rtol=enough, maxiter=iterations)[0]
                answer, before = answer + size * step, size

    def _band_factors(self) -> Callable[[np.ndarray, bool], np.ndarray]:
        rank, width = self._band
        rows, columns = rank[entry_rows(self._links)], rank[self._links.indices]
        band, order = np.zeros((len(rank), 2 * width + 1)), np.argsort(rank)
        band[rows, columns - rows + width] = self._links.data
        _eliminate(band, self._leak[order])
        return lambda target, transposed: _substitute(band, target[order], transposed)[rank]

    def _sparse_factors(self) -> Callable[[np.ndarray, bool], np.ndarray]:
        matrix, diagonal = self._scaled
        # The shift is below rounding, and keeps a chain that hardly ever leaves from a zero pivot.
        factors = splu((matrix + EPSILON * sparse.eye_array(len(diagonal))).tocsc())
        return lambda target, transposed: (
            factors.solve(target, "T") / diagonal
            if transposed
            else factors.solve(target / diagonal)
        )


@kernel
def _eliminate(band: np.ndarray, leak: np.ndarray) -> None:
    """LU in place, off-diagonal signs flipped. A pivot is the sum of all that leaves its state."""
    count, width = len(band), band.shape[1] // 2
    for k in range(count):
        ahead = band[k, width + 1 :]
        pivot = band[k, width] = leak[k] + ahead.sum()
        for below in range(1, min(width + 1, count - k)):
            if band[k + below, width - below] != 0:
                factor = band[k + below, width - below] / pivot
                band[k + below, width - below] = factor
                leak[k + below] += factor * leak[k]
                row = band[k + below, width - below + 1 :]
                for j in range(width):
                    row[j] += factor * ahead[j]


@kernel
def _substitute(band: np.ndarray, x: np.ndarray, transposed: bool) -> np.ndarray:
    count, width = len(band), band.shape[1] // 2
    for k in range(count):
        for j in range(1, min(width, k) + 1):
            x[k] += (band[k - j, width + j] if transposed else band[k, width - j]) * x[k - j]
        if transposed:
            x[k] /= band[k, width]
    for k in range(count - 1, -1, -1):
        for j in range(1, min(width + 1, count - k)):
            x[k] += (band[k + j, width - j] if transposed else band[k, width + j]) * x[k + j]
        if not transposed:
            x[k] /= band[k, width]
    return x

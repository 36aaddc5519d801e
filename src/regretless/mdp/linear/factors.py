"""Factorise I − γP, with a unit diagonal, in the way that its pattern of links makes cheapest."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from regretless.compiled.kernel import kernel
from regretless.mdp.dynamics import EPSILON, entry_rows

Factors = Callable[[np.ndarray, bool], np.ndarray]  # from B, and whether to transpose, to X

_MOST_BAND_ENTRIES = 30_000_000
_MOST_BAND_WORK = 1e9
_MOST_PRODUCTS = 3000


class LinkPattern:
    """Which states are linked, each also to itself. All the policies of a model share one."""

    def __init__(self, linked: sparse.csr_array) -> None:
        self.linked, self.count = linked, linked.shape[0]
        self.defeats: Counter[int] = Counter()  # by number of columns: how often GMRES gave up

    @cached_property
    def diagonal_places(self) -> np.ndarray:
        return np.flatnonzero(entry_rows(self.linked) == self.linked.indices).astype(np.uint32)

    @cached_property
    def band(self) -> tuple[np.ndarray, np.ndarray, int]:
        """An order that keeps linked states close, each state's place in it, and how close."""
        order = reverse_cuthill_mckee(self.linked)
        rank = np.argsort(order)
        reach = rank[entry_rows(self.linked)] - rank[self.linked.indices]
        return order, rank, int(np.abs(reach).max())

    @cached_property
    def band_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry, in the order of `band`."""
        rank = self.band[1]
        return rank[entry_rows(self.linked)], rank[self.linked.indices]

    @cached_property
    def factoring(self) -> tuple[float, str]:
        """Roughly the nanoseconds of the quickest factorisation, and its kind."""
        count, width = self.count, self.band[2]
        routes = [(count**3 / 30 + 5 * count**2, "dense"), (1e5 + 3e3 * count + width**3, "sparse")]
        if count * (3 * width + 1) <= _MOST_BAND_ENTRIES:
            routes.append((count * (50 + 10 * width + width**2 / 4), "band"))
        return min(routes)

    def patience(self, columns: int) -> float:
        """The products of GMRES that take about as long as a factorisation."""
        product = 40_000 + self.linked.nnz * (1 + columns / 4) + 20 * self.count * columns
        return min(self.factoring[0] / product, _MOST_PRODUCTS)


def factorise(pattern: LinkPattern, matrix: sparse.csr_array, leak: np.ndarray | None) -> Factors:
    """`matrix` has the pattern's entries, zeros included.

    `leak` is its rows' sums, worked out without subtraction. Given those, a narrow band is also
    eliminated without subtraction (Grassmann, Taksar and Heyman 1985), which stays accurate
    however slowly the chain leaves its states.
    """
    count, kind, (order, rank, width) = pattern.count, pattern.factoring[1], pattern.band
    if leak is not None:
        if count * width**2 > _MOST_BAND_WORK or count * (2 * width + 1) > _MOST_BAND_ENTRIES:
            return _sparse_factors(matrix)
        (rows, columns), band = pattern.band_entries, np.zeros((count, 2 * width + 1))
        band[rows, columns - rows + width] = -matrix.data
        _eliminate(band, leak[order])
        return lambda target, transposed: np.column_stack(
            [_substitute(band, column[order], transposed)[rank] for column in target.T]
        )
    if kind == "band":
        (rows, columns), band = pattern.band_entries, np.zeros((count, 3 * width + 1))
        band[columns, 2 * width + rows - columns] = matrix.data
        lu, pivots, _ = lapack.dgbtrf(band.T, width, width, overwrite_ab=True)
        back = partial(lapack.dgbtrs, lu, width, width)
        return lambda target, transposed: back(target[order], pivots, int(transposed))[0][rank]
    if kind == "dense":
        lu, pivots, _ = lapack.dgetrf(matrix.toarray(order="F"), overwrite_a=True)
        return lambda target, transposed: lapack.dgetrs(lu, pivots, target, int(transposed))[0]
    return _sparse_factors(matrix)


def _sparse_factors(matrix: sparse.csr_array) -> Factors:
    # The shift is below rounding, and keeps a chain that hardly ever leaves from a zero pivot.
    count = matrix.shape[0]
    matrix = matrix + EPSILON * sparse.eye_array(count, format="csr")
    # A dominant diagonal needs no pivoting. Minimum degree is slow on states that many reach.
    hub = np.bincount(matrix.indices).max() > 10 * count**0.5
    ordering = "COLAMD" if hub else "MMD_AT_PLUS_A"
    factors = splu(matrix.T, ordering, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    return lambda target, transposed: factors.solve(target, "N" if transposed else "T")


@kernel
def _eliminate(band: np.ndarray, leak: np.ndarray) -> None:
    """LU in place, off-diagonal signs flipped. A pivot is the sum of all that leaves its state."""
    count, width = len(band), band.shape[1] // 2
    for k in range(count):
        ahead = band[k, width + 1 :]
        pivot = leak[k]
        for j in range(width):
            pivot += ahead[j]
        band[k, width] = pivot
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

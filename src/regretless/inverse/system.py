"""Solve (I − γ P_π) X = B for one policy after another, and for many columns at once."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spilu, splu

from regretless.core import linear_system
from regretless.inverse import kernels
from regretless.mdp.dynamics import as_csr, entry_rows
from regretless.parallel.threads import spread
from regretless.rows import Csr

Factors = Callable[[np.ndarray, bool], np.ndarray]

_SMALL = 3000  # states: up to here it costs little to find out what a factorisation would cost
_CYCLE = 20  # products between restarts of GMRES
_STALLED = 100  # products after which sweeps make way for an incomplete factorisation
_MOST_PRODUCTS = 3000
_MOST_BAND_ENTRIES = 30_000_000


class Pattern:
    """Which states are linked by some action. All policies share this, and what follows from it."""

    def __init__(self, moves: Csr) -> None:
        self.moves, self.count = moves, moves.shape[1]
        indptr = moves.indptr[:: moves.shape[0] // self.count].astype(np.int32)
        entries = np.ones(len(moves.data), bool), moves.indices.astype(np.int32), indptr
        linked = sparse.csr_array(entries, shape=(self.count, self.count))
        linked.sum_duplicates()
        self.linked = linked + sparse.eye_array(self.count, dtype=bool, format="csr")
        self.links = as_csr(self.linked)._replace(data=np.empty(0))
        self.slots, self.middles = (np.empty(n, np.uint32) for n in (len(moves.data), self.count))
        kernels.find_slots(moves, self.links, self.slots, self.middles)
        self.defeats: Counter[int] = Counter()  # by number of columns: how often GMRES gave up

    @cached_property
    def band(self) -> tuple[np.ndarray, np.ndarray, int]:
        """An order that keeps linked states close, each state's place in it, and how close."""
        order = reverse_cuthill_mckee(self.linked)
        rank = np.argsort(order)
        reach = rank[entry_rows(self.linked)] - rank[self.linked.indices]
        return order, rank, int(np.abs(reach).max())

    @cached_property
    def band_places(self) -> np.ndarray:
        """Where each entry stands in LAPACK's band storage."""
        _, rank, width = self.band
        rows, columns = rank[entry_rows(self.linked)], rank[self.linked.indices]
        return columns * (3 * width + 1) + 2 * width + rows - columns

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


class PolicySystem:
    """I − γ P_π. It is factorised where that is cheap, and else solved by GMRES from a guess."""

    def __init__(self, pattern: Pattern, policy: np.ndarray, discount: float, tol: float) -> None:
        """Actions are left out that are too unlikely to change an answer by `tol`."""
        self.pattern, self._policy, count = pattern, policy, pattern.count
        self._negligible = tol * (1 - discount) / policy.shape[1]
        self._links = pattern.links._replace(data=np.empty(pattern.linked.nnz))
        self._diagonal = np.empty((count, 1))
        places = pattern.moves, pattern.slots, pattern.middles
        filled = self._links, self._diagonal[:, 0]
        fill = partial(kernels.fill_links, *places, policy, discount, self._negligible, *filled)
        spread(fill, count, cost=len(pattern.slots) / count)
        self._factors: Factors | None = None

    def solve(
        self,
        target: np.ndarray,
        *,
        tol: float,
        start: np.ndarray | None = None,
        transposed: bool = False,
    ) -> np.ndarray:
        """X for a vector or a matrix B, to a residual of `tol` times that of X = 0, or better."""
        pattern, shape = self.pattern, (self.pattern.count, target.size // self.pattern.count)
        if not target.any():
            return np.zeros(target.shape)
        scaled = target.reshape(shape) if transposed else target.reshape(shape) / self._diagonal
        answer, columns = None, shape[1]
        cheap = pattern.count <= _SMALL and pattern.patience(columns) < _CYCLE
        if self._factors is None and not cheap and pattern.defeats[columns] < 2:
            guess = None if start is None else start.reshape(shape)
            if guess is not None and transposed:
                guess = guess * self._diagonal
            answer = self._iterate(scaled, guess, transposed, tol)
            pattern.defeats[columns] += answer is None
        if answer is None:
            self._factors = self._factors or self._factorise()
            answer = self._factors(scaled, transposed)
        answer = answer / self._diagonal if transposed else answer
        return np.ascontiguousarray(answer).reshape(target.shape)

    @property
    def factorised(self) -> bool:
        """Whether answers are now exact, whatever the tolerance."""
        return self._factors is not None

    @cached_property
    def _pruned(self) -> tuple[Csr, np.ndarray]:
        """The links and their diagonal's places; without zeros, if a sharp policy leaves many."""
        links, middles = self._links, self.pattern.middles
        if np.count_nonzero(self._policy > self._negligible) > 0.6 * self._policy.size:
            return links, middles
        out = Csr._make([*map(np.empty_like, links[:3]), links.shape])
        kernels.drop_zeros(links, middles, out, out_middles := np.empty_like(middles))
        size = out.indptr[-1]
        return out._replace(data=out.data[:size], indices=out.indices[:size]), out_middles

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        data, indices, indptr, shape = self._pruned[0]
        return sparse.csr_array((data, indices.view(np.int32), indptr.view(np.int32)), shape)

    def _iterate(
        self, target: np.ndarray, guess: np.ndarray | None, transposed: bool, tol: float
    ) -> np.ndarray | None:
        """Restarted GMRES, or None once it has taken as long as a factorisation would."""
        matrix = self._matrix.T if transposed else self._matrix
        answer = np.zeros(target.shape) if guess is None else guess.copy()
        residual = target.copy() if guess is None else target - matrix @ answer
        enough, products = tol * float(np.linalg.norm(target)), 0
        while np.linalg.norm(residual) > enough:
            if products >= 2 * _CYCLE and products > self.pattern.patience(target.shape[1]):
                return None
            stalled = products >= _STALLED or "_incomplete" in vars(self)
            cycle = self._cycle_incomplete if stalled else self._cycle_sweeps
            step, converged = cycle(residual, transposed, enough)
            answer += step.reshape(target.shape)
            if converged:
                break
            residual, products = target - matrix @ answer, products + _CYCLE
            if np.linalg.norm(residual) <= 1e-14 * np.linalg.norm(answer):
                break  # all that is left is rounding
        return answer

    def _cycle_sweeps(
        self, residual: np.ndarray, transposed: bool, enough: float
    ) -> tuple[np.ndarray, bool]:
        """GMRES on (I + L)⁻¹ (I + L + U) (I + U)⁻¹, which is symmetric Gauss–Seidel.

        In Eisenstat's form, a product passes over the links only once.
        """
        spare, left = np.empty(residual.size), float(np.linalg.norm(residual))

        def undo(upper: bool, x: np.ndarray) -> np.ndarray:
            kernels.substitute(*self._pruned, upper, transposed, x.reshape(residual.shape))
            return x

        def product(vector: np.ndarray) -> np.ndarray:
            ahead = undo(True, vector.copy())
            ahead += undo(False, np.subtract(vector, ahead, out=spare))
            return ahead

        pulled = undo(False, residual.reshape(-1))
        # Along a slow chain the pulled residual is far the larger, and must get as small.
        share = enough / max(left, float(np.linalg.norm(pulled)))
        step = linear_system.solve(product, pulled, tol=share, max_products=_CYCLE)
        return undo(True, step.x), step.converged

    def _cycle_incomplete(
        self, residual: np.ndarray, transposed: bool, enough: float
    ) -> tuple[np.ndarray, bool]:
        """For chains that run in long cycles, where sweeps stall and full factors fill up."""
        matrix, shape = self._matrix.T if transposed else self._matrix, residual.shape
        way = "N" if transposed else "T"
        step = linear_system.solve(
            lambda vector: (matrix @ vector.reshape(shape)).reshape(-1),
            residual.reshape(-1),
            precondition=lambda vector: self._incomplete(vector.reshape(shape), way).reshape(-1),
            tol=enough / float(np.linalg.norm(residual)),
            max_products=2 * _CYCLE,
        )
        return step.x, step.converged

    @cached_property
    def _incomplete(self) -> Callable[[np.ndarray, str], np.ndarray]:
        return spilu(self._matrix.T, drop_tol=3e-3, fill_factor=10, diag_pivot_thresh=0.0).solve

    def _factorise(self) -> Factors:
        kind = self.pattern.factoring[1]
        if kind == "band":
            order, rank, width = self.pattern.band
            band = np.zeros((self.pattern.count, 3 * width + 1))
            band.reshape(-1)[self.pattern.band_places] = self._links.data
            lu, pivots, _ = lapack.dgbtrf(band.T, width, width, overwrite_ab=True)
            back = partial(lapack.dgbtrs, lu, width, width)
            return lambda target, transposed: back(target[order], pivots, int(transposed))[0][rank]
        if kind == "dense":
            lu, pivots, _ = lapack.dgetrf(self._matrix.toarray(order="F"), overwrite_a=True)
            return lambda target, transposed: lapack.dgetrs(lu, pivots, target, int(transposed))[0]
        # A dominant diagonal needs no pivoting. Minimum degree is slow on states that many reach.
        hub = np.bincount(self.pattern.linked.indices).max() > 10 * self.pattern.count**0.5
        factors = splu(
            self._matrix.T,
            "COLAMD" if hub else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
        return lambda target, transposed: factors.solve(target, "N" if transposed else "T")

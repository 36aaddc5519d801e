"""Choose between factorising I − γP and iterating on it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from regretless.compiled.kernel import kernel
from regretless.core import linear_system
from regretless.mdp.dynamics import as_csr
from regretless.mdp.linear.factors import Factors, LinkPattern, factorise
from regretless.rows import Csr

_SMALL = 3000  # states: up to here it costs little to find out what a factorisation would cost
_CYCLE = 20  # products between restarts of GMRES
_STALLED = 5  # cycles after which sweeps make way for an incomplete factorisation


class ScaledSystem:
    """I − γP, as its `diagonal` and the pattern's `entries` with each row divided by that.

    It is factorised where that is cheap. Otherwise GMRES gets about the time that a factorisation
    would take, and then one is made, and kept for later right-hand sides. `leak` is as for
    `factorise`. Give it where γ may be 1: it also makes factorising the first choice for longer.
    """

    def __init__(
        self,
        pattern: LinkPattern,
        entries: np.ndarray,
        diagonal: np.ndarray,
        leak: np.ndarray | None = None,
    ) -> None:
        self.pattern, self._diagonal, self._leak = pattern, diagonal[:, None], leak
        linked = pattern.linked
        self._matrix = sparse.csr_array((entries, linked.indices, linked.indptr), linked.shape)
        # A chain that is slow to leave has a tiny eigenvalue, which a short cycle never finds.
        self._cycle = _CYCLE if leak is None else 2 * _CYCLE
        self._factors: Factors | None = None

    def solve(
        self,
        target: np.ndarray,
        *,
        tol: float = 1e-15,
        start: np.ndarray | None = None,
        transposed: bool = False,
    ) -> np.ndarray:
        """X for a vector or a matrix B, to a residual of `tol` times that of X = 0, or better."""
        pattern, shape = self.pattern, (self.pattern.count, target.size // self.pattern.count)
        if not target.any():
            return np.zeros(target.shape)
        scaled = target.reshape(shape) if transposed else target.reshape(shape) / self._diagonal
        answer, columns = None, shape[1]
        if self._factors is None and self._worth_iterating(columns):
            guess = None if start is None else start.reshape(shape)
            if guess is not None and transposed:
                guess = guess * self._diagonal
            answer = self._iterate(scaled, guess, transposed, tol)
            pattern.defeats[columns] += answer is None
        if answer is None:
            self._factors = self._factors or factorise(pattern, self._matrix, self._leak)
            answer = self._factors(scaled, transposed)
        answer = answer / self._diagonal if transposed else answer
        return np.ascontiguousarray(answer).reshape(target.shape)

    def _worth_iterating(self, columns: int) -> bool:
        pattern = self.pattern
        if self._leak is not None:
            return pattern.patience(columns) >= _STALLED * _CYCLE
        large = pattern.count > _SMALL
        return pattern.defeats[columns] < 2 and (large or pattern.patience(columns) >= _CYCLE)

    @property
    def factorised(self) -> bool:
        """Whether answers are now exact, whatever the tolerance."""
        return self._factors is not None

    @cached_property
    def _links(self) -> tuple[Csr, np.ndarray]:
        """The entries and their diagonal's places; without zeros, if a sharp policy leaves many."""
        if np.count_nonzero(self._matrix.data) > 0.6 * self._matrix.nnz:
            return as_csr(self._matrix), self.pattern.diagonal_places
        pruned = self._matrix.copy()
        pruned.eliminate_zeros()
        return as_csr(pruned), LinkPattern(pruned).diagonal_places

    def _iterate(
        self, target: np.ndarray, guess: np.ndarray | None, transposed: bool, tol: float
    ) -> np.ndarray | None:
        """Restarted GMRES, or None once it has taken as long as a factorisation would."""
        matrix = self._matrix.T if transposed else self._matrix
        answer = np.zeros(target.shape) if guess is None else guess.copy()
        residual = target.copy() if guess is None else target - matrix @ answer
        enough, products = tol * float(np.linalg.norm(target)), 0
        while (before := np.linalg.norm(residual)) > enough:
            if products >= 2 * _CYCLE and products > self.pattern.patience(target.shape[1]):
                return None
            stalled = products >= _STALLED * self._cycle or "_incomplete" in vars(self)
            cycle = self._cycle_incomplete if stalled else self._cycle_sweeps
            step, converged = cycle(residual, transposed, enough)
            answer += step.reshape(target.shape)
            if converged:
                break
            residual, products = target - matrix @ answer, products + self._cycle
            left = np.linalg.norm(residual)
            if left <= (1e-15 if left < before / 10 else 1e-13) * np.linalg.norm(answer):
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
            _substitute(*self._links, upper, transposed, x.reshape(residual.shape))
            return x

        def product(vector: np.ndarray) -> np.ndarray:
            ahead = undo(True, vector.copy())
            ahead += undo(False, np.subtract(vector, ahead, out=spare))
            return ahead

        pulled = undo(False, residual.reshape(-1))
        # Along a slow chain the pulled residual is far the larger, and must get as small.
        share = enough / max(left, float(np.linalg.norm(pulled)))
        tol = max(share, 1e-11)  # beyond this, a fresh residual gains more than a longer cycle
        step = linear_system.solve(product, pulled, tol=tol, max_products=self._cycle)
        return undo(True, step.x), step.converged and tol == share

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


@kernel(allocates=False)
def _substitute(
    links: Csr, middles: np.ndarray, upper: bool, transposed: bool, x: np.ndarray
) -> None:
    """Solve in place, for each column of x, with one triangle of `links` or of its transpose."""
    data, indices, indptr, _ = links
    count, right = len(middles), upper != transposed
    for step in range(count):
        s = np.uint32(count - 1 - step if upper else step)
        start = np.uint32(middles[s] + 1) if right else indptr[s]
        stop = indptr[s + 1] if right else middles[s]
        if x.shape[1] > 1:
            for entry in range(start, stop):
                into, source = (
                    (x[indices[entry]], x[s]) if transposed else (x[s], x[indices[entry]])
                )
                factor = data[entry]
                for j in range(len(into)):
                    into[j] -= factor * source[j]
        elif transposed:
            own = x[s, 0]
            for entry in range(start, stop):
                x[indices[entry], 0] -= data[entry] * own
        else:
            own = x[s, 0]
            for entry in range(start, stop):
                own -= data[entry] * x[indices[entry], 0]
            x[s, 0] = own

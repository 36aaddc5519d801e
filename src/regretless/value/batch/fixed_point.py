"""Solve the equations of a TD fixed point by the fastest route, and measure the error left."""

import itertools
from typing import NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.core.linear_system import Product, factor, solve
from regretless.rows import Dense
from regretless.rows.storages import first_beyond
from regretless.value.batch import preconditioners
from regretless.value.batch.equations import BellmanEquations
from regretless.value.batch.preconditioners import SHIFT

SOLVERS = ("auto", "direct", "iterative")

# Up to this dense width, forming A costs less than the fewest passes of an iterative solve.
_DENSE_DIRECT = 140
_WIDTH_A_PASS = 16  # forming A costs a pass over dense rows for each this many columns
_SPARSE_DIRECT = 2048
_LARGEST_MATRIX = 20_000
_ROWS_PER_WEIGHT = 8
_QUICK_PRODUCTS = 100
_MOST_PRODUCTS = 5000
_ROUNDING = 1e-12


class Answer(NamedTuple):
    """`error` is the relative error left, and `route` the way that gave the weights."""

    weights: np.ndarray
    error: float
    route: str


class Scaled:
    """Coordinates in which every column in use has length 1, so that units do not matter."""

    def __init__(self, squares: np.ndarray, ridge: float | np.ndarray) -> None:
        self.size = len(squares)
        self.live = squares.nonzero()[0]
        ridge = ridge[self.live] if isinstance(ridge, np.ndarray) else ridge
        self.scales = 1 / np.sqrt(squares[self.live] + ridge)
        self.ridge = ridge * self.scales**2
        if not self.scales.min(initial=1) > 0:
            raise InputError("the features are too large to square; divide them by a constant")

    def equations(self, sums: np.ndarray) -> np.ndarray:
        return sums[self.live] * self.scales

    def weights(self, x: np.ndarray) -> np.ndarray:
        weights = np.zeros(self.size)
        weights[self.live] = x * self.scales
        return weights

    def matrix(self, sums: np.ndarray) -> np.ndarray:
        kept = sums if len(self.live) == self.size else sums[np.ix_(self.live, self.live)]
        matrix = kept * self.scales
        matrix *= self.scales[:, None]
        matrix.flat[:: len(matrix) + 1] += self.ridge
        return matrix


def solve_directly(sums: np.ndarray, target: np.ndarray, scaled: Scaled, tol: float) -> Answer:
    """Solve by LU. The error is the size of one step of iterative refinement.

    Where features are collinear the answer is the limit of a vanishing ridge, and the error is
    the relative residual, as the weights are then not unique.
    """
    matrix, target = scaled.matrix(sums), scaled.equations(target)
    if not target.any():
        return Answer(np.zeros(scaled.size), 0.0, "direct")
    if inverse := factor(matrix, negligible=SHIFT / 10):
        x = inverse(target)
        error = np.linalg.norm(inverse(target - matrix @ x)) / np.linalg.norm(x)
        return Answer(scaled.weights(x), float(error), "direct")
    if inverse := factor(matrix + SHIFT * np.eye(len(matrix)), negligible=0):
        x = inverse(target)
        x += inverse(target - matrix @ x)
        error = np.linalg.norm(target - matrix @ x) / np.linalg.norm(target)
        if error <= max(tol, 1e-4):
            return Answer(scaled.weights(x), float(error), "direct")
    nearest = solve(matrix, target)  # the equations contradict each other
    return Answer(scaled.weights(nearest.x), nearest.residual, "direct")


class FixedPoint:
    """Solves `equations` as often as their policy changes, keeping what can be reused.

    `ridge` is a number, or one for each weight. `solves` is how many calls to expect: a matrix,
    once formed, serves them all.
    """

    def __init__(
        self,
        equations: BellmanEquations,
        *,
        ridge: float | np.ndarray,
        tol: float,
        solver: str,
        solves: int = 1,
    ) -> None:
        if solver == "direct" and equations.size > _LARGEST_MATRIX:
            raise InputError(
                f"solver='direct' would need {8e-9 * equations.size**2:,.0f} GB for "
                f"{equations.size:,} weights; use solver='auto'"
            )
        self.equations, self.tol = equations, tol
        self._may_form = solver != "iterative" and equations.size <= _LARGEST_MATRIX
        self._precondition: Product | None = None
        self.route = "direct" if solver == "direct" else self._first_route(solves)
        self.target, self.squares = equations.moments(with_matrix=self.route == "direct")
        self.scaled = Scaled(self.squares, ridge)
        if first_beyond(self.scaled.equations(self.target), 1e150) is not None:
            raise InputError("the rewards are too large to square; divide them by a constant")
        self.x = np.zeros(len(self.scaled.live))

    def solve(self) -> Answer:
        if self.route != "direct" and not self.target.any():
            return Answer(np.zeros(self.equations.size), 0.0, self.route)
        if self.route == "sampled":
            self._precondition = self._precondition or self._sampled()
            # Past this many passes, forming A would have been the cheaper way.
            worth = max(30, self.equations.shape[1] // _WIDTH_A_PASS)
            answer = self._iterate(worth if self._may_form else _MOST_PRODUCTS)
            if answer.error <= self.tol or not self._may_form:
                return answer
            self.route = "direct"
        if self.route == "direct":
            return solve_directly(self.equations.matrix(), self.target, self.scaled, self.tol)
        if self.route == "sparse":
            answer = self._iterate(_QUICK_PRODUCTS)
            if answer.error <= self.tol:
                return answer
        self._precondition = preconditioners.factored(
            self.equations, self.scaled.live, self.scaled.scales, self.scaled.ridge
        )
        self.route = "factored" if self._precondition else "sparse"
        return self._iterate(_MOST_PRODUCTS)

    def _first_route(self, solves: int) -> str:
        data, size = self.equations.data, self.equations.size
        if not isinstance(data.rows, Dense):
            return "direct" if self._may_form and size <= _SPARSE_DIRECT else "sparse"
        few_rows = len(data) < 2 * _ROWS_PER_WEIGHT * size
        narrow = data.width <= _DENSE_DIRECT * solves
        if self._may_form and (
            few_rows or narrow or data.width <= _WIDTH_A_PASS * self._likely_passes()
        ):
            return "direct"
        return "sampled" if size <= _LARGEST_MATRIX else "sparse"

    def _likely_passes(self) -> float:
        """Roughly what the sampled route takes. Views of one array are read once for both."""
        data, size = self.equations.data, self.equations.size
        passes = 9 + 45 * (size / self._sample_size(size)) ** 0.5
        return passes * (0.6 if np.may_share_memory(data.rows[0], data.next_rows[0]) else 1)

    def _sample_size(self, weights: int) -> int:
        # Where rows are narrow, a sample that costs three passes saves more than three.
        cheap = len(self.equations.data) * 40 // self.equations.shape[1]
        return max(_ROWS_PER_WEIGHT * weights, cheap)

    def _sampled(self) -> Product | None:
        count = self._sample_size(len(self.x))
        return preconditioners.sampled(self.equations, count, self.squares, self.scaled.matrix)

    def _iterate(self, budget: int) -> Answer:
        """GMRES in stages, each on the residual of those before, until the values stand still.

        A small residual can hide a large error. So the error reported is how far the last stage,
        which cut the residual many times further, had to move the values.
        """
        scaled, diagonal = self.scaled, self.scaled.ridge + SHIFT
        target = scaled.equations(self.target)
        size = np.linalg.norm(target)

        latest: list[np.ndarray] = []

        def product(x: np.ndarray) -> np.ndarray:
            sums = self.equations.product(scaled.weights(x))
            latest[:] = x, scaled.equations(sums) + diagonal * x
            return latest[1]

        # Without a preconditioner, slow modes show only after a deeper cut.
        later = 1 / 30 if self._precondition is None else 1 / 8
        residual = target - product(self.x) if self.x.any() else target
        for number in itertools.count():
            left = float(np.linalg.norm(residual) / size)
            if not np.isfinite(left):
                raise InputError("the rewards are too large or small to square; rescale them")
            if number > 0 and left <= _ROUNDING / 100:
                error = left
                break
            cut = 0.25 * self.tol / max(left, self.tol / later) if number == 0 else later
            stage = solve(
                product, residual, precondition=self._precondition, tol=cut, max_products=budget
            )
            self.x, budget = self.x + stage.x, budget - stage.products
            if not stage.converged and left * stage.residual > _ROUNDING:
                error = np.inf
                break
            known = latest and np.array_equal(latest[0], stage.x)  # GMRES ends on this product
            residual = residual - (latest[1] if known else product(stage.x))
            if number == 0:
                residual += SHIFT * self.x  # cancels the shift's bias, to first order
            else:
                moved, whole = self.equations.value_norms(*map(scaled.weights, (stage.x, self.x)))
                error = moved / whole
                if error <= self.tol or not stage.converged:
                    break
        # Equations that contradict each other are met only by huge weights and the shift.
        bias = SHIFT * np.linalg.norm(self.x) / size
        return Answer(scaled.weights(self.x), float(max(error, bias)), self.route)

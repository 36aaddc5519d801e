"""Solve a square system A x = b that need be neither symmetric nor regular."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, lstsq

Product = Callable[[np.ndarray], np.ndarray]

# Singular values below this share of the largest are rounding noise from summing A.
_NEGLIGIBLE = 1e-13
_BASIS_BYTES = 400_000_000


class LinearSolution(NamedTuple):
    """`residual` is ‖b − A x‖ / ‖b‖, and `products` counts the calls of a matrix-free A."""

    x: np.ndarray
    converged: bool
    residual: float
    products: int


def solve(
    system: np.ndarray | Product,
    target: np.ndarray,
    *,
    precondition: Product | None = None,
    start: np.ndarray | None = None,
    tol: float = 1e-8,
    max_products: int = 1000,
) -> LinearSolution:
    """Solve `system` x = `target`; converged means a relative residual of at most `tol`.

    An array is solved directly. A singular one gives the least-squares answer of least norm,
    which has not converged if the equations contradict each other.

    A function v -> A v is solved by GMRES from `start`, with `precondition` a linear function
    v -> roughly A⁻¹ v. The answer is the best found within `max_products`.

    >>> solve(np.array([[2.0, 1.0], [0.0, 4.0]]), np.array([3.0, 4.0])).x
    array([1., 1.])
    """
    size = np.linalg.norm(target)
    if size == 0:
        return LinearSolution(np.zeros(len(target)), True, 0.0, 0)
    if isinstance(system, np.ndarray):
        x, products = _direct(system, target), 0
        left = float(np.linalg.norm(target - system @ x))
    else:
        x, left, products = _gmres(
            system, target, precondition or np.copy, start, float(tol * size), max_products
        )
    return LinearSolution(x, bool(left <= tol * size), float(left / size), products)


def factor(matrix: np.ndarray, *, negligible: float = _NEGLIGIBLE) -> Product | None:
    """The function v -> A⁻¹ v, or None if A's reciprocal condition number is `negligible`."""
    # LAPACK reads a C-ordered matrix as its transpose, so factor that and solve with trans.
    factors, pivots, zero_pivot = lapack.dgetrf(matrix.T)
    if zero_pivot or not lapack.dgecon(factors, lapack.dlange("1", matrix.T))[0] > negligible:
        return None
    return lambda vector: lapack.dgetrs(factors, pivots, vector, trans=1)[0]


def _direct(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    if inverse := factor(matrix):
        return inverse(target)
    return lstsq(matrix, target, cond=_NEGLIGIBLE, check_finite=False)[0]


def _gmres(
    product: Product,
    target: np.ndarray,
    precondition: Product,
    start: np.ndarray | None,
    enough: float,
    max_products: int,
) -> tuple[np.ndarray, float, int]:
    """Restarted GMRES, preconditioned on the right so that it minimises the true residual.

    SciPy's preconditions on the left, and orthogonalises one vector at a time in Python.
    """
    longest = min(len(target), 300, max(20, _BASIS_BYTES // (8 * len(target))))
    basis = np.empty((longest + 1, len(target)))
    x = np.zeros(len(target)) if start is None else np.array(start, np.float64)
    residual, products = (target, 0) if start is None else (target - product(x), 1)
    left = float(np.linalg.norm(residual))
    while left > enough and products + 1 < max_products:
        steps = min(longest, max_products - products - 1)
        mixture = _cycle(lambda v: product(precondition(v)), residual, basis[: steps + 1], enough)
        trial = x + precondition(mixture @ basis[: len(mixture)])
        residual = target - product(trial)
        products += len(mixture) + 1
        before, after = left, float(np.linalg.norm(residual))
        if after < before:
            x, left = trial, after
        if not after < 0.999 * before:
            break
    return x, left, products


def _cycle(product: Product, residual: np.ndarray, basis: np.ndarray, enough: float) -> np.ndarray:
    """Grow a Krylov `basis`; return the mixture of its rows that leaves the least residual."""
    size = np.linalg.norm(residual)
    basis[0] = residual / size
    hessenberg = np.zeros((len(basis), len(basis) - 1))
    # The least residual is size / ‖normal‖, where normal[0] = 1 and normalᵀ hessenberg = 0.
    normal = np.ones(len(basis))
    for k in range(1, len(basis)):
        column, fresh = hessenberg[: k + 1, k - 1], product(basis[k - 1])
        length = whole = np.linalg.norm(fresh)
        if not np.isfinite(whole):
            return np.zeros(k)
        for _ in range(2):  # a second pass restores what cancellation lost
            overlap = basis[:k] @ fresh
            fresh = fresh - overlap @ basis[:k]
            column[:k] += overlap
            before, length = length, np.linalg.norm(fresh)
            if length > 0.1 * before:
                break
        if length <= _NEGLIGIBLE * whole:
            break
        column[k], basis[k] = length, fresh / length
        normal[k] = -(normal[:k] @ column[:k]) / length
        if size <= enough * np.linalg.norm(normal[: k + 1]):
            break
    goal = np.zeros(k + 1)
    goal[0] = size
    return lstsq(hessenberg[: k + 1, :k], goal, cond=_NEGLIGIBLE, lapack_driver="gelsy")[0]

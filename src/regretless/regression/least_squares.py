"""Exact online least squares, on a triangular factor."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import lapack, lstsq, solve_triangular

from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.core.schema import COUNT, Array, Field, Maybe, State, expect
from regretless.core.storage import stored
from regretless.regression.kernels.condensing import condensed
from regretless.regression.migrations import least_squares_from_format_1
from regretless.regression.regressor import (
    Regressor,
    check_ridge,
    checked_rows,
    checked_samples,
    lone_row,
    usable_row,
)
from regretless.rows import add_scaled, as_matrix
from regretless.rows.single import BareRow, Row

_MOST_COLUMNS = 20_000
_FEW = 8  # rows, below which rotations beat LAPACK's reflections


@kernel
def rotate_in(factor: np.ndarray, row: np.ndarray) -> None:
    """Make RᵀR gain the outer product of `row`, by Givens rotations. `row` is used up."""
    for i in range(len(row)):
        if row[i] != 0:
            length = math.hypot(factor[i, i], row[i])
            cosine, sine = factor[i, i] / length, row[i] / length
            upper, lower = factor[i, i:], row[i:]
            for j in range(len(lower)):
                above, below = upper[j], lower[j]
                upper[j], lower[j] = cosine * above + sine * below, cosine * below - sine * above


@kernel
def back_substitute(factor: np.ndarray, weights: np.ndarray) -> None:
    """Solve the triangle for the factor's last column."""
    for i in range(len(weights) - 1, -1, -1):
        rest, known, total = factor[i, i + 1 :], weights[i + 1 :], factor[i, -1]
        for j in range(len(known)):
            total -= rest[j] * known[j]
        weights[i] = total / factor[i, i]


@kernel
def _rotate_one(factor: np.ndarray, row: BareRow, target: float) -> bool:
    """Add a user's row, or change nothing and return False."""
    rows, fit = usable_row(row, target, len(factor) - 1)
    if fit:
        whole = np.zeros(len(factor))
        add_scaled(rows, 0, 1.0, whole)
        whole[-1] = target
        rotate_in(factor, whole)
    return fit


def _is_singular(triangle: np.ndarray) -> bool:
    """To within rounding, whatever the columns' units. Small pivots show most cases, not all."""
    sizes = np.abs(triangle).max(axis=0)
    if (np.abs(triangle.diagonal()) <= 1e-12 * sizes).any():
        return True
    scaled = triangle / sizes  # its own LU, with L = I
    return bool(lapack.dgecon(scaled, lapack.dlange("1", scaled))[0] < 1e-13)


@stored("regression.LeastSquares", upgrades=[least_squares_from_format_1])
class LeastSquares(Regressor):
    """θ = (XᵀX + ridge I)⁻¹Xᵀy, at O(d²) a row and in O(d²) memory.

    It keeps R of the QR factors of [X y] and changes it only by orthogonal steps. So its error
    grows with the condition of X, not with its square as under Sherman–Morrison, and rounding
    cannot make it indefinite however many rows come. With no ridge, θ is the shortest solution.
    A long batch is first cut down to d rows by Cholesky, where that is safe.

    >>> model = LeastSquares(ridge=0).fit([[1, 0], [1, 1]], [2, 5])
    >>> model.partial_fit([1, 2], 8).weights_.round(9)
    array([2., 3.])
    """

    _OPTIONS = {"ridge": check_ridge}
    _SCHEMA = {
        "count": Field("count_", COUNT),
        "factor": Field("_factor", Maybe(Array(float, "width+1", "width+1"))),
    }

    def __init__(self, *, ridge: float = 1.0) -> None:
        self.ridge = ridge
        self._factor: np.ndarray | None = None
        self._weights: np.ndarray | None = None
        self.count_ = 0

    def fit(self, features: Row, targets: ArrayLike) -> Self:
        """Learn from these rows alone."""
        vars(self).update(vars(type(self)(ridge=self.ridge).partial_fit(features, targets)))
        return self

    def partial_fit(self, features: Row, targets: ArrayLike) -> Self:
        """Add one row and its target, or a matrix and a target for each row."""
        known = None if self._factor is None else len(self._factor) - 1
        row = None if known is None else lone_row(features, targets, known)
        if row is not None and _rotate_one(self._fitted(self._factor), *row):
            self._weights, self.count_ = None, self.count_ + 1
            return self
        rows, values = checked_samples(features, targets, known)
        count, width = rows.shape
        if self._factor is None:
            if width > _MOST_COLUMNS:
                raise InputError(
                    f"features has {width:,} columns, and the exact solution takes up to "
                    f"{_MOST_COLUMNS:,}; use SAG, SVRG or FastGD"
                )
            self._factor = np.diag(np.append(np.full(width, math.sqrt(self.ridge)), 0.0))
        step = max(512, 2**17 // (width + 1))
        matrix, values = condensed(rows, values)
        for first in range(0, len(values), step):
            self._absorb(matrix[first : first + step], values[first : first + step])
        self._weights, self.count_ = None, self.count_ + count
        return self

    def _absorb(self, part: np.ndarray | sparse.csr_array, targets: np.ndarray) -> None:
        assert self._factor is not None
        block = np.empty(
            (len(targets), len(self._factor)), order="C" if len(targets) < _FEW else "F"
        )
        block[:, :-1], block[:, -1] = (
            part if isinstance(part, np.ndarray) else part.toarray(),
            targets,
        )
        if len(targets) < _FEW:
            for row in block:
                rotate_in(self._factor, row)
        else:
            panel = min(16, len(self._factor))
            factor = lapack.dtpqrt(0, panel, self._factor, block, overwrite_b=True)[0]
            self._factor = np.ascontiguousarray(factor)

    @property
    def weights_(self) -> np.ndarray:
        if self._weights is None:
            self._weights = self._solved(self._fitted(self._factor))
        return self._weights.copy()

    def _solved(self, factor: np.ndarray) -> np.ndarray:
        if not self.ridge and _is_singular(factor[:-1, :-1]):
            return lstsq(factor[:-1, :-1], factor[:-1, -1], cond=1e-12)[0]
        weights = np.empty(len(factor) - 1)
        back_substitute(factor, weights)
        return weights

    def leverages(self, features: Row) -> np.ndarray:
        """xᵀ(XᵀX + ridge I)⁻¹x for each row x: its prediction's variance, in units of the noise."""
        triangle = self._fitted(self._factor)[:-1, :-1]
        if not triangle.diagonal().all():
            raise InputError("the rows so far do not fix every weight; add rows or give a ridge")
        matrix = as_matrix(checked_rows(features, len(triangle)))
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        return (solve_triangular(triangle, dense.T, trans="T") ** 2).sum(axis=0)

    def _apply_option(self, name: str) -> None:
        """The factor holds the ridge, which cannot be taken out of it again."""
        if self._factor is not None:
            super()._apply_option(name)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._weights = None
        expect(self._factor is None or len(self._factor) > 1, "the factor")

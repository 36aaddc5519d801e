"""LSTD's matrix Σ ρ φ (φ − γφ′)ᵀ for a `Design`, as sums that add over folds, and its solver."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from regretless.core.linear_system import solve
from regretless.features.table.design import Design

_MOST_DIRECT = 1_500  # features
_MOST_MULTIPLIED = 4  # entries a row; beyond it a product of sparse rows outgrows its factors


@dataclass(frozen=True, eq=False)
class LstdMatrix:
    """In blocks: dense or wide on the left, dense or wide on the right.

    The wide corner is `wide_wide` plus leftᵀ right for each pair of `factors`.
    """

    dense_dense: np.ndarray
    dense_wide: np.ndarray
    wide_dense: np.ndarray
    wide_wide: sparse.csr_array
    factors: tuple[tuple[sparse.csr_array, sparse.csr_array], ...] = ()

    @classmethod
    def of(
        cls, design: Design, weights: np.ndarray, carry: np.ndarray, compact: bool = False
    ) -> Self:
        """`compact` sums hold no rows, and so do not grow with the log."""
        wide = design.wide
        used = np.flatnonzero(weights)
        corner = design.dense_cross(used, weights, carry)
        nothing = sparse.csr_array((wide.shape[1], wide.shape[1]))
        if not design.blocks:
            return cls(corner, corner[:, :0], corner[:0], nothing)
        # Row i of `change` @ Φ is ρ (φ − γφ′).
        bands = [weights, -(weights * carry)[:-1]]
        change = sparse.diags_array(bands, offsets=[0, 1], format="csr")
        right = change @ wide
        edges = design.sparse_cross(right).T, design.sparse_cross((change.T @ wide).tocsr())
        is_thin = wide.nnz <= _MOST_MULTIPLIED * len(design)
        if compact or is_thin or is_direct(len(corner), wide.shape[1]):
            return cls(corner, *edges, (wide.T @ right).tocsr())
        return cls(corner, *edges, nothing, ((wide[used], right[used]),))

    def __add__(self, other: "LstdMatrix") -> "LstdMatrix":
        return LstdMatrix(*(mine + getattr(other, name) for name, mine in vars(self).items()))

    def transposed(self) -> "LstdMatrix":
        factors = tuple((right, left) for left, right in self.factors)
        edges = self.wide_dense.T, self.dense_wide.T
        return LstdMatrix(self.dense_dense.T, *edges, self.wide_wide.T, factors)

    def wide_diagonal(self) -> np.ndarray:
        return (
            sum((left * right).sum(axis=0) for left, right in self.factors)
            + self.wide_wide.diagonal()
        )

    def times(self, x: np.ndarray) -> np.ndarray:
        dense, wide = np.split(x, [len(self.dense_dense)])
        bottom = self.wide_dense @ dense + self.wide_wide @ wide
        for left, right in self.factors:
            bottom += right @ wide @ left
        return np.concatenate([self.dense_dense @ dense + self.dense_wide @ wide, bottom])


def is_direct(dense: int, wide: int) -> bool:
    return not wide or dense + wide <= _MOST_DIRECT


class LstdSystem:
    """Solves (A + ridge) x = b, or its transpose, for many b: by one LU, or by GMRES if wide."""

    def __init__(self, sums: LstdMatrix, ridge: np.ndarray) -> None:
        self.sums, self.ridge = sums, ridge
        self.direct = is_direct(*sums.dense_wide.shape)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        sums = self.sums
        matrix = sums.dense_dense.copy()
        if self.direct:
            wide = [sums.wide_dense, sums.wide_wide.toarray()]
            matrix = np.block([[matrix, sums.dense_wide], wide])
        matrix[np.diag_indices_from(matrix)] += self.ridge[: len(matrix)]
        return linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return abs(self.sums.wide_diagonal()) + self.ridge[len(self.sums.dense_dense) :]

    def solve(self, target: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        def factored(vector: np.ndarray) -> np.ndarray:
            return linalg.lu_solve(self._factors, vector, trans=transposed, check_finite=False)

        if self.direct:
            return factored(target)
        sums, split = (
            self.sums.transposed() if transposed else self.sums,
            len(self.sums.dense_dense),
        )

        def precondition(x: np.ndarray) -> np.ndarray:
            top = factored(x[:split])
            return np.concatenate([top, (x[split:] - sums.wide_dense @ top) / self._diagonal])

        # A rough answer will do, since only the product of V's and W's errors reaches a value.
        return solve(
            lambda x: sums.times(x) + self.ridge * x,
            target,
            precondition=precondition,
            tol=1e-4,
            max_products=300,
        ).x

"""LSTD on a `Design`, and its adjoint, which gives the weights that correct a value's errors.

With ρ the ratio of the policy's probability to the logged one, and Λ the ridge,

    A = Σ ρ φ (φ − γφ′)ᵀ + Λ,    A v = Σ ρ r φ,    V = φᵀv.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from regretless.features.design import Design
from regretless.offline.steps import Steps
from regretless.regression.evidence import Regression
from regretless.value.linear_system import solve

_MOST_DIRECT = 1_500  # features
_SLIGHT = 0.02


@dataclass(frozen=True, eq=False)
class Sums:
    """A without its ridge, in blocks: dense or wide on the left, dense or wide on the right."""

    dense_dense: np.ndarray
    dense_wide: np.ndarray
    wide_dense: np.ndarray
    wide_wide: sparse.csr_array

    @classmethod
    def of(cls, design: Design, steps: Steps, ratios: np.ndarray) -> Self:
        weights, carry = steps.weights * ratios, steps.carry
        corner = design.dense_cross(np.flatnonzero(weights), weights, carry)
        if not design.blocks:
            edge = np.empty((0, len(corner)))
            return cls(corner, edge.T, edge, sparse.csr_array((0, 0)))
        # Row i of `change` @ Φ is ρ (φ − γφ′).
        change = sparse.diags_array(
            [weights, -(weights * carry)[:-1]], offsets=[0, 1], format="csr"
        )
        right = change @ design.wide
        left = (change.T @ design.wide).tocsr()
        wide_wide = (design.wide.T @ right).tocsr()
        return cls(corner, design.sparse_cross(right).T, design.sparse_cross(left), wide_wide)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def transposed(self) -> "Sums":
        return Sums(self.dense_dense.T, self.wide_dense.T, self.dense_wide.T, self.wide_wide.T)


class System:
    """Solves A x = b and Aᵀ x = b for many b: by one LU where narrow, else by GMRES."""

    def __init__(self, sums: Sums, ridge: np.ndarray) -> None:
        self.sums, self.ridge = sums, ridge
        self.direct = len(ridge) <= max(_MOST_DIRECT, len(sums.dense_dense))

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        sums = self.sums
        matrix = sums.dense_dense.copy()
        if self.direct:
            wide = [sums.wide_dense, sums.wide_wide.toarray()]
            matrix = np.block([[matrix, sums.dense_wide], wide])
        matrix[np.diag_indices_from(matrix)] += self.ridge[: len(matrix)]
        return linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)

    def solve(self, target: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        def factored(vector: np.ndarray) -> np.ndarray:
            return linalg.lu_solve(self._factors, vector, trans=transposed, check_finite=False)

        if self.direct:
            return factored(target)
        return self._iterate(self.sums.transposed() if transposed else self.sums, factored, target)

    def _iterate(
        self, sums: Sums, solve_dense: Callable[[np.ndarray], np.ndarray], target: np.ndarray
    ) -> np.ndarray:
        split = len(sums.dense_dense)
        diagonal = abs(sums.wide_wide.diagonal()) + self.ridge[split:]

        def product(x: np.ndarray) -> np.ndarray:
            top = sums.dense_dense @ x[:split] + sums.dense_wide @ x[split:]
            bottom = sums.wide_dense @ x[:split] + sums.wide_wide @ x[split:]
            return np.concatenate([top, bottom]) + self.ridge * x

        def precondition(x: np.ndarray) -> np.ndarray:
            top = solve_dense(x[:split])
            return np.concatenate([top, (x[split:] - sums.wide_dense @ top) / diagonal])

        return solve(product, target, precondition=precondition, tol=1e-6).x


def residuals(steps: Steps, values: np.ndarray) -> np.ndarray:
    """δ = r + γV′ − V."""
    return steps.rewards + steps.ahead(values) - values


@dataclass(frozen=True, eq=False)
class Following:
    """A log's rows, weighted as if a policy had been followed.

    On rows that the policy was learned from, it favours the actions that were lucky. `luck` is that
    part of each outcome, and counts once instead of ρ times. It is 0 on other rows.
    """

    design: Design
    steps: Steps
    ratios: np.ndarray
    luck: np.ndarray

    def __getitem__(self, rows: slice) -> "Following":
        return Following(self.design[rows], self.steps[rows], self.ratios[rows], self.luck[rows])

    @cached_property
    def _kept(self) -> np.ndarray:
        """The ratios for fitting. Most are a policy's slight exploration, not worth summing."""
        return self.ratios * (self.ratios > _SLIGHT)

    def sums(self) -> Sums:
        return Sums.of(self.design, self.steps, self._kept)

    def _errors(self, values: np.ndarray) -> np.ndarray:
        return self._kept * residuals(self.steps, values) - (self._kept - 1) * self.luck

    def shortfall(self, values: np.ndarray) -> np.ndarray:
        """b − A v, for the v that gives these values."""
        return self.design.sum_rows(self.steps.weights * self._errors(values))

    def imbalance(self, weights: np.ndarray) -> np.ndarray:
        """How Σ start × V + Σ weights × ρ δ changes with v. Right weights make it zero."""
        leaving = weights * self.steps.weights * self._kept
        arriving = self.steps.start + np.roll(leaving * self.steps.carry, 1)
        return self.design.sum_rows(arriving - leaving)

    def values(self, sums: Sums, ridge: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Each row's V, shrunk toward the `prior` values."""
        change = self.design.times(System(sums, ridge).solve(self.shortfall(prior)))
        return self.steps.clip(prior + change)

    def choose_ridge(
        self, regression: Regression, values: np.ndarray, prior: np.ndarray
    ) -> np.ndarray:
        """The ridge that the evidence favours for backups of `values`, less the `prior`."""
        return regression.fit(values + self._errors(values) - prior).ridge

"""The feature rows of a table: a narrow dense part, and sparse blocks of any width."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import kernel
from regretless.parallel.threads import spread, summed
from regretless.rows import Csr, Dense, Rows, add_scaled, entry, length, sum_rows, times

_CHUNK = 2048  # rows that stay in the cache, and few enough to sum in float32


@dataclass(frozen=True, eq=False)
class Design:
    """Columns of one term (a curve, a label, an interaction) form a group that shares a ridge.

    A vector of weights has the dense columns first, then each block's.
    """

    dense: np.ndarray  # float32; column 0 is the constant 1
    groups: np.ndarray  # the group of each dense column; group 0 is the constant alone
    scales: np.ndarray  # prior variance of each dense column, relative to its group's
    blocks: tuple[sparse.csr_array, ...] = ()

    @classmethod
    def constant(cls, rows: int, *blocks: sparse.csr_array) -> Self:
        """With no dense column but the constant."""
        return cls(np.ones((rows, 1), np.float32), np.zeros(1, int), np.ones(1), blocks)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Their rows, one after another."""
        blocks = zip(*(part.blocks for part in parts), strict=True)
        return replace(
            parts[0],
            dense=np.concatenate([part.dense for part in parts]),
            blocks=tuple(sparse.vstack(block, format="csr") for block in blocks),
        )

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, dense=self.dense[rows], blocks=tuple(b[rows] for b in self.blocks))

    @cached_property
    def wide(self) -> sparse.csr_array:
        """The sparse blocks side by side."""
        return sparse.hstack([sparse.csr_array((len(self), 0)), *self.blocks], format="csr")

    def matrix(self) -> np.ndarray | sparse.csr_array:
        """All columns as one matrix, for estimators such as `LSTD` and `LSPI`."""
        if not self.blocks:
            return self.dense
        return sparse.hstack([sparse.csr_array(self.dense), self.wide], "csr", np.float32)

    def by_chunk(self, function: Callable[[slice, Self], np.ndarray], height: int) -> np.ndarray:
        """Join the `height` × rows answers of `function(rows, chunk)`, made on several threads."""
        out = np.empty((height, len(self)), np.float32)
        size = max(_CHUNK, _CHUNK * 64 // height)

        def part(start: int, stop: int) -> None:
            for first in range(start, stop, size):
                rows = slice(first, min(first + size, stop))
                out[:, rows] = function(
                    rows, self if stop - start == len(self) <= size else self[rows]
                )

        spread(part, len(self), cost=self.dense.shape[1] * height / 8)
        return out

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Φ w."""
        width = self.dense.shape[1]
        product = times(Dense(self.dense), weights[:width])
        return product + self.wide @ weights[width:] if self.blocks else product

    def sum_rows(self, scales: np.ndarray) -> np.ndarray:
        """Φᵀ s."""
        total = sum_rows(Dense(self.dense), scales)
        return np.concatenate([total, scales @ self.wide]) if self.blocks else total

    def dense_cross(
        self, rows: np.ndarray, weights: np.ndarray, carry: np.ndarray | None = None
    ) -> np.ndarray:
        """Σ weights[i] xᵢ (xᵢ − carry[i] xᵢ₊₁)ᵀ over the given rows of the dense part."""
        width = self.dense.shape[1]
        carry = np.zeros(len(self)) if carry is None else carry

        def part(start: int, stop: int) -> np.ndarray:
            total = np.zeros((width, width))
            left, right = np.empty((2, min(_CHUNK, len(rows)), width), np.float32)
            for first in range(start * _CHUNK, stop * _CHUNK, _CHUNK):
                chunk = rows[first : first + _CHUNK]
                _gather(self.dense, chunk, weights, carry, left, right)
                total += left[: len(chunk)].T @ right[: len(chunk)]
            return total

        # Whole chunks, so that float32 rounds alike with any number of threads.
        return summed(part, -(-len(rows) // _CHUNK), cost=_CHUNK * width**2 / 16)

    def sparse_cross(self, left: sparse.csr_array) -> np.ndarray:
        """leftᵀ X, for the dense part X."""
        indices, indptr = left.indices.astype(np.uint32), left.indptr.astype(np.uint64)
        rows, dense = Csr(left.data, indices, indptr, left.shape), Dense(self.dense)

        def part(first: int, last: int) -> np.ndarray:
            out = np.zeros((left.shape[1], dense.shape[1]))
            _scatter(rows, dense, first, last, out)
            return out

        return summed(part, len(self), cost=dense.shape[1])


def one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each code. A negative code gives an empty row."""
    known = codes >= 0
    indptr = np.concatenate([[0], np.cumsum(known)])
    return sparse.csr_array(
        (np.ones(indptr[-1]), codes[known].astype(np.int32), indptr), shape=(len(codes), width)
    )


@kernel
def _gather(
    dense: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    carry: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    for k, i in enumerate(rows):
        here, ahead = dense[i], dense[min(i + 1, len(dense) - 1)]
        weight, share = np.float32(weights[i]), carry[i]
        for j in range(len(here)):
            left[k, j] = weight * here[j]
            right[k, j] = here[j] - share * ahead[j]


@kernel
def _scatter(left: Rows, right: Rows, first: int, last: int, out: np.ndarray) -> None:
    for i in range(first, last):
        for k in range(length(left, i)):
            j, value = entry(left, i, k)
            add_scaled(right, i, value, out[j])

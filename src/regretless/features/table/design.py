"""The feature rows of a table: a narrow dense part, and sparse blocks of any width."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import kernel
from regretless.parallel.threads import summed
from regretless.rows import Csr, Dense, Rows, add_scaled, entry, length, sum_rows, times

_CHUNK = 2048  # rows that stay in the cache, and few enough to sum in float32


class Term(IntEnum):
    """What kind of feature a dense column is."""

    CONSTANT = 0
    MAIN = 1  # a number's line or flag, or one value of a label
    CURVE = 2
    FINE_CURVE = 3
    INTERACTION = 4


@dataclass(frozen=True, eq=False)
class DenseLayout:
    """What the models know of the dense columns. Column 0 is the constant 1, alone in group 0."""

    groups: np.ndarray  # the columns of one curve, label or interaction share a ridge
    scales: np.ndarray  # each column's prior variance, relative to its group's
    terms: np.ndarray  # each column's `Term`
    axes: np.ndarray  # the columns that stand for the state in trees and distances
    ridge: float | None = None  # for all columns, in place of what the evidence favours

    @classmethod
    def plain(cls, width: int = 0) -> Self:
        """The constant, and one group of this many columns."""
        groups = np.minimum(np.arange(1 + width), 1)
        return cls(groups, np.ones(1 + width), groups, np.arange(1, 1 + width))

    def extended(self, groups: np.ndarray, term: Term) -> Self:
        """With more columns, whose `groups` count from 0."""
        return replace(
            self,
            groups=np.append(self.groups, self.groups[-1] + 1 + groups),
            scales=np.append(self.scales, np.ones(len(groups))),
            terms=np.append(self.terms, np.full(len(groups), term)),
        )


class _Block:
    """Sparse columns."""

    matrix: sparse.csr_array
    _by_action: tuple[np.ndarray, sparse.csr_array] | None = None

    def by_action(self, actions: np.ndarray, count: int) -> sparse.csr_array:
        """The matrix with `count` copies of each column, of which a row uses its action's."""
        block = self.matrix
        if count == 1:
            return block
        if self._by_action is None or self._by_action[0] is not actions:
            shifts = np.repeat(actions, np.diff(block.indptr))
            parts = block.data, block.indices.astype(np.int64) * count + shifts, block.indptr
            shape = block.shape[0], block.shape[1] * count
            self._by_action = actions, sparse.csr_array(parts, shape=shape)
        return self._by_action[1]


@dataclass(eq=False)
class OneHot(_Block):
    """A block with a column for each cell. A row whose code is −1 is in no cell."""

    codes: np.ndarray  # int32
    width: int

    def __getitem__(self, rows: slice | np.ndarray) -> "OneHot":
        return OneHot(self.codes[rows], self.width)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return one_hot(self.codes, self.width)

    def add_times(self, weights: np.ndarray, out: np.ndarray, power: int = 1) -> None:
        """Add (block ** power) @ weights to `out`. Both arrays are float32."""
        if weights.shape != (self.width, out.shape[1]):
            raise ValueError("the weights do not fit these cells")
        _add_cells(self.codes, weights, out)


@dataclass(eq=False)
class SparseBlock(_Block):
    """A block of a user's own sparse features."""

    matrix: sparse.csr_array

    def __getitem__(self, rows: slice | np.ndarray) -> "SparseBlock":
        return SparseBlock(self.matrix[rows])

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def add_times(self, weights: np.ndarray, out: np.ndarray, power: int = 1) -> None:
        """Add (block ** power) @ weights to `out`."""
        out += self.matrix.power(power, np.float32) @ weights


Block = OneHot | SparseBlock


@dataclass(eq=False)
class Design:
    """The matrix Φ. A vector of weights has the dense columns first, and then each block's."""

    dense: np.ndarray  # float32, rows × columns
    layout: DenseLayout
    blocks: tuple[Block, ...] = ()

    @classmethod
    def constant(cls, rows: int, *blocks: Block) -> Self:
        """With no dense column but the constant."""
        return cls(np.ones((rows, 1), np.float32), DenseLayout.plain(), blocks)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Their rows, one after another."""
        blocks = zip(*(part.blocks for part in parts), strict=True)
        dense = np.concatenate([part.dense for part in parts])
        return cls(dense, parts[0].layout, tuple(map(_joined_blocks, blocks)))

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | np.ndarray) -> "Design":
        return Design(self.dense[rows], self.layout, tuple(block[rows] for block in self.blocks))

    @cached_property
    def wide(self) -> sparse.csr_array:
        """The sparse blocks side by side."""
        matrices = [block.matrix for block in self.blocks]
        return sparse.hstack([sparse.csr_array((len(self), 0)), *matrices], format="csr")

    def matrix(self) -> np.ndarray | sparse.csr_array:
        """All columns as one matrix, for estimators such as `LSTD` and `LSPI`."""
        if not self.blocks:
            return self.dense
        return sparse.hstack([sparse.csr_array(self.dense), self.wide], "csr", np.float32)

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


def _joined_blocks(parts: tuple[Block, ...]) -> Block:
    codes = [part.codes for part in parts if isinstance(part, OneHot)]
    if codes:
        return OneHot(np.concatenate(codes), parts[0].width)
    return SparseBlock(sparse.vstack([part.matrix for part in parts], format="csr"))


@kernel
def _add_cells(codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for i, code in enumerate(codes):
        if 0 <= code < len(weights):
            for k in range(out.shape[1]):
                out[i, k] += weights[code, k]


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

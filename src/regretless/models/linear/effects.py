"""A linear function of the features for each action."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.schema import Array, ListOf, Schema
from regretless.core.storage import Stored, stored
from regretless.features.table.design import Design
from regretless.parallel.threads import spread

_AT_ONCE = 4  # actions that share one reading of a row


@stored("regression.Effects")
@dataclass(frozen=True, eq=False)
class Effects(Stored):
    """The weights of a `Design`. With no `blocks`, the design's blocks have no effect."""

    _SCHEMA: ClassVar[Schema] = {
        "dense": Array(np.floating, "actions", None, empty=False),
        "blocks": ListOf(Array(np.floating, None, "actions"), make=tuple),
    }

    dense: np.ndarray  # actions × features
    blocks: tuple[np.ndarray, ...] = ()  # each features × actions

    @classmethod
    def constant(cls, levels: np.ndarray, width: int) -> Self:
        """Each action has its level in every state."""
        return cls(np.outer(levels, np.arange(width) == 0))

    def __call__(self, design: Design) -> np.ndarray:
        """Rows × actions. A row's result does not depend on the rows beside it."""
        (weights, blocks), dense = self.single, design.dense
        if weights.shape[1] != dense.shape[1]:
            raise ValueError("the weights do not fit these features")
        out = np.empty((len(dense), len(self.dense)), np.float32)
        cost = weights.size / 8
        spread(lambda i, j: multiply_rows(dense, weights, i, j, out), len(out), cost=cost)
        for block, effects in zip(design.blocks, blocks, strict=False):
            block.add_times(effects, out)
        return out

    def of_actions(self, design: Design, actions: np.ndarray) -> np.ndarray:
        """For each row, its own action's value, in float64."""
        dense, out = design.dense, np.empty(len(design))
        if self.dense.shape[1] != dense.shape[1] or actions.max(initial=0) >= len(self.dense):
            raise ValueError("the weights do not fit these rows and actions")
        parts = dense, np.ascontiguousarray(self.dense), actions.astype(np.int32, copy=False)
        spread(lambda i, j: _multiply_own(*parts, i, j, out), len(out), cost=dense.shape[1])
        for block, effects in zip(design.blocks, self.blocks, strict=False):
            out += block.by_action(actions, len(self.dense)) @ effects.ravel()
        return out

    def __add__(self, other: "Effects") -> "Effects":
        blocks = self.blocks or other.blocks
        if self.blocks and other.blocks:
            blocks = tuple(a + b for a, b in zip(self.blocks, other.blocks, strict=True))
        return Effects(self.dense + other.dense, blocks)

    def __mul__(self, factor: float) -> "Effects":
        return Effects(factor * self.dense, tuple(factor * block for block in self.blocks))

    @cached_property
    def single(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The dense weights and the blocks' in single precision, as the kernels take them."""
        padded = np.pad(self.dense, [(0, -len(self.dense) % _AT_ONCE), (0, 0)])
        dense, *blocks = (np.ascontiguousarray(a, np.float32) for a in (padded, *self.blocks))
        return dense, blocks


@kernel
def multiply_rows(
    dense: np.ndarray, weights: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for i in range(first, last):
        for k in range(0, len(weights), _AT_ONCE):
            a = b = c = d = np.float32(0)
            for j in range(dense.shape[1]):
                a += dense[i, j] * weights[k, j]
                b += dense[i, j] * weights[k + 1, j]
                c += dense[i, j] * weights[k + 2, j]
                d += dense[i, j] * weights[k + 3, j]
            sums = a, b, c, d
            for step in range(min(_AT_ONCE, out.shape[1] - k)):
                out[i, k + step] = sums[step]


@kernel
def _multiply_own(
    dense: np.ndarray,
    weights: np.ndarray,
    actions: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    for i in range(first, last):
        total, own = 0.0, weights[actions[i]]
        for j in range(dense.shape[1]):
            total += dense[i, j] * own[j]
        out[i] = total

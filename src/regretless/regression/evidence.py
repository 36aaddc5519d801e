"""Ridge regression on a `Design`, with each group's ridge chosen by the marginal likelihood.

The dense part is fitted first, then each sparse block to what is left. Rows may belong to tasks,
such as actions, which have their own weights and share the ridges.
"""

from copy import copy
from dataclasses import dataclass
from operator import matmul

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import kernel
from regretless.core.storage import stored
from regretless.features.table.design import Design
from regretless.parallel.shards import ALONE, PerShard, Shards, Shared, lazy
from regretless.parallel.threads import spread
from regretless.regression.blocks import BlockFit, fit_block
from regretless.regression.groups import choose_ridge, posterior
from regretless.rows import Dense, Rows, dot, sum_rows

_FEW_TASKS = 4  # up to here BLAS spends longer repacking the rows than multiplying them


@stored("regression.Effects")
@dataclass(frozen=True, eq=False)
class Effects:
    """A linear function of a `Design` for each task."""

    dense: np.ndarray  # tasks × features
    blocks: tuple[np.ndarray, ...]  # each features × tasks

    def __call__(self, design: Design) -> np.ndarray:
        """Tasks × rows, in float32."""
        total = _all_times(design.dense, self.dense.astype(np.float32))
        for block, weights in zip(design.blocks, self.blocks, strict=True):
            total += (block.astype(np.float32) @ weights.astype(np.float32)).T
        return total

    def of_tasks(self, design: Design, tasks: np.ndarray) -> np.ndarray:
        """For each row, its own task's value, in float64."""
        total = _task_times(design.dense, self.dense, tasks)
        for block, weights in zip(design.blocks, self.blocks, strict=True):
            total += _by_task(block, tasks, len(self.dense)) @ weights.ravel()
        return total

    def __add__(self, other: "Effects") -> "Effects":
        blocks = tuple(a + b for a, b in zip(self.blocks, other.blocks, strict=True))
        return Effects(self.dense + other.dense, blocks)


@dataclass(frozen=True, eq=False)
class Fit:
    """A ridge is the noise variance over the weight's prior variance."""

    effects: Effects
    residuals: PerShard
    dense_ridge: np.ndarray
    blocks: tuple[BlockFit, ...]

    @property
    def ridge(self) -> np.ndarray:
        """For every column of the design."""
        blocks = [np.full(len(block.effects), block.ridge) for block in self.blocks]
        return np.concatenate([self.dense_ridge, *blocks])


class Regression:
    """Holds what does not depend on the target, so that many targets are cheap.

    It is fitted on the shards `rows`; a fit's residuals hold for any shard.
    """

    def __init__(
        self,
        design: PerShard,
        weights: PerShard,
        tasks: PerShard = None,
        count: int = 1,
        rows: Shards = ALONE,
    ) -> None:
        self.design, self.weights, self.count, self.rows = design, weights, count, rows
        self.tasks = lazy(_one_task, weights) if tasks is None else tasks
        self._sums = lazy(_grams, design, weights, self.tasks, count)
        self.grams, self.total, layout = rows.sum(tuple, self._sums)
        self.layout = layout.value
        self.blocks = [
            lazy(_by_task, design.blocks[k], self.tasks, count)
            for k in range(len(self.layout.blocks))
        ]

    def pooled(self) -> "Regression":
        """The same rows as one task."""
        one = copy(self)
        one.tasks, one.count = lazy(_one_task, self.weights), 1
        one.blocks = [self.design.blocks[k] for k in range(len(self.blocks))]
        one.grams = self.grams.sum(axis=0, keepdims=True)
        return one

    def within(self, rows: Shards) -> "Regression":
        """The same tasks on other shards."""
        other = copy(self)
        if rows.shards != self.rows.shards:
            other.rows = rows
            other.grams, other.total, _ = rows.sum(tuple, self._sums)
        return other

    def fit(self, target: PerShard, ridge: np.ndarray | None = None) -> Fit:
        """Given a dense `ridge`, keep it. A single task's constant is never shrunk."""
        centre = self._mean(target) if self.count == 1 else 0.0
        residuals = target - centre
        moments, squares = self.rows.sum(
            _moments, self.design, self.weights, self.tasks, self.count, residuals
        )
        if ridge is None:
            total = max(self.total, 1e-12)
            ridge = choose_ridge(self.layout, self.grams, moments, squares, total, self.count == 1)
        weights = posterior(self.grams, moments, ridge)[0]
        residuals = residuals - lazy(_task_times, self.design.dense, weights.copy(), self.tasks)
        weights[:, 0] += centre
        blocks = []
        for block in self.blocks:
            blocks.append(fit_block(block, self.weights, residuals, self.count, self.rows))
            residuals = residuals - lazy(matmul, block, blocks[-1].effects.ravel())
        effects = Effects(weights, tuple(block.effects for block in blocks))
        return Fit(effects, residuals, ridge, tuple(blocks))

    def noise(self, fit: Fit) -> float:
        return self._mean(fit.residuals * fit.residuals)

    def _mean(self, values: PerShard) -> float:
        """Near enough, from the pilot."""
        total, weight = self.rows.pilot.sum(lambda w, x: (w @ x, w.sum()), self.weights, values)
        return float(total / max(weight, 1e-12))


def _one_task(weights: np.ndarray) -> np.ndarray:
    return np.zeros(len(weights), np.int32)


def _grams(design: Design, weights: np.ndarray, tasks: np.ndarray, count: int) -> tuple:
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(tasks[rows].astype(np.uint16), kind="stable")]
    members = np.split(rows, np.searchsorted(tasks[rows], np.arange(1, count)))
    grams = np.array([design.dense_cross(part, weights) for part in members])
    return grams, weights.sum(), Shared(design[rows[:0]])


def _moments(
    design: Design, weights: np.ndarray, tasks: np.ndarray, count: int, target: np.ndarray
) -> tuple[np.ndarray, float]:
    weighted = weights * target
    return sum_rows(Dense(design.dense), weighted, tasks, count), weighted @ target


def _by_task(block: sparse.csr_array, tasks: np.ndarray, count: int) -> sparse.csr_array:
    """Give each task its own copy of the block's columns."""
    indices = block.indices.astype(np.int64) * count + np.repeat(tasks, np.diff(block.indptr))
    shape = block.shape[0], block.shape[1] * count
    return sparse.csr_array((block.data, indices, block.indptr), shape=shape)


def _all_times(dense: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(weights) > _FEW_TASKS or weights.shape[1:] != dense.shape[1:]:
        return weights @ dense.T
    out = np.empty((len(weights), len(dense)), np.float32)
    _dot_all(Dense(dense), weights, out)
    return out


@kernel
def _dot_all(rows: Rows, weights: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[1]):
        for task in range(len(weights)):
            out[task, i] = dot(rows, i, weights[task])


def _task_times(dense: np.ndarray, weights: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    if weights.shape[1] != dense.shape[1] or not 0 <= tasks.min() <= tasks.max() < len(weights):
        raise ValueError("the weights do not fit these rows and tasks")
    out, rows = np.empty(len(dense)), Dense(dense)
    spread(
        lambda first, last: _dot_by_task(rows, weights, tasks, first, last, out),
        len(out),
        cost=dense.shape[1],
    )
    return out


@kernel
def _dot_by_task(
    rows: Rows, weights: np.ndarray, tasks: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for i in range(first, last):
        out[i] = dot(rows, i, weights[tasks[i]])

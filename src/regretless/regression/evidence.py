"""Ridge regression on a `Design`, with each group's ridge chosen by the marginal likelihood.

The dense part is fitted first, then each sparse block to what is left. Rows may belong to tasks,
such as actions, which have their own weights and share the ridges.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regretless.features.design import Design
from regretless.kernel import kernel
from regretless.regression.blocks import BlockFit, fit_block
from regretless.regression.groups import choose_ridge, posterior
from regretless.rows import Dense, Rows, dot, sum_rows
from regretless.storage import stored
from regretless.threads import spread


@stored("regression.Effects")
@dataclass(frozen=True, eq=False)
class Effects:
    """A linear function of a `Design` for each task."""

    dense: np.ndarray  # tasks × features
    blocks: tuple[np.ndarray, ...]  # each features × tasks

    def __call__(self, design: Design) -> np.ndarray:
        """Tasks × rows, in float32."""
        total = self.dense.astype(np.float32) @ design.dense.T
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
    residuals: np.ndarray
    noise: float
    dense_ridge: np.ndarray
    blocks: tuple[BlockFit, ...]

    @property
    def ridge(self) -> np.ndarray:
        """For every column of the design."""
        blocks = [np.full(len(block.effects), block.ridge) for block in self.blocks]
        return np.concatenate([self.dense_ridge, *blocks])


class Regression:
    """Holds what does not depend on the target, so that many targets are cheap."""

    def __init__(
        self, design: Design, weights: np.ndarray, tasks: np.ndarray | None = None, count: int = 1
    ) -> None:
        self.design, self.weights, self.count = design, weights, count
        self.tasks = np.zeros(len(design), np.int32) if tasks is None else tasks
        self.grams = self._grams(np.flatnonzero(weights))
        self.blocks = [_by_task(block, self.tasks, count) for block in design.blocks]

    def _grams(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[np.argsort(self.tasks[rows].astype(np.uint16), kind="stable")]
        members = np.split(rows, np.searchsorted(self.tasks[rows], np.arange(1, self.count)))
        return np.array([self.design.dense_cross(part, self.weights) for part in members])

    def pooled(self) -> "Regression":
        """The same rows as one task."""
        one = copy(self)
        one.tasks, one.count, one.blocks = np.zeros_like(self.tasks), 1, list(self.design.blocks)
        one.grams = self.grams.sum(axis=0, keepdims=True)
        return one

    def without(self, rows: slice) -> "Regression":
        """The same, with these rows given no weight."""
        rest = copy(self)
        rest.grams = self.grams - self._grams(rows.start + np.flatnonzero(self.weights[rows]))
        rest.weights = self.weights.copy()
        rest.weights[rows] = 0
        return rest

    def fit(self, target: np.ndarray, ridge: np.ndarray | None = None) -> Fit:
        """Given a dense `ridge`, keep it. A single task's constant is never shrunk."""
        total = max(self.weights.sum(), 1e-12)
        mean = self.weights @ target / total if self.count == 1 else 0.0
        residuals = target - mean
        dense = Dense(self.design.dense)
        moments = sum_rows(dense, self.weights * residuals, self.tasks, self.count)
        if ridge is None:
            squares = self.weights @ residuals**2
            ridge = choose_ridge(self.design, self.grams, moments, squares, total, self.count == 1)
        weights = posterior(self.grams, moments, ridge)[0]
        residuals -= _task_times(self.design.dense, weights, self.tasks)
        weights[:, 0] += mean
        blocks = []
        for block in self.blocks:
            blocks.append(fit_block(block, self.weights, residuals, self.count))
            residuals -= block @ blocks[-1].effects.ravel()
        noise = float(self.weights @ residuals**2 / total)
        effects = Effects(weights, tuple(block.effects for block in blocks))
        return Fit(effects, residuals, noise, ridge, tuple(blocks))


def _by_task(block: sparse.csr_array, tasks: np.ndarray, count: int) -> sparse.csr_array:
    """Give each task its own copy of the block's columns."""
    indices = block.indices.astype(np.int64) * count + np.repeat(tasks, np.diff(block.indptr))
    shape = block.shape[0], block.shape[1] * count
    return sparse.csr_array((block.data, indices, block.indptr), shape=shape)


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

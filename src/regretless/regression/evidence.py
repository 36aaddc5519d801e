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
from regretless.rows import Dense, Rows, dot, sum_rows
from regretless.storage import stored
from regretless.threads import spread
from regretless.value.linear_system import solve

_ROUNDS = 12
_LEAST_DENSE_RIDGE = 1e-6  # per row: above the rounding of a Gram matrix summed in float32
_BLOCK_RIDGES = np.geomspace(1e-3, 1e7, 41)
# A group must explain this many times what noise would, or it is switched off.
_SCEPTICISM = 1.3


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
    block_ridges: tuple[float, ...]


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

    @property
    def masses(self) -> list[np.ndarray]:
        """The diagonal of each block's Gram matrix."""
        return [self.weights @ block.power(2) for block in self.blocks]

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
            ridge = dense_ridge(self.design, self.grams, moments, squares, total, self.count == 1)
        weights = np.linalg.solve(self.grams + np.diag(ridge), moments[..., None])[..., 0]
        residuals -= _task_times(self.design.dense, weights, self.tasks)
        weights[:, 0] += mean
        noise = self.weights @ residuals**2 / total
        blocks, ridges = [], []
        for block, mass in zip(self.blocks, self.masses, strict=True):
            effects, block_ridge, residuals, noise = self._fit_block(block, mass, residuals, total)
            blocks.append(effects.reshape(-1, self.count))
            ridges.append(block_ridge)
        return Fit(Effects(weights, tuple(blocks)), residuals, float(noise), ridge, tuple(ridges))

    def _fit_block(
        self, block: sparse.csr_array, mass: np.ndarray, target: np.ndarray, total: float
    ) -> tuple[np.ndarray, float, np.ndarray, float]:
        moments = (self.weights * target) @ block
        seen = mass > 0
        inverse = 1 / (mass[seen] + _BLOCK_RIDGES[:, None])
        explained = inverse @ moments[seen] ** 2
        cost = -np.log(inverse * _BLOCK_RIDGES[:, None]).sum(axis=1)
        squares = self.weights @ target**2
        if np.diff(block.indptr).max(initial=0) <= 1:
            # Columns that never meet: the likelihood and the solution are exact.
            left = np.maximum(squares - explained, 1e-12 * squares + 1e-300)
            best = np.argmin(cost + total * np.log(left))
            effects = moments / (mass + _BLOCK_RIDGES[best])
            return effects, _BLOCK_RIDGES[best], target - block @ effects, left[best] / total
        ridge = _BLOCK_RIDGES[np.argmin(cost - explained * total / (squares + 1e-300))]
        effects = solve(
            lambda w: (self.weights * (block @ w)) @ block + ridge * w,
            moments,
            precondition=lambda w: w / (mass + ridge),
            tol=1e-4,
            max_products=100,
        ).x
        return effects, ridge, target - block @ effects, abs(squares - effects @ moments) / total


def dense_ridge(
    design: Design,
    grams: np.ndarray,
    moments: np.ndarray,
    squares: float,
    total: float,
    free_constant: bool,
) -> np.ndarray:
    """MacKay's (1992) fixed point: λ = noise × degrees of freedom / Σ w², for each group.

    `grams` has a matrix for each task, or one for all. `squares` is the targets' sum of squares
    over `total` rows.
    """
    groups, scales = design.groups, design.scales
    least = _LEAST_DENSE_RIDGE * max(grams[:, 0, 0].max(), 1.0)
    most = 1e12 * least
    strengths = np.ones(groups[-1] + 1)
    for _ in range(_ROUNDS):
        ridge = strengths[groups] / scales
        if free_constant:
            ridge[0] = least
        inverses = np.linalg.inv(grams + np.diag(ridge))
        weights = (inverses @ moments[..., None])[..., 0]
        diagonals = np.diagonal(inverses, axis1=1, axis2=2).mean(axis=0)
        freedom = len(moments) * np.maximum(1 - ridge * diagonals, 1e-12)
        sizes = (weights**2).sum(axis=0)
        left = max(squares - (weights * moments).sum() - ridge @ sizes, 1e-9 * squares)
        noise = left / max(total - freedom.sum(), 1.0)
        wanted = _SCEPTICISM * noise * np.bincount(groups, freedom)
        found = np.bincount(groups, sizes / scales)
        before = strengths
        strengths = np.divide(
            wanted, found, out=np.full_like(found, most), where=found * most > wanted
        )
        strengths = strengths.clip(least)
        # A group's ridge matters only while the group is on.
        if (np.bincount(groups, freedom) * abs(np.log(strengths / before))).max() < 0.05 * len(
            moments
        ):
            break
    ridge = strengths[groups] / scales
    if free_constant:
        ridge[0] = 1e-12 * least
    return ridge


def _by_task(block: sparse.csr_array, tasks: np.ndarray, count: int) -> sparse.csr_array:
    """Give each task its own copy of the block's columns."""
    indices = block.indices.astype(np.int64) * count + np.repeat(tasks, np.diff(block.indptr))
    shape = block.shape[0], block.shape[1] * count
    return sparse.csr_array((block.data, indices, block.indptr), shape=shape)


def _task_times(dense: np.ndarray, weights: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    out, rows = np.empty(len(dense)), Dense(dense)
    spread(
        lambda *ends: _dot_by_task(rows, weights, tasks, *ends, out), len(out), cost=dense.shape[1]
    )
    return out


@kernel
def _dot_by_task(
    rows: Rows, weights: np.ndarray, tasks: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for i in range(first, last):
        out[i] = dot(rows, i, weights[tasks[i]])

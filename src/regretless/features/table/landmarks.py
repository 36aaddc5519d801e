"""Kernel features: how near a state lies to each of some typical states."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from regretless.compiled.functions import exponentiate
from regretless.compiled.kernel import kernel
from regretless.core.schema import Array, Schema
from regretless.core.storage import Stored, stored
from regretless.parallel.threads import spread

_SEEDING_ROUNDS = 24
_FARTHEST = 30.0  # of the exponent; smaller features would be denormal in products, and slow


@stored("features.Landmarks")
@dataclass(frozen=True, eq=False)
class Landmarks(Stored):
    """Feature k of a row x is exp(−‖scales × x[axes] − centres[:, k]‖²), a Gaussian kernel."""

    _SCHEMA: ClassVar[Schema] = {
        "axes": Array(np.int64, "axes", least=0, empty=False),
        "scales": Array(np.float32, "axes"),
        "centres": Array(np.float32, "axes", "landmarks"),
    }

    axes: np.ndarray  # the dense columns that measure distance
    scales: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, axes: np.ndarray, scales: np.ndarray, centres: np.ndarray, width: float) -> Self:
        """`centres` has a row of scaled axes for each landmark, and `width` is a squared radius."""
        shrink = max(width, 1e-12) ** -0.5
        arrays = (np.ascontiguousarray(shrink * part, np.float32) for part in (scales, centres.T))
        return cls(axes.astype(np.int64), *arrays)

    def __len__(self) -> int:
        return self.centres.shape[1]

    def __call__(self, dense: np.ndarray) -> np.ndarray:
        """Return rows × landmarks. The caller vouches that `dense` has the `axes`."""
        out = np.empty((len(dense), len(self)), np.float32)
        parts, cost = (dense, self.axes, self.scales, self.centres), 4 + len(self.axes) / 8
        spread(lambda i, j: gaussian_features(*parts, i, j, out), len(out), cost=len(self) * cost)
        return out


def spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` of the points, each in proportion to its squared distance from earlier ones.

    This is the seeding of k-means++ (Arthur and Vassilvitskii 2007), a batch at a time.
    """
    centres, distances = points[:0], np.full(len(points), np.inf)
    for seeds in np.array_split(np.arange(min(count, len(points) - 1)), _SEEDING_ROUNDS):
        clocks = rng.exponential(size=len(points)) / distances.clip(1e-9, 1e9)
        drawn = points[np.argpartition(clocks, len(seeds))[: len(seeds)]]
        if len(drawn):
            centres = np.concatenate([centres, drawn])
            distances = np.minimum(distances, squared_distances(drawn, points).min(axis=0))
    return centres


def squared_distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between each row of `one` and each row of `other`."""
    distances = -2 * one @ other.T
    distances += np.einsum("ij,ij->i", one, one)[:, None]
    distances += np.einsum("ij,ij->i", other, other)
    return distances.clip(0, out=distances)


@kernel
def gaussian_features(
    dense: np.ndarray,
    axes: np.ndarray,
    scales: np.ndarray,
    centres: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    for i in range(first, last):
        row = out[i]
        for k in range(len(row)):
            row[k] = 0
        for j in range(len(axes)):
            x, along = scales[j] * dense[i, axes[j]], centres[j]
            for k in range(len(row)):
                row[k] -= (x - along[k]) * (x - along[k])
        for k in range(len(row)):
            row[k] = max(row[k], np.float32(-_FARTHEST))
        exponentiate(row)

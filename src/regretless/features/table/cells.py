"""Two ways to put each state in a cell, for effects that no smooth basis holds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.core.storage import Fits, stored
from regretless.features.table.design import one_hot
from regretless.parallel.threads import spread

MOST_TABLE_CELLS = 20_000
_MOST_PROTOTYPES = 1_024
_ROWS_PER_TABLE_CELL = 4
_ROWS_PER_PROTOTYPE = 100
_SEEDING_ROUNDS = 24


@stored("features.Table")
@dataclass(frozen=True, eq=False)
class Table:
    """A cell for each combination of values seen in some of the state's columns."""

    columns: np.ndarray
    keys: np.ndarray  # sorted hashes of the combinations

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Take columns, those with fewest values first, while the combinations stay few."""
        limit = min(MOST_TABLE_CELLS, values.shape[1] // _ROWS_PER_TABLE_CELL)
        table = cls(np.empty(0, np.int64), np.zeros(1, np.uint64))
        head = np.sort(values[:, : 2 * limit + 1], axis=1)
        distinct = 1 + (head[:, 1:] > head[:, :-1]).sum(axis=1)
        hashes = np.zeros(values.shape[1], np.uint64)
        for column in np.argsort(distinct, kind="stable"):
            hashes = _mix(hashes, values[column])
            ordered = np.sort(hashes)
            keys = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            if len(keys) > limit:
                break
            table = cls(np.append(table.columns, column), keys)
        return table

    def __len__(self) -> int:
        return len(self.keys)

    def _check_loaded(self, fits: Fits) -> None:
        fits.array(self.columns, len(self.columns), dtype=np.int64)
        fits.array(self.keys, "cells", dtype=np.uint64)

    def codes(self, values: np.ndarray, dense: np.ndarray) -> np.ndarray:
        hashes = np.zeros(values.shape[1], np.uint64)
        for column in self.columns:
            hashes = _mix(hashes, values[column])
        places = np.searchsorted(self.keys, hashes).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == hashes, places, -1)


def _mix(hashes: np.ndarray, column: np.ndarray) -> np.ndarray:
    # Equal values must have equal bits: one NaN, and no negative zero.
    bits = (np.where(np.isnan(column), np.inf, column) + np.float32(0)).view(np.uint32)
    hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return hashes ^ (hashes >> np.uint64(29))


@stored("features.Prototypes")
@dataclass(frozen=True, eq=False)
class Prototypes:
    """A cell around each of many typical states, found by k-means."""

    features: np.ndarray  # the dense features that measure distance
    centres: np.ndarray

    @classmethod
    def fit(
        cls, dense: np.ndarray, features: np.ndarray, rows: int, rng: np.random.Generator
    ) -> Self:
        """From a sample `dense` of a table with `rows` rows."""
        points = dense[:, features]
        wanted = min(_MOST_PROTOTYPES, rows // _ROWS_PER_PROTOTYPE)
        centres, distances = points[:0], np.full(len(points), np.inf)
        squares = np.einsum("ij,ij->i", points, points)
        for seeds in np.array_split(np.arange(wanted), _SEEDING_ROUNDS):
            # k-means++: draw in proportion to squared distance, here by racing exponential clocks.
            clocks = rng.exponential(size=len(points)) / distances.clip(1e-9, 1e9)
            drawn = points[np.argpartition(clocks, len(seeds))[: len(seeds)]]
            if len(drawn):
                centres = np.concatenate([centres, drawn])
                nearest = ((drawn**2).sum(axis=1)[:, None] - 2 * drawn @ points.T).min(axis=0)
                distances = np.minimum(distances, squares + nearest)
        members = one_hot(_nearest(points, centres), len(centres))
        sizes = members.sum(axis=0)
        centres = (members.T @ points)[sizes > 0] / sizes[sizes > 0, None]
        return cls(features, centres.astype(np.float32))

    def __len__(self) -> int:
        return len(self.centres)

    def _check_loaded(self, fits: Fits) -> None:
        fits.array(self.features, "features", dtype=np.int64)
        fits.array(self.centres, "cells", "features", dtype=np.float32)

    def codes(self, values: np.ndarray, dense: np.ndarray) -> np.ndarray:
        return _nearest(dense, self.centres, self.features)


def _nearest(
    points: np.ndarray, centres: np.ndarray, features: np.ndarray | slice = slice(None)
) -> np.ndarray:
    # The last coordinate carries −|c|²/2, so one product ranks the centres.
    lifted = np.column_stack([centres, -(centres**2).sum(axis=1) / 2]).T.copy()
    codes = np.empty(len(points), np.int64)

    def assign(start: int, stop: int) -> None:
        block = np.ones((256, len(lifted)), np.float32)
        for first in range(start, stop, len(block)):
            part = points[first : min(first + len(block), stop), features]
            block[: len(part), :-1] = part
            codes[first : first + len(part)] = (block[: len(part)] @ lifted).argmax(axis=1)

    spread(assign, len(points), cost=lifted.size / 16)
    return codes

"""Two ways to put each state in a cell, for effects that no smooth basis holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.core.schema import Array, Schema
from regretless.core.storage import Stored, stored
from regretless.features.table.design import one_hot
from regretless.features.table.landmarks import spread_out, squared_distances
from regretless.parallel.threads import spread

MOST_TABLE_CELLS = 20_000
_MOST_PROTOTYPES = 1_024
_ROWS_PER_TABLE_CELL = 4
_ROWS_PER_PROTOTYPE = 100


@stored("features.Table")
@dataclass(frozen=True, eq=False)
class StateTable(Stored):
    """A cell for each combination of values seen in some of the state's columns."""

    _SCHEMA: ClassVar[Schema] = {
        "columns": Array(np.int64, None, least=0),
        "keys": Array(np.uint64, None, empty=False),
    }

    columns: np.ndarray
    keys: np.ndarray  # sorted hashes of the combinations

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Take columns, those with fewest values first, while the combinations stay few."""
        limit = min(MOST_TABLE_CELLS, values.shape[1] // _ROWS_PER_TABLE_CELL)
        table = cls(np.empty(0, np.int64), np.zeros(1, np.uint64))
        head = np.sort(values[:, : 2 * limit + 1], axis=1)
        distinct = 1 + (head[:, 1:] > head[:, :-1]).sum(axis=1)
        for column in np.argsort(distinct, kind="stable"):
            columns = np.append(table.columns, column)
            ordered = np.sort(hash_values(values, columns))
            keys = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            if len(keys) > limit:
                break
            table = cls(columns, keys)
        return table

    def __len__(self) -> int:
        return len(self.keys)

    def codes(self, values: np.ndarray, dense: np.ndarray) -> np.ndarray:
        """Each row's cell, or −1 for a combination that was not seen."""
        hashes = hash_values(values, self.columns)
        places = self.keys.searchsorted(hashes)
        places[self.keys.take(places, mode="clip") != hashes] = -1
        return places.astype(np.int32)


def hash_values(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A 64-bit hash for each row, from some rows of `values`, a float32 array of columns × rows."""
    return hash_bits(np.ascontiguousarray(values).view(np.uint32), columns)


@kernel
def hash_bits(bits: np.ndarray, columns: np.ndarray) -> np.ndarray:
    hashes = np.zeros(bits.shape[1], np.uint64)
    for column in columns:
        for i in range(len(hashes)):
            mixed = (hashes[i] ^ _canonical(bits[column, i])) * np.uint64(0x9E3779B97F4A7C15)
            mixed += np.uint64(1)
            hashes[i] = mixed ^ (mixed >> np.uint64(29))
    return hashes


@inline
def _canonical(bits: int) -> np.uint64:
    """Equal values must have equal bits, so every NaN becomes infinity and −0 becomes 0."""
    size = bits & 0x7FFFFFFF
    return np.uint64(0x7F800000 if size > 0x7F800000 else bits if size else 0)


@stored("features.Prototypes")
@dataclass(frozen=True, eq=False)
class Prototypes(Stored):
    """A cell around each of many typical states, found by k-means."""

    _SCHEMA: ClassVar[Schema] = {
        "features": Array(np.int64, "features", least=0, empty=False),
        "centres": Array(np.float32, None, "features", empty=False),
    }

    features: np.ndarray  # the dense features that measure distance
    centres: np.ndarray

    @classmethod
    def fit(
        cls, dense: np.ndarray, features: np.ndarray, rows: int, rng: np.random.Generator
    ) -> Self:
        """From a sample `dense` of a table with `rows` rows."""
        points = dense[:, features]
        wanted = int(np.clip(rows // _ROWS_PER_PROTOTYPE, 1, _MOST_PROTOTYPES))
        centres = spread_out(points, wanted, rng)
        codes = cls(features, centres).codes(dense, dense)
        centres, codes = _means(points, codes)
        # Where states come in tight clusters, several seeds may have split one of them.
        radius = np.median(((points - centres[codes]) ** 2).sum(axis=1))
        first_near = (squared_distances(centres, centres) <= radius + 1e-4).argmax(axis=1)
        return cls(features, _means(points, first_near[codes])[0])

    def __len__(self) -> int:
        return len(self.centres)

    def codes(self, values: np.ndarray, dense: np.ndarray) -> np.ndarray:
        """Each row's nearest centre."""
        codes = np.empty(len(dense), np.int32)
        directions, offsets = self.ranking

        def assign(start: int, stop: int) -> None:
            for first in range(start, stop, 256):
                rows = slice(first, min(first + 256, stop))
                nearness = dense[rows].take(self.features, axis=1) @ directions
                nearness -= offsets
                codes[rows] = nearness.argmax(axis=1)

        spread(assign, len(dense), cost=directions.size / 16)
        return codes

    @cached_property
    def ranking(self) -> tuple[np.ndarray, np.ndarray]:
        """The nearest centre c to x has the greatest x·c − ‖c‖² / 2."""
        return self.centres.T.copy(), (self.centres**2).sum(axis=1) / 2


def _means(points: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each cell that has points, and the points' codes among those cells."""
    used, codes = np.unique(codes, return_inverse=True)
    sums = one_hot(codes, len(used)).T @ points
    return (sums / np.bincount(codes)[:, None]).astype(np.float32), codes

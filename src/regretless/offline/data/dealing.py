"""Deal a log's units into shards, and those into folds, by a hash of each unit's key.

A unit is an episode, or a batch of one long run. Its shard follows from its key, the seed and the
log's size, never from the order of the rows or the files that they came in.

Where units come in clusters, the cluster's key decides the fold, and each shard is split by fold.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regretless.parallel.memory import current_limits
from regretless.rows.ops import scramble

FOLDS = 5
GROUPS = 2_048  # in a fold. Terms are summed by group, each of which is one unit or several.
MOST_ACTIONS = 1_000

_SHARD_BYTES = 2.6e8  # while a shard is worked on
_FEWEST_SHARD_ROWS = 25_000
_FEWEST_BATCHES, _MOST_BATCHES = 20, 200
_HORIZONS_PER_BATCH = 50


@dataclass(frozen=True)
class LogSize:
    rows: int
    columns: int
    actions: int

    @property
    def shards(self) -> int:
        """A log with one shard a fold is small: it is held whole."""
        actions = self.actions if self.actions <= MOST_ACTIONS else 0
        fitting = _SHARD_BYTES / (1000 + 40 * actions + 20 * self.columns)
        most = current_limits().shard_rows or max(fitting, _FEWEST_SHARD_ROWS)
        return FOLDS * math.ceil(self.rows / FOLDS / most)

    def batches(self, discount: float) -> int:
        """How many to cut one long run into."""
        wanted = self.rows * (1 - discount) / _HORIZONS_PER_BATCH
        count = int(np.clip(wanted, _FEWEST_BATCHES, _MOST_BATCHES))
        return min(self.rows, max(count, _FEWEST_BATCHES * self.shards * (self.shards > FOLDS)))


@dataclass(frozen=True, eq=False)
class Deal:
    """Shard k + 1 begins at the rank `edges[k]`. Its fold is its number modulo `FOLDS`."""

    salt: np.ndarray
    edges: np.ndarray
    rows: int
    batches: int  # 0 unless the log is one long run
    cluster_ranks: np.ndarray | None = None  # sorted, if the log has clusters and they are few

    @classmethod
    def of(cls, size: LogSize, keys: np.ndarray | None, seed: int, batches: int = 0) -> Self:
        """`keys` are the distinct ones, or None if there are more than `FEW_UNITS`."""
        salt, shards = np.random.SeedSequence(seed).generate_state(1, np.uint64), size.shards
        if keys is None:
            edges = np.array([(k << 64) // shards for k in range(1, shards)], np.uint64)
        else:
            shards = min(shards, max(FOLDS, len(keys) // FOLDS * FOLDS))
            ranks = np.append(np.sort(_ranks(keys, salt)), np.uint64(2**64 - 1))
            edges = ranks[-(-np.arange(1, shards) * len(keys) // shards)]
        return cls(salt, edges, size.rows, batches)

    def with_clusters(self, keys: np.ndarray | None) -> Self:
        """`keys` are those of the distinct clusters, or None if there are more than `FEW_UNITS`."""
        return self if keys is None else replace(self, cluster_ranks=np.sort(self.ranks(keys)))

    def cluster_groups(self, keys: np.ndarray) -> np.ndarray:
        """The group of each of these clusters. Its fold is the group's number over `GROUPS`."""
        ranks = self.ranks(keys)
        if self.cluster_ranks is None:
            places = (ranks % np.uint64(FOLDS * GROUPS)).astype(np.int64)
        else:
            places = np.searchsorted(self.cluster_ranks, ranks)
        return places % FOLDS * GROUPS + places // FOLDS

    @property
    def shards(self) -> int:
        return len(self.edges) + 1

    def ranks(self, keys: np.ndarray) -> np.ndarray:
        return _ranks(keys, self.salt)

    def shard(self, keys: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, self.ranks(keys), side="right")

    def batch(self, rows: np.ndarray) -> np.ndarray:
        """The key of the batch that has each of these rows of the run."""
        return ((rows + 1) * self.batches - 1) // self.rows

    def first_row(self, batches: np.ndarray) -> np.ndarray:
        return batches * self.rows // self.batches


def _ranks(keys: np.ndarray, salt: np.ndarray) -> np.ndarray:
    spaced = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return scramble.py_func(spaced + salt)  # type: ignore[attr-defined]

"""Remember which rows a policy was learned on, so that it is never judged on them."""

from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from regretless.logs import Log
from regretless.storage import stored

_PROBES = 256
_AGREEMENT = 0.9


@stored("offline.Provenance")
@dataclass(frozen=True, eq=False)
class Provenance:
    """Rows are known by their episode's id, or else by their place in the log.

    Other logs reuse such keys, so a few rows' contents tell whether it is the same data. Rows are
    then set aside by key alone, since choosing them by content would bias the estimate.
    """

    keys: np.ndarray
    probe_keys: np.ndarray
    probe_contents: np.ndarray

    @classmethod
    def of(cls, log: Log, rows: np.ndarray) -> Self:
        keys, firsts = _keys(log)
        learned = np.zeros(len(log), bool)
        learned[rows] = True
        places = np.flatnonzero(learned[firsts])
        probes = places[:: len(places) // _PROBES + 1]
        return cls(keys[places], keys[probes], _contents(log, firsts[probes]))

    def learned(self, log: Log) -> np.ndarray | None:
        """Which of the log's rows the policy has seen; None if it is other data."""
        keys, firsts = _keys(log)
        _, found, probes = np.intersect1d(keys, self.probe_keys, return_indices=True)
        same = _contents(log, firsts[found]) == self.probe_contents[probes]
        if not len(same) or same.mean() < _AGREEMENT:
            return None
        return np.repeat(np.isin(keys, self.keys), np.diff(firsts, append=len(log)))


def _keys(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """A 32-bit key for each stretch of rows that is learned whole, and its first row."""
    firsts = np.arange(len(log)) if log.kind == "run" else log.bounds[:-1]
    if log.kind == "run" or "episode" not in log.columns.roles:
        return np.arange(len(firsts), dtype=np.uint32), firsts
    ids = log.table[log.columns.roles["episode"]].gather(firsts).cast(pl.String).cast(pl.Binary)
    return np.fromiter(map(crc32, ids.to_list()), np.uint32, len(ids)), firsts


def _contents(log: Log, rows: np.ndarray) -> np.ndarray:
    assert log.actions is not None
    texts = (f"{log.action_labels[log.actions[i]]} {log.rewards[i]:.4g}" for i in rows)
    return np.array([crc32(text.encode()) for text in texts], np.uint32)

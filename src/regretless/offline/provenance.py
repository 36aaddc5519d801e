"""Remember which rows a policy was learned on, so that it is never judged on them."""

from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from regretless.core.storage import Fits, stored
from regretless.logs import Label
from regretless.offline.data.dealing import LEARNING_FOLDS, Deal
from regretless.offline.data.folds import Folds
from regretless.offline.data.portions import STEPS, UNITS, Units
from regretless.offline.data.steps import Steps
from regretless.parallel.shards import PerShard, lazy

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
    deal: Deal | None = None  # stands in for the keys of a large log

    @classmethod
    def of(cls, learning: Folds, deal: Deal | None, labels: tuple[Label, ...]) -> Self:
        """`deal` is that of a large log, of which `learning` need only be the pilot."""
        share = _PROBES // len(learning)
        parts = learning.each(_probes, STEPS, UNITS, labels, share)
        keys, probe_keys, contents = map(np.concatenate, zip(*parts, strict=True))
        return cls(keys[:0] if deal else keys, probe_keys, contents, deal)

    def _check_loaded(self, fits: Fits) -> None:
        fits.array(self.keys, len(self.keys), dtype=np.uint32)
        for probes in (self.probe_keys, self.probe_contents):
            fits.array(probes, len(self.probe_keys), dtype=np.uint32)
        fits(isinstance(self.deal, Deal | None), "the deal")

    def fresh(self, folds: Folds, labels: tuple[Label, ...]) -> PerShard:
        """Which of the log's rows are in units that the policy has not seen."""
        same, found = folds.sum(self._agreement, STEPS, UNITS, labels)
        return lazy(self._fresh, STEPS, UNITS) if found and same >= _AGREEMENT * found else True

    def _agreement(self, steps: Steps, units: Units, labels: tuple[Label, ...]) -> tuple[int, int]:
        keys, rows = _keys(steps, units)
        _, found, probes = np.intersect1d(keys, self.probe_keys, return_indices=True)
        same = _contents(steps, rows[found], labels) == self.probe_contents[probes]
        return int(same.sum()), len(same)

    def _fresh(self, steps: Steps, units: Units) -> np.ndarray:
        learned = np.zeros(len(steps), bool)
        if self.deal is None:
            keys, rows = _keys(steps, units)
            learned[rows] = np.isin(keys, self.keys)
        else:
            keys, rows = _places(steps, units)
            dealt = self.deal.batch(keys) if self.deal.batches else keys
            learned[rows] = self.deal.fold(self.deal.shard(dealt)) < LEARNING_FOLDS
            learned[rows] &= keys < self.deal.rows if self.deal.batches else True
        by_unit = np.logical_or.reduceat(learned, units.bounds[:-1])
        return np.repeat(~by_unit, np.diff(units.bounds))


def _places(steps: Steps, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's key and first row; in a run, each row's place in it, and the row."""
    if units.first_rows is None:
        return units.keys, units.bounds[:-1]
    places = np.repeat(units.first_rows, np.diff(units.bounds)) + steps.position
    return places[steps.own], np.flatnonzero(steps.own)


def _keys(steps: Steps, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """As `_places`, in the 32 bits that a policy stores."""
    keys, rows = _places(steps, units)
    if units.ids is not None:
        texts = units.ids.cast(pl.String).cast(pl.Binary).to_list()
        keys = np.fromiter(map(crc32, texts), np.uint32, len(texts))
    return keys.astype(np.uint32), rows


def _probes(steps: Steps, units: Units, labels: tuple[Label, ...], count: int) -> tuple:
    keys, rows = _keys(steps, units)
    probes = slice(None, None, len(keys) // count + 1)
    return keys, keys[probes], _contents(steps, rows[probes], labels)


def _contents(steps: Steps, rows: np.ndarray, labels: tuple[Label, ...]) -> np.ndarray:
    texts = (f"{labels[steps.actions[i]]} {steps.rewards[i]:.4g}" for i in rows)
    return np.array([crc32(text.encode()) for text in texts], np.uint32)

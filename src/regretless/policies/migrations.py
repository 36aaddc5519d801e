"""What only policies of format 1 hold."""

from dataclasses import dataclass
from typing import Any, ClassVar
from zlib import crc32

import numpy as np

from regretless.core.schema import COUNT, Array, Maybe, Record, Schema
from regretless.core.storage import retired, stored
from regretless.policies.provenance import LoggedRows, Provenance
from regretless.rows.ops import scramble

_AGREEMENT = 0.9
_LEARNING_SHARE = 3 / 5  # of the shards
_DEAL = {"salt": Array(np.uint64, 1), "edges": Array(np.uint64, None)}

retired("offline.Deal")


@stored("offline.Provenance", upgrades=[lambda fields: {"deal": None} | fields])
@dataclass(frozen=True, eq=False)
class KeyedProvenance(Provenance):
    """Rows are known by their episode's id, or else by their place in the log.

    Other logs reuse such keys, so the action and reward of a few rows tell whether it is the same.
    """

    _SCHEMA: ClassVar[Schema] = {
        "keys": Array(np.uint32, None),
        "probe_keys": Array(np.uint32, "probes"),
        "probe_contents": Array(np.uint32, "probes"),
        "deal": Maybe(Record(_DEAL | {"rows": COUNT, "batches": COUNT})),
    }

    keys: np.ndarray
    probe_keys: np.ndarray
    probe_contents: np.ndarray
    deal: dict[str, Any] | None = None  # for a large log, the rule that dealt keys into shards

    def evidence(self, rows: LoggedRows) -> np.ndarray:
        keys, firsts = _keys(rows)
        _, found, probes = np.intersect1d(keys, self.probe_keys, return_indices=True)
        texts = (f"{rows.labels[rows.actions[i]]} {rows.rewards[i]:.4g}" for i in firsts[found])
        same = self.probe_contents[probes] == [crc32(text.encode()) for text in texts]
        return np.array([same.sum(), len(same)])

    def overlaps(self, evidence: np.ndarray) -> bool:
        return bool(evidence[1] and evidence[0] >= _AGREEMENT * evidence[1])

    def fresh_units(self, rows: LoggedRows) -> np.ndarray:
        learned = np.zeros(len(rows.own), bool)
        if self.deal is None:
            keys, firsts = _keys(rows)
            learned[firsts] = np.isin(keys, self.keys)
        else:
            places, firsts = _places(rows)
            salt, edges, length, batches = self.deal.values()
            keys = ((places + 1) * batches - 1) // max(length, 1) if batches else places
            spaced = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            shards = edges.searchsorted(scramble.py_func(spaced + salt), side="right")  # type: ignore[attr-defined]
            learned[firsts] = shards < round(_LEARNING_SHARE * (len(edges) + 1))
            learned[firsts] &= places < length if batches else True
        return ~np.logical_or.reduceat(learned, rows.bounds[:-1])


def _places(rows: LoggedRows) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's key and first row; in a run, each row's place in it, and the row."""
    if rows.first_rows is None:
        return rows.keys, rows.bounds[:-1]
    shifts = np.repeat(rows.first_rows - rows.bounds[:-1], np.diff(rows.bounds))
    own = np.flatnonzero(rows.own)
    return own + shifts[own], own


def _keys(rows: LoggedRows) -> tuple[np.ndarray, np.ndarray]:
    keys, firsts = _places(rows)
    if rows.ids is not None:
        keys = np.array([crc32(text.encode()) for text in rows.ids.cast(str).to_list()], np.uint32)
    return keys.astype(np.uint32), firsts

"""Remember which rows a policy was learned on, so that it is never judged on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import ClassVar, NamedTuple, Self
from zlib import crc32

import numpy as np
import polars as pl

from regretless.compiled.kernel import kernel
from regretless.core.schema import COUNT, Array, Number, Schema
from regretless.core.storage import Stored, stored
from regretless.features.table.cells import hash_values
from regretless.logs.keys import id_keys
from regretless.tables.labels import Label, label_text

MOST_MARKS = 2**19
_ALL = 2**32 - 1
_DISTINCT = 0.99  # share of the rows
_WINDOW = 32  # rows that a mark of the kind `SEQUENCE` depends on


class LoggedRows(NamedTuple):
    """Whole units of a log: episodes, or stretches of one long run."""

    states: np.ndarray  # from `hash_states`, on the policy's columns
    labels: Sequence[Label]
    actions: np.ndarray
    rewards: np.ndarray
    bounds: np.ndarray  # unit u is the rows from bounds[u] to bounds[u + 1]
    own: np.ndarray  # false for a row that a stretch borrows from the next
    keys: np.ndarray  # of the units: their ids as numbers, or their places in the log
    ids: pl.Series | None
    first_rows: np.ndarray | None  # in the run, if the units are its stretches


@stored("policies.Provenance")
class Provenance(Stored):
    """Tells in two passes which units of a log are new to a policy. This one knows no rows."""

    _SCHEMA: ClassVar[Schema] = {}

    @property
    def digest(self) -> int:
        """A number that tells policies from different logs apart, and that saving keeps."""
        return 0

    def evidence(self, rows: LoggedRows) -> np.ndarray:
        """Return counts, to be added up over the parts of a log."""
        return np.zeros(0)

    def overlaps(self, evidence: np.ndarray) -> bool:
        """Whether the log has rows that the policy learned from, and not merely rows like them."""
        return False

    def fresh_units(self, rows: LoggedRows) -> np.ndarray:
        """In a log that overlaps, which units are sure to be new."""
        return np.ones(len(rows.keys), bool)


class Detail(IntEnum):
    """What goes into a row's mark. The first that tells a log's rows apart is used."""

    DECISION = 0  # its state and action, so that it is known beside any other reward
    OUTCOME = 1  # its reward too
    SEQUENCE = 2  # also its episode's id and the rows before it; only some rows then get a mark
    UNREWARDED_SEQUENCE = 3  # the same, for a log that has no rewards

    @property
    def is_sequence(self) -> bool:
        return self >= Detail.SEQUENCE

    @classmethod
    def needed(cls, parts: Sequence[LoggedRows]) -> "Detail":
        for detail in (cls.DECISION, cls.OUTCOME):
            found = np.concatenate([marks(rows, detail)[rows.own] for rows in parts])
            if np.count_nonzero(np.diff(np.sort(found))) + 1 >= _DISTINCT * len(found):
                return detail
        return (
            cls.SEQUENCE if any(rows.rewards.any() for rows in parts) else cls.UNREWARDED_SEQUENCE
        )


@stored("policies.Fingerprints")
@dataclass(frozen=True, eq=False)
class Fingerprints(Provenance):
    """32-bit hashes, here called marks, of the rows' contents. The rows' order does not matter.

    Of a large log only the marks up to `limit` are kept, which is a random sample of them.
    """

    _SCHEMA: ClassVar[Schema] = {
        "marks": Array(np.uint32, None),
        "detail": Number(int, 0, max(Detail)),
        "limit": Number(int, 0, _ALL),
        "units": COUNT,
    }

    marks: np.ndarray  # sorted, with repeats
    detail: int
    limit: int
    units: int  # in the log

    @cached_property
    def digest(self) -> int:
        return crc32(self.marks.astype("<u4").tobytes())

    @staticmethod
    def limit_for(rows: int) -> int:
        return min(_ALL, _ALL * MOST_MARKS // max(rows, 1))

    @classmethod
    def of(cls, rows: LoggedRows, detail: Detail, limit: int = _ALL) -> Self:
        found = marks(rows, detail)[_marked(rows, detail)]
        return cls(np.sort(found[found <= limit]), int(detail), limit, len(rows.keys))

    @classmethod
    def of_whole(
        cls,
        states: pl.DataFrame,
        labels: Sequence[Label],
        actions: np.ndarray,
        rewards: np.ndarray | None,
        bounds: np.ndarray,
        ids: pl.Series | None,
        is_run: bool,
    ) -> Self:
        """Of a log in memory, whose episodes have these `bounds` and `ids`."""
        count, ids = len(actions), None if is_run else ids
        keys = np.arange(len(bounds) - 1) if ids is None else id_keys(ids)
        rows = LoggedRows(
            hash_states(states),
            labels,
            actions,
            np.zeros(count) if rewards is None else rewards,
            bounds,
            np.ones(count, bool),
            keys,
            ids,
            bounds[:-1] if is_run else None,
        )
        return cls.of(rows, Detail.needed([rows]), cls.limit_for(count))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        found = np.sort(np.concatenate([part.marks for part in parts]))
        return cls(found, parts[0].detail, parts[0].limit, sum(part.units for part in parts))

    def evidence(self, rows: LoggedRows) -> np.ndarray:
        """How often each distinct mark occurs; then the counts of units, marks and strangers."""
        found, distinct = marks(rows, Detail(self.detail)), self._counted[0]
        places = self._places(found)
        sought = _marked(rows, Detail(self.detail)) & (found <= self.limit)
        counts = np.bincount(places[(places >= 0) & rows.own], minlength=len(distinct))
        return np.append(counts, [len(rows.keys), sought.sum(), (places[sought] < 0).sum()])

    def overlaps(self, evidence: np.ndarray) -> bool:
        old, new = self._counted[1], evidence[:-3]
        (units, sought, strangers), singles = evidence[-3:], np.count_nonzero(old == 1)
        # A new row's mark is not among ours about as often as ours occur once (Good 1953).
        novelty = singles / max(len(self.marks), 1)
        if not Detail(self.detail).is_sequence:
            by_chance = 3 * (1 - novelty + len(self.marks) / (self.limit + 1))
            return bool(sought - strangers > by_chance * sought)
        # Rows repeat by nature, so the sign is that one log lacks far too few of the other's.
        missing = np.maximum(old - new, 0).sum()
        missing_by_chance = singles / (1 + units / max(self.units, 1))
        if abs(units - self.units) <= 0.01 * self.units:
            missing_by_chance += 0.5 * np.sqrt(old[old > 1]).sum()
        has_ours = missing < 0.1 * missing_by_chance and missing_by_chance >= 1
        return bool(has_ours or strangers + 0.3 < 0.1 * novelty * sought)

    def fresh_units(self, rows: LoggedRows) -> np.ndarray:
        found, firsts = marks(rows, Detail(self.detail)), rows.bounds[:-1]
        is_known = np.logical_or.reduceat((self._places(found) >= 0) & rows.own, firsts)
        if rows.first_rows is not None:  # a stretch has many marks, so a sample of them will do
            return ~is_known
        if Detail(self.detail).is_sequence and (rows.ids is None or self.limit < _ALL):
            return np.zeros(len(firsts), bool)  # to pick rows by their contents would bias a value
        return ~is_known & (found[firsts] <= self.limit)

    def _places(self, found: np.ndarray) -> np.ndarray:
        """Each mark's place among our distinct ones, or −1."""
        distinct = self._counted[0]
        if not len(distinct):
            return np.full(len(found), -1)
        places = distinct.searchsorted(found)
        return np.where(distinct.take(places, mode="clip") == found, places, -1)

    @cached_property
    def _counted(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.marks, return_counts=True)


def hash_states(states: pl.DataFrame) -> np.ndarray:
    """A 64-bit hash of each row of a frame such as `Log.states`, whatever its columns' order."""
    values = np.empty((states.width, states.height), np.float32)
    for place, name in enumerate(sorted(states.columns, key=str.casefold)):
        column = states[name]
        if column.dtype == pl.String:
            codes = {text: _code(text) for text in column.drop_nulls().unique().to_list()}
            column = column.replace_strict(codes, default=None, return_dtype=pl.Float32)
        values[place] = column.cast(pl.Float32).to_numpy()
    return hash_values(values, np.arange(len(values)))


def marks(rows: LoggedRows, detail: Detail) -> np.ndarray:
    values = np.zeros((3, len(rows.actions)), np.float32)
    values[0] = np.array([_code(label_text(label)) for label in rows.labels])[rows.actions]
    if detail in (Detail.OUTCOME, Detail.SEQUENCE):
        values[1] = np.abs(rows.rewards).clip(max=1e38)  # whichever way is good
    if detail.is_sequence and rows.ids is not None:
        values[2] = np.repeat(rows.keys % 16_777_213, np.diff(rows.bounds))
    hashes = rows.states + hash_values(values, np.arange(len(values)))
    if detail.is_sequence:
        _fold_in_earlier_rows(hashes, rows.bounds)
    return ((hashes * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)).astype(np.uint32)


def _marked(rows: LoggedRows, detail: Detail) -> np.ndarray:
    """The rows whose marks are kept. The first rows of a sequence are too much like others'."""
    if not detail.is_sequence:
        return rows.own
    position = np.arange(len(rows.own)) - np.repeat(rows.bounds[:-1], np.diff(rows.bounds))
    if rows.first_rows is not None:
        return rows.own & (position >= _WINDOW)
    return np.append(position[1:] == 0, True)


def _code(text: str | None) -> int:
    """Small enough for float32 to hold exactly."""
    return crc32((text or "").casefold().encode()) >> 8


@kernel
def _fold_in_earlier_rows(hashes: np.ndarray, bounds: np.ndarray) -> None:
    for unit in range(len(bounds) - 1):
        for i in range(bounds[unit] + 1, bounds[unit + 1]):
            hashes[i] += hashes[i - 1] << np.uint64(64 // _WINDOW)

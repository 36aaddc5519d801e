"""Find records that a log has more than once, as after a join or a doubled export.

Rows also repeat by nature, where the columns have few values. Copies differ in three ways: rows
that share a state never differ in action or reward; all counts have a common factor; or a long
stretch comes again in the same order.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log, LogFiles
from regretless.logs.state_columns import holds_dates
from regretless.offline.audit.amendments import Amendment
from regretless.offline.audit.evidence import names
from regretless.offline.audit.evidence.significance import z_score
from regretless.tables.labels import holds_single_values
from regretless.tables.wording import option

_MOST_COPIES = 5  # a larger common factor is that of a design, or of counts that were expanded
_SURE_RECORDS, _LIKELY_RECORDS = 30, 13  # each has at most an even chance of sharing a factor
_SMALL_FILE = 10_000  # bytes; parts of a row or two may be alike by chance
_APART = 12  # rows; a join seldom makes so many copies
_WINDOW = 128  # rows
_BASE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that its powers never vanish
_DROP, _KEEP = option("repeats", "drop"), option("repeats", "keep")


@dataclass(frozen=True, eq=False)
class Records:
    """A log's rows, or its episodes if `bounds` is given, as hashes of their contents."""

    log: Log
    columns: list[str]
    bounds: np.ndarray | None = None

    @cached_property
    def hashes(self) -> np.ndarray:
        rows = _hashed(self.log.table, self.columns)
        if self.bounds is None:
            return rows
        places = np.arange(len(rows)) - np.repeat(self.bounds[:-1], np.diff(self.bounds))
        return np.add.reduceat(rows * _powers(places.max() + 1)[places], self.bounds[:-1])

    @cached_property
    def has_twins(self) -> bool:
        ranked = np.sort(self.hashes)
        return bool((ranked[1:] == ranked[:-1]).any())

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The records with equal ones together, and where each kind begins among them."""
        order = np.argsort(self.hashes)
        ranked = self.hashes[order]
        return order, np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self._sorted[1], append=len(self.hashes))

    @cached_property
    def first_rows(self) -> np.ndarray:
        """One row for each kind."""
        places = self._sorted[0][self._sorted[1]]
        return places if self.bounds is None else self.bounds[places]

    @cached_property
    def factor(self) -> int:
        """What all counts are multiples of, if that may be a number of copies; else 1."""
        factor = int(np.gcd.reduce(self.counts))
        return factor if factor <= _MOST_COPIES else 1

    def firsts(self, copies: int | None = None) -> np.ndarray:
        """Mark the first of each kind, or the first of every so many `copies`."""
        order, begins = np.argsort(self.hashes, kind="stable"), self._sorted[1]
        turns = np.arange(len(order)) - np.repeat(begins, self.counts)
        kept = np.zeros(len(order), bool)
        kept[order] = turns < (np.repeat(self.counts // copies, self.counts) if copies else 1)
        return kept

    @cached_property
    def states(self) -> np.ndarray:
        """A hash of each row without what was done and earned."""
        roles = self.log.columns.roles
        results = {roles.get(role) for role in ("action", "reward", "propensity")}
        return _hashed(self.log.table, [name for name in self.columns if name not in results])

    @cached_property
    def shared_states(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each state that several records share: how many, whether all are equal, and a row."""
        states = self.states[self.first_rows]
        order = np.argsort(states)
        begins = np.flatnonzero(np.append(True, states[order][1:] != states[order][:-1]))
        sizes = np.add.reduceat(self.counts[order], begins)
        is_unanimous, shared = np.diff(begins, append=len(order)) == 1, sizes > 1
        return sizes[shared], is_unanimous[shared], self.first_rows[order[begins]][shared]

    @cached_property
    def coincidence(self) -> float:
        """The chance that two unrelated rows have the same action and reward."""
        roles = self.log.columns.roles
        results = [roles[role] for role in ("action", "reward") if role in roles]
        hashes = _hashed(self.log.table, results)[self.first_rows]
        shares = np.unique(hashes, return_counts=True)[1] / len(hashes)
        return float(shares @ shares)

    def telling_columns(self) -> list[str]:
        """The ids, moments and measurements that alone tell nearly all kinds apart."""
        table = self.log.table
        fine = [n for n in self.columns if names.is_id(n) or _is_fine(table[n])]
        rows = self.first_rows[:10_000]
        return [name for name in fine if table[name].gather(rows).n_unique() >= 0.9 * len(rows)]


def check_repeats(log: Log, share: float) -> tuple[list[Amendment], InputError | None]:
    """Return what drops the sure copies, or the error to raise unless clusters explain them."""
    if log.options.repeats == "keep" or len(log) < 2:
        return [], None
    columns, episode = _record_columns(log), log.columns.roles.get("episode")
    if log.kind == "one-step":
        ways = [Records(log, [name for name in columns if name != episode])]
    else:
        ways = [Records(log, columns)] * ("step" not in log.columns.roles)
        ways.append(Records(log, [name for name in columns if name != episode], log.bounds))
    for records in (each for each in ways if each.has_twins):
        kept = records.firsts() if log.options.repeats == "drop" else _originals(records)
        if kept is None:
            continue
        noun = "rows" if records.bounds is None else "episodes"
        copies = f"{np.count_nonzero(~kept):,} of {len(kept):,} {noun}"
        if share < 1:
            raise InputError(
                f"{log.source}: in a sample, {copies} are copies of others, and a log that is "
                "streamed cannot count them once. Remove them, and any file that is there twice, "
                f"or read it with stream=False. If they are separate decisions, give {_KEEP}"
            )
        kept = kept if records.bounds is None else np.repeat(kept, np.diff(log.bounds))
        line = f"{copies} were copies of others, and were left out."
        return [Amendment(line, partial(_only, kept))], None
    if log.kind != "one-step" or not ways[0].has_twins:
        return [], None
    if log.options.cluster is None and _follow_their_originals(ways[0]):
        line = (
            "Many rows are the same as the one before, as after a join, so each run of equal rows "
            "was judged as one cluster."
        )
        return [Amendment(line, partial(_runs_as_clusters, ways[0].columns))], None
    return [], _doubt(ways[0])


def check_files(files: LogFiles) -> None:
    """Refuse a file that is there twice. A log that is read whole has its rows compared instead."""
    sizes = [path.stat().st_size for path in files.paths]
    counts, firsts = Counter(sizes), dict[bytes, Path]()
    for path, size in zip(files.paths, sizes, strict=True):
        if files.options.repeats == "keep" or size < _SMALL_FILE or counts[size] == 1:
            continue
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha1").digest()
        if digest in firsts:
            raise InputError(
                f"{path} has the same contents as {firsts[digest]}, so its rows would count twice. "
                f"Remove one of them, or give {_KEEP} if they are separate decisions"
            )
        firsts[digest] = path


def _originals(records: Records) -> np.ndarray | None:
    """Which records to keep, if the rest are surely copies."""
    log, counts = records.log, records.counts
    within_episodes = log.kind != "one-step" and records.bounds is None
    if within_episodes and len(counts) < 2 * log.episodes:  # nothing changes in most episodes
        return None
    if records.factor > 1 and len(counts) >= _SURE_RECORDS:
        return records.firsts(records.factor)
    if counts.max() <= 4 * _MOST_COPIES and len(counts) >= _LIKELY_RECORDS:
        sizes, is_unanimous, _ = records.shared_states
        if is_unanimous.mean() >= 0.999 and (telling := records.telling_columns()):
            # A state that stands still within an episode repeats by nature; a reward does not.
            is_sure = log.columns.roles["reward"] in telling or any(
                names.is_id(name) or holds_dates(log.table[name]) for name in telling
            )
            if records.bounds is not None or log.kind == "one-step":
                is_sure = any(map(names.is_id, telling))
            surprise = (sizes - 1).sum() * -np.log(records.coincidence)
            if is_sure or (not within_episodes and surprise > 14):
                return records.firsts()
    return _without_stretches(records) if log.kind == "one-step" else None


def _without_stretches(records: Records) -> np.ndarray | None:
    """Leave out long stretches of rows that came before in the same order, as a file read twice."""
    hashes, rewards = records.hashes, records.log.rewards
    count = len(hashes)
    if count < 2 * _WINDOW:
        return None
    # A window's hash is a polynomial in its rows', scaled so that its place does not matter.
    powers = _powers(count)
    sums = np.cumsum(np.append(np.uint64(0), hashes * powers))
    windows = (sums[_WINDOW:] - sums[:-_WINDOW]) * powers[::-1][: count - _WINDOW + 1]
    changes = np.cumsum(np.append(0, np.nan_to_num(np.diff(rewards)) != 0))
    lively = np.flatnonzero(changes[_WINDOW - 1 :] - changes[: 1 - _WINDOW] >= 4)
    ranked = np.sort(windows[lively])
    if np.count_nonzero(ranked[1:] == ranked[:-1]) < _WINDOW / 4:
        return None
    _, firsts, kinds = np.unique(windows[lively], return_index=True, return_inverse=True)
    lags, votes = np.unique(lively - lively[firsts][kinds], return_counts=True)
    if lags[1] < _WINDOW or np.bincount(kinds).max() > 4 * _MOST_COPIES:  # a design that cycles
        return None
    kept = np.ones(count, bool)
    for lag in lags[1:][np.argsort(-votes[1:])[:20]]:
        edges = np.flatnonzero(np.diff(hashes[lag:] == hashes[:-lag], prepend=False, append=False))
        for first, last in edges.reshape(-1, 2)[np.diff(edges)[::2] >= _WINDOW] + lag:
            if changes[last - 1] - changes[first] >= 30:
                kept[first:last] = False
    return None if kept.all() else kept


def _follow_their_originals(records: Records) -> bool:
    """Whether neighbours are equal more often than chance, or any sorting of the rows, explains.

    Sorting by some columns makes long blocks, in which rows further apart are equal as often.
    Sorting by the whole state leaves each state in one place, and sorting by action or reward
    makes those alike between neighbours in different states too.
    """
    hashes = records.hashes
    near, far = (int(np.sum(hashes[lag:] == hashes[:-lag])) for lag in (1, _APART))
    if near - far < 0.1 * len(hashes) or z_score(near - far, near + far) < 6:
        return False
    states, log = records.states, records.log
    moves = states[1:] != states[:-1]
    is_sorted = any(c.is_sorted() or c.is_sorted(descending=True) for c in log.states)
    if is_sorted or moves.sum() < 1.05 * len(np.unique(states)):
        return False
    for values in (log.rewards, *([] if log.actions is None else [log.actions])):
        shares = np.unique(values, return_counts=True)[1] / len(values)
        if (values[1:] != values[:-1])[moves].mean() < 0.85 * (1 - shares @ shares):
            return False
    stays = np.count_nonzero(~moves) - np.count_nonzero(states[_APART:] == states[:-_APART])
    return bool(near - far > (1 + records.coincidence) / 2 * stays)


def _runs_as_clusters(columns: list[str], log: Log) -> Log:
    hashes = _hashed(log.table, columns)
    return replace(log, clusters=np.cumsum(np.append(False, hashes[1:] != hashes[:-1])))


def _doubt(records: Records) -> InputError | None:
    log, counts = records.log, records.counts
    if records.factor > 1 and len(counts) >= _LIKELY_RECORDS and counts.min() < counts.max():
        return InputError(
            f"{log.source}: each of its {len(counts)} different rows is there a multiple of "
            f"{records.factor} times, as if the table were copied. Remove the copies, or give "
            f"{_KEEP} if the rows are separate decisions"
        )
    if len(counts) < _SURE_RECORDS:
        return None
    sizes, is_unanimous, rows = records.shared_states
    if len(sizes) < _SURE_RECORDS or np.median(sizes) > _MOST_COPIES:
        return None
    # Without propensities, a firm rule and a sure reward may explain much agreement.
    chances, least = records.coincidence, 0.8
    if log.propensities is not None and log.choices is None:
        chances, least = log.propensities[rows], 0.3
    due, seen = float(np.sum(chances ** (sizes - 1.0))), np.count_nonzero(is_unanimous)
    is_large = seen - due > max(least * (len(sizes) - due), 0.02 * len(counts))
    if not is_large or z_score(seen - due, len(sizes) / 4) < 6:
        return None
    return InputError(
        f"{log.source}: {len(records.hashes) - len(counts):,} of {len(records.hashes):,} rows "
        f"repeat another. Of the {len(sizes):,} states that come more than once, {seen:,} always "
        f"have the same action and reward, where chance gives about {due:,.0f}. Give {_DROP} if "
        f"they are copies, as from a join; {option('cluster')} if they are one customer's; or "
        f"{_KEEP} if they are separate decisions"
    )


def _record_columns(log: Log) -> list[str]:
    """All but a numbering of the rows, which a copy may have been given afresh."""
    used = {*log.columns.roles.values(), *log.columns.state}

    def is_numbering(column: pl.Series) -> bool:
        if column.name in used or _is_fine(column):
            return False
        return all(part.n_unique() == len(part) for part in (column.head(1_000), column))

    return [c.name for c in log.table if holds_single_values(c) and not is_numbering(c)]


def _is_fine(column: pl.Series) -> bool:
    """Whether it holds measurements or moments, which seldom coincide."""
    if column.dtype.is_float():
        head = column.head(1_000)
        return bool((head != head.round()).any())
    return holds_dates(column)


def _hashed(table: pl.DataFrame, columns: list[str]) -> np.ndarray:
    return table[:, columns].hash_rows().to_numpy() if columns else np.zeros(len(table), np.uint64)


def _powers(count: int) -> np.ndarray:
    return np.cumprod(np.full(count, _BASE))


def _only(kept: np.ndarray, log: Log) -> Log:
    lengths = np.add.reduceat(kept.astype(np.int64), log.bounds[:-1])
    bounds, ended = (
        np.append(0, np.cumsum(lengths[lengths > 0])),
        log.terminated[log.bounds[1:] - 1],
    )
    terminated = np.zeros(bounds[-1], bool)
    terminated[bounds[1:] - 1] = ended[lengths > 0]
    return replace(log.take(np.flatnonzero(kept), bounds), terminated=terminated)

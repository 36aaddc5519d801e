"""Read each piece of a log once, and regroup its rows into shards of whole episodes.

The steps are `StoredLog.read`, then `numbered`, then `regrouped`, and then `ShardedLog.store`,
which hands each shard to a function as a checked `Log`.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.building import WholeLog, build_log
from regretless.logs.episodes import ENDINGS, nothing_to_cut
from regretless.logs.keys import FEW_UNITS, Dealer, few_keys, id_keys
from regretless.logs.log import Log
from regretless.logs.log_files import LogFiles
from regretless.logs.options import LogOptions
from regretless.logs.streaming.numbering import KEY, Numbering, Stretch, number
from regretless.logs.streaming.survey import PieceSurvey, combined
from regretless.parallel.memory import current_limits
from regretless.parallel.shards import Held, Pool, regroup
from regretless.parallel.shards.shuffle import SHARD, packed, unpacked
from regretless.tables.joining import JointSchema
from regretless.tables.pieces import Piece, cut
from regretless.tables.table import Table

_ROW_BYTES = 100  # of a usual row; small pieces are regrouped together, up to the size of one
_PLACE = "\0place"

# Takes a shard's number, its log, and the key of each of its episodes. An empty shard has no log.
ShardWork = Callable[[int, Log | None, np.ndarray], Sequence[object]]

progress = logging.getLogger("regretless")


@dataclass(frozen=True)
class _Unpacker:
    """All that a worker needs to turn stored rows into a part of the log."""

    source: str
    files: tuple[tuple[str, str], ...]  # see `Table.files`
    schema: JointSchema
    options: LogOptions
    whole: WholeLog

    def stretch(self, block: bytes) -> Stretch:
        return Stretch.of(self._table(unpacked(block)), self.whole.roles, self.options)

    def label(
        self, dealer: Dealer, numbers: list[Numbering | None], *blocks: bytes
    ) -> pl.DataFrame:
        """Return the blocks' rows with the shard of each."""
        roles, frames = self.whole.roles, []
        for numbering, block in zip(numbers, blocks, strict=True):
            table = self._table(unpacked(block))
            if numbering is not None:
                table = numbering.keyed(table, roles, self.options, dealer)
            shards = dealer.shard(id_keys(table.frame[roles["episode"]])).astype(np.uint32)
            extra = pl.Series(_PLACE, table.places), pl.Series(SHARD, shards)
            frames.append(table.frame.with_columns(extra))
        return pl.concat(frames, rechunk=True)

    def apply(self, work: ShardWork, shard: int, *blocks: bytes) -> Sequence[object]:
        frame = unpacked(*blocks)
        if not frame.height:
            return work(shard, None, np.zeros(0, np.int64))
        table = Table(frame.drop(SHARD, _PLACE), self.source, frame[_PLACE].to_numpy())
        log = build_log(replace(table, files=self.files), self.options, self.whole)
        keys = id_keys(log.table[self.whole.roles["episode"]].gather(log.bounds[:-1]))
        roles = {role: name for role, name in log.columns.roles.items() if name != KEY}
        rows, columns = log.table.drop(KEY, strict=False), replace(log.columns, roles=roles)
        return work(shard, replace(log, table=rows, columns=columns), keys)

    def _table(self, frame: pl.DataFrame) -> Table:
        rows = self.schema.conformed(frame.drop(_PLACE))
        return Table(rows, self.source, frame[_PLACE].to_numpy(), files=self.files)


@dataclass(frozen=True, eq=False)
class ShardedLog:
    """A log whose rows are held by shard."""

    sample: Log  # the first shard that has rows
    pool: Pool
    shards: list[list[Held]]
    unpacker: _Unpacker

    def store(self, work: ShardWork, count: int) -> list[list[Held]]:
        """Check each shard, and keep the `count` values that `work` returns for it."""
        progress.info("Checking the rows")
        tasks = [(shard, *blocks) for shard, blocks in enumerate(self.shards)]
        return self.pool.store(partial(self.unpacker.apply, work), tasks, count)


@dataclass(frozen=True, eq=False)
class StoredLog:
    """A log whose pieces have been read into a pool, as blocks of rows."""

    pool: Pool
    roles: dict[str, str]
    unpacker: _Unpacker
    blocks: list[tuple[Held, int, Numbering | None]]  # each with its count of rows
    keys: np.ndarray | None  # of the episodes, or None if there are more than `FEW_UNITS`
    is_run: bool = False  # whether it is one long run; like `keys`, it is settled by `numbered`

    @classmethod
    def read(cls, files: LogFiles, pool: Pool) -> Self:
        """Read the files, and check that their columns agree."""
        if files.options.ends == "cut" and not {"episode", "step", *ENDINGS} & set(files.roles):
            raise InputError(nothing_to_cut(files.source))
        progress.info("Reading %s", files.source)
        pieces = cut(files.paths)
        stored = pool.store(partial(_read, files), [(piece,) for piece in pieces], 2)
        surveys, sources, keys = zip(*pool.fetch([notes for _, notes in stored]), strict=True)
        schema, whole = combined(files, surveys)
        if labels := files.reader.mistaken(schema):
            return cls.read(replace(files, reader=files.reader.with_labels(labels)), pool)
        by_file = {piece.file: source for piece, source in zip(pieces, sources, strict=True)}
        unpacker = _Unpacker(files.source, (*by_file.values(),), schema, files.options, whole)
        blocks = [
            (held[0], s.rows, None) for held, s in zip(stored, surveys, strict=True) if s.rows
        ]
        known = None if any(part is None for part in keys) else few_keys(np.concatenate(keys))
        return cls(pool, whole.roles, unpacker, [*blocks], known)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, columns and actions."""
        whole = self.unpacker.whole
        return whole.rows, len(self.unpacker.schema.types), len(whole.action_labels)

    def numbered(self) -> Self:
        """Give keys to the episodes, if no column of ids tells them apart."""
        options, whole = self.unpacker.options, self.unpacker.whole
        if "episode" in whole.roles and (self.keys is None or len(self.keys) > 1):
            return self
        stretches = [*self.pool.call(self.unpacker.stretch, [block[:1] for block in self.blocks])]
        numbers, episodes = number(stretches, options.ends, "episode" in whole.roles)
        unpacker = replace(
            self.unpacker,
            options=options if episodes else replace(options, ends="cut"),
            whole=replace(whole, roles=whole.roles | {"episode": KEY}, is_run=not episodes),
        )
        blocks = [(*block[:2], own) for block, own in zip(self.blocks, numbers, strict=True)]
        keys = np.arange(episodes) if episodes <= FEW_UNITS else None
        return replace(self, unpacker=unpacker, blocks=[*blocks], keys=keys, is_run=not episodes)

    def regrouped(self, dealer: Dealer) -> ShardedLog:
        """Send each row to its episode's shard. The first shard chooses the state's columns."""
        unpacker, tasks, room = self.unpacker, list[list](), 0
        progress.info("Grouping %s rows by episode", f"{unpacker.whole.rows:,}")
        for block, rows, numbering in self.blocks:
            if rows > room:
                tasks.append([[]])
                room = current_limits().piece_bytes // _ROW_BYTES
            tasks[-1][0].append(numbering)
            tasks[-1].append(block)
            room -= rows
        label = partial(unpacker.label, dealer)
        shards = regroup(self.pool, label, [*map(tuple, tasks)], dealer.shards)
        heads = (self.pool.call(partial(unpacker.apply, _whole), [(0, *own)]) for own in shards)
        head = next(cast(Log, log) for found in heads for log in next(found))
        whole = replace(unpacker.whole, columns=head.columns)
        # The id that all rows of a run share has given way to keys, but is still its episode.
        left_out = {
            c: why for c, why in head.columns.left_out.items() if c not in self.roles.values()
        }
        head = replace(head, columns=replace(head.columns, roles=self.roles, left_out=left_out))
        return ShardedLog(head, self.pool, shards, replace(unpacker, whole=whole))


def _read(files: LogFiles, piece: Piece) -> list[object]:
    table = files.rows([piece])
    survey, name = PieceSurvey.of(table, files.roles), files.roles.get("episode")
    keys = None if name is None else few_keys(id_keys(table.frame[name]))
    places = pl.Series(_PLACE, table.places_as_file(piece.file))
    return [packed(table.frame.with_columns(places)), (survey, (table.source, table.unit), keys)]


def _whole(shard: int, log: Log | None, keys: np.ndarray) -> list[Log]:
    return [] if log is None else [log]

"""Deal a log that stays in its files: read each piece once, then regroup the rows by shard."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log, LogFiles
from regretless.logs.building import Options, Whole, build_log
from regretless.logs.episodes import ENDINGS, nothing_to_cut
from regretless.logs.roles import read_actions
from regretless.offline.data import numbering
from regretless.offline.data.dealing import FEW_UNITS, FOLDS, Deal, Size, few_keys, id_keys
from regretless.offline.data.numbering import KEY, PLACE, Numbering
from regretless.offline.data.portions import Portion, Portions, Request, deal_log, head_of, portion
from regretless.parallel.shards import Held, Pool, regroup
from regretless.parallel.shards.shuffle import SHARD, packed, unpacked
from regretless.tables.joining import Types, common_types, filled_types, joined, typed
from regretless.tables.labels import holds_single_values, read_labels
from regretless.tables.limits import MOST_ACTIONS
from regretless.tables.pieces import Piece, PieceReader, cut
from regretless.tables.table import Table

_BLOCK_ROWS = 500_000  # small pieces are regrouped together, up to this many rows

progress = logging.getLogger("regretless")


class _Survey(NamedTuple):
    """What is learned of a piece as it is read."""

    rows: int
    file: tuple[str, str]  # see `Table.files`
    types: Types
    actions: Table | None  # a row for each distinct one
    keys: np.ndarray | None  # see `few_keys`


def deal_files(log: LogFiles, request: Request, pool: Pool) -> Portions:
    if log.options.ends == "cut" and not {"episode", "step", *ENDINGS} & set(log.roles):
        raise InputError(nothing_to_cut(log.source))
    pieces = cut(log.paths)
    progress.info("Reading %s", log.source)
    stored = pool.store(partial(_read, log.reader, log.roles), [(piece,) for piece in pieces], 2)
    surveys: list[_Survey] = list(pool.fetch([survey for _, survey in stored]))
    types = common_types((survey.file[0], survey.types) for survey in surveys)
    files = tuple({piece.file: s.file for piece, s in zip(pieces, surveys, strict=True)}.values())
    blocks = [(block, s.rows) for (block, _), s in zip(stored, surveys, strict=True) if s.rows]
    del stored
    labels: tuple = ()
    if blocks and "action" in log.roles:
        distinct = joined([s.actions for s in surveys if s.actions is not None])
        labels = read_actions(distinct, log.roles["action"])[0]
    size = Size(sum(survey.rows for survey in surveys), len(types), len(labels))
    if size.shards <= FOLDS:
        return _deal_whole(log, request, pool)

    former = _Former(log.source, files, types, log.options, Whole(size.rows, log.roles, labels))
    known = [survey.keys for survey in surveys if survey.keys is not None]
    keys = few_keys(np.concatenate(known)) if len(known) == len(surveys) else None
    batches, numbers = 0, [None] * len(blocks)
    if "episode" not in log.roles or (keys is not None and len(keys) == 1):
        stretches = list(pool.call(former.stretch, [(block,) for block, _ in blocks]))
        numbers, units = numbering.number(stretches, log.options.ends, "episode" in log.roles)
        batches = 0 if units else size.batches(request.discount)
        keys = few_keys(np.arange(min(batches or units, FEW_UNITS + 1)))
        options = replace(log.options, ends="cut") if batches else log.options
        whole = replace(former.whole, roles=log.roles | {"episode": KEY})
        former = replace(former, options=options, whole=whole)
    deal = Deal.of(size, keys, request.seed, batches)

    progress.info("Grouping %s rows by episode", f"{size.rows:,}")
    shards = regroup(pool, partial(former.label, deal), _batched(blocks, numbers), deal.shards)
    del blocks
    heads = (next(pool.call(former.head, [tuple(frames)])) for frames in shards)
    head = next(head for head in heads if head is not None)
    former = replace(former, whole=replace(former.whole, columns=head.columns))
    left_out = {c: why for c, why in head.columns.left_out.items() if c not in log.roles.values()}
    head = replace(head, columns=replace(head.columns, roles=log.roles, left_out=left_out))
    request.check(head)
    progress.info("Checking the rows")
    tasks = [(shard, *frames) for shard, frames in enumerate(shards)]
    portions = pool.store(partial(former.portion, request, deal), tasks, 2)
    receipts = list(pool.fetch([receipt for _, receipt in portions]))
    return Portions(head, deal, [kept for kept, _ in portions], receipts)


def _deal_whole(log: LogFiles, request: Request, pool: Pool) -> Portions:
    """The files turned out to hold a small log."""

    def work() -> list:
        portions = deal_log(log.load(), request)
        return [portions._replace(shards=[]), *portions.shards]

    ((rest, *shards),) = pool.store(work, [()], 1 + FOLDS)
    return next(pool.fetch([rest]))._replace(shards=shards)


def _read(reader: PieceReader, roles: dict[str, str], piece: Piece) -> list:
    table = reader(piece)
    frame, actions, keys = table.frame, None, None
    for name in (roles[role] for role in ("action", "episode") if role in roles):
        if not holds_single_values(frame[name]):
            read_labels(table, name)  # refuses it
    if "action" in roles and frame.height:
        column = frame[roles["action"]]
        actions = replace(table, frame=column.to_frame())
        actions = actions.take(column.arg_unique().head(MOST_ACTIONS + 1).to_numpy())
    if "episode" in roles:
        keys = few_keys(id_keys(frame[roles["episode"]]))
    survey = _Survey(frame.height, (table.source, table.unit), filled_types(table), actions, keys)
    places = pl.Series(PLACE, table.places_as_file(piece.file))
    return [packed(frame.with_columns(places)), survey]


def _batched(blocks: list[tuple[Held, int]], numbers: list) -> list[tuple]:
    """Each task has the `Numbering` of some neighbouring blocks, and then those blocks."""
    tasks: list[list] = []
    room = 0
    for (block, rows), number in zip(blocks, numbers, strict=True):
        if rows > room:
            tasks.append([[]])
            room = _BLOCK_ROWS
        tasks[-1][0].append(number)
        tasks[-1].append(block)
        room -= rows
    return [tuple(task) for task in tasks]


@dataclass(frozen=True)
class _Former:
    """Turns the frames that were read into portions, step by step."""

    source: str
    files: tuple[tuple[str, str], ...]
    types: Types
    options: Options
    whole: Whole

    def stretch(self, frame: bytes) -> numbering.Stretch:
        return numbering.stretch(self._table(unpacked(frame)), self.whole.roles, self.options)

    def label(self, deal: Deal, numbers: list[Numbering | None], *frames: bytes) -> pl.DataFrame:
        labelled = []
        for number, block in zip(numbers, frames, strict=True):
            frame = typed(unpacked(block), self.types)
            if number is not None:
                frame = number.keyed(
                    frame, self._table(frame), self.whole.roles, self.options, deal
                )
            shards = deal.shard(id_keys(frame[self.whole.roles["episode"]]))
            labelled.append(frame.with_columns(pl.Series(SHARD, shards.astype(np.uint32))))
        return pl.concat(labelled, rechunk=True)

    def head(self, *frames: bytes) -> Log | None:
        log = self._log(frames)
        return None if log is None else head_of(log)

    def portion(self, request: Request, deal: Deal, shard: int, *frames: bytes) -> Portion:
        log = self._log(frames)
        if log is None:
            return Portion()
        name = self.whole.roles["episode"]
        keys = id_keys(log.table[name].gather(log.bounds[:-1]))
        if name == KEY:
            roles = {role: column for role, column in log.columns.roles.items() if column != KEY}
            log = replace(log, table=log.table.drop(KEY), columns=replace(log.columns, roles=roles))
        order = np.argsort(deal.ranks(keys), kind="stable")
        spans = log.bounds[order], log.bounds[order + 1]
        target = request.ask(log) if request.ask else None
        return portion(log, keys[order], spans, target, request.discount, deal, shard)

    def _log(self, frames: tuple[bytes, ...]) -> Log | None:
        frame = unpacked(*frames).drop(SHARD)
        return build_log(self._table(frame), self.options, self.whole) if frame.height else None

    def _table(self, frame: pl.DataFrame) -> Table:
        rows = typed(frame.drop(PLACE), self.types)
        return Table(rows, self.source, frame[PLACE].to_numpy(), files=self.files)

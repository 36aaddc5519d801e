"""Table files as one log, read a batch at a time.

A first pass settles what no batch can tell alone: the actions, and the columns of the state.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import polars as pl

from regretless.core.errors import InputError
from regretless.logs.building import Whole, build_log
from regretless.logs.log import Columns, Log
from regretless.logs.log_files import LogFiles
from regretless.logs.roles import read_actions
from regretless.logs.state_columns import read_state_column
from regretless.tables.joining import joined
from regretless.tables.pieces import Piece, cut, is_large
from regretless.tables.table import Table

BATCH_BYTES = 2**22  # on disk

Batch = list[Piece]
Mapper = Callable[[Any, Any], Iterator[Any]]  # `map`, or its like on a cluster


def batches_of(paths: list[Path]) -> list[Batch]:
    """Small files go together, and a small log is one batch."""
    pieces, batches, room = cut(paths), list[Batch](), 0
    if len(paths) > 1 and not is_large(paths):
        return [pieces]
    for piece in pieces:
        size = piece.path.stat().st_size if piece.rows == slice(0, None) else BATCH_BYTES
        if size > room or not batches:
            batches.append([])
            room = BATCH_BYTES
        batches[-1].append(piece)
        room -= size
    return batches


@dataclass(frozen=True)
class _Findings:
    """What one batch shows."""

    rows: int
    columns: Columns
    actions: Table  # a row for each distinct one
    steady: dict[str, Any]  # the one value of each column that was left out for that
    is_sequential: bool


@dataclass(frozen=True)
class TableLog:
    """All that is needed to read any batch of a log as part of the whole."""

    files: LogFiles
    whole: Whole
    is_sequential: bool  # whether some rows have a next row

    @classmethod
    def of(cls, files: LogFiles, batches: list[Batch], mapped: Mapper = map) -> Self:
        found = [each for each in mapped(partial(_findings, files), batches) if each]
        if not found:
            raise InputError(f"{files.source} has no rows; give one for each decision")
        actions = replace(joined([each.actions for each in found]), source=files.source)
        labels = read_actions(actions, "action")[0] if actions.frame.height else ()
        whole = Whole(sum(each.rows for each in found), files.roles, labels, _agreed(files, found))
        return cls(files, whole, any(each.is_sequential for each in found))

    def read(self, batch: Batch) -> Iterator[Log]:
        table = joined([*map(self.files.reader, batch)])
        if table.frame.height:
            yield build_log(table, self.files.options, self.whole)


def _findings(files: LogFiles, batch: Batch) -> _Findings | None:
    table = joined([*map(files.reader, batch)])
    if not table.frame.height:
        return None
    log = build_log(table, files.options)
    first, decimal = Table(log.table.head(1)), files.options.notation.decimal
    steady = {
        name: read_state_column(first, name, False, decimal)[0]
        for name, why in log.columns.left_out.items()
        if why in ("constant", "empty")
    }
    actions = Table(pl.DataFrame({"action": log.action_labels}), table.source, unit="a row")
    return _Findings(len(log), log.columns, actions, steady, log.kind != "one-step")


def _agreed(files: LogFiles, found: list[_Findings]) -> Columns:
    """A column is state if most rows' batches say so, or if it differs only between batches."""
    header = files.reader.first
    assert header is not None
    declared = {header.find(name) for name in files.options.categorical}
    numbers, labels, left_out = list[str](), list[str](), {}
    for name in header.frame.columns:
        if name in files.roles.values():
            continue
        values = {each.steady[name] for each in found if name in each.steady}
        voters = [each for each in found if name not in each.steady]
        votes = sum(each.rows * (1 if name in each.columns.state else -1) for each in voters)
        if votes > 0 or (not voters and len(values) > 1):
            is_text = any(isinstance(value, str) for value in values)
            is_label = is_text or any(name in each.columns.labels for each in voters)
            (labels if is_label or name in declared else numbers).append(name)
        else:
            reasons = (each.columns.left_out.get(name) for each in voters or found)
            left_out[name] = next(filter(None, reasons), "a role in only some files")
    return Columns(files.roles, tuple(numbers), tuple(labels), left_out)

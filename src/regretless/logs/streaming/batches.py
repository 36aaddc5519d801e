"""Read a log a batch at a time, in the order of its files and without scratch space.

A first pass settles what no batch can tell alone: the actions, and the columns of the state.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from regretless.core.errors import InputError
from regretless.logs.building import WholeLog, build_log
from regretless.logs.log import Columns, Log
from regretless.logs.log_files import LogFiles
from regretless.logs.state_columns import read_state_column
from regretless.logs.streaming.survey import PieceSurvey, combined
from regretless.parallel.memory import current_limits
from regretless.tables.joining import JointSchema
from regretless.tables.pieces import Piece, cut, is_large
from regretless.tables.table import Table

_PACKING = 12  # a file may take this many times its size on disk when it is read

Batch = list[Piece]
Mapper = Callable[[Any, Any], Iterator[Any]]  # `map`, or its like on a cluster


def batches_of(paths: list[Path]) -> list[Batch]:
    """Group the pieces of the files. Small files go together, and a small log is one batch."""
    pieces, batches, room = cut(paths), list[Batch](), 0
    if len(paths) > 1 and not is_large(paths):
        return [pieces]
    most = current_limits().piece_bytes // _PACKING
    for piece in pieces:
        size = piece.path.stat().st_size if piece.rows == slice(0, None) else most + 1
        if size > room or not batches:
            batches.append([])
            room = most
        batches[-1].append(piece)
        room -= size
    return batches


class _Findings(NamedTuple):
    """What one batch shows."""

    survey: PieceSurvey
    columns: Columns
    steady: dict[str, object]  # the one value of each column that was left out for having no other
    is_sequential: bool


@dataclass(frozen=True)
class BatchedLog:
    """All that is needed to read any batch of a log as part of the whole."""

    files: LogFiles
    schema: JointSchema
    whole: WholeLog
    is_sequential: bool  # whether some rows have a next row

    @classmethod
    def of(cls, files: LogFiles, batches: list[Batch], mapped: Mapper = map) -> Self:
        found = [each for each in mapped(partial(_findings, files), batches) if each]
        if not found:
            raise InputError(f"{files.source} has no rows; give one for each decision")
        schema, whole = combined(files, [each.survey for each in found])
        whole = replace(whole, columns=_agreed(files, schema, whole.roles, found))
        files = replace(files, reader=files.reader.with_labels(schema.mistaken))
        return cls(files, schema, whole, any(each.is_sequential for each in found))

    def read(self, batch: Batch) -> Iterator[Log]:
        """Yield the batch as a checked log, unless it has no rows."""
        table = self.files.rows(batch)
        if table.frame.height:
            table = replace(table, frame=self.schema.conformed(table.frame))
            yield build_log(table, self.files.options, self.whole)


def _findings(files: LogFiles, batch: Batch) -> _Findings | None:
    table = files.rows(batch)
    if not table.frame.height:
        return None
    log = build_log(table, files.options)
    first, decimal = Table(log.table.head(1)), files.options.decimal
    steady = {
        name: read_state_column(first, name, False, decimal)[0]
        for name, why in log.columns.left_out.items()
        if why in ("constant", "empty")
    }
    return _Findings(
        PieceSurvey.of(table, files.roles), log.columns, steady, log.kind != "one-step"
    )


def _agreed(
    files: LogFiles, schema: JointSchema, roles: dict[str, str], found: list[_Findings]
) -> Columns:
    """A column is state if most rows' batches say so, or if it differs only between batches."""
    declared = {files.header.find(name) for name in files.options.categorical or ()}
    numbers, labels, left_out = list[str](), list[str](), {}
    for name in (name for name in schema.types if name not in roles.values()):
        values = {each.steady[name] for each in found if name in each.steady}
        voters = [e for e in found if name not in e.steady and name in e.survey.header.types]
        votes = sum(each.survey.rows * (1 if name in each.columns.state else -1) for each in voters)
        if votes > 0 or (not voters and len(values) > 1):
            is_text = any(isinstance(value, str) for value in values)
            filled = (each for each in voters if each.survey.header.types[name] != pl.Null)
            is_label = is_text or any(name in each.columns.labels for each in filled)
            (labels if is_label or name in declared else numbers).append(name)
        else:
            reasons = (each.columns.left_out.get(name) for each in voters or found)
            left_out[name] = next(filter(None, reasons), "a role in only some files")
    return Columns(roles, tuple(numbers), tuple(labels), left_out)

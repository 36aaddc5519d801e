"""From a path, a folder, a glob, a list of paths or a frame to one table."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import is_packed, read_bytes
from regretless.tables.files.folders import matching_paths
from regretless.tables.files.formats import (
    FOREIGN,
    JSON,
    WORKBOOK,
    holds_trajectories,
    is_parquet,
    suffix_of,
)
from regretless.tables.frames import as_frame
from regretless.tables.joining import joined
from regretless.tables.names import header_names, name_key
from regretless.tables.readers.cells import Marks, with_types
from regretless.tables.readers.delimited import read_delimited
from regretless.tables.readers.json_lines import flattened, read_json_lines
from regretless.tables.readers.layout import refuse_total, refuse_units, without_padding
from regretless.tables.readers.partitions import with_partitions
from regretless.tables.readers.workbook import read_workbook
from regretless.tables.table import Notation, Table
from regretless.tables.trajectories.reading import read_trajectories
from regretless.tables.wording import first_line

_DAMAGE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def load(source: Any, notation: Notation, *, wanted: list[str], labels: list[str]) -> Table:
    """Read `source`. `wanted` columns tell a workbook's sheets apart; `labels` are no amounts."""
    paths = source_paths(source)
    if paths is None:
        frame = as_frame(source)
        header_names(frame.columns, "the table")
        return Table(frame)
    if isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source)):
        return _read_contents(paths[0], notation, wanted, labels, slice(None))
    return joined([read_file(path, notation, wanted, labels) for path in paths])


def source_paths(source: Any) -> list[Path] | None:
    """The files that `source` names, each once; None if it is a table in memory."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return None
    paths = {path.resolve(): path for pattern in patterns for path in matching_paths(pattern)}
    if len(paths) > 1 and (whole := next(filter(holds_trajectories, paths.values()), None)):
        other = next(path for path in paths.values() if path != whole)
        raise InputError(
            f"{whole} numbers its own episodes, so it cannot be joined with {other}; "
            "give one data set at a time"
        )
    return list(paths.values())


def read_file(
    path: Path, notation: Notation, wanted: list[str], labels: list[str], rows: slice = slice(None)
) -> Table:
    """One of several files, with the columns that its folders name.

    `rows` picks a stretch of a plain Parquet file.
    """
    table = _read_contents(path, notation, wanted, labels, rows)
    return with_partitions(table, path, frozenset(map(name_key, labels)))


def _read_contents(
    path: Path, notation: Notation, wanted: list[str], labels: list[str], rows: slice
) -> Table:
    wanted_keys, label_keys = frozenset(map(name_key, wanted)), frozenset(map(name_key, labels))
    suffix = suffix_of(path)
    if suffix in FOREIGN:
        raise InputError(f"cannot read {path}; give CSV, TSV, Parquet, JSON Lines, xlsx or HDF5")
    with naming_damage(path):
        if holds_trajectories(path):
            return read_trajectories(path)
        if is_parquet(path):
            content = read_bytes(path) if is_packed(path) else path
            scan, first = pl.scan_parquet(content, glob=False, hive_partitioning=False), rows.start
            frame = scan.slice(first or 0, rows.stop and rows.stop - (first or 0)).collect()
            places = rows.start + np.arange(frame.height) if rows.start else None
            return _named(Table(flattened(frame), str(path), places))
        if suffix in JSON:
            return _named(read_json_lines(path, notation.encoding))
        if suffix in WORKBOOK:
            table, marks = read_workbook(path, notation, wanted_keys), Marks()
        else:
            table, marks = read_delimited(path, notation, label_keys)
    table = without_padding(table)
    refuse_units(table)
    refuse_total(table)
    return with_types(table, notation.decimal, label_keys, marks)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        problem = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"cannot read {path}: {problem}") from error


def _named(table: Table) -> Table:
    table.frame.columns = header_names(table.frame.columns, table.source)
    return table

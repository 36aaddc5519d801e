"""From a path, a glob, a list of paths or a frame to one table."""

import glob
import os
import re
import zlib
from pathlib import Path
from typing import Any

import polars as pl

from regretless.errors import InputError
from regretless.logs.cells import Marks, with_types
from regretless.logs.contents import is_packed, read_bytes
from regretless.logs.delimited import read_delimited
from regretless.logs.frames import as_frame
from regretless.logs.json_lines import flattened, read_json_lines
from regretless.logs.layout import refuse_total, without_padding
from regretless.logs.names import header_names, name_key, nearest
from regretless.logs.table import Notation, Table
from regretless.logs.wording import first_line, listed
from regretless.logs.workbook import read_workbook

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOK = (".xlsx", ".xlsm")
_DAMAGE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_FOREIGN = (".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".pkl", ".npz", ".feather", ".rl")


def load(source: Any, notation: Notation, *, wanted: list[str], labels: list[str]) -> Table:
    """Read `source`. `wanted` columns tell a workbook's sheets apart; `labels` are no amounts."""
    if notation.decimal not in (None, ".", ","):
        raise InputError(f"decimal is {notation.decimal!r}; give '.' or ','")
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        frame = as_frame(source)
        header_names(frame.columns, "the table")
        return Table(frame)
    keys = frozenset(map(name_key, wanted)), frozenset(map(name_key, labels))
    paths = {path.resolve(): path for pattern in patterns for path in matching_paths(pattern)}
    tables = [_read_file(path, notation, *keys) for path in paths.values()]
    return tables[0] if len(tables) == 1 else _joined(tables)


def matching_paths(pattern: str | os.PathLike[str]) -> list[Path]:
    text = os.path.expanduser(pattern)
    if os.path.isdir(text):
        raise InputError(f"{text} is a folder; name its files, as in {os.path.join(text, '*.csv')}")
    if os.path.exists(text):
        return [Path(text)]
    if found := [name for name in glob.glob(text, recursive=True) if os.path.isfile(name)]:
        return [Path(name) for name in sorted(found, key=_natural_order)]
    folder, name = os.path.split(text)
    near = nearest(name, glob.glob("*", root_dir=folder or "."), cutoff=0.8)
    hint = f"did you mean {os.path.join(folder, near)}?" if near else "check the path"
    raise InputError(f"there is no file {text}; {hint}")


def _natural_order(name: str) -> list[str]:
    """Puts day2.csv before day10.csv."""
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _read_file(
    path: Path, notation: Notation, wanted: frozenset[str], labels: frozenset[str]
) -> Table:
    suffix = (path.with_suffix("") if is_packed(path) else path).suffix.lower()
    if suffix in _FOREIGN:
        raise InputError(f"cannot read {path}; give CSV, TSV, Parquet, JSON Lines or xlsx")
    try:
        if suffix in PARQUET:
            content = read_bytes(path) if is_packed(path) else path
            return _named(Table(flattened(pl.read_parquet(content, glob=False)), str(path)))
        if suffix in (*JSON_LINES, ".json"):
            return _named(read_json_lines(path, notation.encoding))
        if suffix in _WORKBOOK:
            table, marks = read_workbook(path, notation, wanted), Marks()
        else:
            table, marks = read_delimited(path, notation, labels)
    except _DAMAGE as error:
        problem = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"cannot read {path}: {problem}") from error
    table = without_padding(table)
    refuse_total(table)
    return with_types(table, notation.decimal, labels, marks)


def _named(table: Table) -> Table:
    table.frame.columns = header_names(table.frame.columns, table.source)
    return table


def _joined(tables: list[Table]) -> Table:
    first = tables[0]
    frames = [_aligned(table, first) for table in tables]
    for name in first.frame.columns:
        dtypes = {frame.schema[name] for frame in frames if frame[name].count()}
        if len(dtypes) > 1 and not all(dtype.is_numeric() for dtype in dtypes):
            dtypes = {pl.String()}
        if len(dtypes) == 1:
            (dtype,) = dtypes
            try:
                frames = [frame.with_columns(frame[name].cast(dtype)) for frame in frames]
            except pl.exceptions.PolarsError:
                raise InputError(
                    f"column {name!r} holds lists in some of the files and single values in "
                    "others; write it the same way in each"
                ) from None
    source = f"{first.source} and {len(tables) - 1:,} more"
    return Table(pl.concat(frames, how="vertical_relaxed"), source, parts=tuple(tables))


def _aligned(table: Table, first: Table) -> pl.DataFrame:
    """The table's columns in the order and spelling of the first file."""
    remedy = f"Each file needs the columns of {first.source}"
    names = {table.find(name, remedy): name for name in first.frame.columns}
    if extra := [name for name in table.frame.columns if name not in names]:
        raise InputError(
            f"{table.source} has columns that {first.source} lacks: {listed(extra)}; "
            "give each file the same columns"
        )
    return pl.DataFrame([table.frame[old].alias(new) for old, new in names.items()])

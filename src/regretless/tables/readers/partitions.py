"""Columns that stand in the names of folders, as in `day=2026-01-01/part-0.parquet`."""

import re
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from regretless.tables.names import header_names, matching
from regretless.tables.readers.cells import Marks, with_types
from regretless.tables.table import Table

_PARTITION = re.compile(r"([^=]+)=([^=]*)")
_MISSING = ("", "__HIVE_DEFAULT_PARTITION__")


def with_partitions(table: Table, path: Path, labels: frozenset[str]) -> Table:
    """A column that the file has itself, as Polars writes it, stays as it is."""
    pairs = filter(None, map(_PARTITION.fullmatch, path.parent.parts))
    cells = {unquote(pair[1]): unquote(pair[2]) for pair in pairs}
    cells = {name: cell for name, cell in cells.items() if not matching(name, table.frame.columns)}
    if not cells:
        return table
    row = pl.DataFrame(
        pl.Series(name, [None if cell in _MISSING else cell], pl.String)
        for name, cell in zip(header_names(list(cells), str(path)), cells.values(), strict=True)
    )
    row = with_types(
        Table(row, str(path), unit="in its folder's name"), None, labels, Marks()
    ).frame
    return table.with_columns([_dated(cell).new_from_index(0, table.frame.height) for cell in row])


def _dated(cell: pl.Series) -> pl.Series:
    """A date is parsed once here, and not in every row later."""
    if cell.dtype != pl.String or not re.fullmatch(r"\d{4}-\d\d-\d\d", cell[0] or ""):
        return cell
    day = cell.str.to_date("%Y-%m-%d", strict=False)
    return cell if day.has_nulls() else day

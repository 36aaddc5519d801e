"""Columns that stand in the names of folders, as in `day=2026-01-01/part-0.parquet`."""

import re
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from regretless.tables.labels import losslessly_typed
from regretless.tables.names import header_names, matching
from regretless.tables.table import Table

_PARTITION = re.compile(r"([^=]+)=([^=]*)")
_MISSING = ("", "__HIVE_DEFAULT_PARTITION__")


def with_partitions(table: Table, path: Path) -> Table:
    """Add the columns that the folders name, unless the file has them, as Polars writes it."""
    pairs = filter(None, map(_PARTITION.fullmatch, path.parent.parts))
    cells = {unquote(pair[1]): unquote(pair[2]) for pair in pairs}
    cells = {name: cell for name, cell in cells.items() if not matching(name, table.frame.columns)}
    names = header_names([*table.frame.columns, *cells], str(path))[table.frame.width :]
    values = map(_value, names, cells.values())
    return table.with_columns([value.new_from_index(0, table.frame.height) for value in values])


def _value(name: str, cell: str) -> pl.Series:
    """A date is parsed once here, and not in every row later."""
    text = pl.Series(name, [None if cell in _MISSING else cell], pl.String)
    day = text.str.to_date("%Y-%m-%d", strict=False)
    return day if day.cast(pl.String)[0] == cell else losslessly_typed(text)

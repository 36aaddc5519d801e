"""Read Parquet, with what pandas keeps only in its notes on the file."""

import json
import os
import re
from pathlib import Path

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import is_packed, read_bytes
from regretless.tables.frames import as_categories, unwrapped
from regretless.tables.names import header_names
from regretless.tables.table import Table


def scan_parquet(path: Path) -> tuple[pl.LazyFrame, str]:
    """Return the file's rows, not yet read, and the JSON in which pandas describes them."""
    content = read_bytes(path) if is_packed(path) else path
    with path.open("rb") as file:  # Polars would take a path for a glob
        notes = pl.read_parquet_metadata(content if is_packed(path) else file).get("pandas", "{}")
    if re.search(r'"timezone": "[+-]', notes):  # Polars has no other way to read a zone of +05:30
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return pl.scan_parquet(content, glob=False, hive_partitioning=False), notes


def read_parquet(path: Path, rows: slice) -> Table:
    """Read a stretch of rows. Each field of a nested object gets a column, such as `user.age`."""
    (scan, notes), first = scan_parquet(path), rows.start or 0
    frame = scan.slice(first, rows.stop and rows.stop - first).collect()
    try:
        frame = unwrapped(frame.with_columns(_noted(frame, json.loads(notes), rows)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read {path}: pandas' notes in it are damaged") from error
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    frame.columns = header_names(frame.columns, str(path))
    return Table(frame, str(path), first + np.arange(frame.height) if first else None)


def _noted(frame: pl.DataFrame, notes: dict, rows: slice) -> list[pl.Series]:
    """Categories that are stored as plain numbers, and a named index that is a mere range."""
    kinds = {column["name"]: column["pandas_type"] for column in notes.get("columns", ())}
    columns = [as_categories(c) for c in frame if kinds.get(c.name) == "categorical"]
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *frame.columns):
            values = range(index["start"], index["stop"], index["step"])[rows]
            columns += [pl.Series(str(index["name"]), values)] * (len(values) == frame.height)
    return columns

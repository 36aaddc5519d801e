"""Write tables that are safe to open in a spreadsheet, and that read back the same."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from regretless.errors import InputError
from regretless.files import PathLike, replacing
from regretless.logs.formulas import guarded
from regretless.logs.frames import as_frame
from regretless.logs.sources import JSON_LINES, PARQUET
from regretless.logs.wording import first_line

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_table(table: Any, path: PathLike) -> None:
    """Write CSV, TSV, Parquet or JSON Lines, by the extension: whole or not at all."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, *PARQUET, *JSON_LINES):
        raise InputError(f"cannot write {path}; end its name in .csv, .tsv, .parquet or .jsonl")
    frame = as_frame(table)
    try:
        with replacing(path) as draft:
            if suffix in PARQUET:
                frame.write_parquet(draft)
            elif suffix in JSON_LINES:
                frame.write_ndjson(draft)
            else:
                _for_spreadsheets(frame).write_csv(draft, separator=_SEPARATORS[suffix])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"cannot write {path}: {first_line(error)}") from error


def table_text(table: Any) -> str:
    """The table as CSV.

    >>> print(table_text({"action": ["=1+1", "wait"], "reward": [-2, 3]}), end="")
    action,reward
    '=1+1,-2
    wait,3
    """
    return _for_spreadsheets(as_frame(table)).write_csv()


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([_cells(c).alias(name) for c, name in zip(frame, names, strict=True)])


def _cells(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        column = column.cast(pl.List(pl.String)).list.join("|")
    elif dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        cells = [None if v is None else json.dumps(v, default=str) for v in column.to_list()]
        column = pl.Series(cells, dtype=pl.String)
    elif dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    elif dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    return guarded(column.cast(pl.String))

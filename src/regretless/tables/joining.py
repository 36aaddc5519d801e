"""Make the tables of several files one table."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.table import Table
from regretless.tables.wording import listed

Types = dict[str, pl.DataType]


def joined(tables: list[Table]) -> Table:
    first = tables[0]
    if len(tables) == 1:
        return first
    tables = [aligned(table, first) for table in tables]
    types = common_types((table.source, filled_types(table)) for table in tables)
    frame = pl.concat([typed(table.frame, types) for table in tables])
    places = np.concatenate([table.places_as_file(k) for k, table in enumerate(tables)])
    files = tuple((table.source, table.unit) for table in tables)
    return Table(frame, sources_name(first.source, len(tables)), places, files=files)


def sources_name(first: str, count: int) -> str:
    return first if count == 1 else f"{first} and {count - 1:,} more"


def aligned(table: Table, first: Table) -> Table:
    """With its columns in the order and spelling of the first file."""
    remedy = f"Each file needs the columns of {first.source}"
    names = {table.find(name, remedy): name for name in first.frame.columns}
    if extra := [name for name in table.frame.columns if name not in names]:
        raise InputError(
            f"{table.source} has columns that {first.source} lacks: {listed(extra)}; "
            "give each file the same columns"
        )
    return replace(table, frame=pl.DataFrame({new: table.frame[old] for old, new in names.items()}))


def filled_types(table: Table) -> Types:
    """An empty column has no say in the type."""
    return {column.name: column.dtype if column.count() else pl.Null() for column in table.frame}


def common_types(files: Iterable[tuple[str, Types]]) -> Types:
    """For each column, the type that holds every file's values: a wider number, or else text."""
    found: dict[str, dict[pl.DataType, str]] = {}
    for source, types in files:
        for name, dtype in types.items():
            found.setdefault(name, {}).setdefault(dtype, source)
    return {name: _common(name, sources) for name, sources in found.items()}


def _common(name: str, sources: dict[pl.DataType, str]) -> pl.DataType:
    dtypes = [dtype for dtype in sources if dtype != pl.Null]
    if len(dtypes) < 2:
        return dtypes[0] if dtypes else pl.Null()
    if all(dtype.is_numeric() for dtype in dtypes):
        empty = [pl.DataFrame(schema={name: dtype}) for dtype in dtypes]
        return pl.concat(empty, how="vertical_relaxed").schema[name]
    if odd := next((dtype for dtype in dtypes if dtype.is_nested() or dtype == pl.Binary), None):
        other = next(dtype for dtype in dtypes if dtype != odd)
        raise InputError(
            f"column {name!r} holds {odd} in {sources[odd]}, but {other} in {sources[other]}; "
            "write it the same way in each file"
        )
    return pl.String()


def typed(frame: pl.DataFrame, types: Types) -> pl.DataFrame:
    def cast(column: pl.Series, dtype: pl.DataType) -> pl.Series:
        if not column.count():
            return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
        if column.dtype == pl.Duration and dtype == pl.String:
            return column.dt.to_string()
        return column.cast(dtype)

    unlike = [c for c in frame if c.name in types and c.dtype != types[c.name]]
    return frame.with_columns(cast(column, types[column.name]) for column in unlike)

"""Read JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import decoded, read_bytes
from regretless.tables.frames import as_frame
from regretless.tables.names import name_key
from regretless.tables.table import Table


def read_json_lines(path: Path, encoding: str | None) -> Table:
    source = str(path)
    text = decoded(read_bytes(path), encoding, source)
    if text.lstrip().startswith("["):
        records = _parsed(text, 1, source)
        frame = as_frame([_flat(row, f"{source}, item {n}") for n, row in enumerate(records, 1)])
        return Table(_one_spelling(frame), source, 1 + np.arange(frame.height), "item {}")
    text = text.rstrip()
    frame, count = _by_polars(text), text.count("\n") + 1
    if frame.height == count:
        return Table(_one_spelling(flattened(frame)), source, 1 + np.arange(count), "line {}")
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if frame.height != len(lines) < count:
        frame = _by_polars("\n".join(lines.values()))
    if frame.height != len(lines):
        # Polars names no line, and refuses what Python writes: NaN, and values of mixed types.
        frame = as_frame(
            [_flat(_parsed(line, n, source), f"{source}, line {n}") for n, line in lines.items()]
        )
    return Table(_one_spelling(flattened(frame)), source, np.array(list(lines)), "line {}")


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each field of a nested object its own column, such as `user.age`."""

    def leaves(column: pl.Series) -> Iterator[pl.Series]:
        if column.dtype != pl.Struct:
            yield column
            return
        for field in column.struct.fields:
            yield from leaves(column.struct.field(field).alias(f"{column.name}.{field}"))

    if pl.Struct not in frame.dtypes:
        return frame
    return pl.DataFrame([leaf for column in frame for leaf in leaves(column)])


def _by_polars(text: str) -> pl.DataFrame:
    try:
        return pl.read_ndjson(text.encode(), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return pl.DataFrame()


def _parsed(text: str, first_line: int, source: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        problem = getattr(error, "msg", "it is too long or too deeply nested")
        raise InputError(
            f"{source}, line {line} is not JSON ({problem}); write one object on each line"
        ) from None


def _flat(record: Any, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InputError(f'{place} is not an object; write each row as {{"column": value, ...}}')
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{field}": leaf for field, leaf in _flat(value, place).items()}
        else:
            flat[name] = value
    return flat


def _one_spelling(frame: pl.DataFrame) -> pl.DataFrame:
    """Join keys that differ only in case and spacing, unless a row has both."""
    first: dict[str, str] = {}
    for column in frame.get_columns():
        name = first.setdefault(name_key(column.name), column.name)
        if name != column.name and not (frame[name].is_not_null() & column.is_not_null()).any():
            frame = frame.with_columns(pl.coalesce(frame[name], column))
            frame.drop_in_place(column.name)
    return frame

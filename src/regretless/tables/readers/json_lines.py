"""Read JSON Lines, one JSON array of objects, or the object of columns that pandas writes."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import decoded, read_bytes
from regretless.tables.files.formats import suffix_of
from regretless.tables.frames import from_rows
from regretless.tables.joining import stacked
from regretless.tables.names import header_names, name_key
from regretless.tables.table import Table

_BLOCK_ROWS = 2_000  # of Python's objects fit the processor's cache
# Turns each digit into 0 and keeps each point, so that a plain search finds long whole numbers.
_DIGITS = bytes(48 if 48 <= byte <= 57 else byte if byte == 46 else 32 for byte in range(256))


def read_json(path: Path, encoding: str | None, most: int | None = None) -> Table:
    """Read the first `most` rows, or all. Python's parser takes NaN and values of mixed types."""
    source, unit = str(path), "line {}"
    text = decoded(read_bytes(path), encoding, source)
    records: Iterable[tuple[int, object]]
    if text[:1000].lstrip().startswith("["):
        records, unit = enumerate(_parsed(text, 1, source), 1), "item {}"  # type: ignore[arg-type]
    elif suffix_of(path) == ".json" and (rows := _rows_of_columns(text, source)):
        records, unit = enumerate(rows, 1), "item {}"
    else:
        records = _lines(text, source)
    records, tables = islice(records, most), []
    while block := dict(islice(records, _BLOCK_ROWS)):
        if odd := [number for number, row in block.items() if not isinstance(row, dict)]:
            raise InputError(
                f"{source}, {unit.format(odd[0])} is not an object; "
                'write each row as {"column": value, ...}'
            )
        frame = _one_spelling(from_rows([*block.values()], nested=True))  # type: ignore[list-item]
        frame.columns = header_names(frame.columns, source)
        tables.append(Table(frame, source, np.array([*block]), unit, omits_empty=True))
    if not tables:
        raise InputError(f"{source} is empty; give an object for each decision")
    return stacked(tables)


def _lines(text: str, source: str) -> Iterator[tuple[int, object]]:
    """Yield each filled line's number and value. A block parses faster than its lines do."""
    lines = ((n, line) for n, line in enumerate(io.StringIO(text, None), 1) if not line.isspace())
    while block := dict(islice(lines, _BLOCK_ROWS)):
        values = []
        with suppress(ValueError, RecursionError):
            values = _loads(f"[{','.join(block.values())}]")
        for number, line in block.items() if len(values) != len(block) else ():
            _parsed(line.rstrip(), number, source)  # names the faulty line
        yield from zip(block, values, strict=True)


def _loads(text: str) -> list[object]:
    """orjson is much faster, but refuses NaN, and rounds whole numbers that exceed 64 bits."""
    data = text.encode()
    if b" " + b"0" * 19 not in data.translate(_DIGITS):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(data)
    return json.loads(text)


def _parsed(text: str, first_line: int, source: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        problem = getattr(error, "msg", "it is too long or too deeply nested")
        raise InputError(
            f"{source}, line {line} is not JSON ({problem}); write one object on each line"
        ) from None


def _rows_of_columns(text: str, source: str) -> list[dict[str, object]]:
    """The rows of `{"column": {"index": value, ...}, ...}`, and none if it is something else."""
    columns = None if "\n" in text.strip() or not text.strip() else _parsed(text, 1, source)
    if not isinstance(columns, dict) or not all(isinstance(c, dict) for c in columns.values()):
        return []
    index = dict.fromkeys(key for column in columns.values() for key in column)
    return [{name: column.get(key) for name, column in columns.items()} for key in index]


def _one_spelling(frame: pl.DataFrame) -> pl.DataFrame:
    """Join keys that differ only in case and spacing, unless a row has both."""
    first: dict[str, str] = {}
    for column in frame.get_columns():
        name = first.setdefault(name_key(column.name), column.name)
        if name != column.name and not (frame[name].is_not_null() & column.is_not_null()).any():
            frame = frame.with_columns(pl.coalesce(frame[name], column))
            frame.drop_in_place(column.name)
    return frame

"""Write tables that are safe to open in a spreadsheet, and that read back the same."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from regretless.core.errors import InputError
from regretless.core.files import PathLike, replacing
from regretless.tables.files.formats import JSON_LINES, PARQUET
from regretless.tables.frames import as_frame
from regretless.tables.readers.formulas import guarded
from regretless.tables.wording import first_line

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_table(table: object, path: PathLike) -> None:
    """Write CSV, TSV, Parquet or JSON Lines, by the extension: whole or not at all."""
    write_parts([as_frame(table)], path)


def check_table_name(path: PathLike) -> None:
    """Refuse a name whose extension is no format that we write."""
    if Path(path).suffix.lower() not in (*_SEPARATORS, *PARQUET, *JSON_LINES):
        raise InputError(f"cannot write {path}; end its name in .csv, .tsv, .parquet or .jsonl")


def is_text_output(path: PathLike) -> bool:
    """Whether a table of this name is written as CSV or TSV, whose cells have no types."""
    return Path(path).suffix.lower() in _SEPARATORS


def write_parts(frames: Iterable[pl.DataFrame], path: PathLike) -> None:
    """As `write_table`, for one or more frames with the same columns, held a few at a time."""
    check_table_name(path)
    suffix = Path(path).suffix.lower()
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            if suffix in PARQUET:
                _write_parquet(iter(frames), file)
            elif suffix in JSON_LINES:
                for frame in frames:
                    frame.write_ndjson(file)
            else:
                write_text(frames, file, _SEPARATORS[suffix])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"cannot write {path}: {first_line(error)}") from error


def write_text(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    """Write frames to a binary stream as one CSV table."""
    for place, frame in enumerate(frames):
        text = _for_spreadsheets(frame).write_csv(separator=separator, include_header=not place)
        file.write(text.encode())


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first, faults, stopped = next(frames), [], Event()

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield first
            yield from takewhile(lambda _: not stopped.is_set(), frames)
        except InputError as fault:  # Polars would wrap it in an error of its own
            faults.append(fault)

    # Python hears a signal only on the main thread, and not while that is inside Polars.
    with ThreadPoolExecutor(1) as pool:
        try:
            job = pool.submit(register_io_source(source, schema=first.schema).sink_parquet, file)
            while not wait([job], timeout=0.1).done:  # Polars keeps Ctrl-C from ending a wait
                pass
            job.result()
        finally:
            stopped.set()
    if faults:
        raise faults[0]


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
        return column.dt.total_seconds(fractional=True)
    elif dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    return guarded(column.cast(pl.String))

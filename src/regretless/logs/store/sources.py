"""Tell a store, or the export of one, from other sources of a log."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from regretless.core.errors import InputError
from regretless.logs.store.database import is_url, open_database
from regretless.tables.files.formats import PARQUET, TABLES, suffix_of

_SUFFIXES = (".db", ".sqlite", ".sqlite3")
EXPORT_MARKS = ("context_json", "offer_json", "action_json")  # columns that only an export has


def is_store(source: object) -> bool:
    """Whether this is a `Decider`'s file or URL, its exports, or a list of those."""
    names: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        return False
    if is_database(names[0]) or is_database(names[-1]):
        return True
    from regretless.tables.files.folders import data_files

    with suppress(InputError):
        return is_export(data_files(names[:1])[0])
    return False


def is_database(name: str | os.PathLike[str]) -> bool:
    """Whether this names a database, and not a file of rows."""
    path = Path(name).expanduser()
    if is_url(name) or (path.suffix.lower() in _SUFFIXES and not os.path.isdir(path)):
        return True
    if not os.path.isfile(path) or suffix_of(path) in TABLES:
        return False
    # SQLite must do the looking: to open and close its file would drop this process's locks on it.
    with suppress(InputError), closing(open_database(path)) as database, database.reading():
        return bool(database.tables())
    return False


def is_export(path: Path) -> bool:
    """Whether `Decider.export` wrote this file."""
    import polars as pl

    from regretless.tables.forks import polars_may_hang

    if path.suffix.lower() not in PARQUET or not path.is_file() or polars_may_hang():
        return False
    faults = OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException
    with suppress(*faults), path.open("rb") as file:
        return set(EXPORT_MARKS) <= set(pl.read_parquet_schema(file))
    return False

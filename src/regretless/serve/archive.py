"""Export a store's old decisions to Parquet, and delete them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.logs.store import layout
from regretless.logs.store.database import Database
from regretless.logs.store.layout import StoreState
from regretless.tables.files.formats import PARQUET

if TYPE_CHECKING:
    import polars as pl


def last_before(database: Database, state: StoreState, before: float | None) -> int:
    """The number up to which all decisions are settled, and were made before this time."""
    if before is None:
        return state.summed
    query = (
        "SELECT number FROM regretless_decisions WHERE number <= ? AND made >= ? "
        "ORDER BY number LIMIT 1"
    )
    with database.reading():
        later = database.rows(query, state.summed, before)
    return later[0][0] - 1 if later else state.summed


def check_export_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in PARQUET:
        raise InputError(f"cannot export to {path}; end its name in .parquet")
    if Path(path).expanduser().exists():
        raise InputError(f"{path} exists, and may hold decisions that were pruned; name a new file")


def export(database: Database, path: PathLike, last: int) -> int:
    """Write the decisions up to this number, a block at a time, and return how many."""
    from regretless.logs.store.reading import empty_export, export_frame
    from regretless.tables.forks import check_polars
    from regretless.tables.writing import write_parts

    with database.reading():
        experiments, pruned = layout.experiments(database), StoreState.read(database).pruned
    counts = []

    def frames() -> Iterator["pl.DataFrame"]:
        yield empty_export()
        for first in range(pruned, last, layout.BLOCK_ROWS):
            with database.reading():  # never across a yield, which may resume on another thread
                (block,) = layout.decision_blocks(
                    database, first, min(first + layout.BLOCK_ROWS, last)
                )
            counts.append(len(block))
            yield export_frame(block, experiments)

    check_polars()
    write_parts(frames(), path)
    with suppress(OSError):  # Windows cannot open a folder
        folder = os.open(Path(path).expanduser().resolve().parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # the file's name must outlive a power cut, if its rows are pruned
        finally:
            os.close(folder)
    return sum(counts)


def prune(database: Database, last: int) -> int:
    """Delete the decisions up to this number, and return how many. Other writers go on between."""
    deleted = 0
    while True:
        with database.writing():
            state = StoreState.read(database)
            if (count := min(last - state.pruned, layout.BLOCK_ROWS)) <= 0:
                return deleted
            state.pruned += count
            database.rows("DELETE FROM regretless_decisions WHERE number <= ?", state.pruned)
            state.write(database, "pruned")
        deleted += count

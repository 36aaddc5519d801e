"""Export a store's old decisions to Parquet, and delete them."""

from collections.abc import Iterator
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

_DELETED_AT_ONCE = 5_000  # so that other writers wait only a moment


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


def export(store: PathLike, path: PathLike, last: int) -> int:
    """Write the decisions up to this number, a block at a time, and return how many."""
    from regretless.logs.store.reading import empty_export, export_frame
    from regretless.tables.writing import write_parts

    def frames() -> Iterator["pl.DataFrame"]:
        yield empty_export()
        with layout.viewing(store) as database:
            experiments, first = layout.experiments(database), StoreState.read(database).pruned
            counts.append(max(last - first, 0))
            for block in layout.decision_blocks(database, first, last):
                yield export_frame(block, experiments)

    counts: list[int] = []
    write_parts(frames(), path)
    return counts[0]


def prune(database: Database, last: int) -> int:
    """Delete the decisions up to this number, and return how many."""
    deleted = 0
    while True:
        with database.writing():
            state = StoreState.read(database)
            if (count := min(last - state.pruned, _DELETED_AT_ONCE)) <= 0:
                return deleted
            state.pruned += count
            database.rows("DELETE FROM regretless_decisions WHERE number <= ?", state.pruned)
            state.write(database, "pruned")
        deleted += count

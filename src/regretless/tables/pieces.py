"""Cut a set of files into pieces that are each read alone."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from regretless.tables.files.contents import is_packed
from regretless.tables.files.formats import holds_trajectories, is_parquet
from regretless.tables.joining import aligned
from regretless.tables.sources import naming_damage, read_file
from regretless.tables.table import Notation, Table

_PIECE_BYTES = 48 * 2**20
_LARGE_SET, _LARGE_FILE = 64 * 2**20, 512 * 2**20  # bytes, unpacked
_CELL_BYTES, _PACKING = 8, 4


@dataclass(frozen=True)
class Piece:
    """A stretch of a Parquet file, or all of a file of another format."""

    file: int  # its place among the files
    path: Path
    rows: slice


@dataclass(frozen=True)
class PieceReader:
    """Gives each piece the columns of the `first` file, in that order and spelling."""

    notation: Notation
    wanted: list[str]
    labels: list[str]
    first: Table | None = None

    def __call__(self, piece: Piece) -> Table:
        table = read_file(piece.path, self.notation, self.wanted, self.labels, piece.rows)
        return table if self.first is None else aligned(table, self.first)

    def like(self, first: Table) -> "PieceReader":
        return replace(self, first=Table(first.frame.clear(), first.source))


def is_large(paths: list[Path]) -> bool:
    """Whether the files are better read a piece at a time."""
    if len(paths) == 1 and not _can_be_cut(paths[0]):
        return False
    room = _LARGE_FILE if len(paths) == 1 else _LARGE_SET
    return any((room := room - _measure(path)[0]) < 0 for path in paths)


def cut(paths: list[Path]) -> list[Piece]:
    pieces = []
    for file, path in enumerate(paths):
        size, rows = _measure(path)
        count = size // _PIECE_BYTES + 1 if rows else 1
        firsts = [rows * k // count for k in range(count)]
        # The last piece is open-ended, so that no row is lost if the file is replaced meanwhile.
        ends = zip(firsts, [*firsts[1:], None], strict=True)
        pieces += [Piece(file, path, slice(first, last)) for first, last in ends]
    return pieces


def _can_be_cut(path: Path) -> bool:
    return is_parquet(path) and not is_packed(path) and not holds_trajectories(path)


def _measure(path: Path) -> tuple[int, int]:
    """About how many bytes the file takes in memory, and its rows if it can be cut."""
    with naming_damage(path):
        if not _can_be_cut(path):
            return path.stat().st_size * (_PACKING if is_packed(path) else 1), 0
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        rows = frame.select(pl.len()).collect().item()
        return max(rows * len(frame.collect_schema()) * _CELL_BYTES, path.stat().st_size), rows

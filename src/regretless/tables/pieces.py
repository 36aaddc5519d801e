"""Cut a set of files into pieces that are each read alone."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from regretless.parallel.memory import current_limits
from regretless.tables.files.contents import is_packed, naming_damage
from regretless.tables.files.formats import is_parquet
from regretless.tables.readers.parquet import scan_parquet

_CELL_BYTES, _PACKING = 8, 4


class Piece(NamedTuple):
    """A stretch of a Parquet file, or all of a file of another format."""

    file: int  # its place among the files
    path: Path
    rows: slice = slice(0, None)


def is_large(paths: list[Path]) -> bool:
    """Whether the files are better read a piece at a time."""
    if len(paths) == 1 and not _can_be_cut(paths[0]):
        return False
    limits = current_limits()
    room = limits.whole_file_bytes if len(paths) == 1 else limits.whole_bytes
    return any((room := room - _measure(path)[0]) < 0 for path in paths)


def cut(paths: list[Path]) -> list[Piece]:
    """Return the pieces of these files, in order."""
    pieces = []
    for file, path in enumerate(paths):
        size, rows = _measure(path)
        count = size // current_limits().piece_bytes + 1 if rows else 1
        firsts = [rows * k // count for k in range(count)]
        # The last piece is open-ended, so that no row is lost if the file is replaced meanwhile.
        ends = zip(firsts, [*firsts[1:], None], strict=True)
        pieces += [Piece(file, path, slice(first, last)) for first, last in ends]
    return pieces


def _can_be_cut(path: Path) -> bool:
    return is_parquet(path) and not is_packed(path)


def _measure(path: Path) -> tuple[int, int]:
    """About how many bytes the file takes in memory, and its rows if it can be cut."""
    with naming_damage(path):
        if not _can_be_cut(path):
            return path.stat().st_size * (_PACKING if is_packed(path) else 1), 0
        scan, _ = scan_parquet(path)
        rows = scan.select(pl.len()).collect().item()
        return max(rows * len(scan.collect_schema()) * _CELL_BYTES, path.stat().st_size), rows

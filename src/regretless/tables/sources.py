"""From a path, a folder, a glob, a list of paths or a frame to one table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from regretless.core.errors import InputError
from regretless.tables.files import formats
from regretless.tables.files.contents import naming_damage
from regretless.tables.files.folders import data_files, is_one_file
from regretless.tables.frames import as_frame, unwrapped
from regretless.tables.joining import Header, Schema, joined
from regretless.tables.names import header_names
from regretless.tables.notation import Notation
from regretless.tables.pieces import Piece
from regretless.tables.readers.casting import cast_columns
from regretless.tables.readers.delimited import read_delimited
from regretless.tables.readers.json_lines import read_json
from regretless.tables.readers.layout import refuse_units, without_padding
from regretless.tables.readers.parquet import read_parquet
from regretless.tables.readers.partitions import with_partitions
from regretless.tables.readers.totals import refuse_totals
from regretless.tables.readers.workbook import read_workbook
from regretless.tables.table import Roles, Table
from regretless.tables.trajectories.reading import read_trajectories


def load(
    source: object, notation: Notation, *, wanted: Sequence[str], labels: Sequence[str]
) -> Table:
    """Read all of `source`. `Roles` explains `wanted` and `labels`."""
    return TableReader(notation, Roles(wanted, labels)).load(source)


def source_paths(source: object) -> list[Path] | None:
    """Return the files that `source` names, each once, or None if it is a table in memory."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return None
    return data_files(patterns)  # type: ignore[arg-type]


@dataclass(frozen=True)
class TableReader:
    """Reads tables for one purpose. It can be sent to another process."""

    notation: Notation
    roles: Roles
    partitions: bool = True  # whether folders such as `day=1` give columns

    def load(self, source: object) -> Table:
        """Read a whole source, in files or in memory."""
        paths = source_paths(source)
        if paths is None:
            return self.cast(self.cells(source))
        return self.of(source).read([Piece(file, path) for file, path in enumerate(paths)])

    def of(self, source: object) -> Self:
        """Return the reader of this source: a file named outright ignores its folders' names."""
        return replace(self, partitions=not is_one_file(source))

    def with_labels(self, names: Sequence[str]) -> Self:
        """Return a reader that keeps the spelling of these columns too."""
        return replace(self, roles=replace(self.roles, labels=(*self.roles.labels, *names)))

    def read(self, pieces: Sequence[Piece], like: Table | None = None) -> Table:
        """Read these pieces as one table, with the columns of `like` if that is given."""
        tables = [self.cast(self.cells(piece)) for piece in pieces]
        if len(tables) > 1 and (names := self.mistaken(Schema.of(map(Header.of, tables)))):
            return self.with_labels(names).read(pieces, like)
        return joined(tables, like)

    def mistaken(self, schema: Schema) -> list[str]:
        """List the columns that only another file has shown to be labels, like 1.10 beside V10."""
        return [name for name in schema.mistaken if not self.roles.is_label(name)]

    def cells(self, piece: object) -> Table:
        """Read a `Piece`, or a table in memory. The cells of a text file stay as written."""
        if not isinstance(piece, Piece):
            frame = as_frame(piece)
            header_names(frame.columns, "the table")
            return Table(unwrapped(frame))
        with naming_damage(piece.path):
            table = self._file(piece.path, piece.rows)
        return with_partitions(table, piece.path) if self.partitions else table

    def cast(self, table: Table) -> Table:
        """Give the result of `cells` its types, and check that each row is a record."""
        if table.separator is not None:
            table = cast_columns(table, self.roles, self.notation.decimal)
            refuse_units(table)
        refuse_totals(table)
        return table

    def _file(self, path: Path, rows: slice) -> Table:
        if (suffix := formats.suffix_of(path)) in formats.FOREIGN:
            raise InputError(f"cannot read {path}; give CSV, TSV, Parquet, JSON, xlsx or HDF5")
        if formats.holds_trajectories(path):
            return read_trajectories(path)
        if formats.is_parquet(path):
            return read_parquet(path, rows)
        if formats.is_json(path):
            return read_json(path, self.notation.encoding, rows.stop)
        read = read_workbook if suffix in formats.WORKBOOK else read_delimited
        return without_padding(read(path, self.notation, self.roles))

"""From a path, a folder, a glob, a list of paths or a frame to one table."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from regretless.core.errors import InputError
from regretless.tables.files import formats
from regretless.tables.files.contents import naming_damage
from regretless.tables.files.folders import data_files, is_one_file
from regretless.tables.forks import check_polars
from regretless.tables.frames import as_frame, unwrapped
from regretless.tables.joining import Header, JointSchema, joined, stacked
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
from regretless.tables.table import ColumnRoles, Table
from regretless.tables.trajectories.reading import read_trajectories


def load(
    source: object, notation: Notation, *, wanted: Sequence[str], labels: Sequence[str]
) -> Table:
    """Read all of `source`. `ColumnRoles` explains `wanted` and `labels`."""
    return TableReader(notation, ColumnRoles(wanted, labels)).load(source)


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
    roles: ColumnRoles
    partitions: bool = True  # whether folders such as `day=1` give columns
    files: int = 1  # in the source

    def load(self, source: object) -> Table:
        """Read a whole source, in files or in memory."""
        paths = source_paths(source)
        if paths is None:
            return self.read([source])
        return self.of(source, paths).read([Piece(file, path) for file, path in enumerate(paths)])

    def of(self, source: object, paths: list[Path]) -> Self:
        """Return the reader of this source: a file named outright ignores its folders' names."""
        return replace(self, partitions=not is_one_file(source), files=len(paths))

    def with_labels(self, names: Sequence[str]) -> Self:
        """Return a reader that keeps the spelling of these columns too."""
        return replace(self, roles=replace(self.roles, labels=(*self.roles.labels, *names)))

    def read(self, pieces: Sequence[object], like: Table | None = None) -> Table:
        """Read what `cells` takes as one table, with the columns of `like` if that is given."""
        blocks = [[*map(self.cast, self.cells(piece))] for piece in pieces]
        every = [block for own in blocks for block in own]
        if len(every) > 1 and (names := self.mistaken(JointSchema.of(map(Header.of, every)))):
            return self.with_labels(names).read(pieces, like)
        return joined([self.checked(stacked(own)) for own in blocks], like)

    def mistaken(self, schema: JointSchema) -> list[str]:
        """List the columns that only other rows have shown to be labels, like 1.10 beside V10."""
        return [name for name in schema.mistaken if not self.roles.is_label(name)]

    def cells(self, piece: object) -> Iterator[Table]:
        """Yield a `Piece`, or a table in memory, in blocks. Cells of text stay as written."""
        check_polars()
        if not isinstance(piece, Piece):
            frame = as_frame(piece)
            header_names(frame.columns, "the table")
            yield Table(unwrapped(frame))
            return
        with naming_damage(piece.path):
            for block in self._blocks(piece.path, piece.rows):
                yield with_partitions(block, piece.path) if self.partitions else block

    def cast(self, block: Table) -> Table:
        """Give a block from `cells` its types."""
        if block.separator is None:
            return block
        refuse_units(block)
        return cast_columns(block, self.roles, self.notation.decimal)

    def checked(self, table: Table) -> Table:
        """Return a file's typed table, unless it has a row of totals."""
        refuse_totals(table, self.files)
        return table

    def _blocks(self, path: Path, rows: slice) -> Iterable[Table]:
        if (suffix := formats.suffix_of(path)) in formats.FOREIGN:
            raise InputError(f"cannot read {path}; give CSV, TSV, Parquet, JSON, xlsx or HDF5")
        if formats.holds_trajectories(path):
            return [read_trajectories(path)]
        if formats.is_parquet(path):
            return [read_parquet(path, rows)]
        if formats.is_json(path):
            return [read_json(path, self.notation.encoding, rows.stop)]
        if suffix in formats.WORKBOOK:
            return [without_padding(read_workbook(path, self.notation, self.roles))]
        return map(without_padding, read_delimited(path, self.notation, self.roles))

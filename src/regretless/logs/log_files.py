"""A log that stays in its files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn, Self

from regretless.logs.building import build_log, has_choices
from regretless.logs.log import Log
from regretless.logs.options import LogOptions
from regretless.logs.roles import find_roles
from regretless.tables.joining import sources_name
from regretless.tables.pieces import Piece
from regretless.tables.sources import TableReader
from regretless.tables.table import Table

_GLANCE, _SHORT_GLANCE = 10_000, 100  # rows


@dataclass(frozen=True, eq=False, repr=False)
class LogFiles:
    """Made by `read_log`, which checks only the first file's columns. Each job reads the rest."""

    paths: list[Path]
    options: LogOptions
    roles: dict[str, str]
    reader: TableReader
    header: Table  # has no rows
    has_choices: bool = False  # whether its actions are amounts or items

    @classmethod
    def of(cls, paths: list[Path], options: LogOptions, reader: TableReader) -> Self:
        first = reader.read([Piece(0, paths[0], slice(_GLANCE))])
        if first.omits_empty:  # then the other files may have more columns
            first = reader.read(
                [Piece(k, p, slice(_SHORT_GLANCE)) for k, p in enumerate(paths)], first
            )
        header = Table(first.frame.clear(), str(paths[0]), omits_empty=first.omits_empty)
        roles = find_roles(first, options)
        return cls(paths, options, roles, reader, header, has_choices(first, roles, options))

    @property
    def source(self) -> str:
        return sources_name(str(self.paths[0]), len(self.paths))

    def load(self) -> Log:
        """Read all of it into memory."""
        return build_log(self.rows([Piece(*pair) for pair in enumerate(self.paths)]), self.options)

    def rows(self, pieces: Sequence[Piece]) -> Table:
        """Read some pieces of the files as one table, with the columns of the first file."""
        return self.reader.read(pieces, self.header)

    def absolute(self) -> Self:
        """Return the same log for processes that have another working folder."""
        return replace(self, paths=[path.absolute() for path in self.paths])

    def __getattr__(self, name: str) -> NoReturn:
        hint = "; call load() to read the files into a Log" * (name in Log.__annotations__)
        raise AttributeError(f"LogFiles has no attribute {name!r}{hint}")

    def __repr__(self) -> str:
        return f"LogFiles({self.source})"

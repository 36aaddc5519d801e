"""A log that stays in its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from regretless.logs.building import Options, build_log, find_roles
from regretless.logs.log import Log
from regretless.tables.joining import joined, sources_name
from regretless.tables.pieces import Piece, PieceReader

_GLANCE = 10_000  # rows


@dataclass(frozen=True, eq=False, repr=False)
class LogFiles:
    """Made by `read_log`, which checks only the first file's columns. Each job reads the rest."""

    paths: list[Path]
    options: Options
    roles: dict[str, str]
    reader: PieceReader

    @classmethod
    def of(cls, paths: list[Path], options: Options) -> Self:
        reader = PieceReader(options.notation, options.wanted, options.labels)
        first = reader(Piece(0, paths[0], slice(_GLANCE)))
        return cls(paths, options, find_roles(first, options), reader.like(first))

    @property
    def source(self) -> str:
        return sources_name(str(self.paths[0]), len(self.paths))

    def load(self) -> Log:
        """All of it, in memory."""
        pieces = (Piece(file, path, slice(None)) for file, path in enumerate(self.paths))
        return build_log(joined([*map(self.reader, pieces)]), self.options)

    def absolute(self) -> Self:
        """For processes that have another working folder."""
        return self.of([path.absolute() for path in self.paths], self.options)

    def __getattr__(self, name: str) -> Any:
        hint = "; call load() to read the files into a Log" * (name in Log.__annotations__)
        raise AttributeError(f"LogFiles has no attribute {name!r}{hint}")

    def __repr__(self) -> str:
        return f"LogFiles({self.source})"

"""Make the tables of several files one table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.names import header_names, is_unnamed, matching
from regretless.tables.table import Table
from regretless.tables.wording import listed


class Header(NamedTuple):
    """One file's columns and their types. An empty column has the type Null."""

    source: str
    types: dict[str, pl.DataType]
    omits_empty: bool
    is_text: bool

    @classmethod
    def of(cls, table: Table) -> Self:
        types = {c.name: c.dtype if c.count() else pl.Null() for c in table.frame}
        return cls(table.source, types, table.omits_empty, table.separator is not None)


@dataclass(frozen=True)
class JointSchema:
    """The columns of several files, in the order and spelling in which they first appear."""

    types: dict[str, pl.DataType]  # each holds every file's values: a wider number, or else text
    mistaken: tuple[str, ...]  # were cast to fractions in one file, but are labels in another

    @classmethod
    def of(cls, headers: Iterable[Header]) -> Self:
        """Refuse a file that lacks a column, unless it is an index or may merely be empty there."""
        found: dict[str, dict[pl.DataType, Header]] = {}
        files = []
        kinds: dict[tuple, Header] = {}  # of many files that are alike, the first stands for all
        for header in headers:
            kinds.setdefault((*header.types.items(), *header[2:]), header)
        for header in kinds.values():
            known = list(found)
            names = [_known_as(name, known, header.types) for name in header.types]
            files.append((header, set(names)))
            for name, dtype in zip(names, header.types.values(), strict=True):
                found.setdefault(name, {}).setdefault(dtype, header)
        header_names(list(found), files[-1][0].source)
        for header, own in files:
            lacking = [name for name in found if name not in own and not is_unnamed(name)]
            if lacking and not header.omits_empty:
                other = next(other.source for other, has in files if lacking[0] in has)
                problem = f"{header.source} has no column {lacking[0]!r}, which {other} has"
                if header is files[0][0]:
                    problem = f"{other} has columns that {header.source} lacks: {listed(lacking)}"
                raise InputError(f"{problem}; give each file the same columns")
        types = {name: _common(name, sources) for name, sources in found.items()}
        cast = (n for n, seen in found.items() if (h := seen.get(pl.Float64())) and h.is_text)
        return cls(types, tuple(name for name in cast if types[name] == pl.String))

    def conformed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return one file's frame with exactly these columns and types."""
        if [*frame.schema.items()] == [*self.types.items()]:
            return frame
        own = {_known_as(c.name, list(self.types), frame.columns): c for c in frame if c.count()}
        columns = (_cast(own.get(name), dtype, frame.height) for name, dtype in self.types.items())
        return pl.DataFrame(dict(zip(self.types, columns, strict=True)))


def joined(tables: list[Table], like: Table | None = None) -> Table:
    """Return the rows of all the tables, with the columns of `like` or else of the first."""
    if len(tables) == 1 and like is None:
        return tables[0]
    schema = JointSchema.of(map(Header.of, tables if like is None else [like, *tables]))
    frame = pl.concat([schema.conformed(table.frame) for table in tables])
    if len(tables) == 1:
        return replace(tables[0], frame=frame)
    places = np.concatenate([table.places_as_file(k) for k, table in enumerate(tables)])
    return Table(
        frame,
        sources_name(tables[0].source, len(tables)),
        places,
        omits_empty=all(table.omits_empty for table in tables),
        files=tuple((table.source, table.unit) for table in tables),
    )


def stacked(blocks: list[Table]) -> Table:
    """Return the blocks of one file as one table."""
    if len(blocks) == 1:
        return blocks[0]
    places = np.concatenate([block.places_as_file(0) for block in blocks])
    return replace(blocks[0], frame=joined(blocks).frame.rechunk(), places=places)


def sources_name(first: str, count: int) -> str:
    """Name a set of files in a message."""
    return first if count == 1 else f"{first} and {count - 1:,} more"


def _known_as(name: str, known: list[str], beside: Iterable[str]) -> str:
    """The known column that `name` means, unless its file has that one as well."""
    return next((n for n in matching(name, known) if n == name or n not in beside), name)


def _common(name: str, sources: dict[pl.DataType, Header]) -> pl.DataType:
    dtypes = [dtype for dtype in sources if dtype != pl.Null]
    if len(dtypes) < 2:
        return dtypes[0] if dtypes else pl.Null()
    if all(dtype.is_numeric() or dtype == pl.Duration for dtype in dtypes):
        empty = [pl.DataFrame(schema={name: d if d.is_numeric() else float}) for d in dtypes]
        return pl.concat(empty, how="vertical_relaxed").schema[name]
    if odd := next((dtype for dtype in dtypes if dtype.is_nested() or dtype == pl.Binary), None):
        other = next(dtype for dtype in dtypes if dtype != odd)
        raise InputError(
            f"column {name!r} holds {odd} in {sources[odd].source}, but {other} in "
            f"{sources[other].source}; write it the same way in each file"
        )
    return pl.Categorical() if pl.Categorical in dtypes else pl.String()


def _cast(column: pl.Series | None, dtype: pl.DataType, height: int) -> pl.Series:
    if column is None:
        return pl.Series(dtype=dtype).extend_constant(None, height)
    if column.dtype == pl.Duration and column.dtype != dtype:
        column = column.dt.total_seconds(fractional=True)
    return (column.cast(pl.String) if dtype == pl.Categorical else column).cast(dtype)

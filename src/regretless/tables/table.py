"""A frame that remembers where each row came from, so that an error can point there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.names import matching, name_key, nearest
from regretless.tables.wording import listed, shown

_MOST_LINES = 2**40


@dataclass(frozen=True)
class ColumnRoles:
    """What a reader is told of the columns beforehand. Names match in any case and spacing."""

    wanted: Sequence[str] = ()  # must be there, so they also tell a workbook's sheets apart
    labels: Sequence[str] = ()  # keep their spelling; the other wanted columns are numbers
    # The remaining columns become numbers if they can, or only if that is plain, or stay text.
    others: Literal["numbers", "plain", "text"] = "plain"
    unshared: Sequence[str] = ()  # rows cannot share a value by a merged cell

    def is_wanted(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.wanted)

    def is_label(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.labels)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows, and the place of each as its owner sees it."""

    frame: pl.DataFrame
    source: str = "the table"
    places: np.ndarray | None = None  # each row's line in its file; by default its position
    unit: str = "row {} (counting from 0)"
    separator: str | None = None  # of a text file; "" for a sheet, and None if cells have types
    omits_empty: bool = False  # whether a column without values is left out, as in JSON
    files: tuple[tuple[str, str], ...] = ()  # the source and unit of each file that was joined

    def place(self, row: int) -> tuple[str, str]:
        """The file and the line of a row."""
        file, line = divmod(row if self.places is None else int(self.places[row]), _MOST_LINES)
        source, unit = self.files[file] if self.files else (self.source, self.unit)
        return source, unit.format(line)

    def places_as_file(self, number: int) -> np.ndarray:
        """The `places` of its rows in a table that has this one at `number` of its `files`."""
        lines = np.arange(self.frame.height) if self.places is None else self.places
        return lines.astype(np.int64) + number * _MOST_LINES

    def place_beside(self, row: int, other: int) -> str:
        """The place of `other`, for a message that is about `row`."""
        source, line = self.place(other)
        return line if source == self.place(row)[0] else f"{line} of {source}"

    def error(self, column: str, row: int, problem: str) -> InputError:
        """Make the error for a problem with one cell."""
        source, line = self.place(row)
        return InputError(f"{source}, column {column!r}, {line}: {problem}")

    def refuse(self, column: str, faulty: pl.Series | np.ndarray, problem: str) -> None:
        """Raise at the first faulty row, if there is one; `{}` in `problem` is its value."""
        if not faulty.any():
            return
        rows = np.flatnonzero(faulty) if isinstance(faulty, np.ndarray) else faulty.arg_true()
        row = int(rows[0])
        problem = problem.replace("{}", shown(self.frame[column].slice(row, 1).to_list()[0]), 1)
        others = len(rows) - 1
        if others:
            problem += f" ({others:,} more {'rows are' if others > 1 else 'row is'} like it)"
        raise self.error(column, row, problem)

    def find(self, name: str, remedy: str = "") -> str:
        """The column that `name` means, in any letter case and spacing."""
        columns = self.frame.columns
        found = matching(name, columns)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{self.source}: {name!r} could be any of the columns {listed(found)}; "
                "spell it exactly"
            )
        near = nearest(name, columns)
        hint = f"did you mean {near!r}?" if near else f"it has {listed(columns) or 'none'}."
        raise InputError(f"{self.source} has no column {name!r}; {hint} {remedy}".rstrip(". "))

    def take(self, rows: np.ndarray) -> Self:
        """These rows, each still knowing its place."""
        places = rows if self.places is None else self.places[rows]
        return replace(self, frame=self.frame[rows], places=places)

    def with_columns(self, columns: list[pl.Series]) -> Self:
        return replace(self, frame=self.frame.with_columns(columns)) if columns else self

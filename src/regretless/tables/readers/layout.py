"""Find the table among the titles, notes and empty rows of a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.limits import MOST_TITLE_ROWS
from regretless.tables.names import is_unnamed
from regretless.tables.numbers import MISSING_WORDS
from regretless.tables.table import Table

HEAD_ROWS = 2 * MOST_TITLE_ROWS  # are searched for the header
_NUMBER = re.compile(r"\W{0,3}\d[\d\W]*([eE][+-]?\d+)?")
_GAPS = frozenset(MISSING_WORDS) - {"-"}


def is_figure(cell: str) -> bool:
    """Whether a cell is a number or a date, and so hardly a column's name."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def find_header(rows: Sequence[Sequence[str]], source: str) -> int:
    """The place of the first row that names every column below it."""
    filled = [{place for place, cell in enumerate(row) if cell.strip()} for row in rows]
    wide = [index for index, places in enumerate(filled) if len(places) > 1]
    body = filled[wide[0] :] if len(wide) > 1 else filled  # titles may outnumber the rows
    uses = Counter(place for places in body for place in places)
    if not uses and len(rows) < HEAD_ROWS:
        raise InputError(f"{source} is empty; give a header and then a row for each decision")
    if not uses or (len(rows) - len(body) > MOST_TITLE_ROWS and 2 * len(wide) > len(body)):
        raise too_many_titles(source)
    used = {place for place, count in uses.items() if 2 * count > max(uses.values())}
    needed = used - {min(used)} or used  # an index column has no name
    words = []
    for index, (row, places) in enumerate(zip(rows, filled, strict=True)):
        words.append(sum(not is_figure(row[place]) for place in places))
        if needed <= places:
            if words[-1] < len(places):
                break
            if not _is_note(rows, filled, index):
                return index
            words[-1] = 0
    if not max(words):
        raise InputError(f"{source} has no header; put a row of column names above the numbers")
    return words.index(max(words))


def too_many_titles(source: str) -> InputError:
    return InputError(
        f"{source} has no header in its first {MOST_TITLE_ROWS + 1} rows; delete the rows above it"
    )


def _is_note(rows: Sequence[Sequence[str]], filled: list[set[int]], index: int) -> bool:
    """Whether a row of words is set off by an empty row from a header further down."""
    for below in range(index + 1, min(index + 10, len(rows) - 2)):
        if not filled[below] and len(filled[below + 1]) >= len(filled[index]):
            header, first = (any(map(is_figure, rows[below + step])) for step in (1, 2))
            return first and not header
    return False


def without_padding(table: Table) -> Table:
    """Drop the blank rows and the unnamed blank columns."""
    frame = table.frame
    unnamed = [column for column in frame if is_unnamed(column.name)]
    frame = frame.drop(column.name for column in unnamed if _is_blank(column).all())
    late = [c for c in unnamed if c.name in frame and _is_blank(c.head(MOST_TITLE_ROWS)).all()]
    if late and table.frame.width == len(unnamed) + 1:  # what passed for the header was a title
        raise too_many_titles(table.source)
    blank = np.ones(frame.height, bool)
    for column in frame:
        blank &= _is_blank(column)
        if not blank.any():
            return replace(table, frame=frame)
    rows = np.flatnonzero(~blank)
    if frame.width == 1 and len(rows):  # here a blank row is a missing value
        rows = np.arange(rows[-1] + 1)
    return replace(table, frame=frame).take(rows)


def _is_blank(column: pl.Series) -> np.ndarray:
    blank = column.is_null()
    if column.dtype == pl.String and (column < "!").any():  # a space sorts before all that shows
        blank |= column.str.strip_chars() == ""
    return blank.to_numpy()


def refuse_units(table: Table) -> None:
    """Refuse a row such as `kg, -, €` below the header, which would count as one more decision."""
    if table.frame.height < 3 or table.frame.width < 2:
        return
    firsts = ((c.name, c[0]) for c in table.frame if not c[:1].has_nulls())
    cells = {name: text for name, cell in firsts if (text := str(cell).strip())}
    for name, cell in cells.items():
        if is_figure(cell) or cell.lower() in _GAPS:
            return
        below = table.frame[name].slice(1, 20).drop_nulls()
        if not len(below) or not all(map(is_figure, below)):
            return
    for name, cell in cells.items():
        raise table.error(name, 0, f"{cell!r} starts a row of units; delete that row")

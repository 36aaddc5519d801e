"""Find the table among the titles, notes and empty rows of a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.names import is_unnamed
from regretless.tables.numbers import MISSING_WORDS
from regretless.tables.table import Table

HEAD_ROWS = 200
_NUMBER = re.compile(r"\W{0,3}\d[\d\W]*([eE][+-]?\d+)?")
_GAPS = frozenset(MISSING_WORDS) - {"-"}
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum)\W*", re.IGNORECASE)


def is_figure(cell: str) -> bool:
    """Whether a cell is a number or a date, and so hardly a column's name."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def find_header(rows: Sequence[Sequence[str]], source: str) -> int:
    """The place of the first row that names every column below it."""
    filled = [{place for place, cell in enumerate(row) if cell.strip()} for row in rows]
    uses = Counter(place for places in filled for place in places)
    if not uses:
        raise InputError(f"{source} is empty; give a header and then a row for each decision")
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


def _is_note(rows: Sequence[Sequence[str]], filled: list[set[int]], index: int) -> bool:
    """Whether a row of words is set off by an empty row from a header further down."""
    for below in range(index + 1, min(index + 10, len(rows) - 2)):
        if not filled[below] and len(filled[below + 1]) >= len(filled[index]):
            header, first = (any(map(is_figure, rows[below + step])) for step in (1, 2))
            return first and not header
    return False


def without_padding(table: Table) -> Table:
    """Trim the cells, and drop the empty rows and the unnamed empty columns."""
    texts = [column for column in table.frame if column.dtype == pl.String]
    table = table.with_columns([column.str.strip_chars().replace("", None) for column in texts])
    frame = table.frame
    frame = frame.drop(c.name for c in frame if is_unnamed(c.name) and not c.count())
    table = replace(table, frame=frame)
    if frame.width and all(column.has_nulls() for column in frame):
        rows = np.flatnonzero(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
        if frame.width == 1 and len(rows):  # here an empty row is a missing value
            rows = np.arange(rows[-1] + 1)
        table = table.take(rows)
    return table


def refuse_units(table: Table) -> None:
    """A row such as `kg, -, €` below the header would count as one more decision."""
    if table.frame.height < 3 or table.frame.width < 2:
        return
    cells = {
        name: cell for name, cell in table.frame.row(0, named=True).items() if cell is not None
    }
    for name, cell in cells.items():
        if not isinstance(cell, str) or is_figure(cell) or cell.lower() in _GAPS:
            return
        below = table.frame[name].slice(1, 20).drop_nulls()
        if not len(below) or not all(map(is_figure, below)):
            return
    for name, cell in cells.items():
        raise table.error(name, 0, f"{cell!r} starts a row of units; delete that row")


def refuse_total(table: Table) -> None:
    """A row of totals would count as one more decision."""
    last = table.frame.height - 1
    if last < 1:
        return
    for name, cell in table.frame.row(last, named=True).items():
        if cell is not None:
            is_total = isinstance(cell, str) and _TOTAL.fullmatch(cell)
            if is_total and (table.frame[name] == cell).sum() == 1:
                raise table.error(name, last, f"{cell!r} starts a row of totals; delete that row")
            return

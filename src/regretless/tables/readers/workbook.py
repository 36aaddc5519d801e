"""Read a sheet of an Excel workbook."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import read_bytes
from regretless.tables.names import header_names, matching, name_key
from regretless.tables.notation import Notation
from regretless.tables.numbers import Numerals
from regretless.tables.readers.layout import HEAD_ROWS, find_header
from regretless.tables.readers.workbook_xml import merged_cells, prepared
from regretless.tables.table import ColumnRoles, Table
from regretless.tables.wording import first_line, listed, option

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_DAMAGE = (zipfile.BadZipFile, ValueError, RuntimeError, LookupError, SyntaxError)


def read_workbook(path: Path, notation: Notation, roles: ColumnRoles) -> Table:
    """Read the named sheet, or else the only one that has the wanted columns."""
    import fastexcel

    source, data = str(path), read_bytes(path)
    try:
        book = fastexcel.read_excel(prepared(data, source))
        name = _choose_sheet(book, notation.sheet, {*map(name_key, roles.wanted)}, source)
        texts, numbers, truths = (
            _load(book, name, kind) for kind in ("string", "float", "boolean")
        )
        merges = merged_cells(data, name)
    except InputError:
        raise
    except (fastexcel.FastExcelError, *_DAMAGE) as error:
        raise InputError(
            f"cannot read {source} as a workbook: {first_line(error)}; save it again as xlsx or CSV"
        ) from None
    if len(book.sheet_names) > 1:
        source += f", sheet {name!r}"
    header = find_header(head := _head(texts), source)
    columns, body = {}, np.arange(header + 1, texts.height)
    for title, text in zip(header_names(head[header], source), texts, strict=True):
        rows = np.arange(texts.height)  # a merged cell's value holds for each of its rows
        for top, bottom in (
            () if matching(title, roles.unshared) else merges.get(int(text.name), ())
        ):
            if header < top < len(rows):
                rows[top : bottom + 1] = top
        text, exact, truth = (view[text.name][rows[body]] for view in (texts, numbers, truths))
        columns[title] = _column(
            text, exact, truth, None if roles.is_label(title) else notation.decimal or "."
        )
    return Table(pl.DataFrame(columns), source, body + 1, "row {}", separator="")


def _choose_sheet(book: "ExcelReader", sheet: str | None, wanted: set[str], source: str) -> str:
    names = book.sheet_names
    if not names:
        raise InputError(f"{source} has no sheets; save it again as xlsx or CSV")
    if sheet is not None:
        if found := matching(str(sheet), names):
            return found[0]
        raise InputError(f"{source} has no sheet {sheet!r}; it has {listed(names)}")
    if len(names) == 1:
        return names[0]
    heads = {name: _head(_load(book, name, "string")) for name in names}
    filled = [name for name, rows in heads.items() if len(rows) > 1]
    fitting = [
        name for name in filled if any(wanted <= set(map(name_key, row)) for row in heads[name])
    ]
    choices = fitting or filled or names[:1]
    if len(choices) > 1:
        raise InputError(
            f"{source} has the sheets {listed(choices)}; choose one with {option('sheet')}"
        )
    return choices[0]


def _load(book: "ExcelReader", name: str, dtype: str) -> pl.DataFrame:
    """The whole sheet as one type, with each column named by its place."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)  # type: ignore[call-overload]
    return sheet.to_polars().rename({c.name: str(c.absolute_index) for c in sheet.selected_columns})


def _head(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]


def _column(text: pl.Series, exact: pl.Series, truth: pl.Series, decimal: str | None) -> pl.Series:
    """A column of stored numbers as such, and any other as the text that a CSV file would have."""
    # Only a stored number has a truth value; its text has been rounded to nine decimals.
    stored = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if stored.sum() == text.count() > 0:
        is_whole = ((exact == exact.round()) & (exact.abs() < 2**53)).all()
        return exact.cast(pl.Int64) if is_whole else exact
    digits = exact.cast(pl.String).str.strip_suffix(".0")
    if decimal and not Numerals(text.filter(~stored)).words.any():
        # Among numbers in text, a fourth decimal makes plain that a stored 1.234 is no thousand.
        digits = digits.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0").str.replace(
            r"\.", decimal
        )
    return digits.zip_with(stored, text)

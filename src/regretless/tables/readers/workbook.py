"""Read a sheet of an Excel workbook."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import read_bytes
from regretless.tables.names import header_names, matching, name_key
from regretless.tables.readers.cells import MAYBE_THOUSANDS
from regretless.tables.readers.layout import HEAD_ROWS, find_header
from regretless.tables.readers.workbook_xml import prepared
from regretless.tables.table import Notation, Table
from regretless.tables.wording import first_line, listed, option


def read_workbook(path: Path, notation: Notation, wanted: frozenset[str]) -> Table:
    """Read the named sheet, or else the only one that has the wanted columns."""
    import fastexcel

    source, data = str(path), read_bytes(path)
    try:
        book = fastexcel.read_excel(prepared(data, source))
        name = _choose_sheet(book, notation.sheet, wanted, source)
        cells = _cells(book, name, notation.decimal or ".")
    except InputError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot read {source} as a workbook: {first_line(error)}; save it again as xlsx or CSV"
        ) from None
    if len(book.sheet_names) > 1:
        source += f", sheet {name!r}"
    rows = _head(cells)
    header = find_header(rows, source)
    frame = cells.slice(header + 1)
    frame.columns = header_names(rows[header], source)
    return Table(frame, source, header + 2 + np.arange(frame.height), "row {}")


def _choose_sheet(book: Any, sheet: str | None, wanted: frozenset[str], source: str) -> str:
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


def _load(book: Any, name: str, dtype: str) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _head(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]


def _cells(book: Any, name: str, decimal: str) -> pl.DataFrame:
    """Every cell as text, so that a sheet is typed as a CSV file is."""
    columns = []
    views = (_load(book, name, dtype) for dtype in ("string", "float", "boolean"))
    for text, exact, truth in zip(*views, strict=True):
        # Only a stored number has a truth value; its text has been rounded to nine decimals.
        stored = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
        digits = exact.cast(pl.String).str.strip_suffix(".0")
        # A stored 1.234 is no thousand, which a fourth decimal makes plain.
        digits = (digits + "0").zip_with(digits.str.contains(MAYBE_THOUSANDS), digits)
        columns.append(digits.str.replace(r"\.", decimal).zip_with(stored, text).alias(text.name))
    return pl.DataFrame(columns)

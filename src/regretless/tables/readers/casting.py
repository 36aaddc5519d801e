"""Cast each column of a text file once, by its role.

A column of labels changes its type only where no spelling is lost by it. Any other column becomes
numbers if all its cells are numbers or missing values.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from regretless.tables.labels import losslessly_typed, whole_numbers
from regretless.tables.names import name_key
from regretless.tables.numbers import OTHER_MARK, SAMPLE, Numerals
from regretless.tables.table import ColumnRoles, Table

# These are not amounts: ids with leading zeros or too many digits for a float, and telephones.
ID_DIGITS = r"^[+-]?0\d+$|^\d{17,}$|^\+\d{8,}$"
_YEAR_AND_MONTH = r"^(19|20)\d\d\.\d\d?$"  # as a float, 2024.10 would become 2024.1
_PLAIN = re.compile(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?")
_ROUNDED_ID = r"^\d[.,]\d{1,9}E\+(1[1-9]|2\d)$"
_PROGRAMS_GAPS = ("NA", "N/A", "NULL", "null", "None")
_FEWEST_FOR_THREADS = 20_000  # rows


def cast_columns(table: Table, roles: ColumnRoles, decimal: str | None) -> Table:
    """Return the table with a type for each column that is still text."""
    texts = [column for column in table.frame if column.dtype == pl.String]
    cast = _Caster(table, roles, decimal)
    if table.frame.height < _FEWEST_FOR_THREADS:
        return table.with_columns([*map(cast, texts)])
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        return table.with_columns([*threads.map(cast, texts)])


@dataclass(frozen=True)
class _Caster:
    table: Table
    roles: ColumnRoles
    decimal: str | None

    def __call__(self, text: pl.Series) -> pl.Series:
        is_label, is_wanted = self.roles.is_label(text.name), self.roles.is_wanted(text.name)
        if self.roles.others == "text" and not (is_label or is_wanted):
            return text
        if any(cell != cell.strip() or not cell for cell in _head(text)):
            text = _trimmed(text)
        if (whole := whole_numbers(text)) is not None:
            return whole
        if is_label:
            return losslessly_typed(self._label(_trimmed(text)))
        is_amount = is_wanted or self.roles.others == "numbers"
        values = self._numbers(text, is_amount) if _starts_with_numbers(text) else None
        return losslessly_typed(_trimmed(text)) if values is None else values

    def _label(self, text: pl.Series) -> pl.Series:
        """Labels that are bare numbers in the file's notation get a program's, digit for digit."""
        problem = "{} is a long id that a spreadsheet has rounded; export the column as text"
        self.table.refuse(text.name, text.str.contains(_ROUNDED_ID), problem)
        if name_key(text.name) == "allowed" or not _starts_with_numbers(text):
            return text
        if mark := self.decimal or self._file_mark:
            other = OTHER_MARK[mark]
            bare = rf"^-?(\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d+)?$"
            if text.str.contains(bare).all():
                return text.str.replace_all(other, "", literal=True).str.replace(",", ".")
        return text

    def _numbers(self, text: pl.Series, is_amount: bool) -> pl.Series | None:
        """The column's values, or None if it is not numbers throughout."""
        head, cells = _head(text), Numerals(text)
        if re.match(_YEAR_AND_MONTH, head[0]) and text.str.contains(_YEAR_AND_MONTH).all():
            return None
        has_fractions = any("." in cell or "," in cell for cell in head) and cells.mark is not None
        if not has_fractions and text.str.contains(ID_DIGITS).any():
            return None
        if not cells.is_bare and (cells.words.any() or cells.odd_units.any()):
            return None
        mark = self.decimal or cells.mark
        is_settled_here = cells.mark is None and text.str.contains(r"\d[.,]\d").any()
        if mark is None and is_settled_here:
            mark = self._file_mark or self._presumed_mark(text)
        values = cells.checked(self.table, mark)
        if cells.is_bare and has_fractions:
            return values
        is_whole = not text.str.contains(f"[{mark or '.'}%:eEiI]").any()
        if not (is_amount or is_settled_here):  # then "5%" and "none" may yet be labels
            gaps = text.filter(cells.missing).drop_nulls()
            if cells.units.count() or (
                len(gaps) and (is_whole or not gaps.is_in(_PROGRAMS_GAPS).all())
            ):
                return None
        return values.cast(pl.Int64) if is_whole and (values.abs() < 2**53).all() else values

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the file's columns of amounts show."""
        texts = (column for column in self.table.frame if column.dtype == pl.String)
        amounts = (c for c in texts if not self.roles.is_label(c.name) and _starts_with_numbers(c))
        return {mark for column in amounts if (mark := Numerals(column).mark)}

    @property
    def _file_mark(self) -> str | None:
        return min(self._marks) if len(self._marks) == 1 else None

    def _presumed_mark(self, text: pl.Series) -> str | None:
        """Semicolons come from countries where 1.234 is a whole number."""
        is_open = self._marks or self.table.separator == ";" or text.str.contains(",").any()
        return None if is_open else "."


def _head(text: pl.Series) -> list[str]:
    return (text.drop_nulls() if text.has_nulls() else text).head(SAMPLE).to_list()


def _trimmed(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().replace("", None)


def _starts_with_numbers(text: pl.Series) -> bool:
    head = _head(text)
    lines = "\n".join(head)
    if not re.search(r"\d", lines) or re.search(ID_DIGITS, lines, re.MULTILINE):
        return False
    return all(map(_PLAIN.fullmatch, head)) or not Numerals(pl.Series("", head)).words.any()

"""Read numbers and yes/no flags as people and spreadsheets write them."""

import math
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from regretless.tables.labels import FLAGS, holds_single_values, refuse_formula_errors
from regretless.tables.table import Table
from regretless.tables.wording import option

MISSING_WORDS = ("", "na", "n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "–", ".")

_UNIT = (
    r"(?:US|NZ|HK|[ACRS])?\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|CNY|BRL|MXN"
    r"|NZD|ZAR|CZK|HUF|SGD|HKD|KRW|kr|zł|Kč|Ft|lei"
)
_DRESSED = (
    rf"^[(+-]?\s*(?:{_UNIT})?\s*[(+-]?[\d.,][\d.,'’ ]*(?:[eE][+-]?\d+)?\)?\s*(?:{_UNIT})?[)-]?$"
)
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_DIGITS = {
    ".": rf"^(?:\d*|[1-9]\d{{0,2}}(?:[,'’ ]\d{{3}})+|{_LAKHS})(?:\.\d*)?{_EXPONENT}$",
    ",": rf"^(?:\d*|[1-9]\d{{0,2}}(?:[.'’ ]\d{{3}})+)(?:,\d*)?{_EXPONENT}$",
}


@dataclass(frozen=True)
class NumberText:
    """A column of text, read both with a decimal point and with a decimal comma."""

    text: pl.Series

    @cached_property
    def missing(self) -> pl.Series:
        return self._tidy.str.to_lowercase().is_in(MISSING_WORDS).fill_null(True)

    @cached_property
    def units(self) -> pl.Series:
        """Each cell's currency or percent sign."""
        return self._tidy.str.extract(f"({_UNIT})")

    @cached_property
    def readings(self) -> dict[str, pl.Series]:
        """The values under each decimal mark; null where the text is no number under it."""
        text = pl.col("text")
        signs = text.str.count_matches(r"^[^\d]*[(-]|-$")
        paired = text.str.contains("(", literal=True) == text.str.contains(")", literal=True)
        cells = self._tidy.to_frame("text").select(
            digits=pl.when(text.str.contains(_DRESSED) & paired & (signs < 2)).then(
                text.str.extract(rf"([\d.,][\d.,'’ ]*{_EXPONENT})").str.strip_chars_end()
            ),
            divisor=(1.0 - 2.0 * signs) * (1.0 + 99.0 * text.str.contains("%", literal=True)),
            infinite=pl.when(text.str.contains(r"^(?i)[+-]?inf(inity)?$")).then(
                text.cast(pl.Float64, strict=False)
            ),
        )
        readings = {}
        for mark, pattern in _DIGITS.items():
            digits = pl.when(pl.col("digits").str.contains(pattern)).then("digits")
            plain = digits.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".")
            value = plain.cast(pl.Float64, strict=False) / pl.col("divisor")
            readings[mark] = cells.select(pl.coalesce(value, "infinite")).to_series()
        return readings

    @cached_property
    def is_number(self) -> pl.Series:
        return self.readings["."].is_not_null() | self.readings[","].is_not_null()

    @cached_property
    def ambiguous(self) -> pl.Series:
        """Cells such as 1,234, whose value depends on the mark."""
        return (self.readings["."] != self.readings[","]).fill_null(False)

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark under which more cells are numbers."""
        point, comma = (self.readings[mark].count() for mark in ".,")
        return None if point == comma else "." if point > comma else ","

    @cached_property
    def odd_units(self) -> pl.Series:
        """Cells in another unit than the first; among percentages, also bare numbers but 0."""
        first = self.units.filter(self.is_number).drop_nulls().head(1).to_list() or [""]
        bare_is_odd = (self.readings["."] != 0).fill_null(True) & (first[0] == "%")
        return self.is_number & (self.units != first[0]).fill_null(bare_is_odd)

    @cached_property
    def _tidy(self) -> pl.Series:
        # NFKC turns no-break spaces and full-width digits into plain ones.
        text = self.text.str.normalize("NFKC").str.replace_all("[−–]", "-").str.strip_chars()
        # Accountants write zero as a dash beside the currency.
        return text.str.replace(r"^(\p{Sc})\s*-$|^-\s*(\p{Sc})$", "${1}0${2}")


def ambiguity() -> str:
    return (
        "{} may have decimals or thousands; say which mark is the decimal one with "
        f"{option('decimal', '.')} or {option('decimal', ',')}"
    )


def read_numbers(
    table: Table, name: str, decimal: str | None = None, remedy: str = "correct it"
) -> pl.Series:
    """A column as Float64, null where missing. Text and infinities are refused."""
    column = table.frame[name]
    dtype = column.dtype
    if dtype == pl.Float64:
        values = column
    elif dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64)
    elif dtype == pl.Duration:
        values = column.dt.total_microseconds() / 1e6
    elif dtype.is_temporal() or not holds_single_values(column):
        table.refuse(name, column.is_not_null(), f"{{}} is not a number; {remedy}")
        values = pl.Series(name, [None] * len(column), dtype=pl.Float64)
    else:
        values = _from_text(table, name, decimal, remedy).alias(name)
    if math.isfinite(values.sum()):  # one pass, and no copy, for a column that is in order
        return values
    table.refuse(name, values.is_infinite(), "{} is not finite; give a finite number")
    return values.fill_nan(None)


def _from_text(table: Table, name: str, decimal: str | None, remedy: str) -> pl.Series:
    text = table.frame[name].cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    unread = text.filter(plain.is_null()).drop_nulls()
    if decimal != "," and unread.str.to_lowercase().is_in(MISSING_WORDS).all():
        return plain
    cells = NumberText(text)
    flags = as_flags(text)
    if (flags.is_not_null() | cells.missing).all():
        return flags.cast(pl.Float64)
    mark = decimal or cells.mark
    values = cells.readings[mark or "."]
    refuse_formula_errors(table, name)
    faulty = values.is_null() & ~cells.missing
    table.refuse(name, faulty & ~cells.is_number, f"{{}} is not a number; {remedy}")
    table.refuse(
        name,
        faulty,
        f"{{}} does not have the decimal mark {mark or '.'!r}; use one mark throughout",
    )
    table.refuse(name, cells.odd_units, "{} is not in the unit of the other rows; use one unit")
    if mark is None:
        table.refuse(name, cells.ambiguous, ambiguity())
    return values


def as_flags(column: pl.Series) -> pl.Series:
    """A column of single values as Boolean, null where a cell is not a yes or a no."""
    if column.dtype == pl.Boolean:
        return column
    if column.dtype.is_numeric():
        return (column == 1).set((column != 0) & (column != 1), None)
    words = column.cast(pl.String).str.strip_chars().str.to_lowercase()
    return words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)


def holds_flags(column: pl.Series) -> bool:
    if not holds_single_values(column) or column.dtype.is_temporal():
        return False
    return as_flags(column).null_count() == column.null_count()

"""Read numbers, durations and yes/no flags as people and programs write them."""

import math
import re
from functools import cached_property

import polars as pl

from regretless.tables.labels import FLAGS, holds_single_values, refuse_formula_errors
from regretless.tables.table import Table
from regretless.tables.wording import option

MISSING_WORDS = ("", "na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "–", ".")
OTHER_MARK = {".": ",", ",": "."}
SAMPLE = 50  # cells, which are enough to show what a column is like

_UNIT = (
    r"(?:US|NZ|HK|[ACRS])?\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|CNY|BRL|MXN"
    r"|NZD|ZAR|CZK|HUF|SGD|HKD|KRW|kr|zł|Kč|Ft|lei"
)
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_FIGURES = rf"[\d.,][\d.,'’ ]*{_EXPONENT}"
_DRESSED = rf"^[(+-]?\s*(?:{_UNIT})?\s*[(+-]?{_FIGURES}\)?\s*(?:{_UNIT})?[)-]?$"
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_DIGITS = {
    ".": rf"^(?:\d*|[1-9]\d{{0,2}}(?:[,'’ ]\d{{3}})+|{_LAKHS})(?:\.\d*)?{_EXPONENT}$",
    ",": rf"^(?:\d*|[1-9]\d{{0,2}}(?:[.'’ ]\d{{3}})+)(?:,\d*)?{_EXPONENT}$",
}
# A mark is the decimal one where it cannot be grouping thousands, or where the other one is.
_EVIDENCE = {
    mark: rf"[{mark}](\d\d?|\d{{4,}}|\d{{3}}[eE])([^\d.,]|$)|((^|[^\d.,])0?|\d{{4}})[{mark}]\d"
    rf"|[{other}'’ ]\d{{3}}[{mark}]\d|[{other}]\d{{2,3}}[{other}]\d"
    for mark, other in OTHER_MARK.items()
}
# pandas writes "-1 days +23:59:58.5", and Spark "INTERVAL '-0 00:00:01.5' DAY TO SECOND".
_DURATION = (
    r"^(?:INTERVAL '(?P<sign>-)?)?(?P<days>-?\d+)(?: days?)?"
    r"(?:,? \+?(?P<hours>\d\d?):(?P<minutes>\d\d):(?P<seconds>[\d.]+))?(?:' DAY TO SECOND)?$"
)


class Numerals:
    """A column of text that may be numbers.

    Polars casts the cells that a program wrote. Only the rest, such as `$1,200`, meet a pattern.
    """

    def __init__(self, text: pl.Series) -> None:
        self.text = text
        self._bare: dict[str, pl.Series] = {}
        self._all: dict[str, pl.Series] = {}

    def bare(self, mark: str) -> pl.Series:
        """The values of the cells that are written as a program would, and null for the others."""
        if mark not in self._bare:
            text = self.text
            if mark == ",":
                text = text.set(text.str.contains(".", literal=True).fill_null(False), None)
                text = text.str.replace(",", ".", literal=True)
            self._bare[mark] = text.cast(pl.Float64, strict=False)
        return self._bare[mark]

    def under(self, mark: str) -> pl.Series:
        """The values if `mark` is the decimal one, and null where a cell is then no number."""
        if mark not in self._all:
            values = self._all[mark] = self.bare(mark)
            is_short = values.null_count() > self.text.null_count()
            if is_short and len(rows := (values.is_null() & ~self.missing).arg_true()):
                self._all[mark] = values.clone().scatter(rows, _undressed(self.text[rows], mark))
        return self._all[mark]

    @property
    def is_bare(self) -> bool:
        """Whether each cell is empty or bare."""
        return self.bare(self.mark or ".").null_count() == self.text.null_count()

    @cached_property
    def _unusual(self) -> tuple[pl.Series, pl.Series]:
        """The rows of the cells that are neither empty nor bare, and their tidied text."""
        rows = (self.bare(self.mark or ".").is_null() & self.text.is_not_null()).arg_true()
        return rows, _tidied(self.text[rows])

    @cached_property
    def missing(self) -> pl.Series:
        """Which cells are empty, or a word for a missing value."""
        rows, cells = self._unusual
        words = rows.filter(cells.str.to_lowercase().is_in(MISSING_WORDS))
        return self.text.is_null().scatter(words, True)

    @cached_property
    def units(self) -> pl.Series:
        """The currency or percent sign of each unusual cell."""
        return self._unusual[1].str.extract(f"({_UNIT})")

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that more cells show. The first cells decide, if they can."""
        head = "\n".join(self.text.head(SAMPLE // 2).drop_nulls().to_list())
        point, comma = (len(re.findall(_EVIDENCE[mark], head)) for mark in ".,")
        if point == comma and len(self.text) > SAMPLE // 2:
            point, comma = (int(self.text.str.contains(_EVIDENCE[m]).sum()) for m in ".,")
        return None if point == comma else "." if point > comma else ","

    @cached_property
    def words(self) -> pl.Series:
        """Which cells are neither missing nor a number under either mark."""
        words = self.under(self.mark or ".").is_null() & ~self.missing
        return words & self.under(OTHER_MARK[self.mark or "."]).is_null() if words.any() else words

    @cached_property
    def ambiguous(self) -> pl.Series:
        """Which cells, such as 1,234, have a value that depends on the mark."""
        return (self.under(".") != self.under(",")).fill_null(False)

    @cached_property
    def odd_units(self) -> pl.Series:
        """Which cells have another unit than the first. Among percentages only 0 may be bare."""
        first = self.units.drop_nulls().first() or ""
        odd = ~self.missing & (first == "%")
        if first == "%":
            odd &= (self.bare(self.mark or ".") != 0).fill_null(True)
        has_unit = self.units.is_not_null()
        return odd.scatter(self._unusual[0].filter(has_unit), self.units.filter(has_unit) != first)

    def checked(self, table: Table, mark: str | None) -> pl.Series:
        """The values of a column without words, which must all use this mark or need none."""
        name, values = self.text.name, self.under(mark or ".")
        if values.null_count() > self.text.null_count():
            problem = f"{{}} does not have the decimal mark {mark or '.'!r}"
            table.refuse(name, values.is_null() & ~self.missing, f"{problem}; use one throughout")
        if mark is None:
            either = f"{option('decimal', '.')} or {option('decimal', ',')}"
            problem = "{} may have decimals or thousands; say which mark is the decimal one with"
            table.refuse(name, self.ambiguous, f"{problem} {either}")
        return values


def _tidied(text: pl.Series) -> pl.Series:
    # NFKC turns no-break spaces and full-width digits into plain ones.
    text = text.str.normalize("NFKC").str.replace_all("[−–]", "-").str.strip_chars()
    # Accountants write zero as a dash beside the currency.
    return text.str.replace(r"^(\p{Sc})\s*-$|^-\s*(\p{Sc})$", "${1}0${2}")


def _undressed(cells: pl.Series, mark: str) -> pl.Series:
    """Numbers with units, brackets or thousands separators, and durations in seconds."""
    cells, text = _tidied(cells).alias("text"), pl.col("text")
    signs = text.str.count_matches(r"^[^\d]*[(-]|-$")
    paired = text.str.contains("(", literal=True) == text.str.contains(")", literal=True)
    parts = cells.to_frame().select(
        digits=pl.when(text.str.contains(_DRESSED) & paired & (signs < 2)).then(
            text.str.extract(f"({_FIGURES})").str.strip_chars_end()
        ),
        divisor=(1.0 - 2.0 * signs) * (1.0 + 99.0 * text.str.contains("%", literal=True)),
    )
    digits = pl.when(pl.col("digits").str.contains(_DIGITS[mark])).then("digits")
    plain = digits.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".")
    values = parts.select(plain.cast(pl.Float64, strict=False) / pl.col("divisor")).to_series()
    if not values.has_nulls():
        return values
    lengths = {"hours": 3600, "minutes": 60, "seconds": 1}
    amount = {name: pl.col(name).cast(pl.Float64, strict=False) for name in ("days", *lengths)}
    total = 86400 * amount["days"] + sum(n * amount[k].fill_null(0) for k, n in lengths.items())
    spans = cells.str.extract_groups(_DURATION).struct.unnest()
    return values.fill_null(spans.select(total * (2 * pl.col("sign").is_null() - 1.0)).to_series())


def read_numbers(
    table: Table, name: str, decimal: str | None = None, remedy: str = "correct it"
) -> pl.Series:
    """Return a column as Float64, null where missing. Text and infinities are refused."""
    column, problem = table.frame[name], f"{{}} is not a number; {remedy}"
    dtype = column.dtype
    if dtype == pl.Float64:
        values = column
    elif dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64)
    elif dtype == pl.Duration:
        values = column.dt.total_seconds(fractional=True)
    elif dtype.is_temporal() or not holds_single_values(column):
        table.refuse(name, column.is_not_null(), problem)
        values = pl.Series(name, [None] * len(column), dtype=pl.Float64)
    else:
        values = _from_text(table, Numerals(column.cast(pl.String)), decimal, problem)
    if math.isfinite(values.sum()):  # one pass, and no copy, for a column that is in order
        return values
    table.refuse(name, values.is_infinite(), "{} is not finite; give a finite number")
    return values.fill_nan(None)


def _from_text(table: Table, cells: Numerals, decimal: str | None, problem: str) -> pl.Series:
    name = cells.text.name
    if decimal != "," and (cells.bare(".").is_not_null() | cells.missing).all():
        return cells.bare(".")
    flags = as_flags(cells.text)
    if (flags.is_not_null() | cells.missing).all():
        return flags.cast(pl.Float64)
    refuse_formula_errors(table, name)
    table.refuse(name, cells.words, problem)
    table.refuse(name, cells.odd_units, "{} is not in the unit of the other rows; use one unit")
    return cells.checked(table, cells.mark or decimal)


def as_flags(column: pl.Series) -> pl.Series:
    """Return a column of single values as Boolean, null where a cell is not a yes or a no."""
    if column.dtype == pl.Boolean:
        return column
    if column.dtype.is_numeric():
        return (column == 1).set((column != 0) & (column != 1), None)
    words = column.cast(pl.String).str.strip_chars().str.to_lowercase()
    return words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)


def holds_flags(column: pl.Series) -> bool:
    """Whether every filled cell is a yes or a no."""
    if not holds_single_values(column) or column.dtype.is_temporal():
        return False
    return as_flags(column).null_count() == column.null_count()

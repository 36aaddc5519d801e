"""Recognise dates in text, and put them in order."""

import re
from itertools import product

import numpy as np
import polars as pl

from regretless.tables.table import Table
from regretless.tables.wording import option

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
# A spelling of the day, and the formats that it may stand for once punctuation has become "-".
_DAYS = {
    r"\d{4}[-/.]\d\d?[-/.]\d\d?": ("%Y-%m-%d",),
    r"\d\d?[-/]\d\d?[-/]\d{4}": ("%d-%m-%Y", "%m-%d-%Y"),
    r"\d\d?\. ?\d\d?\. ?\d{4}": ("%d-%m-%Y",),
    r"\d\d?[-/]\d\d?[-/]\d\d": ("%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    r"\d\d\.\d\d\.\d\d": ("%d-%m-%y",),
    rf"\d\d?\.?[-/ ]{_MONTH}\.?,?[-/ ]\d{{4}}": ("%d-%B-%Y",),
    rf"\d\d?[-/ ]{_MONTH}[-/ ]\d\d": ("%d-%B-%y",),
    rf"{_MONTH}\.? \d\d?,? \d{{4}}": ("%B-%d-%Y",),
    rf"{_MONTH}[-/ ]\d{{4}}": ("%B-%Y",),
    r"(?:19|20)\d\d[-/]\d\d?": ("%Y-%m",),
    r"\d\d?[-/](?:19|20)\d\d": ("%m-%Y",),
}
# pandas spells a week as its first and last days, with a slash between them.
_MOMENT = rf"(?i)^(?P<day>{'|'.join(_DAYS)})(?:(?:t|,? )(?P<time>{_TIME})|/[-\d]{{10}})?$"
_PERIOD = r"(?i)^(\d{4})[- ]?[qw](\d\d?)$"  # 2024-Q1, 2024-W07
_CLOCK = (
    r"(?i)^(?P<hour>\d+):(?P<minute>\d\d)(?::(?P<second>[\d.,]+))? ?(?P<half>[ap]m)? ?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_ANY = re.compile(f"{_MOMENT}|{_PERIOD[4:]}|^{_TIME}$")
# Numbers that may be dates, and the formats that they may then have. Only a year of four digits
# at the end, or before a month, is evidence enough to reorder rows without asking.
_YEAR = r"(19[5-9]|20\d)\d"
_DISGUISES = {
    rf"\d{{3,4}}{_YEAR}": (("%d%m%Y", "%m%d%Y"), True),
    rf"\d{{3,4}}{_YEAR}\d{{6}}": (("%d%m%Y%H%M%S", "%m%d%Y%H%M%S"), True),
    rf"\d{{3,4}}{_YEAR}\d{{4}}": (("%d%m%Y%H%M", "%m%d%Y%H%M"), True),
    rf"\d\d?{_YEAR}": (("%m%Y",), True),
    rf"\d\d?\.{_YEAR}": (("%m.%Y",), True),
    rf"{_YEAR}([1-9]|1[0-2])": (("%Y%m",), True),
    rf"{_YEAR}\.[1-9]\d?": (("%Y.%m", "%Y.%W"), False),
    r"\d{5,6}": (("%d%m%y", "%m%d%y", "%y%m%d"), False),
    r"\d\d?\.\d\d": (("%d.%m", "%m.%d"), False),
}
_WIDTHS = {"Y": 4}  # digits; every other field has two
NO_DATE = "none"  # the `date_format` of steps that are plain numbers


def looks_like_date(text: str) -> bool:
    """Whether a cell is spelt like a date, a period or a time of day."""
    return bool(_ANY.match(text.strip()))


def read_dates(table: Table, name: str, date_format: str | None) -> pl.Series:
    """Return a column of dates without gaps as whole numbers in the same order."""
    text = _spelt(table.frame[name])
    if date_format is not None:
        moments = _parsed(text, date_format)
        if table.frame[name].dtype.is_float() and date_format.startswith("%Y."):
            problem = "{} may have lost a final 0, as 2024.10 does; store the column as text"
            table.refuse(name, text.str.contains(r"\.[1-5]$"), problem)
        table.refuse(name, moments.is_null(), f"{{}} does not fit the format {date_format!r}")
        return moments
    if text.str.contains(_PERIOD).all():
        year, part = (text.str.extract(_PERIOD, group).cast(pl.Int64) for group in (1, 2))
        return 100 * year + part
    remedy = f"correct it, or give its format, such as {option('date_format', '%d/%m/%Y')}"
    if text.str.contains(f"(?i)^{_TIME}$").all():
        readings = [_nanoseconds(text)]
    else:
        parts = text.str.extract_groups(_MOMENT).struct
        time = _nanoseconds(parts.field("time"))
        readings = [day + time for day in _days(parts.field("day"))]
    fewest = min(reading.null_count() for reading in readings)
    best, *others = (reading for reading in readings if reading.null_count() == fewest)
    table.refuse(name, best.is_null(), f"{{}} is not a number or a date like the rest; {remedy}")
    for other in others:  # the reading matters only if it changes the order
        if (best.rank("dense") != other.rank("dense")).any():
            row = int((best != other).arg_true()[0])
            day_first, month_first = _suggestions(text[row])
            raise table.error(
                name,
                row,
                f"{text[row]!r} may have the day or the month first; say which with "
                f"{option('date_format', day_first)} or {option('date_format', month_first)}",
            )
    return best


def undisguised(table: Table, name: str, numbers: pl.Series) -> pl.Series:
    """Return the column's `numbers`, or its dates if it is plainly dates such as 31012024.

    It is refused if it may be dates, and the order of the rows depends on how it is read.
    """
    column = table.frame[name]
    ends = _spelt(column[[0, numbers.arg_min() or 0, numbers.arg_max() or 0]])
    for pattern, (formats, is_evident) in _DISGUISES.items():
        if not _fits(ends, pattern, formats[0]):
            continue
        rows = numbers.arg_unique() if column.dtype.is_numeric() else column.arg_unique()
        if len(rows) > 4 and numbers[rows].sort().diff().round(9).n_unique() == 2:
            break  # they rise in equal strides, as a counter does and such dates do not
        text = _spelt(column[rows])
        readings = {form: _parsed(text, form) for form in formats if _fits(text, pattern, form)}
        readings = {form: days for form, days in readings.items() if not days.has_nulls()}
        # Read from the wrong end, the days of one month span 30 years, and a counter more still.
        years = {
            form: np.ptp(days.cast(float).to_numpy()) / 3.2e16 for form, days in readings.items()
        }
        most = 20 if years.get("%y%m%d", 99) < 10 else 50
        readings = {form: readings[form] for form in years if is_evident or years[form] < most}
        orders = [days.rank("dense") for days in readings.values()]
        if all((order == numbers[rows].rank("dense")).all() for order in orders):
            continue
        if is_evident and all((order == orders[0]).all() for order in orders):
            return _parsed(_spelt(column), next(iter(readings)))
        choices = " or ".join(option("date_format", form) for form in (*readings, NO_DATE))
        problem = f"{text[0]!r} may be a date, and the order depends on it; say which with"
        raise table.error(name, 0, f"{problem} {choices}")
    return numbers


def _spelt(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).str.strip_chars()
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _fits(text: pl.Series, pattern: str, date_format: str) -> bool:
    return bool(_padded(text, date_format).str.contains(f"^(?:{pattern})$").all())


def _padded(text: pl.Series, date_format: str) -> pl.Series:
    """Restore the zeros that a date has lost by being a number."""
    widths = [_WIDTHS.get(field, 2) for field in re.findall(r"%(\w)", date_format)]
    if re.fullmatch(r"%[dmy](%[dmyYHMS])+", date_format):
        return text.str.replace(rf"^(\d{{{sum(widths) - 1}}})$", "0${1}")
    if re.fullmatch(r"%[dm]\.%[dmY]", date_format):
        return text.str.replace(rf"^(\d+\.\d{{{widths[1] - 1}}})$", "${1}0")
    return text


def _days(text: pl.Series) -> list[pl.Series]:
    """Every way to read the days, with all cells of one spelling read alike."""
    dashed = text.str.replace_all(r"[-/., ]+", "-").str.replace(r"(?i)\bsept\b", "sep")
    choices = []
    for pattern, formats in _DAYS.items():
        fits = text.str.contains(f"(?i)^{pattern}$").fill_null(False)
        if fits.any():
            choices.append([_parsed(dashed.set(~fits, None), form) for form in formats])
    nothing = pl.Series([None] * len(text), dtype=pl.Int128) if not choices else choices[0][0]
    return [pl.select(pl.coalesce(*(ways or [nothing]))).to_series() for ways in product(*choices)]


def _parsed(text: pl.Series, date_format: str) -> pl.Series:
    """Nanoseconds since 1970 as Int128, which holds any year, and null where a cell misfits."""
    text = _padded(text, date_format)
    if date_format in ("%d.%m", "%m.%d"):
        text, date_format = text + " 2000", date_format + " %Y"
    if not re.search(r"%-?[dejFDsc+uwaA]", date_format):  # a period stands for its first day
        text, date_format = text + " 1", date_format + (" %u" if "%W" in date_format else " %d")
    is_fine = bool(re.search(r"%\.?\d?f", date_format))
    try:
        moments = text.str.to_datetime(
            date_format, time_unit="ns" if is_fine else "us", strict=False
        )
    except pl.exceptions.PolarsError:
        return pl.Series([None] * len(text), dtype=pl.Int128)
    return moments.to_physical().cast(pl.Int128) * pl.Series(
        [1 if is_fine else 1000], dtype=pl.Int128
    )


def _nanoseconds(time: pl.Series) -> pl.Series:
    """The time since midnight in UTC, which is 0 where there is none."""
    if not time.count():
        return pl.zeros(len(time), pl.Int64, eager=True)

    def number(field: str) -> pl.Expr:
        return pl.col(field).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone = (60 * number("zone_hour") + number("zone_minute")) * (1 - 2 * (pl.col("sign") == "-"))
    seconds = 60 * (60 * hour + number("minute") - zone.fill_null(0)) + number("second")
    fields = time.str.extract_groups(_CLOCK).struct.unnest()
    return fields.select((1e9 * seconds).round().cast(pl.Int64)).to_series()


def _suggestions(example: str) -> tuple[str, str]:
    """The two formats that a date such as 01/02/2024 9:30 may have."""
    found = re.match(r"\d+(\D)\d+\D(\d+)(.*)", example)
    mark, year, rest = found.groups() if found else ("/", "2000", "")
    hour = "%I" if re.search("(?i)[ap]m", rest) else "%H"
    rest = re.sub(r"[+-]\d\d:?\d\d$", "%z", rest)
    rest = re.sub(r"\d+:\d\d", f"{hour}:%M", rest, count=1)
    rest = re.sub(r"(?i)[ap]m", "%p", re.sub(r"\.\d+", "%.f", re.sub(r":\d\d", ":%S", rest)))
    tail = f"{mark}{'%Y' if len(year) == 4 else '%y'}{rest}"
    return f"%d{mark}%m{tail}", f"%m{mark}%d{tail}"

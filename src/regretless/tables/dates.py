"""Recognise dates in text, and put them in order."""

import re
from itertools import product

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
_MOMENT = rf"(?i)^(?P<day>{'|'.join(_DAYS)})(?:(?:t|,? )(?P<time>{_TIME}))?$"
_PERIOD = r"(?i)^(\d{4})[- ]?[qw](\d\d?)$"  # 2024-Q1, 2024-W07
_CLOCK = (
    r"(?i)^(?P<hour>\d+):(?P<minute>\d\d)(?::(?P<second>[\d.,]+))? ?(?P<half>[ap]m)? ?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_ANY = re.compile(f"{_MOMENT}|{_PERIOD[4:]}|^{_TIME}$")


def looks_like_date(text: str) -> bool:
    return bool(_ANY.match(text.strip()))


def read_dates(table: Table, name: str, date_format: str | None) -> pl.Series:
    """A column of dates without gaps, as whole numbers in the same order."""
    text = table.frame[name].cast(pl.String).str.strip_chars()
    if date_format is not None:
        moments = _parsed(text, date_format)
        table.refuse(name, moments.is_null(), f"{{}} does not fit the format {date_format!r}")
        return moments
    if text.str.contains(_PERIOD).all():
        year, part = (text.str.extract(_PERIOD, group).cast(pl.Int64) for group in (1, 2))
        return 100 * year + part
    remedy = f"correct it, or give its format, such as {option('date_format', '%d/%m/%Y')}"
    if text.str.contains(f"(?i)^{_TIME}$").all():
        readings = [_microseconds(text)]
    else:
        parts = text.str.extract_groups(_MOMENT).struct
        time = _microseconds(parts.field("time"))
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


def _days(text: pl.Series) -> list[pl.Series]:
    """Every way to read the days, with all cells of one spelling read alike."""
    dashed = text.str.replace_all(r"[-/., ]+", "-").str.replace(r"(?i)\bsept\b", "sep")
    choices = []
    for pattern, formats in _DAYS.items():
        fits = text.str.contains(f"(?i)^{pattern}$").fill_null(False)
        if fits.any():
            choices.append([_parsed(dashed.set(~fits, None), form) for form in formats])
    nothing = pl.Series([None] * len(text), dtype=pl.Int64) if not choices else choices[0][0]
    return [pl.select(pl.coalesce(*(ways or [nothing]))).to_series() for ways in product(*choices)]


def _parsed(text: pl.Series, date_format: str) -> pl.Series:
    if not re.search(r"%-?[dejFDsc+]", date_format):  # a month stands for its first day
        text, date_format = text + " 1", date_format + " %d"
    try:
        return text.str.to_datetime(date_format, time_unit="us", strict=False).to_physical()
    except pl.exceptions.PolarsError:
        return pl.Series([None] * len(text), dtype=pl.Int64)


def _microseconds(time: pl.Series) -> pl.Series:
    """The time since midnight in UTC; 0 where there is none."""
    if not time.count():
        return pl.zeros(len(time), pl.Int64, eager=True)

    def number(field: str) -> pl.Expr:
        return pl.col(field).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone = (60 * number("zone_hour") + number("zone_minute")) * (1 - 2 * (pl.col("sign") == "-"))
    seconds = 60 * (60 * hour + number("minute") - zone.fill_null(0)) + number("second")
    fields = time.str.extract_groups(_CLOCK).struct.unnest()
    return fields.select((1e6 * seconds).round().cast(pl.Int64)).to_series()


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

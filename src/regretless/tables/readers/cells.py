"""Give each column of a text file the type that all of its cells have."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from regretless.tables.names import name_key
from regretless.tables.numbers import NumberText, ambiguity
from regretless.tables.table import Table

ID_DIGITS = r"^[+-]?0\d+$"
MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED = r"^(0|[1-9]\d{0,2}(,\d{3}){0,4})$"
_ROUNDED_ID = r"^\d[.,]\d{1,9}E\+(1[1-9]|2\d)$"
_LOST_DIGITS = "{} is a long id that a spreadsheet has rounded; export the column as text"
_SAMPLE = 200


@dataclass(frozen=True)
class Marks:
    """What a file has shown of its decimal mark so far."""

    seen: frozenset[str] = frozenset()  # in the columns that are numbers already
    presumed: str | None = "."  # for 1.234, if no column shows any


def with_types(table: Table, decimal: str | None, labels: Collection[str], marks: Marks) -> Table:
    """Turn columns of text into numbers or Booleans where no label could be lost by it.

    Ids with leading zeros stay text. So do cells such as `5%` and `NA`, which may be labels:
    they become numbers when they are used as such. `labels` holds the name keys of the columns
    known to be labels.
    """
    typed, written, seen = [], {}, set(marks.seen)
    for column in table.frame:
        if column.dtype != pl.String or not column.count():
            continue
        if name_key(column.name) in labels:
            table.refuse(column.name, column.str.contains(_ROUNDED_ID), _LOST_DIGITS)
        plain = _as_plain(column)
        if plain is not None and not plain.dtype.is_float():
            typed.append(plain)
        elif plain is not None and decimal != "," and _shows_point(column):
            typed.append(plain)
            seen.add(".")
        elif _starts_with_numbers(column):
            written[column.name] = NumberText(column)
    measured = {name: cells for name, cells in written.items() if name_key(name) not in labels}
    seen.update(cells.mark for cells in measured.values() if cells.mark)
    usual = min(seen) if len(seen) == 1 else None
    for name, cells in written.items():
        if name not in measured:
            typed.append(_as_named(cells, decimal or usual))
        elif seen or cells.text.str.contains(",").any():
            typed.append(_as_measured(table, cells, decimal, usual))
        else:
            typed.append(_as_measured(table, cells, decimal, marks.presumed))
    return table.with_columns(typed)


def _shows_point(text: pl.Series) -> bool:
    return not text.filter(text.str.contains(r"[.eE]")).str.contains(MAYBE_THOUSANDS).all()


def _as_plain(text: pl.Series) -> pl.Series | None:
    """The column as Boolean, Int64 or Float64, if each cell is written as a program would."""
    first = text.drop_nulls()[0]
    if first.lower() in ("true", "false"):
        words = text.str.to_lowercase()
        return words == "true" if words.is_in(["true", "false"]).all() else None
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        return None
    if not text.str.contains(r"[^\d+-]").any():
        whole = text.cast(pl.Int64, strict=False)
        is_id = whole.null_count() > text.null_count() or text.str.contains(ID_DIGITS).any()
        return text if is_id else whole
    return text if text.str.contains(ID_DIGITS).any() else numbers


def _starts_with_numbers(text: pl.Series) -> bool:
    head = text.drop_nulls().head(_SAMPLE)
    if not head.str.contains(r"\d").any():
        return False
    cells = NumberText(head)
    return bool((cells.is_number | cells.missing).all())


def _as_measured(
    table: Table, cells: NumberText, decimal: str | None, usual: str | None
) -> pl.Series:
    text = cells.text
    if not (cells.is_number | cells.missing).all() or cells.odd_units.any():
        return text
    mark = decimal or cells.mark or usual
    if mark is None:
        table.refuse(text.name, cells.ambiguous, ambiguity())
    values = cells.readings[mark or "."]
    table.refuse(
        text.name,
        values.is_null() & ~cells.missing,
        f"{{}} does not have the decimal mark {mark or '.'!r}; use one mark throughout",
    )
    may_be_labels = cells.units.count() or values.null_count() > text.null_count()
    # Later steps see the column alone, so what only the file could settle is settled now.
    if may_be_labels and (cells.mark or not cells.ambiguous.any()):
        return text
    return _narrowed(values, text, mark or ".")


def _as_named(cells: NumberText, mark: str | None) -> pl.Series:
    """Labels are numbers only if they are bare ones, in the notation of the rest of the file."""
    text = cells.text
    plain = _as_plain(text)
    is_bare = not cells.units.count() and cells.readings[","].count() == text.count()
    if mark == "," and is_bare and name_key(text.name) != "allowed":
        return _narrowed(cells.readings[","], text, ",")
    if mark == "." and text.str.contains(_GROUPED).all() and name_key(text.name) != "allowed":
        return _narrowed(cells.readings["."], text, ".")
    return text if plain is None else plain


def _narrowed(values: pl.Series, text: pl.Series, mark: str) -> pl.Series:
    """Whole numbers with thousands separators get the type that they have without them."""
    whole = not text.str.contains(f"[{mark}%eEiI]").any() and (values.abs() < 2**53).all()
    return (values.cast(pl.Int64) if whole else values).alias(text.name)

"""Give a label one text, whichever type or file it came in."""

import logging
import re
from collections.abc import Iterable, Sequence

import polars as pl

from regretless.tables.spelling import FLAGS, SMALL_NUMBER, label_text
from regretless.tables.table import Table
from regretless.tables.wording import shown

Label = str | int | float | bool

_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_MAY_CHANGE = r"^$|^ | $|  |[^ -~]|^-?\d+\.0+$|^-?0\.0000|\de-\d|^(?i:true|false|nan)$|00:00:00"
NOT_CALCULATED = "#UNCALCULATED!"
_FORMULA_ERROR = (
    rf"^({NOT_CALCULATED}|#####+|#N/A|#NV|#NAME\?|#NOM\?|#GETTING_DATA|#¡?(DIV/0|REF|VALUE|NUM|NULL"
    r"|SPILL|CALC|FIELD|BLOCKED|BUSY|CONNECT|UNKNOWN|ERROR|WERT|BEZUG|ZAHL|VALEUR|VALOR)!)$"
)
_MOST_COMPARED = 20_000
_FEW = 200  # up to here a Python loop beats the start-up cost of a Polars query


def label_number(label: object) -> float | None:
    """The value of a label that is a number, however it is spelt. With leading zeros it is none."""
    return float(text) if _NUMBER.fullmatch(text := label_text(label) or "") else None


def find_labels(labels: Iterable[object], known: Sequence[object]) -> list[int]:
    """Return the place of each label among the `known` ones, or -1.

    A value that has been through a numeric type has lost its spelling. So 1.5 finds "1.50", and
    "1.50" finds the float 1.5, unless two known labels have that value.

    >>> find_labels([1.5, "1.10", 2.5, "3.50"], ["1.1", "1.50", "2.50", "2.500", 3.5])
    [1, -1, -1, 4]
    """
    places = {label_text(label): place for place, label in enumerate(known)}
    values: dict[float | None, list[int]] = {}

    def find(label: object) -> int:
        if (text := label_text(label)) in places or (value := label_number(text)) is None:
            return places.get(text, -1)
        for place, other in enumerate(() if values else known):
            values.setdefault(label_number(other), []).append(place)
        place, *rivals = values.get(value, [-1])
        is_unspelt = text == label_text(value) or not isinstance(known[place], str)
        return place if is_unspelt and not rivals else -1

    return [*map(find, labels)] if len(known) else [-1 for _ in labels]


def whole_numbers(text: pl.Series) -> pl.Series | None:
    """Return text as Int64 if every cell is a whole number without a leading zero or plus."""
    if not re.fullmatch(r"-?\d+", str(text.first(ignore_nulls=True))):
        return None
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() > text.null_count():
        return None
    suspects = text.filter((text < "1") & (text != "0"))  # far quicker than a pattern on all
    return whole if suspects.str.contains("^-[1-9]").all() else None


def losslessly_typed(text: pl.Series) -> pl.Series:
    """Return text as Boolean, Int64 or Float64 if each cell remains the same label, or else as is.

    >>> [losslessly_typed(pl.Series(["1.1", x])).to_list() for x in ("3.0", "1.10")]
    [[1.1, 3.0], ['1.1', '1.10']]
    """
    first = str(text.first(ignore_nulls=True))
    if first.lower() in ("true", "false"):
        words = text.str.to_lowercase()
        return words == "true" if words.is_in(["true", "false"]).all() else text
    if not _NUMBER.fullmatch(first):
        return text
    if (whole := whole_numbers(text)) is not None:
        return whole
    values = text.cast(pl.Float64, strict=False)
    is_same = values.cast(pl.String).str.strip_suffix(".0") == text.str.replace(r"\.0+$", "")
    is_same |= text.str.contains(f"^{SMALL_NUMBER}$")
    return values if values.count() == text.count() and is_same.all() else text


def holds_single_values(column: pl.Series) -> bool:
    """Whether the column's cells can be labels or numbers, unlike lists and objects."""
    return not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary))


def as_labels(column: pl.Series) -> pl.Series:
    """Return `label_text` of every value."""
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column.cast(pl.String)
    text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    if column.dtype.is_decimal():  # its zeros come from the type's scale
        text = text.str.replace(r"(\.\d+?)0+$", "${1}")

    def spelt(cell: str | None) -> str | None:
        return label_text(float(cell) if cell and column.dtype.is_float() else cell)

    if len(text) <= _FEW:
        return pl.Series(text.name, map(spelt, text.to_list()), dtype=pl.String)
    distinct = text.unique()
    if len(distinct) > _FEW and not column.dtype.is_float():
        distinct = distinct.filter(distinct.str.contains(_MAY_CHANGE))
    changes = {old: new for old in distinct.to_list() if (new := spelt(old)) != old}
    return text.replace(changes) if changes else text


def read_labels(table: Table, name: str) -> pl.Series:
    """Return a column as labels, null where missing. Lists and formula errors are refused."""
    column = table.frame[name]
    if not holds_single_values(column):
        table.refuse(name, column.is_not_null(), "{} is not a label; give one value in each cell")
        return pl.Series(name, [None] * len(column), dtype=pl.String)
    refuse_formula_errors(table, name)
    return as_labels(column)


def say_yes_or_no(labels: Sequence[str]) -> bool:
    """Whether these distinct labels are both answers, and nothing else, however spelt.

    >>> say_yes_or_no(["Yes", "no", "0"]), say_yes_or_no(["T", "N", "F"])
    (True, False)
    """
    if len(labels) > _FEW:
        return False
    words = {label.casefold() for label in labels}
    are_codes = {"f", "n"} <= words or {"t", "y"} <= words
    return {FLAGS.get(word) for word in words} == {True, False} and not are_codes


def near_spellings(labels: Sequence[str]) -> tuple[int, int] | None:
    """The places of two labels, such as `Service` and `service.`, that are likely meant as one."""
    seen: dict[str, int] = {}
    for place, label in enumerate(labels):
        word = label.casefold().rstrip(".")
        # Short codes may well differ by case alone.
        if seen.setdefault(word, place) != place and len(word) > 2:
            return seen[word], place
    return None


def note_near_spellings(column: pl.Series) -> None:
    """Warn of such a pair in a state, where both may be meant and so are kept apart."""
    labels = column.drop_nulls().unique(maintain_order=True).head(_MOST_COMPARED).to_list()
    if not say_yes_or_no(labels) and (pair := near_spellings(labels)):
        logging.getLogger("regretless").warning(
            "column %r has both %s and %s, which count as different labels; spell them alike if "
            "they mean the same",
            *(column.name, *(shown(labels[place]) for place in pair)),
        )


def refuse_formula_errors(table: Table, name: str) -> None:
    """Refuse `#DIV/0!` and its like, which as a label or a gap would hide that a value is lost."""
    column = table.frame[name]
    if column.dtype == pl.String and column.str.starts_with("#").any():
        remedy = "correct the cell or recalculate the sheet, and save it again"
        faulty = column.str.contains(_FORMULA_ERROR)
        table.refuse(name, faulty, f"{{}} is a spreadsheet's error; {remedy}")

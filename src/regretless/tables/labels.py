"""Give a label one text, whichever type or file it came in."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from regretless.tables.table import Table
from regretless.tables.wording import shown

Label = str | int | float | bool

FLAGS = {
    **dict.fromkeys(("true", "yes", "t", "y", "1", "1.0"), True),
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "f", "n", "0", "0.0"), False),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar"), False),  # Excel's, in translation
}

# Leading zeros make an id, not a number.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?")
_MAY_CHANGE = r"^$|^ | $|  |[^ -~]|^[+\-.\d][\d.eE+\-]*$|^(?i:true|false|nan)$|00:00:00"
NOT_CALCULATED = "#UNCALCULATED!"
_FORMULA_ERROR = (
    rf"^({NOT_CALCULATED}|#####+|#N/A|#NV|#NAME\?|#NOM\?|#GETTING_DATA|#¡?(DIV/0|REF|VALUE|NUM|NULL"
    r"|SPILL|CALC|FIELD|BLOCKED|BUSY|CONNECT|UNKNOWN|ERROR|WERT|BEZUG|ZAHL|VALEUR|VALOR)!)$"
)
_MOST_COMPARED = 20_000
_FEW = 200  # up to here a Python loop beats the start-up cost of a Polars query


def label_text(value: object) -> str | None:
    """The text of one label, or None if it is missing.

    >>> [label_text(value) for value in (3, 3.0, " 3", "003", True, "TRUE", "")]
    ['3', '3', '3', '003', 'true', 'true', None]
    """
    # NFKC joins what looks alike: composed accents, no-break spaces, full-width letters.
    text = "" if value is None else unicodedata.normalize("NFKC", str(value))
    text = " ".join(text.replace("\0", "").split())
    if text in ("", "nan", "NaN"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower()
    if _NUMBER.fullmatch(text):
        if text.lstrip("+-").isdigit():
            return "0" if text == "-0" else text.lstrip("+")
        number = float(text)
        if math.isfinite(number):
            return str(int(number)) if number.is_integer() else repr(number)
    midnight = _MIDNIGHT.fullmatch(text)
    return midnight[1] if midnight else text


def holds_single_values(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary))


def as_labels(column: pl.Series) -> pl.Series:
    """`label_text` of every value."""
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column.cast(pl.String)
    text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    if len(text) <= _FEW:
        return pl.Series(text.name, map(label_text, text.to_list()), dtype=pl.String)
    distinct = text.unique()
    if len(distinct) > _FEW:
        distinct = distinct.filter(distinct.str.contains(_MAY_CHANGE))
    changes = {old: new for old in distinct.to_list() if (new := label_text(old)) != old}
    return text.replace(changes) if changes else text


def read_labels(table: Table, name: str) -> pl.Series:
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
    """In a state they may be meant, as in codes, and merely split the evidence if they are not."""
    labels = column.drop_nulls().unique(maintain_order=True).head(_MOST_COMPARED).to_list()
    if not say_yes_or_no(labels) and (pair := near_spellings(labels)):
        logging.getLogger("regretless").warning(
            "column %r has both %s and %s, which count as different labels; spell them alike if "
            "they mean the same",
            *(column.name, *(shown(labels[place]) for place in pair)),
        )


def refuse_formula_errors(table: Table, name: str) -> None:
    """Taken for a label or a gap, one would hide that the value is lost."""
    column = table.frame[name]
    if column.dtype == pl.String and column.str.starts_with("#").any():
        remedy = "correct the cell or recalculate the sheet, and save it again"
        faulty = column.str.contains(_FORMULA_ERROR)
        table.refuse(name, faulty, f"{{}} is a spreadsheet's error; {remedy}")

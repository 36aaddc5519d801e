"""Pieces of SQL that mean the same in SQLite, DuckDB and PostgreSQL. Users' text is always quoted.

Columns are cast, as a table that was imported from text may hold numbers as text, and a column of
labels may have any type.
"""

import re
from collections.abc import Sequence

from regretless.tables.labels import FLAGS, Label, label_text, say_yes_or_no

_COMMON_FLAGS = ("true", "yes", "t", "y", "1", "false", "no", "f", "n", "0")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Label) -> str:
    """A label as a constant.

    >>> print(literal("it's"), literal(-2.5), literal(True))
    'it''s' CAST(-2.5 AS DOUBLE PRECISION) TRUE
    """
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, float):  # 0.1 alone is a decimal in DuckDB and PostgreSQL
        return f"CAST({value!r} AS DOUBLE PRECISION)"
    return str(value).upper()


def below(column: str, threshold: float | None, missing: bool) -> str:
    """Whether a number is below the threshold, if there is one, or with `missing` is NULL or NaN.

    In DuckDB and PostgreSQL, NaN equals itself and is above every number. SQLite keeps it as NULL.
    """
    name = identifier(column)
    number = f"CAST({name} AS DOUBLE PRECISION)"
    tests = [] if threshold is None else [f"{number} < {threshold!r}"]
    return " OR ".join(tests + [f"{name} IS NULL", f"{number} = 'NaN'"] * missing)


def among(
    column: str, labels: Sequence[str], missing: bool, levels: Sequence[str], written: Sequence[str]
) -> str:
    """Whether a label is one of these, or with `missing` is empty.

    `levels` are all the labels that the column had, and `written` are other spellings of these.
    """
    text, spellings = f"TRIM(CAST({identifier(column)} AS TEXT))", [*labels, *written]
    if say_yes_or_no(levels):  # SQLite keeps true as 1
        answers = {FLAGS[label.casefold()] for label in labels}
        spellings += [word for word in _COMMON_FLAGS if FLAGS[word] in answers]
    spellings += [f"{label}.0" for label in spellings if re.fullmatch(r"0|-?[1-9][0-9]*", label)]
    if missing:
        text, spellings = f"COALESCE({text}, '')", [*spellings, ""]
    # As in the policy, case counts only if it tells labels apart. SQLite can fold only ASCII.
    folds = len({level.casefold() for level in levels}) == len(levels)
    lists = {
        f"LOWER({text})": [label.lower() for label in spellings if folds and label.isascii()],
        text: [label for label in spellings if not (folds and label.isascii())],
    }
    return " OR ".join(
        f"{cell} IN ({', '.join(map(literal, dict.fromkeys(own)))})"
        for cell, own in lists.items()
        if own
    )


def offers(column: str, action: Label) -> str:
    """Whether text such as `a|b` lists the action. LIKE would ignore case in SQLite."""
    text = f"'|' || CAST({identifier(column)} AS TEXT) || '|'"
    text = f"REPLACE(REPLACE({text}, '| ', '|'), ' |', '|')"
    word = action.strip() if isinstance(action, str) else label_text(action)
    return f"REPLACE({text}, {literal(f'|{word}|')}, '') <> {text}"

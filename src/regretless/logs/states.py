"""Read the columns that describe a state."""

from collections.abc import Sequence

import polars as pl

from regretless.core.errors import InputError
from regretless.tables.frames import as_frame, unwrapped
from regretless.tables.labels import read_labels
from regretless.tables.numbers import read_numbers
from regretless.tables.table import Table

NEEDED = "The state needs it"


def read_states(table: object, numbers: Sequence[str], labels: Sequence[str]) -> pl.DataFrame:
    """Return these columns of any frame as `Log.states` has them, under the names given.

    Numbers are Float64 and labels String, with null where a value is missing or NaN.

    >>> read_states({"Age": ["31", "n/a"], "Shop": [7.0, 12.0]}, ["age"], ["shop"]).rows()
    [(31.0, '7'), (None, '12')]
    """
    return state_frame(Table(unwrapped(as_frame(table))), numbers, labels)


def state_frame(
    table: Table, numbers: Sequence[str], labels: Sequence[str], decimal: str | None = None
) -> pl.DataFrame:
    """As `read_states`, for a table whose errors can name the line."""
    if len({*numbers, *labels}) < len(numbers) + len(labels):
        raise InputError("a state column is named twice; give each once, as a number or a label")
    present = set(table.frame.columns)
    columns = []
    for place, name in enumerate((*numbers, *labels)):
        found = name if name in present else table.find(name, NEEDED)
        if place < len(numbers):
            column = read_numbers(table, found, decimal, "correct it, or leave the cell empty")
        else:
            column = read_labels(table, found)
        columns.append(column if found == name else column.alias(name))
    return pl.DataFrame(columns or None, height=table.frame.height)


def with_states(
    table: Table, numbers: Sequence[str], labels: Sequence[str], decimal: str | None
) -> pl.DataFrame:
    """Return the table's frame, once these columns have proved to be there and readable."""
    found = [table.find(name, NEEDED) for name in numbers]
    states = state_frame(table, found, labels, decimal)
    return with_numbers(table, [states[name] for name in found])


def with_numbers(table: Table, numbers: list[pl.Series]) -> pl.DataFrame:
    """Return the frame with numbers in place of their text, so that it needs no options."""
    return table.with_columns([c for c in numbers if table.frame[c.name].dtype == pl.String]).frame

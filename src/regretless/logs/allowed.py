"""Read which actions each row could have taken."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.frames import as_frame
from regretless.tables.labels import Label, as_labels, find_labels, label_text, read_labels
from regretless.tables.limits import MOST_ALLOWED_CELLS
from regretless.tables.table import Table
from regretless.tables.wording import listed


def read_allowed(table: object, column: str, action_labels: Sequence[Label]) -> np.ndarray:
    """Return a Boolean array, rows × actions, from a column of lists or of text like `a|b`.

    Actions that are not among `action_labels` are ignored, but each row must allow one that is.

    >>> read_allowed({"can": ["run|service", "run"]}, "can", ["run", "service"]).tolist()
    [[True, True], [True, False]]
    """
    rows = Table(as_frame(table))
    return allowed_actions(rows, rows.find(column, "It lists the allowed actions"), action_labels)


def allowed_actions(table: Table, name: str, action_labels: Sequence[Label]) -> np.ndarray:
    """As `read_allowed`, for a table whose errors can name the line."""
    column = table.frame[name]
    if len(column) * len(action_labels) > MOST_ALLOWED_CELLS:
        raise InputError(
            f"{table.source}, column {name!r}: {len(column):,} rows × {len(action_labels):,} "
            f"actions is over the limit of {MOST_ALLOWED_CELLS:,}; use fewer of either"
        )
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        allowed = _from_lists(column.cast(pl.List(column.dtype.inner)), action_labels)
    else:
        allowed = _from_text(read_labels(table, name).fill_null(""), action_labels)
    table.refuse(
        name,
        np.logical_not(allowed.any(axis=1)),
        f"{{}} allows none of the actions {listed(action_labels)}; "
        "list those that could be taken, with | between them",
    )
    return allowed


def _from_lists(lists: pl.Series, known: Sequence[Label]) -> np.ndarray:
    allowed = np.zeros((len(lists), len(known)), bool)
    lengths = lists.list.len().fill_null(0).to_numpy()
    if lengths.any():
        items = as_labels(lists.filter(lengths > 0).explode())
        distinct = items.unique()
        actions = items.replace_strict(distinct, find_labels(distinct, known)).to_numpy()
        rows = np.repeat(np.arange(len(lists)), lengths)
        allowed[rows[actions >= 0], actions[actions >= 0]] = True
    return allowed


def _from_text(text: pl.Series, known: Sequence[Label]) -> np.ndarray:
    distinct, known = text.unique(), tuple(known)
    items = [offered_items(cell, known) for cell in distinct]
    offers = _from_lists(pl.Series(items, dtype=pl.List(pl.String)), known)
    return offers[text.cast(pl.Enum(distinct)).to_physical().to_numpy()]


@lru_cache(maxsize=8)
def _texts(known: tuple[Label, ...]) -> set[str | None]:
    return set(map(label_text, known))


def offered_items(cell: str, known: tuple[Label, ...]) -> list[str]:
    """Split at bars; failing that, read a printed list, or one with commas or semicolons."""
    if cell in _texts(known):
        return [cell]
    if "|" in cell:
        return cell.split("|")
    items = re.findall(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,;]+))""", cell.strip("[](){}"))
    return ["".join(item) for item in items]

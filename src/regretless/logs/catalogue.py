"""Read a catalogue of items, and which of them each row of a log showed, and in which slot."""

from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.choices.items import Items, ItemTable
from regretless.logs.choices.offers import places, read_offers
from regretless.logs.options import LogOptions
from regretless.logs.roles import read_actions
from regretless.logs.state_columns import read_state_column
from regretless.logs.states import state_frame
from regretless.tables.labels import Label, holds_single_values, read_labels, whole_numbers
from regretless.tables.names import is_unnamed, matching
from regretless.tables.notation import Notation
from regretless.tables.sources import load
from regretless.tables.table import Table
from regretless.tables.wording import option, shown

MOST_ITEMS = 1_000_000
MOST_SLOTS = 100

_ID_NAMES = ("action", "id", "item", "item_id")


def read_items(table: Table, roles: dict[str, str], options: LogOptions) -> Items:
    """Without `items`, the catalogue is the items that the log shows, with no features."""
    if "action" not in roles:
        table.find("action", f"Name the column of items with {option('action')}")
    name = roles["action"]
    cells = read_labels(table, name)
    table.refuse(name, cells.is_null(), "the item is missing; leave out a slot that stayed empty")
    if options.items is None:
        ids = _typed(cells.unique(), table.source).sort()
        catalogue = ItemTable(ids, pl.DataFrame(height=len(ids)))
    else:
        catalogue = catalogue_of(*item_table(options.items, name, options), options.decimal)
    catalogue = replace(catalogue, ids=catalogue.ids.alias(name))
    items = places(cells, catalogue.ids)
    problem = f"the item {{}} has no row in {option('items')}; add one, be its features empty"
    table.refuse(name, items < 0, problem)
    offers = None
    if "allowed" in roles:
        offers = read_offers(table, roles["allowed"], catalogue.ids)
        lacking = ~offers.has(items)
        taken = shown(cells[int(lacking.argmax())])
        table.refuse(roles["allowed"], lacking, f"{{}} lacks the item shown, {taken}; add it")
    return Items(catalogue, items, offers, *_read_slots(table, roles, items))


def item_table(
    source: object, key: str, notation: Notation, labels: tuple[str, ...] = ()
) -> tuple[Table, str]:
    """Return the table, and its column of ids: that named `key`, or else one of the usual names."""
    names = (key, *_ID_NAMES)
    table = load(source, Notation(decimal=notation.decimal), wanted=(), labels=names + labels)
    if table.source == "the table":
        table = replace(table, source="the table of items")
    known = (name for name in names if matching(name, table.frame.columns))
    return table, table.find(next(known, key), "It holds each item's id, as the log spells it")


def item_ids(table: Table, name: str) -> pl.Series:
    """Return a column that has a different id in each row."""
    ids = read_labels(table, name)
    if not len(ids):
        raise InputError(f"{table.source} has no rows; give one for each item")
    table.refuse(name, ids.is_null(), "the item's id is missing; give it one, or drop the row")
    table.refuse(name, ~ids.is_first_distinct(), "{} has an earlier row; give each item one row")
    return _typed(ids, table.source)


def catalogue_of(table: Table, key: str, decimal: str | None) -> ItemTable:
    """Every column but the ids and an unnamed index is a feature."""
    ids, columns = item_ids(table, key), []
    table = with_plain_cells(table)
    for column in table.frame.drop(key):
        if column.count() and not is_unnamed(column.name):
            columns.append(read_state_column(table, column.name, False, decimal))
    return ItemTable(ids, pl.DataFrame(columns or None, height=len(ids)))


def catalogue_like(
    source: object, key: str, numbers: tuple[str, ...], labels: tuple[str, ...]
) -> ItemTable:
    """Read a later table of items, with the features that an earlier one had."""
    table, name = item_table(source, key, Notation(), labels)
    return ItemTable(item_ids(table, name), state_frame(with_plain_cells(table), numbers, labels))


def with_plain_cells(table: Table) -> Table:
    """Dates become days, a list of numbers a column for each, and a list of tags one text."""
    columns: list[pl.Series] = []
    for column in table.frame:
        if column.dtype in (pl.Date, pl.Datetime):
            columns.append(column.dt.epoch("s") / 86_400)
        elif holds_single_values(column):
            columns.append(column)
        elif isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
            lists = column.cast(pl.List(column.dtype.inner))
            if column.dtype.inner.is_float():
                parts = range(int(lists.list.len().max() or 0))  # type: ignore[arg-type]
                cells = (lists.list.get(k, null_on_oob=True) for k in parts)
                columns += [part.alias(f"{column.name}.{k}") for k, part in enumerate(cells)]
            else:
                columns.append(lists.cast(pl.List(pl.String)).list.join(" "))
        else:
            problem = "{} is not a feature; give a number, a label, text, or a list of one of them"
            table.refuse(column.name, column.is_not_null(), problem)
    return replace(table, frame=pl.DataFrame(columns))


def _typed(ids: pl.Series, source: str) -> pl.Series:
    if len(ids) > MOST_ITEMS:
        raise InputError(
            f"{source} has {len(ids):,} items, and the limit is {MOST_ITEMS:,}; leave out those "
            "that are never shown"
        )
    whole = whole_numbers(ids)
    return ids if whole is None else whole


def _read_slots(
    table: Table, roles: dict[str, str], items: np.ndarray
) -> tuple[tuple[Label, ...], np.ndarray]:
    if "slot" not in roles:
        return (), np.zeros(len(items), np.int32)
    name = roles["slot"]
    cells = read_labels(table, name)
    table.refuse(name, cells.is_null(), "the slot is missing; give the item's place in its list")
    if (count := cells.n_unique()) > MOST_SLOTS:
        raise InputError(
            f"{table.source}, column {name!r} has {count:,} different slots, and the limit is "
            f"{MOST_SLOTS}; keep the first of each list"
        )
    labels, slots = read_actions(table, name)
    if "cluster" in roles:
        requests = read_labels(table, roles["cluster"]).alias("request")
        for column, codes, noun in ((name, slots, "slot"), (roles["action"], items, "item")):
            pairs = pl.DataFrame([requests, pl.Series("code", codes)]).to_struct()
            table.refuse(
                column,
                ~pairs.is_first_distinct(),
                f"the {noun} {{}} comes twice in one list; drop the repeated row, or if these are "
                f"two lists, give each its own {roles['cluster']!r}",
            )
    return labels, slots

"""Read which of many items each row was offered, without an array of rows × items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from regretless.logs.allowed import offered_items
from regretless.tables.labels import as_labels, find_labels, read_labels
from regretless.tables.table import Table


@dataclass(frozen=True, eq=False)
class Offers:
    """Row i was offered the items in row `codes[i]` of `sets`. Rows may share an offer."""

    codes: np.ndarray
    sets: sparse.csr_array  # bool, offers × items, with sorted indices

    @classmethod
    def of(cls, owners: np.ndarray, items: np.ndarray, codes: np.ndarray, count: int) -> Self:
        """From the offer and the item of each entry. Items below 0 are unknown, and left out."""
        known = items >= 0
        entries = np.ones(known.sum(), bool), (owners[known], items[known])
        return cls(codes, sparse.csr_array(entries, shape=(codes.max(initial=-1) + 1, count)))

    @classmethod
    def single(cls, items: list[int], count: int) -> Self:
        """The offer of one row."""
        known = np.array(sorted({item for item in items if item >= 0}), np.int32)
        entries = np.ones(len(known), bool), known, np.array([0, len(known)], np.int32)
        return cls(np.zeros(1, int), sparse.csr_array(entries, shape=(1, count)))

    def of_row(self, row: int) -> np.ndarray:
        code, ends = self.codes[row], self.sets.indptr
        return self.sets.indices[ends[code] : ends[code + 1]]

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def has(self, items: np.ndarray) -> np.ndarray:
        """Whether each row's offer has that row's item."""
        return self.sets[self.codes, items] if len(items) else np.zeros(0, bool)

    def counts(self, groups: np.ndarray, count: int) -> np.ndarray:
        """Rows × groups: how many items of each group are on offer."""
        if len(self.codes) == 1:
            return np.bincount(groups[self.of_row(0)], minlength=count)[None]
        used, codes = np.unique(self.codes, return_inverse=True)
        sets = self.sets[used]
        entries = np.ones(sets.nnz, np.int32), groups[sets.indices], sets.indptr
        return sparse.csr_array(entries, shape=(len(used), count)).toarray()[codes]


def read_offers(table: Table, name: str, ids: pl.Series) -> Offers:
    """From a column of lists, or of text like `a|b`. Each offer must have one of the `ids`."""
    column = table.frame[name]
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        lists, codes = column.cast(pl.List(column.dtype.inner)), np.arange(len(column))
    else:
        text = read_labels(table, name).fill_null("")
        distinct = text.unique()
        codes = text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
        lists = distinct.str.split("|")
        others = np.flatnonzero(~distinct.str.contains("|", literal=True).to_numpy())
        if len(others := others[places(distinct.gather(others), ids) < 0]):
            cells = lists.to_list()
            for place in others.tolist():
                cells[place] = offered_items(distinct[place], ())
            lists = pl.Series(cells, dtype=pl.List(pl.String))
    lengths = lists.list.len().fill_null(0).to_numpy()
    items = places(lists.filter(lengths > 0).explode(), ids) if lengths.any() else lengths[:0]
    offers = Offers.of(np.repeat(np.arange(len(lists)), lengths), items, codes, len(ids))
    table.refuse(
        name,
        np.diff(offers.sets.indptr)[codes] == 0,
        "{} offers none of the items; list those that could be shown, with | between them",
    )
    return offers


def places(cells: pl.Series, ids: pl.Series) -> np.ndarray:
    """Each cell's place among the distinct `ids`, or −1, by the rules of `find_labels`."""
    is_alike = cells.dtype.is_integer() and ids.dtype.is_integer()
    cells, known = (c.cast(pl.Int128) if is_alike else as_labels(c) for c in (cells, ids))
    order = pl.int_range(len(known), dtype=pl.Int32, eager=True)
    found = cells.replace_strict(known, order, default=-1).fill_null(-1)
    strangers = cells.filter(found < 0).drop_nulls().unique()
    if not is_alike and strangers.str.contains(r"^-?\d*\.\d").any():  # 1.5 may have been "1.50"
        respelt = find_labels(strangers, ids.to_list())
        found = cells.replace_strict(strangers, respelt, default=found, return_dtype=pl.Int32)
    return found.to_numpy()

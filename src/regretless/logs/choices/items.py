"""A catalogue of items, and which of them each row of a log showed, and in which slot."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from regretless.logs.choices.offers import Offers
from regretless.tables.labels import Label


@dataclass(frozen=True, eq=False)
class ItemTable:
    """A row for each item."""

    ids: pl.Series  # distinct whole numbers or text, named as the log's action column
    features: pl.DataFrame  # numbers as Float64, and labels and text as String

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class Items:
    """Each row's item, and what it was chosen from."""

    catalogue: ItemTable
    shown: np.ndarray  # int32 places in the catalogue
    offers: Offers | None  # None if every row could have had any item
    slot_labels: tuple[Label, ...]  # sorted; empty unless the rows are the slots of lists
    slots: np.ndarray  # int32 places in `slot_labels`, or zeros

    def take(self, rows: np.ndarray) -> Self:
        offers = self.offers and self.offers.take(rows)
        return replace(self, shown=self.shown[rows], offers=offers, slots=self.slots[rows])

    def labelled(self) -> tuple[list[Label], np.ndarray]:
        """The ids of the items that were shown, and each row's place among them."""
        distinct, among = np.unique(self.shown, return_inverse=True)
        return self.catalogue.ids.gather(distinct).to_list(), among

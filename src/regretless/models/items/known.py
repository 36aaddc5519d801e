"""What is kept of a log's items, by which any catalogue can be scored."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from regretless.core.schema import Array, Labels, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.landmarks import squared_distances
from regretless.logs import Label
from regretless.logs.choices import ItemTable
from regretless.logs.choices.offers import places
from regretless.models.items.features import ItemFeatures
from regretless.models.items.reward import ItemWeights
from regretless.tables.spelling import label_text


@stored("models.KnownItems")
@dataclass(frozen=True, eq=False)
class KnownItems(Stored):
    """The items that a log showed, and their groups. Any other joins the nearest group."""

    _SCHEMA: ClassVar[Schema] = {
        "features": ItemFeatures,
        "ids": Labels("items", of_column=True),
        "groups": Array(np.int32, "items", least=0),
        "flagged": Array(np.int64, None, below="items"),
        "centres": Array(np.float32, None, None, empty=True),
    }

    features: ItemFeatures
    ids: tuple[Label, ...]
    groups: np.ndarray
    flagged: np.ndarray  # the items that have an axis of their own
    centres: np.ndarray  # the mean vectors of the first groups, which are those open to others

    @cached_property
    def count(self) -> int:
        """Of the groups."""
        return int(self.groups.max()) + 1

    @property
    def axis_groups(self) -> np.ndarray:
        """For each axis of ψ, the group whose ridge it shares."""
        own = self.features.groups + 1
        return np.concatenate([[0], own, np.full(len(self.flagged), own.max(initial=0) + 1)])

    def describe(self, catalogue: ItemTable) -> "DescribedItems":
        known = places(catalogue.ids, pl.Series(self.ids))
        return self._described(*self.features(catalogue.features), known)

    def describe_cells(
        self, ids: list[str], numbers: list[list[float]], labels: list[list[str | None]]
    ) -> "DescribedItems":
        """As `describe`, without Polars; see `ItemFeatures.of_cells`."""
        known = np.array([self._places.get(id, -1) for id in ids])
        return self._described(*self.features.of_cells(numbers, labels), known)

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {label_text(id): place for place, id in enumerate(self.ids)}

    def _described(
        self, vectors: np.ndarray, words: sparse.csr_array, known: np.ndarray
    ) -> "DescribedItems":
        groups, new = self.groups[known], np.flatnonzero(known < 0)
        groups[new] = nearest(vectors[new], self.centres)
        parts = np.ones((len(known), 1)), vectors, known[:, None] == self.flagged
        return DescribedItems(np.hstack(parts, dtype=np.float32), words, known, groups)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(len(self.ids) and 0 < len(self.centres) <= self.count, "the groups")
        expect(self.centres.shape[1] == len(self.features.groups), "the groups' centres")


def nearest(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The place of each vector's nearest centre."""
    return squared_distances(vectors, centres).argmin(axis=1)


@dataclass(frozen=True, eq=False)
class DescribedItems:
    """A catalogue as the model sees it."""

    vectors: np.ndarray  # ψ
    words: sparse.csr_array
    known: np.ndarray  # each item's place among the known ones, or −1
    groups: np.ndarray

    def biases(self, weights: ItemWeights) -> np.ndarray:
        """The effects of each item's words, and its own if it is known."""
        own = np.append(weights.own, 0)[self.known]
        return (self.words @ weights.words + own).astype(np.float32)

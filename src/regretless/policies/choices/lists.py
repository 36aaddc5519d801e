"""Fill a list's slots with the best items, and explore so that each slot's probabilities are known.

With the probability k ε, for k slots, one slot is drawn, and one item from the pool: the items on
offer whose group the log has tried in such a state. The item takes that slot. If it was in the list
already, the two swap places. So each slot has each item of the pool with a probability of at least
ε / (the pool's size), and the items stay distinct. A single item is a list of one slot.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from regretless.logs.choices import Offers
from regretless.models.items.search import ScoredItems


class SlotChances(NamedTuple):
    """A slot's probabilities in each row: those of a few items, on top of an even spread."""

    items: np.ndarray  # rows × a few; an unused place has item 0 and the chance 0
    chances: np.ndarray
    spread: np.ndarray  # rows × groups: the mass that a group's items on offer share evenly

    def of_groups(self, groups: np.ndarray) -> np.ndarray:
        """Rows × groups, given each item's group."""
        out = self.spread.copy()
        for items, chances in zip(self.items.T, self.chances.T, strict=True):
            out[np.arange(len(out)), groups[items]] += chances
        return out

    def mean(self, amounts: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each row's expectation of an amount that each item has, given each item's group."""
        count = self.spread.shape[1]
        usual = np.bincount(groups, amounts, count) / np.bincount(groups, minlength=count).clip(1)
        return (self.chances * amounts[self.items]).sum(axis=1) + self.spread @ usual


@dataclass(frozen=True, eq=False)
class Lists:
    """The lists of some rows, before any exploration."""

    catalogue: ScoredItems
    offers: Offers | None
    best: np.ndarray  # rows × slots; −1 after the end of a list whose offer is short
    pool: np.ndarray  # rows × groups: how many items of each are in the pool
    exploration: float

    @classmethod
    def of(
        cls,
        catalogue: ScoredItems,
        queries: np.ndarray,
        tried: np.ndarray,
        offers: Offers | None,
        ranks: np.ndarray,
        exploration: float,
    ) -> Self:
        """Slot j gets the item whose rank, from 0, is `ranks[j]`. `tried` is rows × groups."""
        best = catalogue.best(queries, tried, offers, len(ranks))
        if (np.diff(ranks) < 0).any():
            lengths = (best >= 0).sum(axis=1)
            for length in np.unique(lengths):
                rows = lengths == length
                best[rows, :length] = best[rows][:, ranks[:length].argsort().argsort()]
        return cls(
            catalogue, offers, best, catalogue.on_offer(offers, len(best)) * tried, exploration
        )

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.best >= 0).sum(axis=1)

    @cached_property
    def _rates(self) -> np.ndarray:
        """The probability that a given slot is the one to explore."""
        return np.minimum(self.exploration, 1 / self.lengths)

    @cached_property
    def _drawn(self) -> np.ndarray:
        """The probability that a given slot explores, and draws a given item of the pool."""
        return self._rates / self.pool.sum(axis=1)

    def chances(self, slots: np.ndarray) -> SlotChances:
        """Of one slot for each row. A slot beyond a list's end counts as its last."""
        rows, items = np.arange(len(slots)), self.best.clip(0)
        slots, is_listed = np.minimum(slots, self.lengths - 1), self.best >= 0
        is_pooled = (self.pool[rows[:, None], self.catalogue.groups[items]] > 0) & is_listed
        # Another slot may draw this slot's item, and so send its own here.
        chances = is_listed * (is_pooled[rows, slots] * self._drawn)[:, None]
        chances[rows, slots] = 0
        chances[rows, slots] = (1 - self._rates - chances.sum(axis=1)).clip(0)
        return SlotChances(items, chances, self.pool * self._drawn[:, None])

    def draw(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows × slots of items, and of their probabilities, from a uniform draw for each row."""
        items = self.best.copy()
        for row in np.flatnonzero(uniforms < self._rates * self.lengths).tolist():
            slot, left = divmod(uniforms[row] / self._rates[row], 1)
            slot, item = min(int(slot), self.lengths[row] - 1), self._from_pool(row, left)
            items[row, items[row] == item] = items[row, slot]
            items[row, slot] = item
        return items, self.probabilities(items)

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        """That of each of these items, rows × slots, in its slot. They must be on offer."""
        rows, probabilities = np.arange(len(items)), np.empty(items.shape)
        for slot, drawn in enumerate(items.T):
            listed = self.chances(np.full(len(items), slot))
            is_pooled = self.pool[rows, self.catalogue.groups[drawn]] > 0
            extra = (listed.chances * (listed.items == drawn[:, None])).sum(axis=1)
            probabilities[:, slot] = (is_pooled * self._drawn + extra).clip(max=1)
        return probabilities

    def _from_pool(self, row: int, uniform: float) -> int:
        ends = self.pool[row].cumsum()
        place = min(int(uniform * ends[-1]), ends[-1] - 1)
        group = int(ends.searchsorted(place, side="right"))
        members = self.catalogue.members[group]
        if self.offers is not None:
            offered = self.offers.of_row(row)
            members = offered[self.catalogue.groups[offered] == group]
        return int(members[place - ends[group]])


@dataclass(frozen=True, eq=False)
class MixedLists:
    """Each row follows one of two rankings of its offer: the first with the chance `share`."""

    first: Lists
    second: Lists
    share: float

    @property
    def offers(self) -> Offers | None:
        return self.first.offers

    @property
    def pool(self) -> np.ndarray:
        return self.first.pool

    @property
    def lengths(self) -> np.ndarray:
        return self.first.lengths

    def chances(self, slots: np.ndarray) -> SlotChances:
        first, second = self.first.chances(slots), self.second.chances(slots)
        chances = np.hstack([self.share * first.chances, (1 - self.share) * second.chances])
        return SlotChances(np.hstack([first.items, second.items]), chances, first.spread)

    def draw(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_first = uniforms < self.share
        left = np.where(is_first, uniforms / self.share, (1 - uniforms) / (1 - self.share))
        items = np.where(is_first[:, None], self.first.draw(left)[0], self.second.draw(left)[0])
        return items, self.probabilities(items)

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        first, second = self.first.probabilities(items), self.second.probabilities(items)
        return second + self.share * (first - second)


def mixed_lists(
    catalogues: Sequence[ScoredItems],
    shares: np.ndarray,
    queries: np.ndarray,
    tried: np.ndarray,
    offers: Offers | None,
    ranks: np.ndarray,
    exploration: float,
) -> Lists | MixedLists:
    """As `Lists.of`, for one ranking of the catalogue, or for two with these `shares`."""
    first, *more = (Lists.of(own, queries, tried, offers, ranks, exploration) for own in catalogues)
    return MixedLists(first, more[0], float(shares[0])) if more else first


def tried_groups(logged: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Rows × groups: those that the log takes often enough there, or else its likeliest."""
    return (logged >= np.minimum(floors, logged.max(axis=1, keepdims=True))) & (logged > 0)

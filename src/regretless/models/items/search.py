"""Find each row's best items, without an array of rows × items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from regretless.compiled.kernel import kernel
from regretless.features.table.landmarks import squared_distances
from regretless.logs.choices import Offers
from regretless.parallel.threads import spread

PROBES = 64
_SEARCHED_WHOLE = 1_000  # items
_SHORTLIST, _PER_GROUP = 600, 8
_UNTRIED = 1e9  # taken off a score


@dataclass(frozen=True, eq=False)
class ScoredItems:
    """Item i scores query · vectors[i] + biases[i], and belongs to one of `count` groups.

    In a large catalogue, a row with no offer of its own searches a shortlist: the best items for
    the nearest of some typical queries, the `probes`, overall and in each group.

    The best items are those with the highest score less their `charges`. If it `saturates`, a score
    is a log odds, and is first turned into a probability.
    """

    vectors: np.ndarray  # float32, items × axes
    biases: np.ndarray  # float32
    groups: np.ndarray  # int32
    count: int
    probes: np.ndarray
    charges: np.ndarray | None = None
    saturates: bool = False

    def charged(self, charges: np.ndarray, saturates: bool) -> Self:
        """Charges that are all 0 leave the order to the scores."""
        return replace(self, charges=charges, saturates=saturates) if charges.any() else self

    def __len__(self) -> int:
        return len(self.biases)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The items of each group."""
        order = np.argsort(self.groups, kind="stable")
        return np.split(order, self.groups[order].searchsorted(np.arange(1, self.count)))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.groups, minlength=self.count)

    def on_offer(self, offers: Offers | None, rows: int) -> np.ndarray:
        """Rows × groups: how many items of each the row may get."""
        if offers is None:
            return np.repeat(self.sizes[None], rows, axis=0)
        return offers.counts(self.groups, self.count)

    def scores(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Of one item for each row."""
        return np.einsum("iq,iq->i", queries, self.vectors[items]) + self.biases[items]

    def best(
        self, queries: np.ndarray, tried: np.ndarray, offers: Offers | None, k: int
    ) -> np.ndarray:
        """Rows × k: the best items, then −1. Those of groups that are not `tried` come last."""
        if offers is not None:
            codes, sets = offers.codes, offers.sets
        elif len(self) <= _SEARCHED_WHOLE or k > _SHORTLIST:
            codes, sets = np.zeros(len(queries), int), self._everything
        else:
            codes = squared_distances(queries[:, 1:], self.probes[:, 1:]).argmin(axis=1)
            sets = self._shortlists
        shapes = (queries.shape[1], *tried.shape, sets.shape[1])
        if shapes != (self.vectors.shape[1], len(codes), self.count, len(self)):
            raise ValueError("the queries and offers do not fit these items")
        out = np.full((len(queries), k), -1, np.int32)
        rows = queries, tried, codes.astype(np.int64), sets.indptr, sets.indices
        parts = *rows, self.vectors, self.biases, self.groups, self._charges, self.saturates
        cost = sets.nnz / max(sets.shape[0], 1) * (2 + queries.shape[1] / 8)
        spread(lambda first, last: _search(*parts, first, last, out), len(out), cost=cost)
        return out

    @cached_property
    def _charges(self) -> np.ndarray:
        return np.zeros(len(self)) if self.charges is None else self.charges.astype(float)

    @cached_property
    def _everything(self) -> sparse.csr_array:
        return sparse.csr_array(np.ones((1, len(self)), bool))

    @cached_property
    def _shortlists(self) -> sparse.csr_array:
        lists = []
        for probe in self.probes:
            scores = self.vectors @ probe + self.biases
            scores = (expit(scores) if self.saturates else scores) - self._charges
            parts = (own[_largest(scores[own], _PER_GROUP)] for own in self.members)
            lists.append(np.unique(np.concatenate([_largest(scores, _SHORTLIST), *parts])))
        owners = np.repeat(np.arange(len(lists)), [*map(len, lists)])
        return Offers.of(owners, np.concatenate(lists), np.arange(len(lists)), len(self)).sets


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    return (
        np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    )


@kernel
def _search(
    queries: np.ndarray,
    tried: np.ndarray,
    codes: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    vectors: np.ndarray,
    biases: np.ndarray,
    groups: np.ndarray,
    charges: np.ndarray,
    saturates: bool,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    k = out.shape[1]
    highest = np.empty(k)
    for i in range(first, last):
        highest[:] = -np.inf
        for entry in range(indptr[codes[i]], indptr[codes[i] + 1]):
            item = np.uint32(indices[entry])
            total = biases[item]
            for q in range(1, vectors.shape[1]):  # the first axis is the same for all items
                total += queries[i, q] * vectors[item, q]
            merit = 1 / (1 + np.exp(-total - queries[i, 0])) if saturates else total
            score, place = merit - charges[item] - (0.0 if tried[i, groups[item]] else _UNTRIED), k
            while place and score > highest[place - 1]:
                place -= 1
                if place + 1 < k:
                    highest[place + 1], out[i, place + 1] = highest[place], out[i, place]
            if place < k:
                highest[place], out[i, place] = score, item

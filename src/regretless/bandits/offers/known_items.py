"""The items of a log's table, which a bandit keeps so that `decide` needs only their ids."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from regretless.bandits.offers.arms import Name
from regretless.bandits.offers.matrices import canonical_rows
from regretless.core.schema import Field, ListOf, SparseMatrix, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.records import Record
from regretless.rows import Csr, as_matrix
from regretless.rows.picking import picked


@stored("bandits.KnownItems")
class KnownItems(Stored):
    """Each id has a hashed row of `matrix`."""

    _SCHEMA = {"ids": ListOf(Name), "features": Field("matrix", SparseMatrix())}

    def __init__(self, ids: list[Name], matrix: sparse.csr_array) -> None:
        self.ids, self.matrix = ids, matrix
        self._rows = canonical_rows(matrix, "items")
        self._place_of = {name: place for place, name in enumerate(ids)}

    def updated(self, later: "KnownItems") -> "KnownItems":
        """These items and the `later` ones, whose features count where an id is in both."""
        kept = [place for place, name in enumerate(self.ids) if name not in later._place_of]
        matrix = sparse.vstack([self.matrix[kept], later.matrix], format="csr")
        return KnownItems([self.ids[place] for place in kept] + later.ids, matrix)

    def rows(self, items: Sequence[Record], hashed: Callable[[Sequence[Record]], Csr]) -> Csr:
        """The known row of each item that is only an id. The others are `hashed` as they are."""
        known = self._place_of
        places = np.array([known.get(item["id"], -1) if len(item) == 1 else -1 for item in items])  # type: ignore[call-overload]
        is_known = places >= 0
        if is_known.all():
            return picked(self._rows, places)
        others = hashed([items[place] for place in np.flatnonzero(~is_known).tolist()])
        if not is_known.any():
            return others
        both = sparse.vstack([as_matrix(others), self.matrix[places[is_known]]], format="csr")
        return canonical_rows(both[is_known.argsort(kind="stable").argsort()], "items")

    def _restore(self, state: State) -> None:
        expect(len(state["ids"]) == state["features"].shape[0], "the items")
        KnownItems.__init__(self, state["ids"], state["features"])

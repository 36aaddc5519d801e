"""Wide sparse rows as narrow dense ones, for the models that keep a matrix over their columns."""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.schema import Array, State, expect
from regretless.core.storage import Stored, stored
from regretless.rows import Csr

OWN_PLACES, SHARED_PLACES = 1024, 512
_TABLE = 2**20  # columns that are this far apart count as one
_SAME_PLACES = np.empty(0, np.int16)


@stored("bandits.Places")
class Places(Stored):
    """The first `OWN_PLACES` columns that occur get a place each. All later ones share the rest."""

    _SCHEMA = {"columns": Array(np.int64, None, least=0, most=_TABLE - 1)}

    def __init__(self) -> None:
        self.columns = np.empty(0, np.int64)
        self.table = np.zeros(_TABLE, np.int16)  # each column's place plus 1, or 0

    def unplaced(self, rows: Csr) -> np.ndarray:
        """The columns of these rows that are to get places, in the order in which they occur."""
        columns = rows.indices[rows.indptr[0] : rows.indptr[rows.shape[0]]] % _TABLE
        new, firsts = np.unique(columns[self.table[columns] == 0], return_index=True)
        return new[np.argsort(firsts)][: OWN_PLACES - len(self.columns)]

    def width_with(self, new: np.ndarray) -> int:
        count = len(self.columns) + len(new)
        return count if count < OWN_PLACES else OWN_PLACES + SHARED_PLACES

    def add(self, new: np.ndarray) -> None:
        self.table[new] = len(self.columns) + 1 + np.arange(len(new))
        self.columns = np.append(self.columns, new)

    def by_column(self, weights: np.ndarray, width: int) -> np.ndarray:
        """Weights on places as weights on the first `width` columns, along the last axis."""
        columns = np.arange(width)
        places = self.table[columns % _TABLE] - 1
        if len(self.columns) == OWN_PLACES:
            places = np.where(places < 0, _shared_place.py_func(columns), places)  # type: ignore[attr-defined]
        return np.where(places < 0, 0.0, weights[..., places])

    def _restore(self, state: State) -> None:
        expect(len(state["columns"]) <= OWN_PLACES, "the number of places")
        Places.__init__(self)
        self.add(state["columns"])


def dense_rows(rows: Csr, width: int, places: Places | None = None) -> np.ndarray | None:
    """The rows as an array of this width, or None if one of their columns has no place yet."""
    out = np.zeros((rows.shape[0], width))
    if not width:
        return out
    table = _SAME_PLACES if places is None else places.table
    is_full = places is not None and len(places.columns) == OWN_PLACES
    return out if _scatter(rows.data, rows.indices, rows.indptr, table, is_full, out) else None


@kernel(inline=True)
def _shared_place(column: int) -> int:
    return OWN_PLACES + column % 65521 % SHARED_PLACES  # a prime breaks up regular strides


@kernel(allocates=False)
def _scatter(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    table: np.ndarray,
    is_full: bool,
    out: np.ndarray,
) -> bool:
    for i in range(len(out)):
        for k in range(indptr[i], indptr[i + 1]):
            place = table[indices[k] % _TABLE] - 1 if len(table) else np.int64(indices[k])
            if place < 0:
                if not is_full:
                    return False
                place = _shared_place(indices[k])
            out[i, place] += data[k]
    return True

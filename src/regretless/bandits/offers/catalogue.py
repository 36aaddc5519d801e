"""The items on offer, as rows of features that keep their numbers while others come and go."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.bandits.offers.matrices import (
    Table,
    canonical_rows,
    checked_matrix,
    grown,
    whole_numbers,
)
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.core.schema import COUNT, Array, SparseMatrix, State
from regretless.core.storage import Stored, stored
from regretless.rows import Csr, as_matrix
from regretless.rows.picking import picked


def item_rows(items: Table, name: str) -> Csr:
    """Check a matrix of items."""
    return canonical_rows(items if sparse.issparse(items) else checked_matrix(items, name), name)


@stored("bandits.Catalogue")
class Catalogue(Stored):
    """A number is never used twice. Removed rows' entries are dropped once they are half of all.

    `rows` and `live` have room for rows to come, so that adding one takes constant time.
    """

    _SCHEMA = {"items": SparseMatrix("rows"), "live": Array(bool, "rows"), "waste": COUNT}

    def __init__(self, items: Csr) -> None:
        self.width, self.live, self.waste = items.shape[1], np.empty(0, np.bool_), 0
        self.rows = Csr(
            np.empty(0), np.empty(0, np.uint32), np.zeros(1, np.uint64), (0, self.width)
        )
        self.add(items)

    @property
    def numbers(self) -> np.ndarray:
        """The rows that have not been removed."""
        if self._numbers is None:
            self._numbers: np.ndarray | None = np.flatnonzero(self.live)
        return self._numbers

    def add(self, new: Csr) -> np.ndarray:
        """Add checked rows, and return their numbers."""
        if new.shape[1] != self.width:
            raise InputError(
                f"items has {new.shape[1]:,} columns and the catalogue {self.width:,}; "
                "build both the same way"
            )
        data, indices, indptr, (first, _) = self.rows
        last, size = first + new.shape[0], int(indptr[first])
        end = size + int(new.indptr[new.shape[0]])
        data, indices = _with_room(data, end), _with_room(indices, end)
        indptr, self.live = _with_room(indptr, last + 1), _with_room(self.live, last)
        data[size:end], indices[size:end] = new.data[: end - size], new.indices[: end - size]
        indptr[first : last + 1] = new.indptr[: new.shape[0] + 1] + np.uint64(size)
        self.live[first:last] = True
        self.rows, self._numbers = Csr(data, indices, indptr, (last, self.width)), None
        return np.arange(first, last)

    def remove(self, rows: ArrayLike) -> None:
        gone, indptr, count = np.unique(self.checked(rows)), self.rows.indptr, self.rows.shape[0]
        self.live[gone], self._numbers = False, None
        self.waste += int((indptr[gone + 1] - indptr[gone]).sum())
        if 2 * self.waste > indptr[count]:
            kept, ranks = picked(self.rows, self.numbers), np.cumsum(self.live[:count])
            self.rows = kept._replace(
                indptr=kept.indptr[np.append(0, ranks)], shape=self.rows.shape
            )
            self.waste = 0

    def checked(self, rows: ArrayLike) -> np.ndarray:
        """`rows` as an array of any shape, if all are in the catalogue."""
        numbers, count = whole_numbers(rows, "rows"), self.rows.shape[0]
        place = _first_unknown(numbers.reshape(-1), self.live)
        if place >= 0:
            row = numbers.flat[place]
            why = "was removed from" if 0 <= row < count else "is not in"
            raise InputError(f"row {row} {why} the catalogue; use the numbers in `rows_`")
        return numbers

    def _state_to_save(self) -> State:
        data, indices, indptr, shape = self.rows
        end, count = indptr[shape[0]], shape[0]
        items = as_matrix(Csr(data[:end], indices[:end], indptr[: count + 1], shape))
        return {"items": items, "live": self.live[:count], "waste": self.waste}

    def _restore(self, state: State) -> None:
        Catalogue.__init__(self, item_rows(state["items"], "catalogue"))
        self.live[: len(state["live"])], self.waste = state["live"], state["waste"]


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    return grown(array, np.zeros(max(size, len(array) * 3 // 2), array.dtype))


@kernel(allocates=False)
def _first_unknown(numbers: np.ndarray, live: np.ndarray) -> int:
    for place in range(len(numbers)):
        if not (0 <= numbers[place] < len(live) and live[numbers[place]]):
            return place
    return -1

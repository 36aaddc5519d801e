"""The items on offer, as rows of features that keep their numbers while others come and go."""

from typing import Any

import numpy as np
from scipy import sparse

from regretless.bandits.inputs import checked_matrix, whole_numbers
from regretless.bandits.model import grown, require
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.rows import Csr, Dense, as_matrix
from regretless.rows.picking import picked


class Catalogue:
    """A number is never used twice. A removed row's entries are dropped once such are half."""

    def __init__(self, items: Any) -> None:
        first = checked_matrix(items, "catalogue")
        self.width = first.shape[1]
        self._data, self._indices = np.empty(0), np.empty(0, np.uint32)
        self._indptr, self.live = np.zeros(1, np.uint64), np.empty(0, np.bool_)
        self._count = self._left = self._waste = 0
        self._append(first)

    def __len__(self) -> int:
        return self._left

    @property
    def numbers(self) -> np.ndarray:
        """Of the rows that are there."""
        if self._numbers is None:
            self._numbers: np.ndarray | None = np.flatnonzero(self.live)
        return self._numbers

    def add(self, items: Any) -> np.ndarray:
        """Return the new rows' numbers."""
        new = checked_matrix(items, "items")
        if new.shape[1] != self.width:
            raise InputError(
                f"items has {new.shape[1]:,} columns and the catalogue {self.width:,}; "
                "build both the same way"
            )
        self._append(new)
        return np.arange(self._count - new.shape[0], self._count)

    def _append(self, items: np.ndarray | Csr) -> None:
        rows = Dense(items) if isinstance(items, np.ndarray) else items
        new = picked(rows, np.arange(items.shape[0]))
        first, size = self._count, int(self._indptr[self._count])
        last, end = first + new.shape[0], size + len(new.data)
        self._data, self._indices = _with_room(self._data, end), _with_room(self._indices, end)
        self._indptr, self.live = _with_room(self._indptr, last + 1), _with_room(self.live, last)
        self._data[size:end], self._indices[size:end] = new.data, new.indices
        self._indptr[first : last + 1], self.live[first:last] = new.indptr + np.uint64(size), True
        self._count, self._left = last, self._left + new.shape[0]
        self._show()

    def remove(self, rows: Any) -> None:
        gone = np.unique(self.checked(rows))
        self.live[gone], self._left = False, self._left - len(gone)
        self._waste += int((self._indptr[gone + 1] - self._indptr[gone]).sum())
        if 2 * self._waste > self._indptr[self._count]:
            kept = picked(self.rows, np.flatnonzero(self.live))
            ranks = np.append(0, np.cumsum(self.live[: self._count]))
            self._data, self._indices, self._indptr = kept.data, kept.indices, kept.indptr[ranks]
            self._waste = 0
        self._show()

    def _show(self) -> None:
        self.rows = Csr(self._data, self._indices, self._indptr, (self._count, self.width))
        self._numbers = None

    def checked(self, rows: Any) -> np.ndarray:
        """`rows` as an array of any shape, if all are in the catalogue."""
        numbers = whole_numbers(rows, "rows")
        if (place := _first_unknown(numbers.ravel(), self.live)) >= 0:
            row = numbers.flat[place]
            why = "was removed from" if 0 <= row < self._count else "is not in"
            raise InputError(f"row {row} {why} the catalogue; use the numbers in `rows_`")
        return numbers

    def snapshot(self) -> dict[str, Any]:
        size, count = int(self._indptr[self._count]), self._count
        rows = Csr(
            self._data[:size], self._indices[:size], self._indptr[: count + 1], self.rows.shape
        )
        matrix = as_matrix(rows)
        return {
            "parts": (matrix.data.copy(), matrix.indices, matrix.indptr),
            "shape": rows.shape,
            "live": self.live[:count].copy(),
            "waste": self._waste,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Catalogue":
        catalogue = cls(sparse.csr_array(saved["parts"], shape=saved["shape"]))
        require(saved["live"].shape == (catalogue._count,))
        catalogue.live[: catalogue._count] = saved["live"]
        catalogue._left, catalogue._waste = int(catalogue.live.sum()), int(saved["waste"])
        return catalogue


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    return grown(array, np.zeros(max(size, len(array) * 3 // 2), array.dtype))


@kernel
def _first_unknown(numbers: np.ndarray, live: np.ndarray) -> int:
    for place, number in enumerate(numbers):
        if np.uint64(number) >= np.uint64(len(live)) or not live[np.uint64(number)]:
            return place
    return -1

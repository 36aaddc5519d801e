"""A square matrix that grows by sparse rank-one terms and is read a column at a time.

A narrow one is an array. A wide one keeps only its non-zeros: a list for each column, and a hash
table to find an entry by its row and column.
"""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.rows import Rows, add_scaled, entry, length
from regretless.rows.ops import scramble

_WIDEST_ARRAY = 2048
ROW, COLUMN, NEXT = range(3)


class GrowingMatrix(NamedTuple):
    """Either `array`, whose row j is column j; or entries, numbered from 1 so that 0 means none."""

    array: np.ndarray
    heads: np.ndarray  # each column's latest entry
    links: np.ndarray  # each entry's row, column and the entry before it; links[0, 0] counts them
    values: np.ndarray
    slots: np.ndarray


def zeros(width: int, dense: bool) -> GrowingMatrix:
    """A matrix of zeros, stored to suit dense or sparse rows of this width."""
    if dense or width <= _WIDEST_ARRAY:
        return from_array(np.zeros((width, width)))
    return from_entries(width, np.zeros((0, 2), np.uint32), np.zeros(0))


def from_array(array: np.ndarray) -> GrowingMatrix:
    none = np.zeros(0, np.uint32)
    return GrowingMatrix(array, none, np.zeros((1, 3), np.uint32), np.zeros(1), none)


def from_entries(
    width: int, places: np.ndarray, values: np.ndarray, spare: int = 0
) -> GrowingMatrix:
    """Store `values` at `places`, a row and a column each, with room for `spare` more."""
    room = 1 << (len(values) + spare + 1000).bit_length()
    heads, slots = np.zeros(width, np.uint32), np.zeros(2 * room, np.uint32)
    links = np.zeros((room, 3), np.uint32)
    matrix = GrowingMatrix(np.zeros((0, 0)), heads, links, np.zeros(room), slots)
    _add_entries(matrix, np.ascontiguousarray(places), np.ascontiguousarray(values, np.float64))
    return matrix


def entries(matrix: GrowingMatrix) -> tuple[np.ndarray, np.ndarray]:
    """The places and values that `from_entries` takes."""
    used = slice(1, int(matrix.links[0, 0]) + 1)
    return matrix.links[used, :NEXT], matrix.values[used]


def enlarged(matrix: GrowingMatrix) -> GrowingMatrix:
    """The same entries, with twice the room."""
    places, values = entries(matrix)
    return from_entries(len(matrix.heads), places, values, len(matrix.values) - len(values))


@inline
def has_room(matrix: GrowingMatrix, count: int) -> bool:
    return len(matrix.array) > 0 or matrix.links[0, 0] + count < len(matrix.values)


@inline
def add_to_column(matrix: GrowingMatrix, j: int, scale: float, rows: Rows, i: int) -> None:
    """Column j += scale × row i."""
    if scale == 0:
        return
    if len(matrix.array):
        add_scaled(rows, i, scale, matrix.array[j])
        return
    for k in range(length(rows, i)):
        row, value = entry(rows, i, k)
        if value != 0:
            _add(matrix, row, j, scale * value)


@inline
def _add(matrix: GrowingMatrix, row: int, column: int, amount: float) -> None:
    links, slots, mask = matrix.links, matrix.slots, np.uint64(len(matrix.slots) - 1)
    slot = scramble(np.uint64(row) << np.uint64(32) | np.uint64(column)) & mask
    while slots[slot] and (links[slots[slot], ROW] != row or links[slots[slot], COLUMN] != column):
        slot = (slot + np.uint64(1)) & mask
    if not slots[slot]:
        fresh = slots[slot] = links[0, 0] = links[0, 0] + 1
        links[fresh, ROW], links[fresh, COLUMN] = row, column
        links[fresh, NEXT], matrix.heads[column] = matrix.heads[column], fresh
    matrix.values[slots[slot]] += amount


@kernel
def _add_entries(matrix: GrowingMatrix, places: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):
        _add(matrix, places[k, ROW], places[k, COLUMN], values[k])

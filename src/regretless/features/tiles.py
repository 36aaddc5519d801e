"""Tile coding (Albus 1975; Sutton and Barto 2018, section 9.5.4)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.features.box import BoxBasis, compiled

_WIDEST = 2**31 - 1
_MOST_TILINGS = 2**16


@stored("features.Tiles")
@dataclass(eq=False)
class Tiles(BoxBasis):
    """A one for each of `tilings` offset grids, whose tiles are 1/`tiles` of the box a side.

    States give a sparse matrix, and one state gives `value.Ones`. A state outside the box counts as
    on its edge. With `width`, each tiling is hashed into its share of that many columns.

    >>> Tiles([0], [1], tiles=2, tilings=2)([[0.1], [0.3]]).toarray()
    array([[1., 0., 0., 1., 0., 0.],
           [1., 0., 0., 0., 1., 0.]])
    """

    _: KW_ONLY
    tiles: int = 8
    tilings: int = 8
    width: int | None = None

    def _check_options(self) -> None:
        self.tiles = check_count("tiles", self.tiles, least=1)
        self.tilings = check_count("tilings", self.tilings, least=1)
        if self.tiles > _WIDEST or self.tilings > _MOST_TILINGS:
            raise InputError(f"give at most {_WIDEST:,} tiles and {_MOST_TILINGS:,} tilings")
        if self.width is not None:
            self.width = check_count("width", self.width, least=self.tilings)

    def _lay_out(self, dimensions: int) -> None:
        whole = self.tilings * (self.tiles + 1) ** dimensions
        self.width_ = self.width or whole
        if self.width_ > _WIDEST:
            raise InputError(f"that makes {self.width_:,} features; hash them with width=2**20")
        self._hashed = whole > self.width_
        # Offsets of 1, 3, 5 ... steps avoid the diagonal streaks that equal ones leave.
        strides = np.outer(np.arange(self.tilings), 2 * np.arange(dimensions) + 1)
        self._offsets = strides % self.tilings / self.tilings

    def _expand(self, unit: np.ndarray) -> Any:
        from scipy import sparse

        columns = self._columns(unit)
        index = np.int32 if columns.size <= _WIDEST else np.int64
        starts = np.arange(len(unit) + 1, dtype=index) * columns.shape[1]
        parts = (np.ones(columns.size), columns.ravel(), starts)
        return sparse.csr_array(parts, shape=(len(unit), self.width_))

    def _expand_one(self, unit: np.ndarray) -> Any:
        return compiled("tile_columns").Ones(self._columns(unit[None])[0], self.width_)

    def _columns(self, unit: np.ndarray) -> np.ndarray:
        if self._offsets.shape[1:] != unit.shape[1:]:
            raise InputError("these Tiles have been altered; make them afresh")
        share = max(1, self.width_ // max(1, len(self._offsets)))
        find = compiled("tile_columns").tile_columns
        return find(unit, self._offsets, self.tiles, share, self._hashed)

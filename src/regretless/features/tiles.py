"""Tile coding (Albus 1975; Sutton and Barto 2018, section 9.5.4)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from regretless.core.checks import check_count, optional
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.features.bases.box import BoxBasis, FeatureRows, basis_from_format_1, compiled

_WIDEST = 2**31 - 1
_MOST_TILINGS = 2**16


@stored("features.Tiles", upgrades=[basis_from_format_1])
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

    _OPTIONS = {
        "tiles": partial(check_count, least=1, most=_WIDEST),
        "tilings": partial(check_count, least=1, most=_MOST_TILINGS),
        "width": optional(partial(check_count, least=1)),
    }

    def _lay_out(self, dimensions: int) -> None:
        check_count("width", self.width or self.tilings, least=self.tilings)
        whole = self.tilings * (self.tiles + 1) ** dimensions
        self.width_ = self.width or whole
        if self.width_ > _WIDEST:
            raise InputError(f"that makes {self.width_:,} features; hash them with width=2**20")
        self._hashed = whole > self.width_
        # Offsets of 1, 3, 5 ... steps avoid the diagonal streaks that equal ones leave.
        strides = np.outer(np.arange(self.tilings), 2 * np.arange(dimensions) + 1)
        self._offsets = strides % self.tilings / self.tilings

    def _expand(self, unit: np.ndarray) -> FeatureRows:
        from scipy import sparse

        columns = self._columns(unit)
        index = np.int32 if columns.size <= _WIDEST else np.int64
        starts = np.arange(len(unit) + 1, dtype=index) * columns.shape[1]
        parts = (np.ones(columns.size), columns.ravel(), starts)
        return sparse.csr_array(parts, shape=(len(unit), self.width_))

    def _expand_one(self, unit: np.ndarray) -> FeatureRows:
        return compiled("tile_columns").Ones(self._columns(unit[None])[0], self.width_)

    def _columns(self, unit: np.ndarray) -> np.ndarray:
        share = self.width_ // self.tilings
        find = compiled("tile_columns").tile_columns
        return find(unit, self._offsets, self.tiles, share, self._hashed)

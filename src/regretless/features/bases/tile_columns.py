"""The compiled part of tile coding."""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.rows.ops import scramble
from regretless.rows.single import Ones

__all__ = ["Ones", "tile_columns"]


@kernel
def tile_columns(
    unit: np.ndarray, offsets: np.ndarray, tiles: int, share: int, hashed: bool
) -> np.ndarray:
    """The column of each row's tile in each tiling, which has `share` columns to itself."""
    columns = np.empty((len(unit), len(offsets)), np.int32)
    for i in range(len(unit)):
        for tiling in range(len(offsets)):
            code = np.uint64(tiling if hashed else 0)
            for axis in range(unit.shape[1]):
                place = np.uint64(min(max(unit[i, axis], 0.0), 1.0) * tiles + offsets[tiling, axis])
                code = code * np.uint64(tiles + 1) + place
                code = scramble(code + np.uint64(1)) if hashed else code
            columns[i, tiling] = tiling * share + np.int64(
                code % np.uint64(share) if hashed else code
            )
    return columns

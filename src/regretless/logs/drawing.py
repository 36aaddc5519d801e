"""Draw an action for each row of a table, which makes it the next log."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from regretless.core.checks import check_count
from regretless.tables.labels import Label


def with_decisions(
    frame: pl.DataFrame,
    actions: Sequence[Label],
    chances: np.ndarray,
    seed: int | None,
    skip: int = 0,
) -> pl.DataFrame:
    """The frame with an `action` drawn from `chances` and its `propensity`, for any it had.

    `skip` rows came before these in the same table.
    """
    bits = np.random.PCG64(None if seed is None else check_count("seed", seed))
    rng = np.random.Generator(bits.advance(skip))
    edges = chances.cumsum(axis=1)
    drawn = (edges <= rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)
    kept = {
        name: column
        for name, column in frame.to_dict().items()
        if name.strip().lower() not in ("action", "propensity")
    }
    action = pl.Series(actions).gather(drawn)
    propensity = chances[np.arange(len(drawn)), drawn]
    return pl.DataFrame({**kept, "action": action, "propensity": propensity})

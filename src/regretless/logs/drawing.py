"""Draw an action for each row of a table, which makes it the next log."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from regretless.core.checks import check_count
from regretless.tables.forks import polars_may_hang
from regretless.tables.labels import Label
from regretless.tables.names import name_key


def earlier_decisions(columns: Sequence[str]) -> dict[str, str]:
    """Map a table's own action and propensity to the names that they keep beside the new ones.

    >>> earlier_decisions(["age", "action", "replaced_action"])
    {'action': 'replaced_replaced_action'}
    """
    renamed: dict[str, str] = {}
    for name in (name for name in columns if name_key(name) in ("action", "propensity")):
        renamed[name] = name
        while renamed[name] in columns:
            renamed[name] = "replaced_" + renamed[name]
    return renamed


def is_earlier_decision(name: str) -> bool:
    """Whether this is a name that `earlier_decisions` gives."""
    return bool(re.fullmatch("(replaced)+(action|propensity)", name_key(name)))


def with_decisions(
    frame: pl.DataFrame,
    actions: Sequence[Label],
    chances: np.ndarray,
    seed: int | None,
    skip: int = 0,
) -> pl.DataFrame:
    """Return the frame with an `action` drawn from `chances`, and its `propensity`.

    `skip` rows came before these in the same table.
    """
    bits = np.random.PCG64(None if seed is None else check_count("seed", seed))
    rng = np.random.Generator(bits.advance(skip))
    edges = chances.cumsum(axis=1)
    drawn = (edges <= rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)
    labels, propensity = pl.Series(actions), chances[np.arange(len(drawn)), drawn]
    if polars_may_hang():  # `gather` needs Polars' threads
        action = pl.Series([actions[place] for place in drawn], dtype=labels.dtype)
    else:
        action = labels.gather(drawn)
    names = earlier_decisions(frame.columns)
    kept = {names.get(name, name): column for name, column in frame.to_dict().items()}
    return pl.DataFrame({**kept, "action": action, "propensity": propensity})

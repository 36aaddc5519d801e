"""Draw an action for each row of a table, which makes it the next log."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from regretless.core.checks import check_count
from regretless.tables.forks import polars_may_hang
from regretless.tables.labels import Label, label_text
from regretless.tables.names import name_key

_EFFECT = "effect_of_"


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


def uniform_draws(rows: int, seed: int | None, skip: int = 0) -> np.ndarray:
    """A number in [0, 1) for each row. `skip` rows came before these in the same table."""
    bits = np.random.PCG64(None if seed is None else check_count("seed", seed))
    return np.random.Generator(bits.advance(skip)).random(rows)


def drawn_actions(
    actions: Sequence[Label], chances: np.ndarray, uniforms: np.ndarray
) -> tuple[pl.Series, np.ndarray]:
    """Return the action that each row's uniform draw picks from its `chances`, and its chance."""
    edges = chances.cumsum(axis=1)
    drawn = (edges <= uniforms[:, None] * edges[:, -1:]).sum(axis=1)
    labels, propensity = pl.Series(actions), chances[np.arange(len(drawn)), drawn]
    if polars_may_hang():  # `gather` needs Polars' threads
        return pl.Series([actions[place] for place in drawn], dtype=labels.dtype), propensity
    return labels.gather(drawn), propensity


def with_decisions(frame: pl.DataFrame, action: pl.Series, propensity: np.ndarray) -> pl.DataFrame:
    """Return the frame with these two columns, and any that it had of those names renamed."""
    names = earlier_decisions(frame.columns)
    kept = {names.get(name, name): column for name, column in frame.to_dict().items()}
    return pl.DataFrame({**kept, "action": action, "propensity": propensity})


def with_effects(
    frame: pl.DataFrame, actions: Sequence[Label], effects: np.ndarray
) -> pl.DataFrame:
    """Add a column for each action. Any that the frame had of those names is renamed."""
    new = {
        f"{_EFFECT}{label_text(a)}": column for a, column in zip(actions, effects.T, strict=True)
    }
    kept = {}
    for name, column in frame.to_dict().items():
        free = name
        while free in new or (free != name and free in frame.columns):
            free = "replaced_" + free
        kept[free] = column
    return pl.DataFrame({**kept, **new})


def is_effect(name: str) -> bool:
    """Whether this is a name that `with_effects` gives."""
    return bool(re.match(f"(replaced_)*{_EFFECT}", name))

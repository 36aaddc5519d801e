"""Gymnasium's toy-text tables: P[state][action] lists (probability, next, reward, terminated)."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from regretless.core.errors import InputError
from regretless.mdp.checks import Names
from regretless.mdp.sources.outcomes import OutcomeTable
from regretless.mdp.sources.wrappers import Table, check_table, through_wrappers

if TYPE_CHECKING:
    from gymnasium import Env


def read_environment(env: "Env") -> tuple[OutcomeTable, Names, np.ndarray | None]:
    """The outcomes as an agent meets them, through any wrappers, and the chances of each start."""
    core: Any = getattr(env, "unwrapped", env)
    name = type(core).__name__
    if not hasattr(core, "P"):
        raise InputError(
            f"{name} has no table `P` of transitions; give a toy-text environment such as "
            "gymnasium.make('FrozenLake-v1'), or learn it by acting with regretless.explore.play"
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError(f"{name}'s table leaves out the fickle passenger; make it without one")
    try:
        table: Table = {
            (s, a): [(float(p), after, float(r), bool(end)) for p, after, r, end in results]
            for s, choices in _items(core.P)
            for a, results in _items(choices)
        }
        s, a, chance, after, _, _ = _columns(table)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}.P is not a table of (probability, next state, reward, terminated) for each "
            f"state and action ({error}); correct it"
        ) from error
    count = len(core.P)
    sound = np.isin(s, range(count)) & np.isin(after, range(count)) & (a >= 0) & (a == a.round())
    if not (sound := sound & (a < 2**31) & (chance >= 0)).all():
        k = sound.argmin()
        raise InputError(
            f"{name}, state {s[k]:g}, action {a[k]:g}: next state {after[k]:g} has probability "
            f"{chance[k]}; give states from 0 to {count - 1} and probabilities from 0 to 1"
        )
    check_table(core, table)
    table, renumbered = through_wrappers(env, table, count)
    s, a, chance, after, reward, ended = _columns(table)
    s, after = renumbered[s.astype(int)], renumbered[after.astype(int)]
    start = getattr(core, "initial_state_distrib", None)
    if start is not None and np.shape(start) == (count,):
        start = np.asarray(start)[renumbered.argsort()]
    outcomes = OutcomeTable(s, a.astype(int), after, chance, reward, ended != 0)
    return outcomes, Names(range(count), range(int(a.max()) + 1)), start


def _columns(table: Table) -> np.ndarray:
    return np.array([(*pair, *row) for pair, rows in table.items() for row in rows], float).T


def _items(table: Mapping[int, Any] | Iterable[Any]) -> Iterable[tuple[int, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)

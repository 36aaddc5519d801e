"""Gymnasium's toy-text tables: P[state][action] lists (probability, next, reward, terminated)."""

from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.mdp.checks import Names
from regretless.mdp.outcomes import Outcomes, gather


def read_environment(env: Any, restart: bool) -> dict[str, Any]:
    core = getattr(env, "unwrapped", env)
    name = type(core).__name__
    if not hasattr(core, "P"):
        raise InputError(
            f"{name} has no table `P` of transitions; give a toy-text environment such as "
            "gymnasium.make('FrozenLake-v1'), or learn it by acting with regretless.explore.play"
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError(f"{name}'s table leaves out the fickle passenger; make it without one")
    try:
        rows = [
            (s, a, after, chance, reward, ended)
            for s, choices in _items(core.P)
            for a, results in _items(choices)
            for chance, after, reward, ended in results
        ]
        s, a, after, chance, reward, ended = np.array(rows, float).T
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}.P is not a table of (probability, next state, reward, terminated) for each "
            f"state and action ({error}); correct it"
        ) from error
    count = len(core.P)
    sound = np.isin(s, range(count)) & np.isin(after, range(count)) & (a >= 0) & (a == a.round())
    if not (sound := sound & (a < 2**31) & (chance >= 0)).all():
        state, action, reached, probability, *_ = rows[sound.argmin()]
        raise InputError(
            f"{name}, state {state}, action {action}: next state {reached} has probability "
            f"{probability}; give states from 0 to {count - 1} and probabilities from 0 to 1"
        )
    outcomes = Outcomes(s.astype(int), a.astype(int), after.astype(int), chance, reward, ended != 0)
    names = Names(range(count), range(int(a.max()) + 1))
    return gather(outcomes, names, getattr(core, "initial_state_distrib", None), restart)


def _items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)

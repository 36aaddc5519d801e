"""Read a log of an expert's choices. Unlike the logs of the main job, it needs no rewards."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Label
from regretless.logs.allowed import allowed_actions
from regretless.logs.episodes import Episodes, find_episodes
from regretless.logs.roles import read_actions, refuse_misspelt_roles
from regretless.logs.state_columns import Outcomes, read_state_column, unfit_by_kind
from regretless.tables.names import Names, as_names, matching
from regretless.tables.sources import load
from regretless.tables.table import Notation, Table
from regretless.tables.wording import option

_ROLES = ("action", "episode", "step", "terminated", "truncated", "allowed", "next_state")


@dataclass(frozen=True, eq=False)
class Choices:
    """The rows, sorted by episode and step."""

    table: Table
    notation: Notation
    roles: dict[str, str]
    labels: list[str]  # columns that were declared to be labels
    state: list[pl.Series]  # Float64 or String
    left_out: dict[str, str]
    action_labels: tuple[Label, ...]
    actions: np.ndarray
    offers: np.ndarray | None  # rows × actions
    episodes: Episodes

    @property
    def episode(self) -> np.ndarray:
        """The number of each row's episode."""
        lengths = np.diff(self.episodes.bounds)
        return np.arange(len(lengths)).repeat(lengths)

    def column(self, name: str) -> pl.Series:
        return read_state_column(self.table, name, name in self.labels, self.notation.decimal)


def read_choices(
    source: Any,
    *,
    modelled: bool,
    state: Names | None = None,
    categorical: Names | None = None,
    ends: str | None = None,
    date_format: str | None = None,
    **options: str | None,
) -> Choices:
    """`options` name the columns of the roles, and settle the file's notation.

    If the world is `modelled`, it does not matter how episodes end.
    """
    given = {role: options.pop(role, None) for role in _ROLES}
    notation = Notation(**{name: options.pop(name, None) for name in vars(Notation())})
    if options:
        raise InputError(f"{next(iter(options))} is not an option here; leave it out")
    if ends not in (None, "terminal", "cut"):
        raise InputError(f"ends is {ends!r}; give 'terminal' or 'cut'")
    named = [given[role] or role for role in ("action", "episode", "allowed")]
    table = load(source, notation, wanted=named[:1], labels=named + as_names(categorical))
    if not table.frame.height:
        raise InputError(f"{table.source} has no demonstrations; give a row for each decision")
    roles = _roles(table, given)
    chosen = [table.find(name, f"It was given in {option('state')}") for name in as_names(state)]
    labels = [
        table.find(n, f"It was given in {option('categorical')}") for n in as_names(categorical)
    ]
    if roles["action"] in chosen:
        raise InputError(f"column {roles['action']!r} is the action; leave it out of the state")
    others = [name for name in table.frame.columns if name not in roles.values()]
    if state is None:
        refuse_misspelt_roles(table, [role for role in _ROLES[:-1] if role not in roles], others)
        chosen = matching("state", others)
    if "next_state" in roles and not {"episode", "step"} & set(roles):
        ends = None if ends == "cut" else ends  # each row tells its own move
    elif ends is None and (modelled or "next_state" in roles) and "episode" in roles:
        ends = "cut"
    episodes = find_episodes(table, roles, ends, notation.decimal, date_format)
    if episodes.order is not None:
        table = table.take(episodes.order)
    action_labels, actions = read_actions(table, roles["action"])
    offers = None
    if "allowed" in roles:
        offers = allowed_actions(table, roles["allowed"], action_labels)
        barred = ~offers[np.arange(len(actions)), actions]
        table.refuse(roles["allowed"], barred, "{} lacks the action that was taken; add it")

    columns, left_out = [], {name: "not listed as state" for name in others if name not in chosen}
    # Rewards play no part, and a state that copies the action is a perfectly predictable expert.
    outcomes = Outcomes(np.zeros(len(actions)), None, None, None, episodes)
    for name in dict.fromkeys(chosen or others):
        reason = None if chosen else _unfit(table.frame[name], name in labels)
        if reason is None:
            column = read_state_column(table, name, name in labels, notation.decimal)
            whole = not table.frame[name].dtype.is_float()
            reason = None if chosen else outcomes.unfit_by_values(column, whole, name in labels)
        if reason is None:
            table.refuse(name, column.is_null(), "the state is missing; fill it in")
            columns.append(column)
            left_out.pop(name, None)
        else:
            left_out[name] = reason
    return Choices(
        table, notation, roles, labels, columns, left_out, action_labels, actions, offers, episodes
    )


def _roles(table: Table, given: dict[str, str | None]) -> dict[str, str]:
    roles = {
        role: table.find(name, f"It was given as {option(role)}")
        for role, name in given.items()
        if name is not None
    }
    for role in _ROLES:
        if role not in roles and set(matching(role, table.frame.columns)) - set(roles.values()):
            roles[role] = table.find(role)
    if "action" not in roles:
        roles["action"] = table.find("action", f"Name the expert's choices with {option('action')}")
    return roles


def _unfit(column: pl.Series, is_label: bool) -> str | None:
    outcome = any(matching(role, [column.name]) for role in ("reward", "propensity"))
    return "not known when deciding" if outcome else unfit_by_kind(column, is_label)

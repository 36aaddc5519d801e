"""Read a log of an expert's choices. Unlike the logs of the main job, it needs no rewards."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Label
from regretless.logs.building import read_decisions
from regretless.logs.episodes import EpisodeLayout
from regretless.logs.options import WITHOUT_REWARDS, LogOptions
from regretless.logs.roles import find_roles, named_columns
from regretless.logs.state_columns import StateScreen, choose_state, read_state_column
from regretless.tables.names import matching
from regretless.tables.notation import Notation
from regretless.tables.sources import load
from regretless.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class _ChoiceOptions(LogOptions):
    next_state: str | None = None

    @property
    def roles(self) -> dict[str, str | None]:
        roles = {role: name for role, name in super().roles.items() if role in WITHOUT_REWARDS}
        return roles | {"next_state": self.next_state}


@dataclass(frozen=True, eq=False)
class Choices:
    """The rows, sorted by episode and step."""

    table: Table
    episodes: EpisodeLayout
    action_labels: tuple[Label, ...]
    actions: np.ndarray
    offers: np.ndarray | None  # rows × actions
    notation: Notation
    roles: dict[str, str]
    labels: list[str]  # columns that were declared to be labels
    state: list[pl.Series]  # Float64 or String
    left_out: dict[str, str]

    @property
    def episode(self) -> np.ndarray:
        """The number of each row's episode."""
        lengths = np.diff(self.episodes.bounds)
        return np.arange(len(lengths)).repeat(lengths)

    def column(self, name: str) -> pl.Series:
        return read_state_column(self.table, name, name in self.labels, self.notation.decimal)


def read_choices(source: object, *, modelled: bool, **keywords: Any) -> Choices:
    """Read as `read_log` does. If the world is `modelled`, it does not matter how episodes end."""
    if odd := [name for name in keywords if name not in (*WITHOUT_REWARDS, "next_state")]:
        raise InputError(f"{odd[0]} is not an option here; leave it out")
    options = _ChoiceOptions(**keywords)
    # A state keeps its spelling if it is a label, and so must the next one.
    onward = [options.next_state or "next_state"] if options.categorical else []
    table = load(source, options, wanted=options.labels[:1], labels=options.labels + onward)
    if not table.frame.height:
        raise InputError(f"{table.source} has no demonstrations; give a row for each decision")
    roles = find_roles(table, options)
    if roles["action"] in named_columns(table, options, "state"):
        raise InputError(f"column {roles['action']!r} is the action; leave it out of the state")
    if not options.state:
        others = [name for name in table.frame.columns if name not in roles.values()]
        options = replace(options, state=matching("state", others) or None)
    if "next_state" in roles and not {"episode", "step"} & set(roles):
        if options.ends == "cut":  # each row tells its own move
            options = replace(options, ends=None)
    elif options.ends is None and (modelled or "next_state" in roles) and "episode" in roles:
        options = replace(options, ends="cut")
    table, episodes, action_labels, actions, offers = read_decisions(table, roles, options)
    assert actions is not None
    # Rewards play no part, and a state that copies the action is a perfectly predictable expert.
    screen = StateScreen(episodes, np.zeros(len(actions)))
    columns, states = choose_state(table, roles, options, screen)
    order = named_columns(table, options, "state") or table.frame.columns
    state = [states[name] for name in order if name in states]
    for column in state:
        table.refuse(column.name, column.is_null(), "the state is missing; fill it in")
    labels = named_columns(table, options, "categorical")
    decisions = table, episodes, action_labels, actions, offers
    return Choices(*decisions, options, roles, labels, state, columns.left_out)

"""From a table and the user's options to a `Log`."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.allowed import allowed_actions
from regretless.logs.episodes import find_episodes
from regretless.logs.log import Columns, Log
from regretless.logs.roles import (
    assign_roles,
    read_actions,
    read_propensities,
    read_rewards,
    refuse_misspelt_roles,
)
from regretless.logs.state_columns import Outcomes, read_state_column, unfit_by_kind
from regretless.logs.states import state_frame, with_numbers
from regretless.tables.labels import Label, label_text, note_near_spellings
from regretless.tables.table import Notation, Table
from regretless.tables.wording import option, shown


@dataclass(frozen=True)
class Options:
    """The keywords of `read_log`."""

    roles: dict[str, str | None]
    state: list[str] | None
    categorical: list[str]
    ends: str | None
    date_format: str | None
    notation: Notation

    @property
    def wanted(self) -> list[str]:
        """Columns that a file must have."""
        return [str(self.roles["reward"] or "reward")]

    @property
    def labels(self) -> list[str]:
        """Columns that hold no amounts."""
        named = [str(self.roles[role] or role) for role in ("action", "episode", "allowed")]
        return named + self.categorical


@dataclass(frozen=True)
class Whole:
    """What is known of a log, of which a table holds only some episodes."""

    rows: int
    roles: dict[str, str]
    action_labels: tuple[Label, ...]
    columns: Columns | None = None  # None until one such table has settled them


def find_roles(table: Table, options: Options) -> dict[str, str]:
    chosen, labels = _named_state(table, options)
    roles = assign_roles(table, options.roles, chosen + labels)
    if options.state is None:
        vacant = [role for role in options.roles if role not in roles]
        others = [name for name in table.frame.columns if name not in (*roles.values(), *labels)]
        refuse_misspelt_roles(table, vacant, others)
    return roles


def build_log(table: Table, options: Options, whole: Whole | None = None) -> Log:
    if not table.frame.height:
        raise InputError(f"{table.source} has no rows; give one for each decision")
    decimal = options.notation.decimal
    roles = whole.roles if whole else find_roles(table, options)
    episodes = find_episodes(table, roles, options.ends, decimal, options.date_format, not whole)
    if episodes.order is not None:
        table = table.take(episodes.order)
    rewards = read_rewards(table, roles["reward"], decimal)
    action_labels: tuple[Label, ...] = ()
    actions = propensities = offered = None
    if "action" in roles:
        action_labels, actions = read_actions(table, roles["action"])
        if whole:
            places = {label_text(label): k for k, label in enumerate(whole.action_labels)}
            actions = np.array([places[label_text(a)] for a in action_labels], np.int32)[actions]
            action_labels = whole.action_labels
        if "allowed" in roles:
            offered = _read_offers(table, roles["allowed"], action_labels, actions)
    if "propensity" in roles:
        propensities = read_propensities(table, roles["propensity"], decimal)

    if whole and whole.columns:
        columns = whole.columns
        states = state_frame(table, columns.numbers, columns.labels, decimal)
    else:
        amounts, share = _amounts(action_labels, actions), len(rewards) / whole.rows if whole else 1
        outcomes = Outcomes(rewards, actions, amounts, propensities, episodes, share)
        columns, states = _choose_state(table, roles, options, outcomes)
    return Log(
        source=table.source,
        kind=episodes.kind,
        columns=columns,
        table=with_numbers(table, [states[name] for name in columns.numbers]),
        states=states,
        rewards=rewards,
        action_labels=action_labels,
        actions=actions,
        propensities=propensities,
        allowed=offered,
        terminated=episodes.terminated,
        bounds=episodes.bounds,
    )


def _named_state(table: Table, options: Options) -> tuple[list[str], list[str]]:
    chosen = [table.find(n, f"It was given in {option('state')}") for n in options.state or ()]
    given = f"It was given in {option('categorical')}"
    return chosen, [table.find(name, given) for name in options.categorical]


def _choose_state(
    table: Table, roles: dict[str, str], options: Options, outcomes: Outcomes
) -> tuple[Columns, pl.DataFrame]:
    (chosen, labels), decimal = _named_state(table, options), options.notation.decimal
    others = [name for name in table.frame.columns if name not in roles.values()]
    if options.state is None:
        kept, left_out = _default_state(table, others, labels, outcomes, decimal)
    else:
        kept = [read_state_column(table, n, n in labels, decimal) for n in dict.fromkeys(chosen)]
        left_out = {name: "not listed as state" for name in others if name not in chosen}
    numbers = [column for column in kept if column.dtype == pl.Float64]
    texts = [column for column in kept if column.dtype == pl.String]
    for column in texts:
        note_near_spellings(column)
    columns = Columns(roles, tuple(c.name for c in numbers), tuple(c.name for c in texts), left_out)
    return columns, pl.DataFrame(numbers + texts or None, height=table.frame.height)


def _read_offers(
    table: Table, name: str, action_labels: tuple[Label, ...], actions: np.ndarray
) -> np.ndarray:
    offered = allowed_actions(table, name, action_labels)
    barred = ~offered[np.arange(len(actions)), actions]
    taken = shown(action_labels[actions[barred.argmax()]])
    table.refuse(name, barred, f"{{}} lacks the action that was taken, {taken}; add it")
    return offered


def _amounts(labels: tuple[Label, ...], actions: np.ndarray | None) -> np.ndarray | None:
    if actions is None or isinstance(labels[0], str):
        return None
    return np.array(labels, float)[actions]


def _default_state(
    table: Table, names: list[str], labels: list[str], outcomes: Outcomes, decimal: str | None
) -> tuple[list[pl.Series], dict[str, str]]:
    kept, left_out = [], {}
    for name in names:
        original, is_label = table.frame[name], name in labels
        reason = unfit_by_kind(original, is_label)
        if reason is None:
            column = read_state_column(table, name, is_label, decimal)
            reason = outcomes.unfit_by_values(column, not original.dtype.is_float(), is_label)
        if reason is None:
            kept.append(column)
        else:
            left_out[name] = reason
    return kept, left_out

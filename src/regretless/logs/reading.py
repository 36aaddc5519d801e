"""`read_log` and `read_table`."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from regretless.errors import InputError
from regretless.logs.allowed import allowed_actions
from regretless.logs.episodes import find_episodes
from regretless.logs.labels import Label
from regretless.logs.log import Columns, Log
from regretless.logs.names import Names, as_names
from regretless.logs.roles import (
    assign_roles,
    read_actions,
    read_propensities,
    read_rewards,
    refuse_misspelt_roles,
)
from regretless.logs.sources import load
from regretless.logs.state_columns import Outcomes, read_state_column, unfit_by_kind
from regretless.logs.states import NEEDED, state_frame
from regretless.logs.table import Notation, Table
from regretless.logs.wording import option, shown


def read_log(
    source: Any,
    *,
    reward: str | None = None,
    action: str | None = None,
    episode: str | None = None,
    step: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    propensity: str | None = None,
    allowed: str | None = None,
    state: Names | None = None,
    categorical: Names | None = None,
    ends: Literal["terminal", "cut"] | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read and check a log with one row per decision.

    `source` is a path, a glob or a list of paths (CSV, TSV, Parquet, JSON Lines or xlsx, gzipped
    or not), or a Polars or pandas frame. Each role from `reward` to `allowed` names a column, by
    default the one of its own name in any letter case; only the reward must exist.

    `state` lists the columns known when the decision was made: by default all the rest, less
    ids, dates and copies of the outcome. `categorical` names numeric columns that are labels.
    `ends` says whether an episode whose last row is not flagged is over ("terminal") or merely
    no longer recorded ("cut"). The remaining options settle what a file leaves open.

    >>> visits = {"customer": [7, 7, 9], "age": [31, 32, 58], "profit": [0, 4.5, 2]}
    >>> read_log(visits, reward="profit", episode="customer", ends="cut")
    Log(the table: 3 decisions in 2 episodes, 0 actions, 1 state column)
    """
    if ends not in (None, "terminal", "cut"):
        raise InputError(f"ends is {ends!r}; give 'terminal' or 'cut'")
    given = {
        "reward": reward,
        "action": action,
        "episode": episode,
        "step": step,
        "terminated": terminated,
        "truncated": truncated,
        "propensity": propensity,
        "allowed": allowed,
    }
    state_names, label_names = as_names(state), as_names(categorical)
    named = [str(given[role] or role) for role in ("action", "episode", "allowed")]
    notation = Notation(decimal, encoding, separator, sheet)
    table = load(source, notation, wanted=[str(reward or "reward")], labels=named + label_names)
    if not table.frame.height:
        raise InputError(f"{table.source} has no rows; give one for each decision")
    chosen = [table.find(name, f"It was given in {option('state')}") for name in state_names]
    labels = [table.find(name, f"It was given in {option('categorical')}") for name in label_names]
    roles = assign_roles(table, given, chosen + labels)
    others = [name for name in table.frame.columns if name not in roles.values()]
    if state is None:
        vacant = [role for role in given if role not in roles]
        refuse_misspelt_roles(table, vacant, [name for name in others if name not in labels])

    episodes = find_episodes(table, roles, ends, decimal, date_format)
    if episodes.order is not None:
        table = table.take(episodes.order)
    rewards = read_rewards(table, roles["reward"], decimal)
    action_labels: tuple[Label, ...] = ()
    actions = propensities = offered = None
    if "action" in roles:
        action_labels, actions = read_actions(table, roles["action"])
        if "allowed" in roles:
            offered = _read_offers(table, roles["allowed"], action_labels, actions)
    if "propensity" in roles:
        propensities = read_propensities(table, roles["propensity"], decimal)

    if state is None:
        amounts = _amounts(action_labels, actions)
        outcomes = Outcomes(rewards, actions, amounts, propensities, episodes)
        kept, left_out = _default_state(table, others, labels, outcomes, decimal)
    else:
        kept = [read_state_column(table, n, n in labels, decimal) for n in dict.fromkeys(chosen)]
        left_out = {name: "not listed as state" for name in others if name not in chosen}
    numbers = [column for column in kept if column.dtype == pl.Float64]
    texts = [column for column in kept if column.dtype == pl.String]
    return Log(
        source=table.source,
        kind=episodes.kind,
        columns=Columns(
            roles, tuple(c.name for c in numbers), tuple(c.name for c in texts), left_out
        ),
        table=_with_numbers(table, numbers),
        states=pl.DataFrame(numbers + texts or None, height=len(rewards)),
        rewards=rewards,
        action_labels=action_labels,
        actions=actions,
        propensities=propensities,
        allowed=offered,
        terminated=episodes.terminated,
        bounds=episodes.bounds,
    )


def read_table(
    source: Any,
    *,
    numbers: Sequence[str] = (),
    labels: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read what `read_log` reads, without giving the columns roles.

    `numbers` and `labels` name columns that must be there, such as a policy's state. They are
    checked here, where an error can still name the line of the file.
    """
    numbers, labels = as_names(numbers), as_names(labels)
    notation = Notation(decimal, encoding, separator, sheet)
    table = load(source, notation, wanted=numbers + labels, labels=[*labels, "allowed"])
    found = [table.find(name, NEEDED) for name in numbers]
    states = state_frame(table, found, labels, decimal)
    return _with_numbers(table, [states[name] for name in found])


def _with_numbers(table: Table, numbers: list[pl.Series]) -> pl.DataFrame:
    """The frame with numbers in place of their text, so that it reads right without options."""
    return table.with_columns([c for c in numbers if table.frame[c.name].dtype == pl.String]).frame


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

"""From a table and the user's options to a `Log`."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.allowed import allowed_actions
from regretless.logs.catalogue import read_items
from regretless.logs.choices import Amounts, Choices, Items
from regretless.logs.choices.amounts import holds_amounts, read_amounts, read_densities
from regretless.logs.episodes import EpisodeLayout, changes_within, find_episodes
from regretless.logs.log import Columns, Log
from regretless.logs.options import LogOptions
from regretless.logs.roles import (
    find_roles,
    named_columns,
    read_actions,
    read_clusters,
    read_propensities,
    read_results,
    read_weights,
)
from regretless.logs.state_columns import StateScreen, choose_state
from regretless.logs.states import state_frame, with_numbers
from regretless.tables.labels import Label, find_labels, label_number
from regretless.tables.names import matching
from regretless.tables.sources import TableReader
from regretless.tables.table import ColumnRoles, Table
from regretless.tables.wording import option, shown


@dataclass(frozen=True)
class WholeLog:
    """What is known of a log, of which a table holds only some episodes."""

    rows: int
    roles: dict[str, str]
    action_labels: tuple[Label, ...]
    columns: Columns | None = None  # None until one such table has settled them
    is_run: bool = False  # then the table's episodes are stretches of it


class SortedRows(NamedTuple):
    """A table's rows in order, with what was done in each. The fields are those of `Log`."""

    table: Table
    episodes: EpisodeLayout
    action_labels: tuple[Label, ...] = ()
    actions: np.ndarray | None = None
    allowed: np.ndarray | None = None


def reader_for(options: LogOptions) -> TableReader:
    """Return the reader that casts a log's columns by their roles."""
    reward = [str(options.reward or "reward")]
    return TableReader(options, ColumnRoles(reward, options.labels, "numbers", unshared=reward))


def read_decisions(
    table: Table, roles: dict[str, str], options: LogOptions, whole: WholeLog | None = None
) -> SortedRows:
    """Sort the rows into episodes, and read the actions that were taken and on offer."""
    episodes = find_episodes(table, roles, options, is_whole=whole is None)
    if episodes.order is not None:
        table = table.take(episodes.order)
    if "action" not in roles:
        return SortedRows(table, episodes)
    labels, actions = read_actions(table, roles["action"])
    if whole:
        actions = np.array(find_labels(labels, whole.action_labels), np.int32)[actions]
        labels = whole.action_labels
    if "allowed" not in roles:
        return SortedRows(table, episodes, labels, actions)
    allowed = allowed_actions(table, roles["allowed"], labels)
    barred = ~allowed[np.arange(len(actions)), actions]
    taken = shown(labels[actions[barred.argmax()]])
    table.refuse(roles["allowed"], barred, f"{{}} lacks the action that was taken, {taken}; add it")
    return SortedRows(table, episodes, labels, actions, allowed)


def build_log(table: Table, options: LogOptions, whole: WholeLog | None = None) -> Log:
    """Check a table and return it as a log, or as a part of the `whole` if that is given."""
    if not table.frame.height:
        raise InputError(f"{table.source} has no rows; give one for each decision")
    roles, decimal = whole.roles if whole else find_roles(table, options), options.decimal
    if whole is None and has_choices(table, roles, options):
        (table, episodes, labels, actions, allowed), choices = _read_choices(table, roles, options)
    else:
        table, episodes, labels, actions, allowed = read_decisions(table, roles, options, whole)
        choices = None
    rewards, propensities = read_results(table, roles["reward"], options, "reward"), None
    if "propensity" in roles:
        read = read_densities if isinstance(choices, Amounts) else read_propensities
        propensities = read(table, roles["propensity"], decimal)
    if whole and whole.columns:
        columns = whole.columns
        states = state_frame(table, columns.numbers, columns.labels, decimal)
    else:
        amounts = choices.values if isinstance(choices, Amounts) else None
        if choices is None and labels and None not in (numbers := [*map(label_number, labels)]):
            amounts = np.array(numbers)[actions]
        share = len(rewards) / whole.rows if whole else 1
        known = np.nan_to_num(rewards) if options.missing == "unknown" else rewards
        screen = StateScreen(episodes, known, actions, amounts, propensities, share)
        columns, states = choose_state(table, roles, options, screen)
        if isinstance(choices, Items):
            left_out = _differing_in_lists(columns, states, table, options)
            left_out |= _describing_items(states, choices) if options.state is None else {}
            columns, states = _without(columns, states, left_out)
    return Log(
        source=table.source,
        kind=episodes.kind,
        columns=columns,
        table=with_numbers(table, [states[name] for name in columns.numbers]),
        states=states,
        rewards=rewards,
        action_labels=labels,
        actions=actions,
        propensities=propensities,
        allowed=allowed,
        terminated=episodes.terminated,
        bounds=episodes.bounds,
        options=options,
        choices=choices,
        clusters=_clusters(table, roles, episodes, bool(whole and whole.is_run)),
        weights=_weights(table, roles, episodes, decimal),
        outcomes={
            name: read_results(table, name, options, "outcome")
            for name in named_columns(table, options, "outcomes")
        },
    )


def has_choices(table: Table, roles: dict[str, str], options: LogOptions) -> bool:
    """Whether the actions are amounts or items, and not plain labels."""
    return options.items is not None or "slot" in roles or holds_amounts(table, roles, options)


def _read_choices(
    table: Table, roles: dict[str, str], options: LogOptions
) -> tuple[SortedRows, Choices]:
    episodes = find_episodes(table, roles, options, is_whole=True)
    if episodes.order is not None:
        table = table.take(episodes.order)
    if holds_amounts(table, roles, options):
        return SortedRows(table, episodes), read_amounts(table, roles, options)
    items = read_items(table, roles, options)
    return SortedRows(table, episodes, tuple(items.catalogue.ids), items.shown), items


def _differing_in_lists(
    columns: Columns, states: pl.DataFrame, table: Table, options: LogOptions
) -> dict[str, str]:
    """What differs within a list describes the item shown, and so is no state."""
    if not {"slot", "cluster"} <= set(columns.roles):
        return {}
    requests = table.frame[columns.roles["cluster"]].alias("request").to_frame()
    firsts = requests.with_row_index().select(pl.col("index").first().over("request")).to_series()
    changes = {column.name: column.ne_missing(column.gather(firsts)) for column in states}
    left_out = {name: "differs within a list" for name, rows in changes.items() if rows.any()}
    for name in left_out if options.state is not None else ():
        problem = "{} differs from the list's first row, so it is no state; move it to the items"
        table.refuse(name, changes[name], problem)
    return left_out


def _describing_items(states: pl.DataFrame, items: Items) -> dict[str, str]:
    """The columns that were joined to the log from the table of items."""
    _, firsts, owners = np.unique(items.shown, return_index=True, return_inverse=True)
    return {
        column.name: "describes the item shown"
        for column in states
        if matching(column.name, items.catalogue.features.columns)
        and column.eq_missing(column.gather(firsts[owners])).all()
    }


def _without(
    columns: Columns, states: pl.DataFrame, left_out: dict[str, str]
) -> tuple[Columns, pl.DataFrame]:
    numbers, labels = (
        tuple(name for name in names if name not in left_out)
        for names in (columns.numbers, columns.labels)
    )
    columns = replace(columns, numbers=numbers, labels=labels, left_out=columns.left_out | left_out)
    return columns, pl.DataFrame([states[n] for n in columns.state] or None, height=states.height)


def _clusters(
    table: Table, roles: dict[str, str], episodes: EpisodeLayout, is_run: bool
) -> np.ndarray | None:
    if "cluster" not in roles:
        return None
    clusters = read_clusters(table, roles["cluster"])
    if is_run or episodes.kind == "run":
        begins = changes_within(clusters, episodes.bounds)
        table.refuse(
            roles["cluster"],
            begins & ~pl.Series(clusters).is_first_distinct().to_numpy(),
            "cluster {} comes back after another. In one long run a cluster is a stretch of time; "
            f"if the rows belong to different runs, name this column as {option('episode')}",
        )
    else:
        table.refuse(
            roles["cluster"],
            changes_within(clusters, episodes.bounds),
            "the cluster changes to {} within an episode. A cluster holds whole episodes: name a "
            "column that does, or judge each row as a decision of its own, without "
            f"{option('episode')} and {option('step')}",
        )
    return clusters


def _weights(
    table: Table, roles: dict[str, str], episodes: EpisodeLayout, decimal: str | None
) -> np.ndarray | None:
    if "weight" not in roles:
        return None
    weights = read_weights(table, roles["weight"], decimal)
    table.refuse(
        roles["weight"],
        changes_within(weights, episodes.bounds),
        "the weight changes to {} within an episode; give all rows of an episode its weight",
    )
    return weights

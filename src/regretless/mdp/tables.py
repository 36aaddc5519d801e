"""Models from tables: a list of transitions, or the counts in a log."""

from collections.abc import Hashable

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log, LogFiles
from regretless.logs.roles import read_rewards, refuse_near_spellings
from regretless.mdp.checks import Names
from regretless.mdp.sources.outcomes import END, ModelKeywords, OutcomeTable, gather, shares
from regretless.tables.labels import find_labels, read_labels
from regretless.tables.names import matching, nearest
from regretless.tables.notation import Notation
from regretless.tables.numbers import as_flags, read_numbers
from regretless.tables.sources import load
from regretless.tables.table import Table
from regretless.tables.wording import option

_LONG_LOG = 200  # rows
_PLACES = ["state", "action", "next_state"]
_COLUMNS = (
    "A table of transitions has state, action, next_state, probability (or count), reward and, "
    "if episodes end, terminated"
)


def read_transitions(
    source: object, start: object, restart: bool, notation: Notation
) -> ModelKeywords:
    """Return the arguments of an `MDP` from a table with a row for each transition."""
    table = load(source, notation, wanted=_PLACES, labels=_PLACES)
    if not table.frame.height:
        raise InputError(f"{table.source} has no rows; give one for each transition")
    state, action, after = (_labels(table, role) for role in _PLACES)
    states, places = _numbered(pl.concat([state, after.alias(state.name)]))
    refuse_near_spellings(table, action.name, action)
    actions, a = _numbered(action)
    s, after_places = np.split(places, 2)
    reward = read_rewards(table, table.find("reward", _COLUMNS), notation.decimal)
    chance = _chances(table, s, a, notation.decimal)
    outcomes = OutcomeTable(s, a, after_places, chance, reward, _terminated(table))
    if start is not None and np.isscalar(start):
        (place,) = find_labels([start], states)
        start = str(start) if place < 0 else states[place]
    return gather(outcomes, Names(states, actions), start, restart)


def count_log(log: Log | LogFiles, restart: bool) -> ModelKeywords:
    """Return the arguments of the `MDP` whose chances are the shares of a log's moves."""
    log = log.load() if isinstance(log, LogFiles) else log
    if not isinstance(log, Log) or log.actions is None:
        raise InputError("give a log with an action column, from regretless.read_log")
    frame = log.states if log.states.width else pl.DataFrame({"state": ["all"] * len(log)})
    key = frame.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()
    _, firsts, s = np.unique(key, return_index=True, return_inverse=True)
    if len(log) >= _LONG_LOG and len(firsts) > 0.9 * len(log):
        raise InputError(
            f"{log.source}: its {len(log):,} rows show {len(firsts):,} different states, so there "
            f"is nothing to count; round the numbers, or list fewer columns in {option('state')}"
        )
    rows = [tuple(map(_plain, row)) for row in frame[firsts].rows()]
    states = [row[0] for row in rows] if frame.width == 1 else rows
    start = np.bincount(s[log.bounds[:-1]], minlength=len(states)) / log.episodes
    after, known = np.roll(s, -1), np.ones(len(log), bool)
    known[log.bounds[1:] - 1] = False
    known |= log.terminated
    if log.terminated.any():
        after[log.terminated] = len(states)
        states, start = [*states, END], np.append(start, 0.0)
    # A state seen only where the log is cut off has no known move, so it is assumed the worst.
    unknown = ~np.isin(s, s[known])
    after[unknown] = s[unknown]
    reward = np.where(unknown, log.rewards.min(), log.rewards)
    s, a, after, reward, ended = (
        part[known | unknown] for part in (s, log.actions, after, reward, log.terminated)
    )
    outcomes = OutcomeTable(s, a, after, shares(s, a, np.ones(len(s))), reward, ended)
    return gather(outcomes, Names(tuple(states), log.action_labels), start, restart)


def _plain(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _labels(table: Table, role: str) -> pl.Series:
    name = table.find(role, _COLUMNS)
    labels = read_labels(table, name)
    table.refuse(name, labels.is_null(), f"the {role.replace('_', ' ')} is missing; name it")
    return labels


def _numbered(texts: pl.Series) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """The labels, sorted if all are whole numbers and else as they appear, and each row's place."""
    distinct = texts.unique(maintain_order=True)
    whole = distinct.cast(pl.Int64, strict=False)
    if whole.null_count() == 0 and (whole.cast(pl.String) == distinct).all():
        distinct = whole.sort()
    places = texts.cast(pl.Enum(distinct.cast(pl.String))).to_physical().to_numpy()
    return tuple(distinct), places.astype(np.int64)


def _chances(table: Table, s: np.ndarray, a: np.ndarray, decimal: str | None) -> np.ndarray:
    columns = table.frame.columns
    counted = bool(matching("count", columns)) and not matching("probability", columns)
    name = table.find("count" if counted else "probability", _COLUMNS)
    column = read_numbers(table, name, decimal)
    weights = column.to_numpy()
    if len(faulty := np.flatnonzero(~(weights >= 0))):
        row = int(faulty[0])
        state, action = (table.frame[table.find(role)][row] for role in _PLACES[:2])
        found = "is missing" if np.isnan(weights[row]) else f"{weights[row]:g} is negative"
        raise table.error(name, row, f"for state {state!r}, action {action!r} it {found}; fix it")
    return shares(s, a, weights) if counted else weights


def _terminated(table: Table) -> np.ndarray:
    columns = table.frame.columns
    found = [
        name for role in ("terminated", "terminal", "done") for name in matching(role, columns)
    ]
    if not found:
        if near := nearest("terminated", columns):
            raise InputError(f"{table.source} has a column {near!r}; did you mean 'terminated'?")
        return np.zeros(table.frame.height, bool)
    flags = as_flags(table.frame[found[0]])
    given = read_labels(table, found[0]).is_not_null()
    table.refuse(found[0], flags.is_null() & given, "{} is not a yes or a no; write true or false")
    return flags.fill_null(False).to_numpy()

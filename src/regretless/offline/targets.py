"""Ask any policy for its probabilities on a log's rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Label, Log, as_frame, read_states
from regretless.offline.data.batch import Answers
from regretless.policies import Policy
from regretless.policies.provenance import Provenance, hash_states
from regretless.tables.labels import find_labels
from regretless.tables.names import matching
from regretless.tables.table import Table
from regretless.tables.wording import listed, shown

_ROUNDING = 1e-3


def is_name(policy: object) -> bool:
    """Whether a policy is given as an action's label, or as the column that holds its choices."""
    return isinstance(policy, str | int | float | np.generic)


def named(name: object, log: Log, option: str) -> int | str:
    """The place of the action that has this name; or else the column that has it."""
    if (place := action_place(name, log)) >= 0:
        return place
    if isinstance(name, str) and matching(name, log.table.columns):
        return as_table(log).find(name)
    raise InputError(f"{option} is {unknown_action(name, log)}, and no column has that name")


def action_place(label: object, log: Log) -> int:
    """Among the log's actions, or -1."""
    return find_labels([label], log.action_labels)[0]


def unknown_action(label: object, log: Log) -> str:
    """The end of a message about a label that is none of the log's actions."""
    known = listed(log.action_labels)
    return f"{shown(label)}, which is not an action of {log.source}; its actions are {known}"


def as_table(log: Log) -> Table:
    """For messages about its cells. A log no longer knows the lines that they came from."""
    return Table(log.table, log.source, unit="decision {} in the log's own order")


def answers(policy: Any, log: Log, option: str = "policy") -> Answers:
    """What the policy says of each row, and what it knows the row by."""
    if is_name(policy):
        return Answers(_chosen(named(policy, log, option), log), np.zeros(len(log), np.uint64))
    return Answers(probabilities(policy, log), known_states(policy, log))


def known_states(policy: Any, log: Log) -> np.ndarray:
    """A hash of each row's columns that the policy's provenance reads."""
    if hasattr(owner := _owner(policy), "hash_contexts") and provenance(policy):  # a bandit
        return owner.hash_contexts(log)
    if not isinstance(owner, Policy):
        return np.zeros(len(log), np.uint64)
    # A tree needs only the columns that it tests, so a later log may lack the others.
    needed, columns = owner.state, log.table.columns
    numbers, labels = (
        [name for name in names if name in needed or matching(name, columns)]
        for names in owner.provenance_types
    )
    return hash_states(read_states(log.table, numbers, labels))


def probabilities(policy: Any, log: Log) -> np.ndarray:
    """Rows × the log's actions. What a row lacks of 1 went to actions that the log never shows."""
    if hasattr(policy, "action_probabilities"):  # a bandit
        labels, chances = policy.action_probabilities(log)
        return _in_log_order(labels, chances, log)
    if type(policy).__module__.startswith("regretless.bandits"):
        raise InputError(
            f"a {type(policy).__name__} cannot be judged as a fixed policy over the log's actions; "
            "give a bandit with arms, or use `replay`"
        )
    function = getattr(policy, "probabilities", policy)
    if not callable(function):
        raise InputError(
            f"policy is a {type(policy).__name__}; give a policy from improve or load, "
            "an action, a column of actions, or a function from a table to probabilities"
        )
    labels, chances = _labelled(function(log.table), getattr(policy, "actions", log.action_labels))
    return _in_log_order(labels, chances, log)


def _chosen(name: int | str, log: Log) -> np.ndarray:
    """The probabilities of one action always, or of those that a column holds."""
    places = np.full(len(log), name if isinstance(name, int) else 0)
    if isinstance(name, str):
        table, column = as_table(log), log.table[name]
        table.refuse(name, column.is_null(), "it is empty; give the rule's action in every row")
        choices = column.unique(maintain_order=True).to_list()
        known = find_labels(choices, log.action_labels)
        places = column.replace_strict(choices, known, return_dtype=pl.Int32).to_numpy()
        actions = listed(log.action_labels)
        table.refuse(name, places < 0, f"{{}} is not one of the log's actions, which are {actions}")
    return (places[:, None] == np.arange(len(log.action_labels))).astype(float)


def _in_log_order(labels: Sequence[Label], chances: np.ndarray, log: Log) -> np.ndarray:
    if chances.shape != (len(log), len(labels)):
        raise InputError(
            f"the policy gave shape {chances.shape}; give {len(log)} rows, with a column for each "
            f"of the actions {list(labels)} in that order"
        )
    totals = chances.sum(axis=1)
    wrong = ~(abs(totals - 1) <= _ROUNDING) | (chances < 0).any(axis=1)
    if wrong.any():
        row = wrong.argmax()
        raise InputError(
            f"the policy's row {row} is {chances[row].tolist()}; give probabilities that sum to 1"
        )
    out = np.zeros((len(log), len(log.action_labels)))
    places = find_labels(labels, log.action_labels)
    if max(places) < 0:
        raise InputError(
            f"the policy's actions {list(labels)[:8]} are not the log's "
            f"{list(log.action_labels)[:8]}; check the action column"
        )
    for j, place in enumerate(places):
        if place >= 0:
            out[:, place] += chances[:, j] / totals
    return out


def provenance(policy: Any) -> Provenance | None:
    """That of this policy, or of the policy whose method this is."""
    return getattr(_owner(policy), "provenance", None)


def _owner(policy: Any) -> Any:
    return getattr(policy, "__self__", policy)


def _labelled(answer: Any, labels: Sequence[Label]) -> tuple[Sequence[Label], np.ndarray]:
    """From a matrix, a table with a column for each action, or one chosen action for each row."""
    try:
        if isinstance(answer, Mapping):
            return list(answer), np.column_stack(list(answer.values())).astype(float)
        if hasattr(answer, "columns"):
            frame = as_frame(answer)
            return frame.columns, frame.select(pl.all().cast(pl.Float64)).to_numpy()
        array = np.asarray(answer)
        if array.ndim == 1:
            chosen, places = np.unique(array, return_inverse=True)
            if len(chosen) <= 2 * len(labels):
                return chosen.tolist(), np.eye(len(chosen))[places]
        return labels, array.astype(float)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the policy's answer is not probabilities or actions: {error}") from error

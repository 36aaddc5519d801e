"""A replay needs its rounds in the order in which they came, or else in no order at all.

In a log that is sorted by action or reward, the rounds so far tell a bandit how the next was
logged, and its value is then biased however the rounds are weighted.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regretless.bandits.offers.provenance import hash_names
from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.bandit import BanditLog
from regretless.logs.choices import Amounts
from regretless.logs.state_columns import holds_dates
from regretless.offline.audit.evidence.dates import readable_times, time_columns

_MOST_ROUNDS = 20_000
_SORTED = 0.2  # of the changes between neighbours that no order at all would bring
_EVIDENT = 15  # such changes that are missing
_FAR = 0.382  # of the log's length; no small number of equal groups lines up at this distance
_LARGEST_WEIGHT = 50


class Glimpse(NamedTuple):
    """Some of a log's rounds, in its order. A field is 0 throughout where it does not apply."""

    rewards: np.ndarray = np.zeros(0)
    amounts: np.ndarray = np.zeros(0)
    actions: np.ndarray = np.zeros(0, np.uint64)
    weights: np.ndarray = np.zeros(0)  # 1 / propensity

    @classmethod
    def of(cls, log: BanditLog) -> "Glimpse":
        """Of rounds that were decided together or share their luck, it has the first."""
        opens = log.opens
        if log.clusters is not None:
            opens = opens & np.append(True, log.clusters[1:] != log.clusters[:-1])[: len(log)]
        rows = np.flatnonzero(opens)
        rows = rows[_some(len(rows))]
        rewards, zeros = log.rewards[rows], np.zeros(len(rows))
        if log.amounts is not None:
            return cls(rewards, log.amounts[rows], zeros.astype(np.uint64), zeros)
        items = log.chosen_items[rows]
        if log.names is not None:  # each part may list them in another order
            taken, places = np.unique(items, return_inverse=True)
            items = hash_names([log.names[item] for item in taken])[places]
        return cls(rewards, zeros, items.astype(np.uint64), 1 / log.propensities[rows])

    def then(self, later: "Glimpse") -> "Glimpse":
        joined = [np.concatenate(pair) for pair in zip(self, later, strict=True)]
        if len(joined[0]) > 5 * _MOST_ROUNDS:
            rows = _some(len(joined[0]), 4 * _MOST_ROUNDS)
            joined = [values[rows] for values in joined]
        return Glimpse(*joined)

    def sorted_by(self) -> str | None:
        """Return "action", "reward" or None."""
        if _is_monotone(self.amounts) or self._repeats_actions():
            return "action"
        return "reward" if _is_monotone(self.rewards) else None

    def refuse_sorted(self, source: str) -> None:
        if key := self.sorted_by():
            raise InputError(
                f"{source} is sorted by its {key}, so a bandit could tell each round's {key} from "
                "those before. Put the rounds in time order, or shuffle them. A table that is "
                "read whole, by read_log(stream=False), is put in order for you"
            )

    def _repeats_actions(self) -> bool:
        """Under any policy, 1{the same action as before} / propensity averages 1 or less."""
        repeats = self.actions[1:] == self.actions[:-1]
        if not _is_rare(int(np.sum(~repeats)), _far_changes(self.actions)):
            return False
        terms = repeats * self.weights[1:].clip(max=_LARGEST_WEIGHT) - 1
        return bool(terms.mean() > 0.3 and terms.sum() > 5 * np.sqrt(terms @ terms))


def in_replay_order(log: Log) -> Log:
    """Order a table's rows by their date; failing that, shuffle them if they are sorted."""
    if "step" in log.columns.roles and log.kind != "one-step":
        return log
    key, (name, times) = _glimpse_of_table(log).sorted_by(), _decision_times(log)
    if key is None and (log.kind != "one-step" or not (np.diff(times) < 0).any()):
        return log
    rows = np.lexsort([np.random.default_rng(0).permutation(len(log)), times])
    if (np.diff(rows) == 1).all():
        return log
    line = f"The rows were replayed in the order of column {name!r}."
    if name is None:
        line = f"Rows with alike {key}s lie together, so they were replayed in random order."
    return replace(log.take(rows, np.arange(len(log) + 1)), audit=(*log.audit, line))


def _decision_times(log: Log) -> tuple[str | None, np.ndarray]:
    for name in time_columns(log):
        if holds_dates(log.table[name]) and (times := readable_times(log, name)) is not None:
            return name, times
    return None, np.zeros(len(log))


def _glimpse_of_table(log: Log) -> Glimpse:
    rows = _some(len(log))
    rewards, zeros = np.nan_to_num(log.rewards[rows]), np.zeros(len(rows))
    if isinstance(log.choices, Amounts):
        return Glimpse(rewards, log.choices.values[rows], zeros, zeros)
    if log.actions is None or log.propensities is None:
        return Glimpse()
    return Glimpse(rewards, zeros, log.actions[rows], 1 / log.propensities[rows].clip(1e-100))


def _some(count: int, most: int = _MOST_ROUNDS) -> np.ndarray:
    """Rising places. Even strides would make a design that cycles look constant."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _is_monotone(values: np.ndarray) -> bool:
    steps = np.diff(values)
    turns = int(min(np.sum(steps > 0), np.sum(steps < 0)))
    return _is_rare(2 * turns, _far_changes(values))


def _far_changes(values: np.ndarray) -> int:
    return int(np.count_nonzero(values != np.roll(values, int(_FAR * len(values)))))


def _is_rare(changes: int, due: int) -> bool:
    return changes < _SORTED * due - _EVIDENT

"""An expert's recorded choices, checked against a model."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.errors import InputError
from regretless.mdp import MDP
from regretless.mdp.checks import numbers

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Row i chose `actions[i]` in `states[i]`. States and actions are places in the model."""

    states: np.ndarray
    actions: np.ndarray
    after: np.ndarray  # the next state, or UNKNOWN
    episodes: np.ndarray | None  # numbered from 0; rows of one episode are in order
    weights: np.ndarray  # how many decisions each row stands for

    def counts(self, shape: tuple[int, int]) -> np.ndarray:
        pairs = self.states * shape[1] + self.actions
        return np.bincount(pairs, self.weights, shape[0] * shape[1]).reshape(shape)

    def check(self, mdp: MDP, place: Callable[[int], str] = "row {}".format) -> None:
        """Refuse choices and moves that the model rules out."""

        def choice(row: int) -> str:
            state, action = mdp.states[self.states[row]], mdp.actions[self.actions[row]]
            return f"{place(row)}: action {action!r} in state {state!r}"

        if len(barred := np.flatnonzero(~mdp.allowed[self.states, self.actions])):
            raise InputError(
                f"{choice(barred[0])} is not allowed by the model; correct the row or the model"
            )
        if len(rows := np.flatnonzero(self.after != UNKNOWN)):
            pairs = self.states[rows] * mdp.shape[1] + self.actions[rows]
            if len(rows := rows[mdp.transitions[pairs, self.after[rows]] == 0]):
                raise InputError(
                    f"{choice(rows[0])} leads to state {mdp.states[self.after[rows[0]]]!r}, which "
                    f"the model calls impossible ({len(rows):,} such in all); correct the model, "
                    "or start a new episode there"
                )


class ModelLabels(NamedTuple):
    """What the model calls its states and actions."""

    states: Sequence[Hashable]
    actions: Sequence[Hashable]


def read_demonstrations(
    labels: ModelLabels,
    states: ArrayLike,
    actions: ArrayLike,
    episodes: ArrayLike | None = None,
    next_states: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    terminated: ArrayLike | None = None,
    end: int = UNKNOWN,
) -> Demonstrations:
    """Terminated rows lead to the state `end`."""
    visited = places(states, labels.states, "states")
    if not (count := len(visited)):
        raise InputError("there are no demonstrations; give the expert's states and actions")
    chosen = _as_long(places(actions, labels.actions, "actions"), count, "actions")
    after, numbered = np.full(count, UNKNOWN), None
    ended = np.zeros(count, bool)
    if terminated is not None:
        flags = _as_long(numbers(terminated, "terminated"), count, "terminated")
        if len(faulty := np.flatnonzero((flags != 0) & (flags != 1))):
            raise InputError(
                f"terminated, row {faulty[0]}: {flags[faulty[0]]:g}; give true or false"
            )
        ended = flags == 1
        episodes = ended.cumsum() - ended if episodes is None else episodes
    if episodes is not None:
        numbered = _as_long(_numbered(episodes), count, "episodes")
        order = np.argsort(numbered, kind="stable")
        same = np.diff(numbered[order]) == 0
        after[order[:-1][same]] = visited[order[1:][same]]
    if next_states is not None:
        after = _as_long(places(next_states, labels.states, "next_states"), count, "next_states")
    after, times = np.where(ended, end, after), np.ones(count)
    if weights is not None:
        times = _as_long(numbers(weights, "weights"), count, "weights")
        if len(faulty := np.flatnonzero(~((times >= 0) & (times < 1e100)))):
            raise InputError(f"weights, row {faulty[0]}: {times[faulty[0]]:g}; give 0 or more")
        if not times.any():
            raise InputError("there are no demonstrations, as all weights are 0; give some")
    return Demonstrations(visited, chosen, after, numbered, times)


def places(given: ArrayLike, names: Sequence[Hashable], role: str) -> np.ndarray:
    """The place of each name. Whole numbers are places, unless the names are whole numbers too."""
    try:
        items = given if isinstance(given, list | tuple) else np.asarray(given)
        array = np.asarray(items) if isinstance(names, range) or _is_numbers(items) else None
        len(items)
    except (TypeError, ValueError) as error:
        raise InputError(f"{role} is {given!r:.60}; give one for each decision") from error
    by_place = isinstance(names, range) or not isinstance(names[0], Integral | float)
    if by_place and array is not None and array.ndim == 1 and array.dtype.kind in "biuf":
        known = (array >= 0) & (array < len(names)) & (array == np.floor(array))
        found = np.where(known, array, 0).astype(np.int64) - ~known
    else:
        index = {name: place for place, name in enumerate(names)}
        plain = items.tolist() if isinstance(items, np.ndarray) else items
        found = np.array([index.get(_hashable(item), UNKNOWN) for item in plain], np.int64)
    if len(faulty := np.flatnonzero(found == UNKNOWN)):
        item, kind = items[faulty[0]], role.removeprefix("next_")[:-1]
        remedy = [f"a place from 0 to {len(names) - 1:,}"] * by_place
        remedy += [f"a name such as {names[0]!r}"] * (not isinstance(names, range))
        raise InputError(
            f"{role}, row {faulty[0]}: {_hashable(item)!r:.60} is an unknown {kind}; "
            f"give {' or '.join(remedy)}"
        )
    return found


def _is_numbers(items: Sequence[object] | np.ndarray) -> bool:
    return len(items) == 0 or isinstance(items[0], int | float | np.number | np.bool_)


def _hashable(item: object) -> Hashable:
    item = item.tolist() if isinstance(item, np.ndarray | np.generic) else item
    if isinstance(item, list | tuple):
        return tuple(map(_hashable, item))
    return repr(item) if isinstance(item, dict | set) else item


def _numbered(episodes: ArrayLike) -> np.ndarray:
    try:
        ids = np.asarray(episodes)
        if ids.dtype.kind == "f" and np.isnan(ids).any():
            raise ValueError(f"row {np.isnan(ids).argmax()} has none")
        return np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"episodes cannot be read ({error}); give each row an id") from error


def _as_long(column: np.ndarray, count: int, name: str) -> np.ndarray:
    if column.shape != (count,):
        raise InputError(
            f"{name} has shape {column.shape}, and states has {count:,} rows; give one for each"
        )
    return column

"""A model given as a function, whose states are found by a search from the start."""

import math
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice, zip_longest
from operator import itemgetter
from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.mdp.checks import Names, numbers
from regretless.mdp.sources.outcomes import ModelKeywords, OutcomeTable, gather

# A user's states and actions may be of any hashable type.
OutcomeFunction = Callable[[Any, Any], Iterable[tuple]]
Actions = Iterable[Hashable] | Callable[[Any], Iterable[Hashable]]

MOST_OUTCOMES = 200_000_000
_MOST_OUTCOMES_OF_A_PAIR = 10_000_000
_WORTH_MERGING = 64  # outcomes of one pair; `gather` merges the rest


class _Numbering(dict[Hashable, int]):
    """Gives each label the next number when it is first looked up."""

    def __init__(self) -> None:
        self.labels: list[Hashable] = []

    def __missing__(self, label: Hashable) -> int:
        if isinstance(label, float) and math.isnan(label):
            raise TypeError("NaN equals nothing, not even itself")
        self[label] = len(self.labels)
        self.labels.append(label)
        return self[label]


class _Search:
    """The outcomes found so far. `pairs` holds each state and action with its count of them."""

    def __init__(self) -> None:
        self.states, self.actions = _Numbering(), _Numbering()
        self.pairs, self.afters, self.ends = array("i"), array("i"), array("b")
        self.chances, self.rewards = array("d"), array("d")

    def add(self, state: int, action: int, rows: list[tuple]) -> list[int]:
        """Note the outcomes of one pair; return the states in which an episode may go on."""
        if not set(map(len, rows)) <= {3, 4} or len(rows) > _MOST_OUTCOMES_OF_A_PAIR:
            raise ValueError(f"it gives {len(rows):,} outcomes, such as {rows[0]!r:.60}")
        possible = [row for row in rows if row[0] != 0]  # so that no other state is ever visited
        if (least := min(possible, key=itemgetter(0), default=[0])[0]) <= 0:
            raise ValueError(f"it gives the chance {least:g}")
        columns = list(zip_longest(*possible))
        afters = list(map(self.states.__getitem__, columns[1]))
        ends = list(map(bool, columns[3])) if columns[3:] else [False] * len(afters)
        chances, rewards = array("d", columns[0]), array("d", columns[2])
        if len(afters) > _WORTH_MERGING and len(set(afters)) < len(afters):
            keys, slots = np.unique(2 * np.array(afters) + ends, return_inverse=True)
            totals = np.bincount(slots, chances)
            means = np.bincount(slots, np.multiply(chances, rewards)) / totals
            afters, ends = np.array(np.divmod(keys, 2)).tolist()
            chances, rewards = array("d", totals), array("d", means)
        self.pairs.extend((state, action, len(afters)))
        self.afters.extend(afters)
        self.ends.extend(ends)
        self.chances.extend(chances)
        self.rewards.extend(rewards)
        return [after for after, end in zip(afters, ends, strict=True) if not end]

    def outcomes(self, dead_ends: list[int]) -> OutcomeTable:
        """All that was found. An episode also ends on entering one of the `dead_ends`."""
        states, actions, counts = np.reshape(self.pairs, (-1, 3)).T
        afters, chances, rewards = map(np.asarray, (self.afters, self.chances, self.rewards))
        ends = np.isin(afters, dead_ends) | np.asarray(self.ends, bool)
        return OutcomeTable(
            states.repeat(counts), actions.repeat(counts), afters, chances, rewards, ends
        )


def read_function(
    outcomes: OutcomeFunction, start: object, actions: Actions, restart: bool, max_states: int
) -> ModelKeywords:
    """See `MDP.from_function`."""
    if not callable(outcomes):
        raise InputError(f"outcomes is {outcomes!r:.60}; give a function of a state and an action")
    search, firsts = _Search(), _start_chances(start)
    everywhere = None if callable(actions) else _listed(actions, "actions")
    queue = [search.states[state] for state in _listed(firsts, "start")]
    queued, dead_ends = set(queue), []
    for place in queue:
        state, count = search.states.labels[place], len(search.chances)
        offered = (
            _listed(actions(state), f"actions({state!r})") if callable(actions) else everywhere
        )
        for action in offered or ():
            column, found = search.actions[action], outcomes(state, action)
            if not isinstance(found, Iterable):
                raise _bad_outcome(state, action, f"it returns {found!r:.60}")
            if rows := list(islice(found, _MOST_OUTCOMES_OF_A_PAIR + 1)):
                try:
                    reached = search.add(place, column, rows)
                except (TypeError, ValueError, OverflowError) as error:
                    raise _bad_outcome(state, action, str(error)) from None
                queue += [after for after in dict.fromkeys(reached) if after not in queued]
                queued.update(reached)
        if len(search.chances) == count:
            dead_ends.append(place)
        if len(search.states) > max_states or len(search.chances) > MOST_OUTCOMES:
            raise InputError(
                f"{len(search.states):,} states and {len(search.chances):,} outcomes are reached "
                f"so far, the last {search.states.labels[-1]!r:.60}, and the limits are "
                f"max_states={max_states:,} and {MOST_OUTCOMES:,}; bound or round each part of "
                "the state, or raise max_states"
            )
    if not search.chances:
        raise InputError("no action has an outcome at the start; check `start` and `actions`")
    for place in dead_ends:
        search.add(place, 0, [(1.0, search.states.labels[place], 0.0, True)])
    names = Names(tuple(search.states.labels), tuple(search.actions.labels))
    first = np.pad(numbers(list(firsts.values()), "start"), (0, len(names.states) - len(firsts)))
    return gather(search.outcomes(dead_ends), names, first, restart)


def _start_chances(start: object) -> dict[Hashable, float]:
    if isinstance(start, Mapping):
        return dict(start)
    states = _listed(start if isinstance(start, list | set) else [start], "start")
    return dict.fromkeys(states, 1 / max(len(states), 1))


def _listed(labels: Iterable[Hashable], name: str) -> list[Hashable]:
    try:
        if isinstance(labels, str):
            raise TypeError("it is one text")
        return list(dict.fromkeys(labels))
    except TypeError as error:
        raise InputError(
            f"{name} gives {labels!r:.60} ({error}); give a list of numbers, texts or tuples"
        ) from None


def _bad_outcome(state: object, action: object, fault: str) -> InputError:
    return InputError(
        f"outcomes({state!r}, {action!r}): {fault}; yield (chance, next state, reward), with a "
        "chance from 0 to 1 and a state that is a number, a text or a tuple"
    )

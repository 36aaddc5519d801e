"""An explorer's search for the pair whose internal reward is most worth the way there."""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.core.schema import Array, Record
from regretless.explore.common.counts import moves_of, record_type
from regretless.explore.tabular.model import TabularModel
from regretless.rows.ops import draw

_HALF_DISTANCE = 10.0  # a reward this many steps away is worth half
_OUTSIDE = 1e-6  # the weight of rewards beyond the radius: enough to look for a way back

# The explorer starts at `home`, or −1 until it has seen a state. The next survey is `due` at a
# step. No pair's internal reward is above `highest`.
_SEARCH = record_type("home due", "highest")
# A state is at least `hops` steps from home, and `distance` on average. The rest serves one search:
# the round it was `found` in, how many `steps` away, by which `first` action, and whether it is
# `waiting`. The column `queue` is the search's ring of states to visit.
_STATE = record_type("found first waiting queue", "hops distance steps")


class CuriosityOptions(NamedTuple):
    """The options of `Explorer`. `reset` is −1 for none."""

    radius: float
    reset: int
    discovery: float
    novelty: float
    progress: float
    surprise: float


class Curiosity(NamedTuple):
    search: np.ndarray  # one record
    states: np.ndarray
    progress: np.ndarray  # by pair


CURIOSITY_SCHEMA = Record(
    {
        "search": Array(_SEARCH, 1),
        "states": Array(_STATE, "states", finite=False),
        "progress": Array(float, "pairs"),
    },
    make=Curiosity,
)


def blank_curiosity(model: TabularModel, home: int) -> Curiosity:
    states = np.zeros(len(model.states), _STATE)
    states["hops"] = states["distance"] = np.inf
    return Curiosity(np.array([(home, 0, 0.0)], _SEARCH), states, np.zeros(len(model.pairs)))


@lean_inline
def choose(model: TabularModel, tables: Curiosity, options: CuriosityOptions, state: int) -> int:
    """The first action on the way to the best reward/(steps + 10).

    A move seen with share p counts as 1/p steps. The search spreads from `state` only as far as
    the highest reward anywhere could still win.
    """
    clock, search, pairs, moves = model.clock[0], tables.search[0], model.pairs, model.moves
    states, actions = tables.states, clock.actions
    set_home(tables, state)
    if clock.time >= search.due:
        _survey(model, tables, options)
    clock.rounds += 1
    best, choice, highest, saw_all = -1.0, options.reset, 0.0, True
    done, turn = 0, draw(clock.key, clock.time, actions)
    count = _enqueue(states, clock.rounds, done, state, 0.0, choice)
    while done < count:
        s, done = states[done % len(states)].queue, done + 1
        here = states[s]
        here.waiting = 0
        if done > 1 and search.highest <= best * (here.steps + _HALF_DISTANCE):
            saw_all = False
            continue
        for offset in range(turn, turn + actions):
            action = offset if offset < actions else offset - actions
            pair, first = pairs[s * actions + action], action if s == state else here.first
            if not pair.allowed:
                continue
            if action == options.reset:
                count = _enqueue(states, clock.rounds, count, search.home, here.steps + 1, first)
                continue
            reward = _internal_reward(pair, here, options)
            highest = max(highest, reward)
            if reward > best * (here.steps + _HALF_DISTANCE):
                best, choice = reward / (here.steps + _HALF_DISTANCE), first
            for k in moves_of(pair):
                steps = here.steps + max(pair.visits / moves[k].count, 1.0)
                if search.highest > best * (steps + _HALF_DISTANCE):
                    count = _enqueue(states, clock.rounds, count, moves[k].after, steps, first)
                else:
                    saw_all = False
    search.highest = highest if saw_all else search.highest
    clock.work += 4 * done * actions
    if choice >= 0 and pairs[state * actions + choice].allowed:
        model.states[state].action = choice
    return model.states[state].action


@lean_inline
def set_home(tables: Curiosity, state: int) -> None:
    """Make `state` the home if there is none yet."""
    search = tables.search[0]
    if search.home < 0:
        search.home = state
    tables.states[search.home].hops = tables.states[search.home].distance = 0.0


@lean_inline
def _internal_reward(pair: Struct, state: Struct, options: CuriosityOptions) -> float:
    reward = pair.reward if pair.visits > 0 else options.discovery
    return reward if state.distance <= options.radius else reward * _OUTSIDE


@lean_kernel
def _survey(model: TabularModel, tables: Curiosity, options: CuriosityOptions) -> None:
    """Find the states within the radius, outwards from home, and their highest reward.

    No way in is tried before hops − 1 steps, and each try succeeds with chance p at most. So
    hops − 1 + 1/p is a lower bound on the expected steps, and p errs on the hopeful side.
    """
    clock, search, states, moves = model.clock[0], tables.search[0], tables.states, model.moves
    for state in states:
        state.hops = state.distance = np.inf
    set_home(tables, search.home)
    states[0].queue, done, count, search.highest = search.home, 0, 1, 0.0
    while done < count:
        s, done = states[done].queue, done + 1
        for action in range(clock.actions):
            pair = model.pairs[s * clock.actions + action]
            if pair.allowed and action != options.reset:
                search.highest = max(search.highest, _internal_reward(pair, states[s], options))
            for k in moves_of(pair):
                there = states[moves[k].after]
                there.hops = min(there.hops, states[s].hops + 1)
                distance = there.hops - 1 + (pair.visits + 1) / (moves[k].count + 1)
                if distance <= options.radius < there.distance and count < len(states):
                    states[count].queue, count = moves[k].after, count + 1
                there.distance = min(there.distance, distance)
    search.due = clock.time + 1 + count // 2 + len(states) // 64
    clock.work += len(states) + count * clock.actions


@lean_inline
def _enqueue(states: np.ndarray, search: int, count: int, s: int, steps: float, first: int) -> int:
    """Queue state s if this way to it is the shortest so far; return how many were ever queued."""
    state = states[np.uint64(s)]
    if state.found != search:
        state.found, state.waiting = search, 0
    elif not steps < state.steps:
        return count
    state.steps, state.first = steps, first
    if state.waiting:
        return count
    state.waiting, states[count % len(states)].queue = 1, s
    return count + 1

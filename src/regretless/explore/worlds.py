"""A known MDP as a compiled world, which keeps the score of a learner that does not know it."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from regretless.compiled.kernel import kernel, lean_inline, lean_kernel
from regretless.explore.memory import CURIOUS, Memory
from regretless.explore.notes import Notes, cramped
from regretless.explore.steps import LEARNED, follow_up, learn, planned, replan, sought
from regretless.mdp import MDP
from regretless.mdp.algorithms.graph import reachable

PAUSE_WORK = 20_000_000  # about a fifth of a second; Python then hears Ctrl-C
_SHORT = np.uint64(8)


class World(NamedTuple):
    """`edges` are a row's running sums; `costs` are the gaps, finite also where gain is lost."""

    indptr: np.ndarray
    after: np.ndarray
    edges: np.ndarray
    paid: np.ndarray
    costs: np.ndarray
    gaps: np.ndarray
    gain: np.ndarray
    coin: tuple[float, float]  # the two values of a noisy reward; equal for none


def as_world(mdp: MDP, coin: tuple[float, float]) -> World:
    best, moves = mdp.solve_average(), mdp.transitions
    costs = np.where(mdp.allowed, best.gaps, 0.0)
    if (losing := np.isinf(costs)).any():
        costs[losing] = ((best.gain + best.bias)[:, None] - mdp.q_values(best.bias, 1))[losing]
    indptr, after = moves.indptr.astype(np.uint64), moves.indices.astype(np.int64)
    edges, paid = _running_sums(moves.data.copy(), indptr), mdp.transition_rewards.copy()
    return World(indptr, after, edges, paid, costs.reshape(-1), best.gaps, best.gain, coin)


def playable(mdps: list[MDP]) -> np.ndarray:
    """The allowed actions of the states that can occur in a run that starts in the first model."""
    moves = reduce(add, (mdp.transitions for mdp in mdps))
    return mdps[0].allowed & reachable(moves, mdps[0].start)[:, None]


@kernel
def _running_sums(chances: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    for pair in range(len(indptr) - 1):
        for k in range(np.int64(indptr[pair]) + 1, np.int64(indptr[pair + 1])):
            chances[k] += chances[k - 1]
    return chances


@lean_inline
def _outcome(world: World, pair: Any, draw: float) -> int:
    """The entry of the pair's row whose stretch of [0, 1) holds `draw`."""
    one = np.uint64(1)
    low, high = world.indptr[np.uint64(pair)], world.indptr[np.uint64(pair) + one] - one
    while high - low > _SHORT:
        middle = (low + high) >> one
        low, high = (middle + one, high) if draw >= world.edges[middle] else (low, middle)
    place = k = low
    while k < high:
        place += np.uint64(draw >= world.edges[k])
        k += one
    return place


class Score(NamedTuple):
    """A run in progress. The curves are filled in at `times`."""

    place: np.ndarray  # steps done, times passed, and the state
    sums: np.ndarray  # reward, and gaps
    times: np.ndarray
    curves: np.ndarray  # 2 × times
    played: np.ndarray  # by pair


@lean_kernel
def run(
    memory: Memory,
    notes: Notes,
    rng: np.random.Generator,
    world: World,
    luck: np.random.Generator,
    reward_range: tuple[float, float],
    score: Score,
    gain: float,
    until: int,
) -> bool:
    """Step until `until`, or pause sooner. Returns whether the learner needs more room first."""
    head, states, pairs, moves, _ = memory
    step, passed, state = score.place[0], score.place[1], score.place[2]
    earned, lost, now = score.sums[0], score.sums[1], head[0]
    low, scale = reward_range[0], 1 / (reward_range[1] - reward_range[0])
    (tails, heads), full = world.coin, len(moves) - 2 * len(states)
    now.work, until = 0, min(until, step + PAUSE_WORK)
    curious = now.method == CURIOUS
    noting = curious or now.changes != 0
    while step < until:
        action = planned(head, states, pairs, moves, state)
        if now.used > full or (action < 0 and now.work > PAUSE_WORK):
            break
        if noting and cramped(now, notes.trail, notes.restarts):
            break
        if action < 0 and curious:
            action = sought(head, states, pairs, moves, notes.spots, state)
        elif action < 0:
            action = replan(memory, rng, state)
        pair = np.uint64(state * now.actions + action)
        entry = _outcome(world, pair, luck.random())
        reward, after = world.paid[entry], world.after[entry]
        if tails < heads:
            reward = heads if tails + luck.random() * (heads - tails) < reward else tails
        scaled = min((reward - low) * scale, 1.0)
        outcome = learn(head, states, pairs, moves, state, action, scaled, after)
        if noting and outcome == LEARNED:
            follow_up(now, pairs, moves, notes, state, action, scaled, after)
        earned += reward
        lost += world.costs[pair] + (gain - world.gain[np.uint64(state)])
        score.played[pair] += 1
        step, state = step + 1, after
        if step == score.times[passed]:
            score.curves[0, passed], score.curves[1, passed] = earned, lost
            passed += 1
    score.place[0], score.place[1], score.place[2] = step, passed, state
    score.sums[0], score.sums[1] = earned, lost
    return now.used > full or cramped(now, notes.trail, notes.restarts)

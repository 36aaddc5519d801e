"""Split the states into blocks until each is close to its block's leader.

The distance of two states is the largest over the actions of |r − r′| + ½‖p − p′‖₁, where p is
the chance of moving to each *block*. So it grows whenever a block is split.
"""

import heapq
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import kernel, lean_inline, lean_kernel
from regretless.mdp.dynamics import Dynamics
from regretless.rows import Csr, entry, length
from regretless.rows.ops import draw

ROUNDING = 1e-12
_RESOLUTION = 2**53  # of a uniform draw


class StateMetric(NamedTuple):
    """All that the distance between two states depends on."""

    moves: Csr
    rewards: np.ndarray  # S × A, scaled
    weight: float  # of the moves: 1, or 0 to compare the rewards alone
    blocks: np.ndarray
    scratch: np.ndarray  # zeros, one for each block there can be


def metric_of(
    model: Dynamics, rewards: np.ndarray, weight: float, blocks: np.ndarray
) -> StateMetric:
    return StateMetric(model.moves, np.array(rewards), weight, blocks, np.zeros(len(blocks)))


def partition(model: Dynamics, rewards: np.ndarray, weight: float, diameter: float) -> np.ndarray:
    """Each state's block, numbered in the order of their first states.

    A cut through a tight cluster parts its predecessors too, and so on, so several radii are
    tried. Up to half the diameter they are sure to do; a whole one has to be checked.
    """
    best = np.arange(len(rewards))
    for radius in dict.fromkeys(diameter / part for part in (1, 2, 4, 8)):
        metric = metric_of(model, rewards, weight, np.zeros(len(rewards), np.int64))
        blocks = _around_leaders(metric, model, radius)
        if blocks.max() < best.max() and (2 * radius <= diameter or _narrow(metric, diameter)):
            best = blocks
    return best


def _narrow(metric: StateMetric, diameter: float) -> bool:
    """False also where the blocks are too large to compare all their pairs."""
    sizes = np.bincount(metric.blocks)
    if sizes @ sizes > 100 * len(metric.blocks) + 100_000:
        return False
    return _all_within(metric, np.argsort(metric.blocks), diameter + ROUNDING)


@lean_kernel
def _all_within(metric: StateMetric, order: np.ndarray, diameter: float) -> bool:
    first = 0
    for i in range(len(order)):
        first = first if metric.blocks[order[i]] == metric.blocks[order[first]] else i
        for j in range(first, i):
            if distance(metric, order[i], order[j], diameter) > diameter:
                return False
    return True


def _around_leaders(metric: StateMetric, model: Dynamics, radius: float) -> np.ndarray:
    leaders, count, stale = np.zeros_like(metric.blocks), 1, np.arange(len(metric.blocks))
    while len(stale):  # the kernel pauses now and then, so that Python hears Ctrl-C
        stale, count = _refine(metric, model.incoming, radius + ROUNDING, leaders, count, stale)
    _, firsts, blocks = np.unique(metric.blocks, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[blocks]


@lean_kernel
def distance(metric: StateMetric, s: int, t: int, enough: float) -> float:
    """It may stop at any value above `enough`. States that allow different actions are ∞ apart."""
    moves, rewards, weight, blocks, scratch = metric
    actions, largest = rewards.shape[1], 0.0
    for a in range(actions):
        if (length(moves, s * actions + a) == 0) != (length(moves, t * actions + a) == 0):
            return np.inf
        largest = max(largest, abs(rewards[s, a] - rewards[t, a]))
    for a in range(actions):
        if largest > enough or weight == 0:
            break
        apart = 0.0
        for pair, sign in ((s * actions + a, 1.0), (t * actions + a, -1.0)):
            for k in range(length(moves, pair)):
                after, chance = entry(moves, pair, k)
                scratch[np.uint64(blocks[after])] += sign * chance
        for pair in (s * actions + a, t * actions + a):
            for k in range(length(moves, pair)):
                block = np.uint64(blocks[entry(moves, pair, k)[0]])
                apart, scratch[block] = apart + abs(scratch[block]), 0.0
        largest = max(largest, abs(rewards[s, a] - rewards[t, a]) + weight * apart / 2)
    return largest


@kernel
def all_distances(metric: StateMetric, table: np.ndarray, first: int, last: int) -> None:
    for s in range(first, last):
        for t in range(s):
            table[s, t] = table[t, s] = distance(metric, s, t, np.inf)


@lean_inline
def _key(metric: StateMetric, s: int) -> float:
    """A projection that two states differ in by no more than their distance."""
    moves, rewards, weight, blocks, _ = metric
    actions, key, total = rewards.shape[1], 0.0, 0.0
    for a in range(actions):
        part, share = rewards[s, a], 1 + draw(1, a, _RESOLUTION) / _RESOLUTION
        for k in range(length(moves, s * actions + a) if weight else 0):
            after, chance = entry(moves, s * actions + a, k)
            part += weight * chance * (draw(2, blocks[after], _RESOLUTION) / _RESOLUTION)
        part += 4.0 * (length(moves, s * actions + a) == 0)
        key, total = key + share * part, total + share
    return key / total


@kernel
def _refine(
    metric: StateMetric,
    incoming: Csr,
    radius: float,
    leaders: np.ndarray,
    count: int,
    stale: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Rounds of splitting. `stale` states lead to one that has moved, and are checked again.

    When a leader is stale its whole block is regrouped, and the largest part keeps the number.
    Leaders are picked at random among equals, so that this is rare even along a chain.
    """
    blocks, actions, work = metric.blocks, metric.rewards.shape[1], 0
    marked, open_ = np.zeros(len(blocks), np.bool_), np.zeros(len(blocks), np.bool_)
    sizes = np.zeros(len(blocks), np.int64)
    for block in blocks:
        sizes[block] += 1
    while len(stale) and work < 2_000_000:
        for s in stale:
            open_[blocks[s]] |= leaders[blocks[s]] == s and sizes[blocks[s]] > 1
        loose, regroup = [0][:0], False  # Numba cannot infer the type of []
        for s in stale:
            marked[s], regroup = False, regroup or open_[blocks[s]]
            leader = leaders[blocks[s]]
            if (
                not open_[blocks[s]]
                and s != leader
                and distance(metric, s, leader, radius) > radius
            ):
                loose.append(s)
        for s in range(len(blocks) if regroup else 0):
            if open_[blocks[s]]:
                loose.append(s)
        members, heads = _group(metric, loose, radius)
        numbers, count = _number(blocks, members, heads, open_, leaders, count)
        following = [0][:0]
        for i, s in enumerate(members):
            open_[blocks[s]] = False
            if numbers[i] != blocks[s]:
                sizes[blocks[s]] -= 1
                sizes[numbers[i]] += 1
                blocks[s] = numbers[i]
                for k in range(length(incoming, s) if metric.weight else 0):
                    before = int(np.int64(entry(incoming, s, k)[0])) // actions
                    if not marked[before]:
                        marked[before] = True
                        following.append(before)
        work += len(stale) + len(members) + 10
        stale = np.array(following)
    return stale, count


@kernel
def _group(metric: StateMetric, loose: list[int], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The states by block and key, and for each the place of its new leader: the first in reach."""
    queue = [(metric.blocks[s], _key(metric, s), draw(3, s, _RESOLUTION), s) for s in loose]
    heapq.heapify(queue)  # sorting compiles for several seconds longer
    places = np.empty((3, len(loose)), np.int64)
    states, heads, found = places[0], places[1], places[2]
    keys, near, count = np.empty(len(loose)), 0, 0
    for i in range(len(loose)):
        _, keys[i], _, s = heapq.heappop(queue)
        states[i] = s
        while near < count and (
            metric.blocks[states[found[near]]] != metric.blocks[s]
            or keys[found[near]] < keys[i] - radius
        ):
            near += 1
        heads[i] = i
        for head in found[near:count]:
            if distance(metric, s, states[head], radius) <= radius:
                heads[i] = head
                break
        if heads[i] == i:
            found[count], count = i, count + 1
    return states, heads


@kernel
def _number(
    blocks: np.ndarray,
    members: np.ndarray,
    heads: np.ndarray,
    open_: np.ndarray,
    leaders: np.ndarray,
    count: int,
) -> tuple[np.ndarray, int]:
    """Each member's new block, and the new count of blocks."""
    sizes, numbers, first = np.zeros(len(heads), np.int64), np.empty(len(heads), np.int64), 0
    for head in heads:
        sizes[head] += 1
    while first < len(heads):
        block, last, largest = blocks[members[first]], first, first
        while last < len(heads) and blocks[members[last]] == block:
            largest, last = last if sizes[last] > sizes[largest] else largest, last + 1
        for i in range(first, last):
            if heads[i] != i:
                numbers[i] = numbers[heads[i]]
                continue
            heir = open_[block] and i == largest
            numbers[i], count = (block, count) if heir else (count, count + 1)
            leaders[numbers[i]] = members[i]
        first = last
    return numbers, count

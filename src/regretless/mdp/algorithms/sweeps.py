"""Bellman updates over a range of states.

Three small things here gain a fifth together on a large sparse model: fetching ahead, taking short
rows in pairs, and comparing changes as whole numbers. Indices are unsigned, which spares Numba a
test for wrap-around.
"""

from typing import NamedTuple

import numpy as np

from regretless.compiled.hints import prefetch
from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Index
from regretless.rows import Csr

_ONE = np.uint64(1)
_AHEAD = 768  # how many entries ahead to fetch
_CACHED = 500_000  # more entries than this do not stay in the processor's cache
_LONG = np.uint64(24)  # a row with this many entries repays a vector loop, or a test to skip it


class PolicyRows(NamedTuple):
    """A policy's rows, side by side so that a sweep reads memory in order.

    State s has room for its longest row from begin[s], and uses it up to end[s].
    """

    data: np.ndarray
    indices: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    rewards: np.ndarray
    policy: np.ndarray


@lean_inline
def _mean(data: np.ndarray, indices: np.ndarray, begin: int, end: int, values: np.ndarray) -> float:
    """A row times `values`. Rows are mostly too short to repay the set-up of a vector loop."""
    k, stop, total = np.uint64(begin), np.uint64(end), 0.0
    if stop - k >= _LONG:
        if stop - k == np.uint64(len(values)):
            for j in range(stop - k):
                total += data[k + j] * values[j]
        else:
            for j in range(k, stop):
                total += data[j] * values[indices[j]]
        return total
    while k + _ONE < stop:
        total += data[k] * values[indices[k]] + data[k + _ONE] * values[indices[k + _ONE]]
        k += _ONE + _ONE
    return total + data[k] * values[indices[k]] if k < stop else total


@lean_inline
def _fetch(data: np.ndarray, indices: np.ndarray, place: Index) -> None:
    """Ask for the entries well ahead of `place`."""
    prefetch(data, np.int64(place) + _AHEAD)
    prefetch(data, np.int64(place) + _AHEAD + 8)
    prefetch(indices, np.int64(place) + _AHEAD)


def follow_rewards(moves: Csr, rewards: np.ndarray, ceilings: np.ndarray) -> PolicyRows:
    """The policy that is greedy for values of 0, whose action values go into `ceilings`."""
    states = len(rewards)
    begin, policy = np.zeros(states + 1, np.uint32), np.zeros(states, np.int64)
    _first_policy(moves, rewards, ceilings, begin, policy)
    data, indices = np.empty(begin[-1]), np.empty(begin[-1], np.uint32)
    rows = PolicyRows(data, indices, begin, np.empty(states, np.uint32), np.empty(states), policy)
    _adopt_all(moves, rewards, rows)
    return rows


@lean_kernel
def _first_policy(
    moves: Csr, rewards: np.ndarray, ceilings: np.ndarray, begin: np.ndarray, policy: np.ndarray
) -> None:
    """Choose each state's best-paid action, and make room for its longest row.

    Estimated models often fill in rare actions with one long row, whose repeats are ruled out.
    """
    states, actions = rewards.shape
    for s in range(states):
        longest, best, choice, widest = 0, -np.inf, 0, 0
        for a in range(actions):
            count: Index = np.int64(
                moves.indptr[s * actions + a + 1] - moves.indptr[s * actions + a]
            )
            if count >= _LONG and count >= longest:
                alike = count == longest and rewards[s, a] <= rewards[s, widest]
                if alike and _repeats(moves, s * actions + a, s * actions + widest):
                    count = 0
                else:
                    widest = a
            ceilings[s, a] = q = rewards[s, a] if count else -np.inf
            longest, best, choice = max(longest, count), max(best, q), a if q > best else choice
        begin[s + 1], policy[s] = begin[s] + longest, choice


@lean_kernel
def _adopt_all(moves: Csr, rewards: np.ndarray, rows: PolicyRows) -> None:
    states, actions = rewards.shape
    for s in range(states):
        soon = min(s + 16, states - 1)
        _fetch(moves.data, moves.indices, moves.indptr[soon * actions + rows.policy[soon]] - _AHEAD)
        _adopt(moves, rewards, rows, s, rows.policy[s])


@lean_inline
def _adopt(moves: Csr, rewards: np.ndarray, rows: PolicyRows, s: Index, a: Index) -> None:
    pair, place = np.uint64(s * rewards.shape[1] + a), np.uint64(rows.begin[s])
    for k in range(np.uint64(moves.indptr[pair]), np.uint64(moves.indptr[pair + _ONE])):
        rows.data[place], rows.indices[place] = moves.data[k], moves.indices[k]
        place += _ONE
    rows.end[s], rows.rewards[s], rows.policy[s] = place, rewards[s, a], a


@lean_inline
def _repeats(moves: Csr, pair: int, other: int) -> bool:
    """Whether two rows of one length are the same."""
    mine, theirs = np.uint64(moves.indptr[pair]), np.uint64(moves.indptr[other])
    for soon in range(0, np.int64(moves.indptr[pair + 1] - mine), 16):
        _fetch(moves.data, moves.indices, np.int64(mine) + soon)
    same = moves.data[mine] == moves.data[theirs]
    for k in range(np.uint64(moves.indptr[pair + 1] - mine) if same else np.uint64(0)):
        same &= moves.data[mine + k] == moves.data[theirs + k]
        same &= moves.indices[mine + k] == moves.indices[theirs + k]
    return same


@lean_kernel
def improve(
    moves: Csr,
    rewards: np.ndarray,
    rows: PolicyRows,
    ceilings: np.ndarray,
    rise: float,
    discount: float,
    values: np.ndarray,
    updated: np.ndarray,
    first: int,
    last: int,
) -> None:
    """updated = max (r + γ P values); the policy switches only for a strict gain.

    `ceilings` bound the action values from above, and none has gained more than `rise` since the
    last call. Actions whose ceilings are under the incumbent are skipped (Hastings 1976), though
    short rows only all together: a branch that the processor guesses wrong costs more than one.
    """
    data, indices, indptr, _ = moves
    actions = np.uint64(rewards.shape[1])
    _sweep(rows, discount, values, updated, first, last)
    for s in range(np.uint64(first), np.uint64(last)):
        best = updated[s]
        own: Index = np.uint64(rows.policy[s])
        choice = own
        ceilings[s, own], contested = -np.inf, False
        for a in range(actions):
            ceilings[s, a] += rise
            contested |= ceilings[s, a] > best
        ceilings[s, own] = best
        if not contested:
            continue
        for other in range(actions - _ONE):
            a = other + np.uint64(other >= own)  # type: ignore[assignment]
            begin, end = indptr[s * actions + a], indptr[s * actions + a + _ONE]
            _fetch(data, indices, begin)
            if begin < end and (end - begin < _LONG or ceilings[s, a] > best):
                q = rewards[s, a] + discount * _mean(data, indices, begin, end, values)
                ceilings[s, a] = q
                choice, best = a if q > best else choice, max(best, q)
        updated[s] = best
        if choice != own:
            _adopt(moves, rewards, rows, np.int64(s), np.int64(choice))


@lean_kernel
def evaluate(
    rows: PolicyRows,
    discount: float,
    values: np.ndarray,
    updated: np.ndarray,
    sweeps: int,
    first: int,
    last: int,
) -> None:
    """updated = r + γ P values for the policy; each further sweep goes the other way."""
    for sweep in range(sweeps):
        source, target = (updated, values) if sweep % 2 else (values, updated)
        _sweep(rows, discount, source, target, first, last)


@lean_kernel
def _sweep(
    rows: PolicyRows,
    discount: float,
    values: np.ndarray,
    updated: np.ndarray,
    first: int,
    last: int,
) -> None:
    data, indices, begin, end, rewards, _ = rows
    large = len(data) > _CACHED
    for s in range(np.uint64(first), np.uint64(last)):
        if large:
            _fetch(data, indices, begin[s])
        updated[s] = rewards[s] + discount * _mean(data, indices, begin[s], end[s], values)


@lean_kernel
def backup(
    moves: Csr,
    rewards: np.ndarray,
    discount: float,
    values: np.ndarray,
    updated: np.ndarray,
    policy: np.ndarray,
    first: int,
    last: int,
) -> None:
    """updated = max (r + γ P values), and the first action that attains it."""
    actions = np.uint64(rewards.shape[1])
    for s in range(np.uint64(first), np.uint64(last)):
        best = -np.inf
        choice: Index = np.uint64(0)
        for a in range(actions):
            begin, end = moves.indptr[s * actions + a], moves.indptr[s * actions + a + _ONE]
            _fetch(moves.data, moves.indices, begin)
            if begin < end:
                q = rewards[s, a] + discount * _mean(moves.data, moves.indices, begin, end, values)
                choice, best = a if q > best else choice, max(best, q)
        updated[s], policy[s] = best, choice


@lean_kernel
def propagate(
    moves: Csr, rewards: np.ndarray, toll: float, discount: float, values: np.ndarray
) -> None:
    """Update in place with rewards r − toll, forwards and back, so that news travels far.

    An action that may stay put is valued as if repeated until it moves.
    """
    data, indices, indptr, _ = moves
    states, actions = rewards.shape
    for step in range(2 * states):
        s = np.uint64(min(step, 2 * states - 1 - step))
        best = -np.inf
        for a in range(np.uint64(actions)):
            pair = s * np.uint64(actions) + a
            k, end, ahead, stay = np.uint64(indptr[pair]), indptr[pair + _ONE], 0.0, 0.0
            if k < end:
                while k < end:
                    stay += data[k] * (indices[k] == s)
                    ahead += data[k] * (indices[k] != s) * values[indices[k]]
                    k += _ONE
                best = max(best, (rewards[s, a] - toll + discount * ahead) / (1 - discount * stay))
        values[s] = best


@lean_kernel
def difference(after: np.ndarray, before: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """out = after − before, less its mean. Returns its least and greatest, with the mean in."""
    # As whole numbers in the same order, which vectorise where floating-point comparisons do not.
    low, high, total = np.iinfo(np.int64).max, np.iinfo(np.int64).min, 0.0
    for s in range(len(out)):
        out[s] = change = after[s] - before[s]
        rank = _flip(np.float64(change).view(np.int64))
        low, high, total = min(low, rank), max(high, rank), total + change
    mean = total / len(out)
    for s in range(len(out)):
        out[s] -= mean
    return np.int64(_flip(low)).view(np.float64), np.int64(_flip(high)).view(np.float64)


@lean_inline
def _flip(bits: Index) -> Index:
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)

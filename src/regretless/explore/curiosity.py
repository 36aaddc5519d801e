"""An explorer's internal rewards, and its search for the pair that is most worth trying."""

from typing import Any

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.memory import row
from regretless.rows.ops import draw

_PATIENCE = 10.0  # a reward this many steps away is worth half
_OUTSIDE = 1e-6  # the weight of rewards beyond the radius: enough to look for a way back


@lean_kernel
def appraise(
    now: Any, pair: Any, moves: np.ndarray, spots: np.ndarray, state: int, after: int
) -> None:
    """Set the internal reward of a pair that has just been counted.

    Its `chance`s trail its estimates. By the squared error on all its steps, the estimates beat
    them by just the squared distance between the two: that is the progress.
    """
    n, progress, purity = pair.visits, 0.0, 0.0
    for k in row(pair):
        share = moves[k].count / n
        moves[k].chance += (share - moves[k].chance) * 2 / (n + 1)
        progress += (share - moves[k].chance) ** 2
        purity += share * share
    pair.multiplier = progress
    pair.pay = now.novelty / n + now.progress * progress + now.surprise * (1 - purity)
    now.gain = max(now.gain, pair.pay)
    _settle(now, spots, state)
    here, there = spots[state], spots[after]
    if there.hops > here.hops + 1 and here.reach <= now.radius:  # until the next survey
        there.hops = there.reach = here.hops + 1
        now.gain = max(now.gain, now.discovery)


@lean_inline
def _settle(now: Any, spots: np.ndarray, state: int) -> None:
    if now.home < 0:
        now.home = state
    spots[now.home].hops = spots[now.home].reach = 0.0


@lean_inline
def _reward(now: Any, pair: Any, spot: Any) -> float:
    reward = pair.pay if pair.visits > 0 else now.discovery
    return reward if spot.reach <= now.radius else reward * _OUTSIDE


@lean_kernel
def _survey(now: Any, pairs: np.ndarray, moves: np.ndarray, spots: np.ndarray) -> None:
    """Find the states within the radius, outwards from the start, and their highest reward.

    No way in is tried before hops − 1 steps, and each try succeeds with chance p at most. So
    hops − 1 + 1/p is a lower bound on the expected steps, and p errs on the hopeful side.
    """
    for spot in spots:
        spot.hops = spot.reach = np.inf
    _settle(now, spots, now.home)
    spots[0].queue, done, count, now.gain = now.home, 0, 1, 0.0
    while done < count:
        state, done = spots[done].queue, done + 1
        for place in range(state * now.actions, (state + 1) * now.actions):
            pair = pairs[place]
            if pair.allowed and place - state * now.actions != now.reset:
                now.gain = max(now.gain, _reward(now, pair, spots[state]))
            for k in row(pair):
                there = spots[moves[k].after]
                there.hops = min(there.hops, spots[state].hops + 1)
                reach = there.hops - 1 + (pair.visits + 1) / (moves[k].count + 1)
                if reach <= now.radius and not there.reach <= now.radius and count < len(spots):
                    spots[count].queue, count = moves[k].after, count + 1
                there.reach = min(there.reach, reach)
    now.due = now.time + 1 + count // 2 + len(spots) // 64
    now.work += len(spots) + count * now.actions


@lean_kernel
def seek(now: Any, pairs: np.ndarray, moves: np.ndarray, spots: np.ndarray, state: int) -> int:
    """The first action on the way to the best reward/(steps + patience).

    A move seen with share p counts as 1/p steps. The search spreads from `state` only as far as
    the highest reward anywhere, `gain`, could still win.
    """
    _settle(now, spots, state)
    if now.time >= now.due:
        _survey(now, pairs, moves, spots)
    now.rounds += 1
    best, choice, highest, whole = -1.0, now.reset, 0.0, True
    done, turn = 0, draw(now.salt, now.time, now.actions)
    count = _offer(now, spots, 0, state, 0.0, -1)
    while done < count:
        place, done = spots[done % len(spots)].queue, done + 1
        spot = spots[place]
        spot.waiting = 0
        if done > 1 and now.gain <= best * (spot.steps + _PATIENCE):
            whole = False
            continue
        for offset in range(turn, turn + now.actions):
            action = offset if offset < now.actions else offset - now.actions
            pair = pairs[place * now.actions + action]
            first = action if place == state else spot.first
            if not pair.allowed:
                continue
            if action == now.reset:
                count = _offer(now, spots, count, now.home, spot.steps + 1, first)
                continue
            reward = _reward(now, pair, spot)
            highest = max(highest, reward)
            if reward > best * (spot.steps + _PATIENCE):
                best, choice = reward / (spot.steps + _PATIENCE), first
            for k in row(pair):
                steps = spot.steps + max(pair.visits / moves[k].count, 1.0)
                if now.gain > best * (steps + _PATIENCE):
                    count = _offer(now, spots, count, moves[k].after, steps, first)
                else:
                    whole = False
    now.gain = highest if whole else now.gain
    now.work += 4 * done * now.actions
    return choice


@lean_inline
def _offer(now: Any, spots: np.ndarray, count: int, state: int, steps: float, first: int) -> int:
    """Queue `state` if this way to it is the shortest so far. Returns how many were ever queued."""
    spot = spots[np.uint64(state)]
    if spot.found != now.rounds:
        spot.found, spot.waiting = now.rounds, 0
    elif not steps < spot.steps:
        return count
    spot.steps, spot.first = steps, first
    if spot.waiting:
        return count
    spot.waiting, spots[count % len(spots)].queue = 1, state
    return count + 1

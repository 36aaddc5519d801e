"""How UCRL forgets in a world that changes: by restarts, by a window, or on evidence."""

import math
from typing import Any

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.confidence import kl_radius
from regretless.explore.memory import DETECT, WINDOW, row
from regretless.explore.notes import SCALES, Notes
from regretless.rows.ops import draw

_RATES = (1 / 8, 1 / 64, 1 / 1024, 1 / 16384)  # at which the quick forecasters forget
_PRIOR = 0.38 / SCALES  # times n^−1.5, which sums to under 1 over the scales and all n
_FACES = 2**53
_TINY = 1e-30  # keeps a fading share from becoming subnormal


@lean_kernel
def track(
    now: Any,
    pairs: np.ndarray,
    moves: np.ndarray,
    notes: Notes,
    place: int,
    reward: float,
    after: int,
) -> None:
    """Follow up a step that has just been counted."""
    if now.changes == WINDOW:
        step = notes.trail[np.uint64(now.newest)]
        step.pair, step.after, step.reward = place, after, reward
        now.newest += 1
        _slide(now, pairs, moves, notes.trail)
    elif now.changes == DETECT:
        pair, watch = pairs[np.uint64(place)], notes.watches[np.uint64(place)]
        if _has_changed(now, pair, moves, watch, notes.recent, reward, after):
            _restart(now, pairs, notes)
        elif now.time >= now.due:
            _probe(now, pairs, notes.watches)
    elif now.time >= _restart_time(now):
        _restart(now, pairs, notes)


@lean_inline
def _restart_time(now: Any) -> float:
    """Jaksch, Ortner and Auer's i³/ℓ² for ℓ stretches, slowed by (SA)² as learning takes time."""
    if now.window > 0:
        return now.since + now.window
    return (now.restarted + 1.0) ** 3 * (now.choices / (now.switches + 1)) ** 2


@lean_kernel
def _restart(now: Any, pairs: np.ndarray, notes: Notes) -> None:
    for pair in pairs:
        pair.visits, pair.length, pair.limit, pair.counted = 0, 0, 0, -1
        pair.total = pair.squares = pair.multiplier = 0.0
    for watch in notes.watches:
        watch.length = watch.seen = watch.ones = 0
        for j in range(SCALES):
            watch.reward_odds[j] = watch.move_odds[j] = 0.0
    notes.restarts[now.restarted].time = now.since = now.due = now.time
    now.restarted += 1
    now.settled = 0


@lean_inline
def _slide(now: Any, pairs: np.ndarray, moves: np.ndarray, trail: np.ndarray) -> None:
    """A change misleads a window for its whole length, so it is shorter than between restarts."""
    if now.time >= now.due:
        grown = 2 * (now.choices * now.time / (now.switches + 1)) ** (2 / 3)
        now.width = int(now.window if now.window > 0 else max(grown, 1.0))
        now.due = now.time + 1 + now.time // 256
    while now.newest - now.oldest > max(now.width, 0):
        step = trail[np.uint64(now.oldest)]
        _uncount(pairs[np.uint64(step.pair)], moves, step.reward, step.after)
        now.oldest += 1
        now.since += 1
    if now.time - now.began >= now.width:
        now.deadline = now.time


@lean_inline
def _uncount(pair: Any, moves: np.ndarray, reward: float, after: int) -> None:
    """Undo `record`. The limit falls too, so that a round counts only its own visits."""
    for k in row(pair):
        if moves[k].after == after:
            moves[k].count -= 1
            if moves[k].count == 0:
                pair.length -= 1
                moves[k] = moves[pair.begin + pair.length]
            break
    pair.visits, pair.limit, pair.counted = pair.visits - 1, pair.limit - 1, -1
    pair.total -= reward - pair.first
    pair.squares -= (reward - pair.first) ** 2
    if pair.visits == 0:
        pair.total = pair.squares = 0.0


@lean_inline
def _has_changed(
    now: Any,
    pair: Any,
    moves: np.ndarray,
    watch: Any,
    recent: np.ndarray,
    reward: float,
    after: int,
) -> bool:
    """Whether forecasts that favour a pair's recent past have beaten every fixed distribution.

    The slow forecaster is `kl_radius`'s. A rival follows it up to some visit, and from there on
    averages it with a quick one. The odds are the rivals' mean likelihood over the slow one's.
    While nothing changes, their likelihood over the truth's is a martingale, so by Ville's
    inequality the odds ever pass e^surprise × the slow one's regret with chance e^−surprise at
    most. A reward is watched as a coin with its mean.
    """
    n, known = pair.visits, pair.length
    if watch.begin != pair.begin:  # `record` has moved the row
        for i in range(known - 1):
            recent[pair.begin + i] = recent[watch.begin + i]
        watch.begin = pair.begin
    own, fresh = np.uint64(pair.begin + known - 1), known > watch.length
    if fresh:
        watch.length = known
        recent[own].after, recent[own].count = after, 0
        for j in range(SCALES):
            recent[own].share[j] = 0.0
    for k in row(pair):
        own = np.uint64(k) if recent[k].after == after else own
    coin = draw(now.salt, now.time, _FACES) < reward * _FACES
    inverse = 1 / n
    prior = _PRIOR * inverse * math.sqrt(inverse)
    by_move = 0.5 * (n - 1 + known / 2) / (recent[own].count + 0.5)
    by_coin = 0.5 * n / ((watch.ones if coin else n - 1 - watch.ones) + 0.5)
    move_odds = reward_odds = 0.0
    for j in range(SCALES):
        rate, share = max(_RATES[j], inverse), watch.share[j]
        ratio = 1.0 if fresh else 0.5 + by_move * recent[own].share[j]
        watch.move_odds[j] = (watch.move_odds[j] + prior) * ratio
        ratio = 0.5 + by_coin * (share if coin else 1 - share)
        watch.reward_odds[j] = (watch.reward_odds[j] + prior) * ratio
        watch.share[j] = share + rate * (coin - share) + _TINY
        move_odds, reward_odds = move_odds + watch.move_odds[j], reward_odds + watch.reward_odds[j]
    for k in row(pair):
        for j in range(SCALES):
            share = recent[k].share[j]
            recent[k].share[j] = share + max(_RATES[j], inverse) * ((k == own) - share) + _TINY
    recent[own].count += 1
    watch.ones += coin
    bar = 2 * now.choices / now.delta
    if reward_odds > bar and reward_odds > bar * 2 * math.sqrt(n):
        return True
    return move_odds > bar and math.log(move_odds) > (n - known) * kl_radius(
        pair, moves, math.log(bar)
    )


@lean_kernel
def _probe(now: Any, pairs: np.ndarray, watches: np.ndarray) -> None:
    """Treat as unknown, for one visit, each pair that has had none since the last probe.

    Optimism keeps a poor pair at the edge of being played, so one good outcome brings more.
    """
    for place in range(len(pairs)):
        pair = pairs[place]
        if 0 < pair.visits == watches[place].seen:
            pair.reward, pair.radius, pair.ceiling = 1.0, np.inf, np.inf
            pair.counted, pair.limit, now.deadline = pair.visits, pair.visits + 1, now.time
        watches[place].seen = pair.visits
    wait = math.sqrt(now.choices * now.time / (now.restarted + 1)) / now.probing
    now.due = now.time + 1 + int(min(wait, 1e15))

"""How each learner starts a round: the model it plans in, and when the round is to end."""

import math
from typing import Any

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.explore.confidence import bounds
from regretless.explore.iteration import iterate
from regretless.explore.memory import NEVER, UCRL_L1, Memory, mean_reward, row, two_rewards

_EXACT = 1e-7  # the tolerance of the learners that plan only a few times
_ROUND_SHARE = 0.04  # of the time so far: the longest that PSRL keeps a draw


@lean_kernel
def plan_optimistically(memory: Memory) -> None:
    head, states, pairs, moves, _ = memory
    now = head[0]
    for pair in pairs:
        if pair.visits != pair.counted or (now.method == UCRL_L1 and pair.radius < np.inf):
            pair.reward, pair.radius = bounds(now, len(states), pair, moves)
            pair.counted, pair.ceiling = pair.visits, np.inf
            pair.limit = max(pair.visits + 1, math.ceil(now.growth * pair.visits))
    now.deadline = NEVER
    iterate(memory, 1.0, 1 / math.sqrt(now.time - now.since + 1))


@lean_kernel
def plan_on_a_draw(memory: Memory, rng: np.random.Generator) -> None:
    """See `PSRL` for the posterior."""
    head, states, pairs, moves, jumps = memory
    now, barren, paying, earned = head[0], 1, 1, 0.0
    for pair in pairs:
        mean = mean_reward(pair)
        barren += pair.visits > 0 and mean == 0
        paying += mean > 0
        earned += mean * pair.visits
    odds = 2 * earned / max(now.time, 1) * barren / paying if now.sparse_rewards else 0.0
    for place in range(len(pairs)):
        pair = pairs[place]
        if pair.allowed:
            pair.pay = _draw_reward(pair, odds, rng)
            _draw_moves(now, states, pair, moves, jumps[place], rng)
            pair.limit, pair.ceiling = max(1, 2 * pair.visits), np.inf
    now.deadline = now.time + len(states) + int(now.time * _ROUND_SHARE)
    # A draw may hide its best reward behind a chance too small to wait for.
    foresight = 10 * len(states) + math.sqrt(now.time)
    iterate(memory, 1 - 1 / foresight, 1 / math.sqrt(now.time + 1))


@lean_inline
def _draw_reward(pair: Any, odds: float, rng: np.random.Generator) -> float:
    """`odds` are those of never paying. n zeros have chance 1/(n + 1) under the uniform prior."""
    n, (low, ones) = pair.visits, two_rewards(pair)
    if n > 0 and mean_reward(pair) == 0 and rng.random() * (odds * (n + 1) + 1) > 1:
        return 0.0
    high, middle = rng.standard_gamma(1 + n * ones), rng.standard_gamma(n * (1 - ones))
    return (high + middle * low) / (high + middle + rng.standard_exponential())


@lean_inline
def _draw_moves(
    head: Any, states: np.ndarray, pair: Any, moves: np.ndarray, jumps: np.ndarray, rng: Any
) -> None:
    """Dirichlet(counts + α/S) is a mixture of Dirichlet(counts) and a Dirichlet process.

    The process is drawn by breaking a stick, whose last piece takes what is left.
    """
    unseen = whole = rng.standard_gamma(head.prior) + 1e-300
    for k in row(pair):
        moves[k].chance = rng.standard_gamma(np.float64(moves[k].count))
        whole += moves[k].chance
    for k in row(pair):
        moves[k].chance /= whole
    left = unseen / whole
    for j in range(len(jumps)):
        after = int(rng.random() * len(states))
        while states[after].action < 0:
            after = int(rng.random() * len(states))
        rest = left * rng.random() ** (1 / head.prior) if j + 1 < len(jumps) else 0.0
        jumps[j].after, jumps[j].chance, left = after, left - rest, rest


@lean_kernel
def plan_rmax(memory: Memory) -> None:
    now, pairs = memory.head[0], memory.pairs
    for place in range(len(pairs)):
        known = pairs[place].visits >= now.known
        _trust(memory, place, known, 1.0)
        pairs[place].limit = NEVER if known else int(now.known)
    now.deadline = NEVER
    iterate(memory, 1.0, _EXACT)


@lean_kernel
def plan_explicitly(memory: Memory) -> None:
    """Exploit the known states, unless leaving them is likely enough; wander in the others."""
    now, states, pairs = memory.head[0], memory.states, memory.pairs
    for s in range(len(states)):
        known = states[s].action < 0 or pairs[least_tried(memory, s)].visits >= now.known
        states[s].escape = 0.0 if known else 1.0
        for place in range(s * now.actions, (s + 1) * now.actions):
            _trust(memory, place, known, 0.0)
            pairs[place].limit = NEVER if known else 0
    now.deadline, exploits = NEVER, False
    now.horizon = now.horizon or 10 * len(states)
    for _ in range(20 * int(now.horizon) + len(states)):
        if _raise_escapes(memory, False) < 1e-4 / now.horizon:
            break
    for state in states:
        exploits |= state.action >= 0 and state.escape <= now.threshold
    if exploits:
        iterate(memory, 1.0, _EXACT)
    _raise_escapes(memory, True)


@lean_kernel
def _raise_escapes(memory: Memory, choose: bool) -> float:
    """One sweep for the best chance of reaching an unknown state before a clock rings.

    The clock rings each step with chance 1/horizon. Returns the largest rise.
    """
    head, states, pairs, moves, _ = memory
    now, rise = head[0], 0.0
    for s in range(len(states)):
        if states[s].action < 0 or states[s].escape == 1:
            continue
        best, choice = 0.0, states[s].action
        for a in range(now.actions):
            chance = 0.0
            for k in row(pairs[s * now.actions + a]):
                chance += moves[k].chance * states[moves[k].after].escape
            best, choice = max(best, chance), a if chance > best else choice
        best *= 1 - 1 / now.horizon
        if choose and best > now.threshold:
            states[s].action = choice
        rise, states[s].escape = max(rise, best - states[s].escape), best
    now.work += len(pairs)
    return rise


@lean_inline
def _trust(memory: Memory, place: int, known: bool, otherwise: float) -> None:
    """Plan with what was seen if the pair is `known`; else it stays put and pays `otherwise`."""
    pair, jump = memory.pairs[place], memory.jumps[place, 0]
    for k in row(pair):
        memory.moves[k].chance = memory.moves[k].count / pair.visits if known else 0.0
    jump.after, jump.chance = place // memory.head[0].actions, 0.0 if known else 1.0
    pair.pay, pair.ceiling = mean_reward(pair) if known else otherwise, np.inf


@lean_inline
def least_tried(memory: Memory, state: int) -> int:
    pairs, first = memory.pairs, state * memory.head[0].actions
    least = first + memory.states[state].action
    for place in range(first, first + memory.head[0].actions):
        if pairs[place].allowed and pairs[place].visits < pairs[least].visits:
            least = place
    return least


@lean_kernel
def pick_at_random(memory: Memory, rng: np.random.Generator, state: int) -> int:
    """Q-learning's random action. The steps until the next one are geometric."""
    now = memory.head[0]
    if now.rounds == 0:
        for pair in memory.pairs:
            pair.limit = NEVER
    wait = rng.standard_exponential() / -math.log1p(-now.epsilon) if now.epsilon > 0 else np.inf
    now.deadline = now.time + 1 + int(min(wait, NEVER / 2))
    while True:
        action = int(rng.random() * now.actions)
        if memory.pairs[state * now.actions + action].allowed:
            return action


@lean_inline
def update_q(
    head: Any, states: np.ndarray, pairs: np.ndarray, state: int, action: int, target: float
) -> None:
    """Q moves towards `target`. It is kept in `pay`, as a difference from its initial value."""
    first = state * head.actions
    pair = pairs[first + action]
    horizon = 1 / (1 - head.discount)
    pair.pay += (horizon + 1) / (horizon + pair.visits) * (target - pair.pay)
    best = first + action
    for place in range(first, first + head.actions):
        rival, leader = pairs[place], pairs[best]
        fresher = rival.pay == leader.pay and rival.visits < leader.visits
        if rival.allowed and (rival.pay > leader.pay or fresher):
            best = place
    states[state].action, states[state].value = best - first, pairs[best].pay

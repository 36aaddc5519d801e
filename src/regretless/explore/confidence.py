"""UCRL's plausible models, and the most favourable one for given values.

Each kind of set holds the true model at all times at once with probability 1 − δ.
"""

import math
from typing import Any

import numpy as np

from regretless.compiled.kernel import kernel, lean_kernel
from regretless.explore.memory import UCRL_L1, Memory, mean_reward, row, two_rewards

_REWARD_SHARE = 0.125  # of δ; an error in a transition costs more, by the span of the bias
_SURE = 0.8  # the prior weight of a constant reward, and of a single successor
_ROOT_PRECISION = 0.01  # the value's error is of second order in it, and on the hopeful side


@lean_kernel
def bounds(head: Any, states: int, pair: Any, moves: np.ndarray) -> tuple[float, float]:
    """A pair's highest plausible mean reward, and the radius of its set of transitions."""
    if pair.visits == 0:
        return 1.0, np.inf
    if head.method == UCRL_L1:  # Jaksch, Ortner and Auer 2010, with t counted from 1
        odds = 2 * head.actions * (head.time - head.since + 1) / head.delta
        bonus = math.sqrt(3.5 * math.log(states * odds) / pair.visits)
        radius = math.sqrt(14 * states * math.log(odds) / pair.visits)
        return min(1.0, mean_reward(pair) + bonus), radius
    surprise = math.log(head.choices / head.delta)
    return (
        _highest_reward(pair, surprise - math.log(_REWARD_SHARE)),
        kl_radius(pair, moves, surprise - math.log(1 - _REWARD_SHARE)),
    )


@kernel
def all_bounds(memory: Memory) -> tuple[np.ndarray, np.ndarray]:
    highest, radius = np.empty(len(memory.pairs)), np.empty(len(memory.pairs))
    for k in range(len(radius)):
        highest[k], radius[k] = bounds(
            memory.head[0], len(memory.states), memory.pairs[k], memory.moves
        )
    return highest, radius


@lean_kernel
def _highest_reward(pair: Any, surprise: float) -> float:
    """The mean m at which betting on low rewards would have multiplied a stake by e^surprise.

    The bet (1 − r)/(1 − m) is fair if m is the mean, so Ville's inequality covers all times.
    Most of the stake goes on it whole. The rest follows Cover's universal portfolio, which trails
    the best fixed share by at most 2√(n + 1). Given the mean and variance, that share earns least
    on rewards of two values, `low` and 1, where its logarithm is n times a Bernoulli divergence.
    """
    n, mean = pair.visits, mean_reward(pair)
    if pair.squares == 0:
        return 1 - (1 - mean) * math.exp(-(surprise - math.log(_SURE)) / n)
    low, ones = two_rewards(pair)
    level = (surprise + math.log(2 * math.sqrt(n + 1) / (1 - _SURE))) / n
    return low + (1 - low) * _highest_chance(ones, level)


@lean_kernel
def _highest_chance(p: float, level: float) -> float:
    """The q > p with kl(p, q) = level. Newton's steps in −ln(1 − q) come down to it from above."""
    if p >= 1:
        return 1.0
    entropy = -(p * math.log(p) if p > 0 else 0.0) - (1 - p) * math.log1p(-p)
    z = (level + entropy) / (1 - p)
    for _ in range(60):
        q = -math.expm1(-z)
        excess = (1 - p) * z - p * math.log(q) - entropy - level
        if excess <= 1e-6 * level:
            break
        z -= excess / (1 - p / q)
    return -math.expm1(-z)


@lean_kernel
def kl_radius(pair: Any, moves: np.ndarray, surprise: float) -> float:
    """The ε of the set KL(w ‖ p) ≤ ε, where w is the shares of the successors' *repeat* visits.

    A forecaster says at each step which known successor comes next, or that a new one does. It
    has a prior on the number k of successors, and a Dirichlet(½) on their chances. Its likelihood
    over the truth's is a martingale, so by Ville's inequality stays under e^surprise. The truth's
    is at most Π p^(count − 1). As a new successor need not be named, ε does not grow with S.
    """
    n, k = pair.visits, pair.length
    if n == k:
        return np.inf
    if k == 1:
        return (surprise - math.log(_SURE)) / (n - 1)
    prior = (1 - _SURE) * 2 / (k * (k + 1))
    forecast = math.log(prior) + math.lgamma(k + 1) + math.lgamma(k / 2) - math.lgamma(n + k / 2)
    fit = 0.0
    for j in row(pair):
        count = moves[j].count
        forecast += math.lgamma(count + 0.5) - math.log(math.pi) / 2
        fit += (count - 1) * math.log(max(count - 1, 1) / (n - k))
    return (surprise + fit - forecast) / (n - k)


@lean_kernel
def favour_kl(pair: Any, moves: np.ndarray, states: np.ndarray, top: float) -> tuple[float, float]:
    """Set the chances that maximise p·u. Returns that maximum and the chance left for the top.

    With d = top − u it is top + min over x ≥ 0 of x − exp(Σ w ln(x + d) − ε) (Filippi, Cappé and
    Garivier 2010). Any x gives an upper bound; the search starts from the pair's last one.
    """
    radius, repeats = pair.radius, pair.visits - pair.length
    if repeats <= 0 or radius == np.inf:
        for k in row(pair):
            moves[k].chance = 0.0
        return top, 1.0
    if pair.length == 1:
        only = moves[np.uint64(pair.begin)]
        only.chance = math.exp(-radius)
        return top - only.chance * (top - states[np.uint64(only.after)].value), 1 - only.chance
    least = 1e-9 * (1 + abs(top))
    x = max(pair.multiplier, least)
    for attempt in range(40):
        logs = first = second = 0.0
        for k in row(pair):
            room = x + (top - states[np.uint64(moves[k].after)].value)
            share = (moves[k].count - 1) / repeats
            moves[k].chance = share / room
            logs += share * math.log(room)
            first += share / room
            second += share / room / room
        divergence = logs + math.log(first)
        slack = x == least and divergence <= radius
        if slack or abs(divergence - radius) <= _ROOT_PRECISION * radius or attempt == 39:
            break
        slope = first - second / first
        if divergence <= 0 or slope >= 0:
            x = least
        elif attempt == 0 and x == least and second * least > 1:
            x = 1e6 * least  # a successor is the top, where the curve is too steep for Newton
        else:  # Newton's method on 1/√divergence, which is nearly straight
            step = x + 2 * divergence * (1 - math.sqrt(divergence / radius)) / slope
            x = max(step if step > 0 else x / 100, least)
    pair.multiplier, scale = x, math.exp(logs - radius)
    for k in row(pair):
        moves[k].chance *= scale if slack else 1 / first
    return top + x - scale, max(1 - scale * first, 0.0) if slack else 0.0


@lean_kernel
def favour_l1(pair: Any, moves: np.ndarray, states: np.ndarray, top: float) -> tuple[float, float]:
    """As `favour_kl`: half the radius goes to the top, taken from the lowest values upwards."""
    moved = owed = min(1.0, pair.radius / 2)
    for k in range(pair.begin + 1, pair.begin + pair.length):  # nearly in order from last time
        after, count, j = moves[k].after, moves[k].count, k
        while j > pair.begin and states[moves[j - 1].after].value > states[after].value:
            moves[j] = moves[j - 1]
            j -= 1
        moves[j].after, moves[j].count = after, count
    value = moved * top
    for j in row(pair):
        share = moves[j].count / pair.visits
        moves[j].chance, owed = max(share - owed, 0.0), max(owed - share, 0.0)
        value += moves[j].chance * states[np.uint64(moves[j].after)].value
    return value, moved

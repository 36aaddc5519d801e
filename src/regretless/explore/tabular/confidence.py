"""UCRL's plausible models, and the most favourable one for given values.

Each kind of set holds the true model at all times at once with probability 1 − δ.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.explore.common.counts import moves_of, record_type
from regretless.explore.tabular.model import TabularModel, mean_reward, two_rewards

_REWARD_SHARE = 0.125  # of δ; an error in a transition costs more, by the span of the bias
_SURE = 0.8  # the prior weight of a constant reward, and of a single successor
_ROOT_PRECISION = 0.01  # the value's error is of second order in it, and on the hopeful side

# After so many `visits`, a pair's mean reward is at most `reward`, and its chances are within
# `radius` of their estimates. `multiplier` is where the last search in a KL ball ended.
BALL = record_type("visits", "reward radius multiplier")


class ConfidenceSets(NamedTuple):
    balls: np.ndarray  # one for each pair
    is_l1: bool  # or else they are Kullback–Leibler balls
    span: float  # a bound on the span of the bias, which may be infinite


NO_SETS = ConfidenceSets(
    np.zeros(0, BALL), False, math.inf
)  # for a learner that plans in one model


@lean_inline
def l1_bounds(model: TabularModel, place: int, delta: float) -> tuple[float, float]:
    """UCRL2's highest plausible mean reward of a tried pair, and the radius of its L1 ball."""
    clock, pair, states = model.clock[0], model.pairs[place], len(model.states)
    odds = 2 * clock.actions * (clock.time - clock.since + 1) / delta
    bonus = math.sqrt(3.5 * math.log(states * odds) / pair.visits)
    return min(1.0, mean_reward(pair) + bonus), math.sqrt(
        14 * states * math.log(odds) / pair.visits
    )


@lean_inline
def kl_bounds(model: TabularModel, place: int, delta: float) -> tuple[float, float]:
    """The highest plausible mean reward of a tried pair, and the radius of its KL ball."""
    pair, log_odds = model.pairs[place], math.log(model.clock[0].allowed_pairs / delta)
    return (
        _highest_reward(pair, log_odds - math.log(_REWARD_SHARE)),
        kl_radius(pair, model.moves, log_odds - math.log(1 - _REWARD_SHARE)),
    )


@lean_kernel
def _highest_reward(pair: Struct, log_odds: float) -> float:
    """The mean m at which betting on low rewards would have multiplied a stake by e^log_odds.

    The bet (1 − r)/(1 − m) is fair if m is the mean, so Ville's inequality covers all times.
    Most of the stake goes on it whole. The rest follows Cover's universal portfolio, which trails
    the best fixed share by at most 2√(n + 1). Given the mean and variance, that share earns least
    on rewards of two values, `low` and 1, where its logarithm is n times a Bernoulli divergence.
    """
    n, mean = pair.visits, mean_reward(pair)
    if pair.squares == 0:
        return 1 - (1 - mean) * math.exp(-(log_odds - math.log(_SURE)) / n)
    low, ones = two_rewards(pair)
    level = (log_odds + math.log(2 * math.sqrt(n + 1) / (1 - _SURE))) / n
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
def kl_radius(pair: Struct, moves: np.ndarray, log_odds: float) -> float:
    """The ε of the set KL(w ‖ p) ≤ ε, where w is the shares of the successors' *repeat* visits.

    A forecaster says at each step which known successor comes next, or that a new one does. It
    has a prior on the number k of successors, and a Dirichlet(½) on their chances. Its likelihood
    over the truth's is a martingale, so by Ville's inequality stays under e^log_odds. The truth's
    is at most Π p^(count − 1). As a new successor need not be named, ε does not grow with S.
    """
    n, k = pair.visits, pair.length
    if n == k:
        return np.inf
    if k == 1:
        return (log_odds - math.log(_SURE)) / (n - 1)
    prior = (1 - _SURE) * 2 / (k * (k + 1))
    forecast = math.log(prior) + math.lgamma(k + 1) + math.lgamma(k / 2) - math.lgamma(n + k / 2)
    fit = 0.0
    for j in moves_of(pair):
        count = moves[j].count
        forecast += math.lgamma(count + 0.5) - math.log(math.pi) / 2
        fit += (count - 1) * math.log(max(count - 1, 1) / (n - k))
    return (log_odds + fit - forecast) / (n - k)


@lean_kernel
def best_in_kl_ball(
    pair: Struct, ball: Struct, moves: np.ndarray, states: np.ndarray, top: float
) -> tuple[float, float]:
    """Set the chances that maximise p·u. Returns that maximum and the chance left for the top.

    With d = top − u it is top + min over x ≥ 0 of x − exp(Σ w ln(x + d) − ε) (Filippi, Cappé and
    Garivier 2010). Struct x gives an upper bound; the search starts from the ball's last one.
    """
    radius, repeats = ball.radius, pair.visits - pair.length
    if repeats <= 0 or radius == np.inf:
        for k in moves_of(pair):
            moves[k].chance = 0.0
        return top, 1.0
    if pair.length == 1:
        only = moves[np.uint64(pair.begin)]
        only.chance = math.exp(-radius)
        return top - only.chance * (top - states[np.uint64(only.after)].value), 1 - only.chance
    least = 1e-9 * (1 + abs(top))
    x = max(ball.multiplier, least)
    for attempt in range(40):
        logs = first = second = 0.0
        for k in moves_of(pair):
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
    ball.multiplier, scale = x, math.exp(logs - radius)
    for k in moves_of(pair):
        moves[k].chance *= scale if slack else 1 / first
    return top + x - scale, max(1 - scale * first, 0.0) if slack else 0.0


@lean_kernel
def best_in_l1_ball(
    pair: Struct, ball: Struct, moves: np.ndarray, states: np.ndarray, top: float
) -> tuple[float, float]:
    """As `best_in_kl_ball`. Half the radius goes to the top, from the lowest values upwards."""
    moved = to_remove = min(1.0, ball.radius / 2)
    for k in range(pair.begin + 1, pair.begin + pair.length):  # nearly in order from last time
        after, count, j = moves[k].after, moves[k].count, k
        while j > pair.begin and states[moves[j - 1].after].value > states[after].value:
            moves[j] = moves[j - 1]
            j -= 1
        moves[j].after, moves[j].count = after, count
    value = moved * top
    for j in moves_of(pair):
        share = moves[j].count / pair.visits
        moves[j].chance, to_remove = max(share - to_remove, 0.0), max(to_remove - share, 0.0)
        value += moves[j].chance * states[np.uint64(moves[j].after)].value
    return value, moved

"""Sequential tests for a change in a pair's rewards or moves."""

import math

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.explore.common.counts import RESOLUTION, moves_of
from regretless.explore.tabular.confidence import kl_radius
from regretless.explore.tabular.model import TabularModel
from regretless.rows.ops import draw

_RATES = (1 / 8, 1 / 64, 1 / 1024, 1 / 16384)  # at which the quick forecasters forget
_SCALES = len(_RATES)
_PRIOR = 0.38 / _SCALES  # times n^−1.5, which sums to under 1 over the scales and all n
_TINY = 1e-30  # keeps a fading share from becoming subnormal

# A pair's test. Its rewards, as coins, gave so many `ones`, and of late the `share`. It had `seen`
# visits at the last probe. Its moves are recent[begin : begin + length].
TEST = np.dtype(
    [(name, np.int64) for name in ("begin", "length", "seen", "ones")]
    + [(name, np.float64, _SCALES) for name in ("share", "reward_odds", "move_odds")]
)
# A move, with its share of the pair's recent steps at each scale.
RECENT = np.dtype([("after", np.int64), ("count", np.int64), ("share", np.float64, _SCALES)])


@lean_inline
def has_changed(
    model: TabularModel,
    tests: np.ndarray,
    recent: np.ndarray,
    place: int,
    reward: float,
    after: int,
    delta: float,
) -> bool:
    """Whether forecasts that favour a pair's recent past have beaten every fixed distribution.

    The slow forecaster is `kl_radius`'s. A rival follows it up to some visit, and from there on
    averages it with a quick one. The odds are the rivals' mean likelihood over the slow one's.
    While nothing changes, their likelihood over the truth's is a martingale, so by Ville's
    inequality the odds ever pass B × the slow one's regret with chance 1/B at most.
    A reward is watched as a coin with its mean.
    """
    clock, pair, moves = model.clock[0], model.pairs[np.uint64(place)], model.moves
    test = tests[np.uint64(place)]
    n, known = pair.visits, pair.length
    if test.begin != pair.begin:  # `add_step` has moved the moves_of
        for i in range(known - 1):
            recent[pair.begin + i] = recent[test.begin + i]
        test.begin = pair.begin
    own, fresh = np.uint64(pair.begin + known - 1), known > test.length
    if fresh:
        test.length = known
        recent[own].after, recent[own].count = after, 0
        for j in range(_SCALES):
            recent[own].share[j] = 0.0
    for k in moves_of(pair):
        own = np.uint64(k) if recent[k].after == after else own
    coin = draw(clock.key, clock.time, RESOLUTION) < reward * RESOLUTION
    inverse = 1 / n
    prior = _PRIOR * inverse * math.sqrt(inverse)
    by_move = 0.5 * (n - 1 + known / 2) / (recent[own].count + 0.5)
    by_coin = 0.5 * n / ((test.ones if coin else n - 1 - test.ones) + 0.5)
    move_odds = reward_odds = 0.0
    for j in range(_SCALES):
        rate, share = max(_RATES[j], inverse), test.share[j]
        ratio = 1.0 if fresh else 0.5 + by_move * recent[own].share[j]
        test.move_odds[j] = (test.move_odds[j] + prior) * ratio
        ratio = 0.5 + by_coin * (share if coin else 1 - share)
        test.reward_odds[j] = (test.reward_odds[j] + prior) * ratio
        test.share[j] = share + rate * (coin - share) + _TINY
        move_odds, reward_odds = move_odds + test.move_odds[j], reward_odds + test.reward_odds[j]
    for k in moves_of(pair):
        for j in range(_SCALES):
            share = recent[k].share[j]
            recent[k].share[j] = share + max(_RATES[j], inverse) * ((k == own) - share) + _TINY
    recent[own].count += 1
    test.ones += coin
    bar = 2 * clock.allowed_pairs / delta
    if reward_odds > bar and reward_odds > bar * 2 * math.sqrt(n):
        return True
    return move_odds > bar and math.log(move_odds) > (n - known) * kl_radius(
        pair, moves, math.log(bar)
    )


@lean_inline
def probe_idle_pairs(model: TabularModel, balls: np.ndarray, tests: np.ndarray) -> None:
    """Treat as unknown, for one visit, each pair that has had none since the last probe.

    Optimism keeps a poor pair at the edge of being played, so one good outcome brings more.
    """
    clock = model.clock[0]
    for place in range(len(balls)):
        pair, ball = model.pairs[place], balls[place]
        if 0 < pair.visits == tests[place].seen:
            ball.reward, ball.radius, ball.visits = 1.0, np.inf, pair.visits
            pair.ceiling, pair.limit, clock.deadline = np.inf, pair.visits + 1, clock.time
        tests[place].seen = pair.visits


@lean_inline
def reset(tests: np.ndarray) -> None:
    for test in tests:
        test.length = test.seen = test.ones = 0
        for j in range(_SCALES):
            test.reward_odds[j] = test.move_odds[j] = 0.0

"""Tell, from a model's errors, that the world has changed. It takes constant time and memory.

Let z be an error over its usual size. While nothing changes z has mean 0 and variance 1, so for
any stake a that is fixed beforehand the bet

    exp(az − (az)²/6 − a²/3)

is at most fair, whatever the distribution of rewards (Delyon 2009), and no wild reward wins much.
For each stake, odds ← (odds + 1) × bet adds up the winnings of gamblers who began at every past
reward (Shiryaev and Roberts). Some stakes are on a rise or fall of all rewards. The others are on
the predictions having lost their order, and grow with a prediction's distance from the usual one.
The alarm is at mean odds of 60 n^1.5 after n rewards, so that false ones stay rare for ever.
"""

import math

import numpy as np

from regretless.compiled.kernel import kernel

_LEVELS, _SLOPES = 10, 4  # stakes of ±1/16 to ±1, and of 1/8 to 1 times the distance
_WARM_UP = 20
_RECENT = 0.01

MEANS = ("error", "prediction", "square", "recent_square", "product", "distance")
DETECTOR = np.dtype(
    [
        ("alarm", "i8"),
        ("watched", "f8"),
        *((name, "f8") for name in MEANS),
        ("odds", "f8", _LEVELS + _SLOPES),
    ]
)


@kernel(allocates=False)
def watch(detector: np.ndarray, record: np.ndarray, reward: float) -> None:
    """Weigh the reward just learned against its prediction. An alarm makes `maintain` due."""
    usual, state = detector[0], record[0]
    if state.variance == 0:
        return
    odds, root, is_warm = usual.odds, math.sqrt(state.variance), usual.watched >= _WARM_UP
    error = (reward - state.origin - state.predicted) / root
    distance = (state.predicted - usual.prediction) / root
    # A model that has always erred in the same way is wrong, but its world has not changed.
    slope = usual.product / (usual.distance + 1e-4 * usual.square + 1e-300)
    news = error - usual.error - slope * distance * is_warm
    deviation = math.sqrt(max(usual.square, usual.recent_square))
    if is_warm and deviation > 0:
        z, total = min(max(news / deviation, -1e3), 1e3), 0.0
        for k in range(_LEVELS + _SLOPES):
            if k < _LEVELS:
                a = (1 - 2 * (k & 1)) / (1 << (k // 2))
            else:
                a = min(max(-distance / deviation / (1 << (k - _LEVELS)), -1.0), 1.0)
            odds[k] = (odds[k] + 1) * math.exp(max(a * z - (a * z) ** 2 / 6 - a * a / 3, -50.0))
            total += odds[k]
        if total > 60 * len(odds) * usual.watched * math.sqrt(usual.watched):
            usual.alarm, state.due = 1, state.learned
    usual.watched += 1
    share = 2 / (usual.watched + 1)
    usual.product += share * ((error - usual.error) * distance - usual.product)
    usual.distance += share * (distance * distance - usual.distance)
    usual.error += share * (error - usual.error)
    usual.prediction += share * (state.predicted - usual.prediction)
    usual.square += (news * news - usual.square) / usual.watched
    usual.recent_square += max(share, _RECENT) * (news * news - usual.recent_square)

"""What a log cannot show: actions that it never tries, and rewards too rare to have come up."""

import math
from dataclasses import dataclass

import numpy as np

from regretless.offline.means import Mean
from regretless.offline.steps import Steps

_HOPELESS = 0.05  # share of untried decisions beyond which no bound is given
_SURE = 0.9999


@dataclass(frozen=True)
class Coverage:
    """How well the log covers a policy."""

    rows: int  # decisions that judged it
    effective_rows: float  # equally weighted decisions that would be as informative
    untried: float  # share of its decisions that the log never takes in such states


def coverage(
    held: Steps, weights: np.ndarray, ratios: np.ndarray, untried: np.ndarray
) -> tuple[Coverage, float]:
    """Also the margin to add for untried decisions, each worth anything in the returns' range.

    `untried` is each row's probability of actions that are known to be absent there.
    """
    visits = abs(weights) * held.own
    gap = Mean.of(held, visits * untried).value
    # Ratios average 1 only if the log can take every action that the policy can.
    missing = Mean.of(held, visits * (1 - ratios))
    if missing.estimate(_SURE, (typical(visits * ratios) / held.start.sum(), 0.0)).low > 0:
        gap = max(gap, missing.value)
    used = visits * ratios
    if not used.any():
        return Coverage(int(held.own.sum()), 0.0, 1.0), math.inf
    share = gap / Mean.of(held, visits).value
    margin = math.inf if share > _HOPELESS else gap * float(np.ptp(held.returns()))
    return Coverage(int(held.own.sum()), float(used.sum()) / typical(used), share), margin


def rare_reward(
    rewards: np.ndarray, weights: np.ndarray, starts: float, factors: np.ndarray | None = None
) -> tuple[float, float]:
    """How far down and up one more extreme reward would move a mean with weights × factors."""
    if not rewards.any():
        return math.inf, math.inf
    mean = rewards.mean()
    sizes = np.array([mean - rewards.min(), rewards.max() - mean])
    if np.ptp(rewards) == 0:  # a reward that never failed yet may fail
        sizes = np.array([max(mean, 0), max(-mean, 0)])
    if factors is not None:
        sizes = np.maximum(
            typical(factors.clip(0)) * sizes, typical(-factors.clip(max=0)) * sizes[::-1]
        )
    down, up = sizes * typical(abs(weights)) / starts
    return float(down), float(up)


def typical(sizes: np.ndarray) -> float:
    """The mean of non-negative sizes, each counted in proportion to itself."""
    return float(sizes @ sizes / sizes.sum()) if sizes.any() else 0.0

"""What a log cannot show: actions that it never tries, and rewards too rare to have come up."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.offline.data.folds import Folds
from regretless.offline.ledger import Entries, Ledger

_HOPELESS = 0.05  # share of untried decisions beyond which no bound is given
_SURE = 0.9999


@dataclass(frozen=True)
class Coverage:
    """How well the log covers a policy."""

    rows: int  # decisions that judged it
    effective_rows: float  # equally weighted decisions that would be as informative
    untried: float  # share of its decisions that the log never takes in such states


def visit_figures(
    entries: Entries, weights: np.ndarray, ratios: np.ndarray, untried: np.ndarray
) -> dict[str, Any]:
    """`untried` is each row's probability of actions that are known to be absent there."""
    visits = abs(weights) * entries.fresh
    used = visits * ratios
    return {
        "visits": entries.sizes(visits),
        "used": entries.sizes(used),
        "untried": visits @ untried,
        "missing": entries(visits - used),
    }


def coverage(ledger: Ledger, figures: dict[str, Any], span: float) -> tuple[Coverage, float]:
    """Also the margin to add for untried decisions, each worth anything in the returns' `span`."""
    starts, used = ledger.fresh_starts.sum(), figures["used"]
    gap = figures["untried"] / starts
    # Ratios average 1 only if the log can take every action that the policy can.
    missing = ledger.held(figures["missing"])
    if missing.estimate(_SURE, (typical(used) / starts, 0.0)).low > 0:
        gap = max(gap, missing.value)
    if not used[1]:
        return Coverage(ledger.fresh_rows, 0.0, 1.0), math.inf
    share = float(gap * starts / figures["visits"][1])
    margin = math.inf if share > _HOPELESS else float(gap * span)
    return Coverage(ledger.fresh_rows, float(used[1]) / typical(used), share), margin


def rare_reward(
    folds: Folds, weight: float, factors: tuple[float, float] = (1.0, 0.0)
) -> tuple[float, float]:
    """How far down and up one more extreme reward would move a mean in which it has this weight.

    `factors` are the typical sizes of what multiplies that weight, where it is positive or not.
    """
    (lowest, highest), mean = folds.reward_range, folds.reward_mean
    if lowest == highest == 0:
        return math.inf, math.inf
    sizes = np.array([mean - lowest, highest - mean])
    if lowest == highest:  # a reward that never failed yet may fail
        sizes = np.array([max(mean, 0), max(-mean, 0)])
    down, up = weight * np.maximum(factors[0] * sizes, factors[1] * sizes[::-1])
    return float(down), float(up)


def typical(sums: np.ndarray) -> float:
    """From Σ size² and Σ size: the mean of the sizes, each counted in proportion to itself."""
    return float(sums[0] / sums[1]) if sums[1] else 0.0

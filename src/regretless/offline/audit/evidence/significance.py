"""How strong the evidence must be, and the two statistics that the checks share."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri

STOP = 3e-5  # the chance that one check stops a sound log; all together must stay under 1 in 2,000
HINT = 1e-3  # enough to take a precaution, or to add a column to a stop's message


def threshold(chance: float, tests: int) -> float:
    """The z that any of so many one-sided tests passes with this chance in all."""
    return float(-ndtri(chance / max(tests, 1)))


def z_score(excess: np.ndarray | float, variance: np.ndarray | float) -> np.ndarray:
    """Of a sum of terms no larger than 1. Bernstein's term keeps small counts from misleading."""
    return np.asarray(excess / np.sqrt(variance + np.abs(excess) / 3 + 1e-12))


class Grouping(NamedTuple):
    """A one-way analysis of variance."""

    correlation: float  # between two values of one group
    chance: float  # of groups that differ so much, were all values independent

    @classmethod
    def of(cls, groups: np.ndarray, values: np.ndarray) -> "Grouping":
        sizes, values = np.bincount(groups), values - values.mean()
        rows, count = len(values), np.count_nonzero(sizes)
        between = float((np.bincount(groups, values) ** 2 / sizes.clip(1)).sum())
        within = float(values @ values) - between
        if not 1 < count < rows or between <= 0:
            return cls(0.0, 1.0)
        ratio = between / (count - 1) / max(within / (rows - count), 1e-12 * between)
        size = (rows - sizes @ sizes / rows) / (count - 1)
        chance = float(fdtrc(count - 1, rows - count, ratio))
        return cls(float((ratio - 1) / (ratio - 1 + size)), chance)


def action_grouping(groups: np.ndarray, actions: np.ndarray) -> float:
    """The chance of actions that differ so much between groups, were they independent."""
    counts = np.bincount(actions)
    common = np.argsort(-counts)[: 8 if np.count_nonzero(counts) > 2 else 1]
    return len(common) * min(Grouping.of(groups, 1.0 * (actions == a)).chance for a in common)

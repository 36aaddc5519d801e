"""Test whether a column's values depend on the action more than the propensities explain.

What was known before a random draw says nothing about how the draw fell. So for any function f of
such a column, Σ f(x) (1{a} − P(a | x)) is a martingale, in sequential logs too.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from regretless.offline.audit.evidence.sample import Cells
from regretless.offline.audit.evidence.significance import z_score

_TOLERANCE = 0.02  # of the variance: what rounded propensities may leave in a very large log


class Imbalance(NamedTuple):
    """The largest of a column's z-scores, and how many there were."""

    score: float
    tests: int
    action: int


@dataclass(frozen=True, eq=False)
class Balance:
    """Holds all actions' chances where they are known, and otherwise the propensities."""

    actions: np.ndarray
    count: int
    fixed: np.ndarray | None = None  # of each action, if they are the same in every row
    second: np.ndarray | None = None  # of the second of two actions, in each row
    propensities: np.ndarray | None = None

    @classmethod
    def of(
        cls, actions: np.ndarray, count: int, propensities: np.ndarray | None, is_grouped: bool
    ) -> Self:
        """Without propensities, the actions' plain shares stand in for them.

        Where the actions are groups of amounts or items, a propensity is only an inverse weight.
        """
        fixed = None if propensities is None else fixed_chances(actions, propensities, count)
        if propensities is None or (fixed is not None and abs(fixed.sum() - 1) < 0.02):
            return cls(actions, count, fixed=np.bincount(actions, minlength=count) / len(actions))
        if count == 2 and not is_grouped:
            return cls(actions, 2, second=np.where(actions == 1, propensities, 1 - propensities))
        return cls(actions, count, propensities=propensities)

    def table(self, cells: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
        """The rows, or the sum of their `weights`, by cell and action."""
        sums = np.bincount(cells * self.count + self.actions, weights, size * self.count)
        return sums.reshape(size, self.count)

    def test(self, cells: Cells, tolerance: float = _TOLERANCE) -> Imbalance:
        of_rows, size = cells.of_rows, len(cells.values)
        rows = np.bincount(of_rows, minlength=size)
        # Each cell is tested alone, and those of a number also for a trend.
        ranks = (np.cumsum(rows) - rows / 2) / max(rows[:-1].sum(), 1) - 0.5
        trend = np.append(2 * ranks[:-1], 0) * cells.is_ordered
        if self.propensities is not None:
            # An action may be impossible in some cell, so only an excess counts.
            inverse = 1 / self.propensities.clip(1e-100)
            sums, squares = (self.table(of_rows, size, w) for w in (inverse, inverse**2))
            excess, variance = overweight(sums, squares, rows[:, None])
            contrasts = np.vstack([np.eye(size), trend.clip(0), (-trend).clip(0)])
        else:
            excess, variance = self._residuals(of_rows, rows)
            contrasts = np.vstack([np.eye(size) - rows[:, None] / len(of_rows), trend, -trend])
        excess, variance = contrasts @ excess, contrasts**2 @ variance
        scores = z_score(excess, variance) * (excess > tolerance * variance)
        action = int(scores.max(axis=0).argmax())
        return Imbalance(float(scores.max()), int(np.count_nonzero(variance)), action)

    def _residuals(self, cells: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Σ (1{a} − P(a | x)) and its variance, by cell and action."""
        seen = self.table(cells, len(rows))
        if self.fixed is not None:
            due = np.outer(rows, self.fixed)
            return seen - due, due * (1 - self.fixed)
        assert self.second is not None
        terms = self.second, self.second * (1 - self.second)
        due, variance = (np.bincount(cells, term, len(rows)) for term in terms)
        return seen - np.column_stack([rows - due, due]), np.column_stack([variance, variance])


def fixed_chances(actions: np.ndarray, chances: np.ndarray, count: int) -> np.ndarray | None:
    """Each action's propensity, if it is the same in all of its rows."""
    fixed = np.zeros(count)
    fixed[actions] = chances
    return fixed if np.allclose(fixed[actions], chances, rtol=0, atol=1e-6) else None


def overweight(
    weights: np.ndarray, squares: np.ndarray, rows: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Σ (1{a} / p − 1) and its variance, from Σ 1{a} / p and Σ 1{a} / p².

    Of the two estimates of the variance, one fails where p is near 1 and the other near 0.
    """
    return weights - rows, np.maximum(squares - weights, squares - 2 * weights + rows)

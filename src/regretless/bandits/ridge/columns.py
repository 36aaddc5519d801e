"""Where each column lies and how far it spreads, so that a prior can ignore its units."""

import numpy as np

from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import grown
from regretless.compiled.vectors import aligned_zeros, padded
from regretless.core.schema import expect

# The rows of a frame. Kernels take the ORIGIN off each value, and refuse one beyond the REACH.
# Σ BOUND (x − CENTRE x₀)² is at least the variance of the mean at x.
ORIGIN, REACH, CENTRE, BOUND = range(4)

_NOTHING = 1e-100  # a column that moves by less than this is constant
_HEADROOM = 1e4  # a value this far beyond a column's first shows that its scale was wrong


class ColumnScales:
    """Running measures of the shared columns or the arms' own. Column 0 is the intercept's.

    Values are measured from their origin, the first row seen. The scale is E[d²] / E|d| of the
    deviations d. It is 1.25 deviations for a normal column and ½ for a binary one however rare,
    where the deviation itself would make rare words look mighty.
    """

    def __init__(self, width: int, adaptive: bool) -> None:
        self.adaptive, self.width = adaptive, 0
        self.frame, self.measures = np.zeros((4, 0)), np.zeros((5, 0))
        self.grow(width)

    def grow(self, width: int) -> None:
        """Add columns that have been 0 in every row so far."""
        before, self.width = self.width, width
        self.frame = grown(self.frame, aligned_zeros(4, padded(width)))
        self.measures = grown(self.measures, np.zeros((5, width)))
        self.origin, self.reach, self.centre, self.bound = self.frame[:, :width]
        self.count, self.mean, self.squares, self.sizes, self.scale = self.measures
        self.frame[REACH, before:], self.count[before:] = LARGEST**2, self.count[:1]
        if self.adaptive and width:
            self.origin[0] = -1.0  # so that the 0 which stands for the intercept becomes 1
            has_origin = before > 1 and self.reach[1] > 0
            self.reach[max(before, 1) :] = _NOTHING if has_origin else -1.0

    def check_restored(self) -> None:
        """A kernel retries until its row is in reach, so `widen` must be able to bring it there."""
        fresh = ColumnScales(self.width, self.adaptive).frame[:2]
        fixed = fresh[REACH] > 0
        expect((self.frame[:2, fixed] == fresh[:, fixed]).all(), "an intercept")
        expect((np.abs(self.frame[:2]) <= 8 * LARGEST**2).all(), "an origin")

    def widen(self, rows: np.ndarray) -> tuple[np.ndarray, bool]:
        """Bring rows into reach. Return the columns that first vary, and if others outgrew it."""
        if rows.size and self.reach[1] < 0:
            self.origin[1:], self.reach[1:] = rows[0], _NOTHING
        far = np.abs(rows - self.origin[1:]).max(axis=0, initial=0.0)
        beyond = np.flatnonzero(far > self.reach[1:])
        far, beyond = far[beyond], beyond + 1
        fresh = self.scale[beyond] == 0
        self.squares[beyond] += (far / 2) ** 2
        self.sizes[beyond] += far / 2
        self.scale[beyond] = self.squares[beyond] / self.sizes[beyond]
        self.reach[beyond] = np.minimum(_HEADROOM * far, 8 * LARGEST**2)
        return beyond[fresh], not fresh.all()

    def absorb(self, rows: np.ndarray) -> None:
        self.count += len(rows)
        self.mean += (rows.sum(axis=0) - len(rows) * self.mean) / self.count
        deviations = np.abs(rows - self.mean)
        self.sizes += deviations.sum(axis=0)
        self.squares += np.einsum("ij,ij->j", deviations, deviations)

    def settle(self, keep: float) -> None:
        """Bring the scales up to date, then let the past count for `keep` of what it did."""
        known = (self.scale > 0) & (self.squares > _NOTHING**2)
        np.divide(self.squares, self.sizes, out=self.scale, where=known)
        if keep < 1:
            for measure in (self.count, self.squares, self.sizes):
                measure *= max(keep, 1e-3)

    def prior(self, ridge: float, level_ridge: float) -> np.ndarray:
        """The precision of a prior, whose variances also become the frame's bound.

        Scaled weights are independent of each other, and of the value at the mean row.
        """
        self.bound[:] = 1 / (ridge * np.where(self.scale > 0, self.scale**2, 1.0))
        self.bound[0] = 1 / level_ridge
        if self.adaptive:
            self.centre[1:] = self.mean[1:]
        return self.precision()

    def precision(self) -> np.ndarray:
        """That of the last `prior`, as long as the bound has not been tightened."""
        mean_row = np.append(1.0, self.centre[1:])
        return np.outer(mean_row, mean_row / self.bound[0]) + np.diag(
            np.append(0, 1 / self.bound[1:])
        )

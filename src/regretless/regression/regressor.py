"""What the online regressions share: checks of their input, and `predict`."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.compiled.kernel import inline
from regretless.core.checks import check_positive
from regretless.core.errors import InputError, NotFittedError
from regretless.core.options import Configurable
from regretless.core.storage import Saveable
from regretless.rows import Rows, as_rows, entry, length, times
from regretless.rows.single import BareRow, Ones, Row, as_one_row, quick_row, single_row, values_of
from regretless.rows.storages import as_floats, first_beyond

Part = TypeVar("Part")

_LARGEST = 1e100  # squares must stay finite
_NUMBERS = (float, np.floating, np.integer, int)


def check_ridge(name: str, ridge: object) -> float:
    return check_positive(name, ridge, zero=True, most=_LARGEST)


def checked_rows(features: Row, width: int | None, largest: float = np.inf) -> Rows:
    """A vector is one row."""
    if isinstance(features, Ones):
        features = as_one_row(features, "features")
    matrix: sparse.sparray = (
        features if sparse.issparse(features) else as_floats(features, "features")
    )
    rows = as_rows(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix, largest=largest)
    if not rows.shape[1] or width not in (None, rows.shape[1]):
        wanted = "one or more" if width is None else f"{width:,}, as before"
        raise InputError(f"features has {rows.shape[1]:,} columns; give {wanted}")
    return rows


def checked_samples(
    features: Row, targets: ArrayLike, width: int | None
) -> tuple[Rows, np.ndarray]:
    rows = checked_rows(features, width, _LARGEST)
    values = np.atleast_1d(as_floats(targets, "targets"))
    if values.shape != rows.shape[:1]:
        raise InputError(
            f"targets has shape {values.shape}; give {rows.shape[0]:,}, one for each row"
        )
    values = values.astype(np.float64, copy=False)
    if (row := first_beyond(values, _LARGEST)) is not None:
        raise InputError(
            f"targets, row {row}: {values[row]} is not finite, or too large; fix or drop it"
        )
    return rows, values


def lone_row(features: Row, target: ArrayLike, width: int) -> tuple[BareRow, float] | None:
    """The row and target as `usable_row` takes them, if this is one row and one plain number."""
    if not isinstance(target, _NUMBERS) or (row := quick_row(features, width)) is None:
        return None
    return row, float(target)


@inline
def usable_row(row: BareRow, target: float, width: int) -> tuple[Rows, bool]:
    """Inside a kernel: one row, and whether `checked_samples` would pass it."""
    rows, fit = single_row(row, width)
    fit &= abs(target) <= _LARGEST
    for k in range(length(rows, 0)):
        fit &= abs(entry(rows, 0, k)[1]) <= _LARGEST
    return rows, fit


class Regressor(Saveable, Configurable):
    """A linear model with no intercept; add a constant column for one."""

    @property
    def weights_(self) -> np.ndarray:
        raise NotImplementedError

    def predict(self, features: Row) -> np.ndarray:
        weights = self.weights_
        if (values := values_of(features, weights[None], 1)) is not None:
            return values
        return times(checked_rows(features, len(weights)), weights)

    def _fitted(self, part: Part | None) -> Part:
        if part is None:
            raise NotFittedError(self)
        return part

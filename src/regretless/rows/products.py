"""Products of all rows with a vector, summed in float64 whatever the rows' precision."""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.parallel.threads import spread, summed
from regretless.rows.ops import add_scaled, dot, fingerprint, underlying
from regretless.rows.storages import Dense, Rows


def times(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """X w."""
    count, width = rows.shape
    weights = _vector(weights, width)
    out = np.empty(count)
    spread(lambda first, last: _times(rows, weights, first, last, out), count, cost=row_cost(rows))
    return out


def sum_rows(
    rows: Rows, scales: np.ndarray, groups: np.ndarray | None = None, group_count: int = 1
) -> np.ndarray:
    """Xᵀ s: a vector, or with `groups` a row for each group. Rows of scale 0 are not read."""
    count, width = rows.shape
    scales = _vector(scales, count)
    labels = np.zeros(count, np.int32) if groups is None else _vector(groups, count, np.int32)
    if count and not 0 <= labels.min() <= labels.max() < group_count:
        raise ValueError(f"groups must lie in 0..{group_count - 1}")

    def part(first: int, last: int) -> np.ndarray:
        out = np.zeros((group_count, width))
        _sum_rows(rows, scales, labels, first, last, out)
        return out

    total = summed(part, count, cost=row_cost(rows))
    return total[0] if groups is None else total


@kernel
def fingerprints(rows: Rows, first: int, last: int) -> np.ndarray:
    """A hash of each row in range(first, last), which the caller vouches for."""
    out = np.empty(last - first)
    for i in range(first, last):
        out[i - first] = fingerprint(rows, i)
    return out


def _vector(values: np.ndarray, size: int, dtype: type = np.float64) -> np.ndarray:
    if np.shape(values) != (size,):
        raise ValueError(f"expected {size} values, got shape {np.shape(values)}")
    return np.ascontiguousarray(values, dtype)


def row_cost(rows: Rows) -> float:
    """The mean number of stored entries in a row."""
    rows = underlying(rows)
    return rows.shape[1] if isinstance(rows, Dense) else len(rows.indices) / max(1, rows.shape[0])


@kernel
def _times(rows: Rows, weights: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    for i in range(first, last):
        out[i] = dot(rows, i, weights)


@kernel
def _sum_rows(
    rows: Rows, scales: np.ndarray, groups: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for i in range(first, last):
        if scales[i] != 0:
            add_scaled(rows, i, scales[i], out[groups[i]])

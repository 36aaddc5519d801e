"""The short way to the values of a single state, which a model in service is asked for most."""

from typing import Any

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.rows.ops import dot
from regretless.rows.single import bare_row, single_row

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def quick_row(row: Any, width: int) -> Any:
    """As `bare_row`, and also for a pandas or Polars series."""
    if type(row) is np.ndarray:
        if row.ndim != 1:
            return None
        if row.dtype is _DOUBLE:
            return row
        if row.dtype is _SINGLE:
            return row.astype(_DOUBLE)
    elif hasattr(row, "to_numpy"):
        values = getattr(row, "_values", None)  # a seventh of the cost of pandas' public way
        if type(values) is not np.ndarray:
            values = row.to_numpy() if len(row.shape) == 1 else None
        # A read-only view would have every kernel compiled again.
        return quick_row(values.copy(), width) if values is not None and values.ndim == 1 else None
    return bare_row(row, width)


def values_of(row: Any, table: np.ndarray, count: int) -> np.ndarray | None:
    """One state times the first `count` rows of `table`; None if it needs the general way."""
    bare = quick_row(row, table.shape[1])
    if bare is None:
        return None
    values = np.empty(count)
    return values if _products(bare, table, values) else None


@kernel
def _products(row: Any, table: np.ndarray, values: np.ndarray) -> bool:
    rows, fit = single_row(row, table.shape[1])
    fit &= len(values) <= len(table)
    for k in range(len(values) if fit else 0):
        values[k] = dot(rows, 0, table[k])
    return fit

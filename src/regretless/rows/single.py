"""One row on its own, for calls that handle a single step."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from regretless.errors import InputError, check_count
from regretless.rows.storages import as_floats


class Ones(NamedTuple):
    """A row of `width` zeros with ones at `columns`; far cheaper to make than a sparse matrix."""

    columns: Any
    width: int


def as_one_row(row: Any, name: str) -> Any:
    """A vector, `Ones` or a matrix of one row, as a matrix of one row."""
    if isinstance(row, Ones):
        columns, width = np.asarray(row.columns), check_count("width", row.width, least=1)
        if columns.ndim != 1 or (len(columns) and columns.dtype.kind not in "iu"):
            raise InputError(f"{name} has columns {row.columns!r}; give a list of whole numbers")
        parts = (np.ones(len(columns)), columns.astype(np.int64), [0, len(columns)])
        return sparse.csr_array(parts, shape=(1, width))
    matrix = row if sparse.issparse(row) else as_floats(row, name)
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, matrix.shape[0]))
    if matrix.ndim != 2 or matrix.shape[0] != 1:
        raise InputError(f"{name} has shape {matrix.shape}; give the features of one state")
    return matrix

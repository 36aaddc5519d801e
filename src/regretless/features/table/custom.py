"""A user's own features, brought into the form of the automatic ones."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from regretless.core.errors import InputError
from regretless.core.schema import Array, Maybe, Schema, Size
from regretless.core.storage import Stored, UserCode, stored
from regretless.features.table.design import DenseLayout, Design, SparseBlock
from regretless.rows import as_rows

MOST_DENSE = 2_000
_NARROW = 256  # sparse matrices up to this width are treated as dense


@stored("features.Custom")
@dataclass(frozen=True, eq=False)
class Custom(Stored):
    """A function from a table to a matrix, or a scikit-learn transformer."""

    _SCHEMA: ClassVar[Schema] = {
        "source": UserCode,
        "width": Size("width"),
        "centres": Maybe(Array(float, "used")),
        "units": Array(float, "used"),
        "used": Array(np.integer, "used", below="width"),
    }

    source: UserCode
    width: int
    centres: np.ndarray | None  # None where the matrix stays sparse
    units: np.ndarray
    used: np.ndarray  # the columns that vary, or are ever set if sparse

    @classmethod
    def fit(cls, code: Any, states: pl.DataFrame, targets: np.ndarray) -> Self:
        if hasattr(code, "fit") and hasattr(code, "transform"):
            code = deepcopy(code)
            code.fit(states, targets)
        matrix = _call(code, states)
        width = matrix.shape[1]
        if sparse.issparse(matrix):
            units = abs(matrix).max(axis=0).toarray().ravel()
            used = np.flatnonzero(units)
            return cls(UserCode(code), width, None, units[used], used)
        if width > MOST_DENSE:
            raise InputError(
                f"features gave {width:,} dense columns, and the limit is {MOST_DENSE:,}; "
                "give fewer, or a SciPy sparse matrix"
            )
        used = np.flatnonzero(np.ptp(matrix, axis=0))
        return cls(UserCode(code), width, matrix.mean(axis=0)[used], matrix.std(axis=0)[used], used)

    @cached_property
    def layout(self) -> DenseLayout:
        return DenseLayout.plain(0 if self.centres is None else len(self.used))

    @property
    def block_widths(self) -> list[int]:
        return [len(self.used)] if self.centres is None else []

    def transform(self, states: pl.DataFrame) -> Design:
        matrix = _call(self.source.code, states)
        if matrix.shape[1] != self.width or sparse.issparse(matrix) != (self.centres is None):
            raise InputError(
                f"features gave {matrix.shape[1]} columns, unlike the {self.width} it gave in "
                "learning; return the same columns, in the same storage, for every table"
            )
        matrix = matrix[:, self.used]
        if self.centres is None:
            block = sparse.csr_array(matrix @ sparse.diags_array(1 / self.units))
            return Design.constant(matrix.shape[0], SparseBlock(block))
        ones = np.ones((len(matrix), 1))
        dense = np.hstack([ones, (matrix - self.centres) / self.units], dtype=np.float32)
        return Design(np.ascontiguousarray(dense), self.layout)


def _call(code: Any, states: pl.DataFrame) -> Any:
    function = getattr(code, "transform", code)
    if not callable(function):
        raise InputError(
            f"features is a {type(code).__name__}; give a function from a table of states to a "
            "matrix, or a scikit-learn transformer. Put ready-made features in the log as columns"
        )
    try:
        matrix = function(states)
    except ValueError as error:
        if type(error).__name__ != "NotFittedError":  # scikit-learn's, which we do not import
            raise
        raise InputError("features is not fitted; pass the learned policy.features") from error
    count, width = as_rows(matrix).shape
    if count != states.height:
        raise InputError(f"features gave {count} rows for {states.height}; give one for each")
    if not sparse.issparse(matrix):
        return np.asarray(matrix, float)
    return (
        matrix.toarray().astype(float)
        if width <= _NARROW
        else sparse.csr_array(matrix, dtype=float)
    )

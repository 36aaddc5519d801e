"""Feature rows in three storages, and the operations that let a kernel serve them all."""

from regretless.rows.ops import add_scaled, dot, entry, length, squared_norm
from regretless.rows.products import sum_rows, times
from regretless.rows.storages import Binary, Csr, Dense, Rows, as_matrix, as_rows

__all__ = [
    "Binary",
    "Csr",
    "Dense",
    "Rows",
    "add_scaled",
    "as_matrix",
    "as_rows",
    "dot",
    "entry",
    "length",
    "squared_norm",
    "sum_rows",
    "times",
]

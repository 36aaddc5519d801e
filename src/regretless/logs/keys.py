"""The whole numbers by which a log's episodes are dealt into shards."""

from typing import Protocol
from zlib import crc32

import numpy as np
import polars as pl

from regretless.tables.labels import as_labels

FEW_UNITS = 4_096  # up to here shards get equal numbers of units, and beyond it about equal ones


class Dealer(Protocol):
    """Says which shard each key belongs to. The keys of one long run number its `batches`."""

    @property
    def shards(self) -> int: ...
    @property
    def batches(self) -> int: ...
    def shard(self, keys: np.ndarray) -> np.ndarray: ...
    def batch(self, rows: np.ndarray) -> np.ndarray: ...
    def first_row(self, batches: np.ndarray) -> np.ndarray: ...


def id_keys(ids: pl.Series) -> np.ndarray:
    """Return keys that are the same for 7, 7.0 and "7". Ids that share one merely share a shard."""
    if ids.dtype.is_numeric():
        whole = ids.cast(pl.Int64, strict=False)
        whole = whole if ids.dtype.is_integer() else whole.set(whole.ne_missing(ids), None)
    else:
        whole = ids.cast(pl.String).cast(pl.Int64, strict=False)
    keys = whole.fill_null(0).to_numpy(writable=True)
    rest = (whole.is_null() & ids.is_not_null()).to_numpy()
    if rest.any():
        texts = as_labels(ids.filter(rest)).fill_null("")
        distinct = texts.unique()
        hashes = pl.Series(values=map(crc32, distinct.cast(pl.Binary).to_list()), dtype=pl.Int64)
        known = distinct.cast(pl.Int64, strict=False).fill_null(hashes)
        keys[rest] = texts.replace_strict(distinct, known).to_numpy()
    return keys


def column_keys(column: pl.Series) -> np.ndarray:
    """As `id_keys`, for a column that may also hold dates or measurements."""
    if column.dtype.is_temporal():
        return id_keys(column.to_physical())
    if not column.dtype.is_float():
        return id_keys(column)
    numbers = column.cast(pl.Float64).fill_null(np.nan).to_numpy()
    keys, is_whole = numbers.view(np.int64).copy(), (numbers % 1 == 0) & (abs(numbers) < 2**62)
    keys[is_whole] = numbers[is_whole]
    return keys


def few_keys(keys: np.ndarray) -> np.ndarray | None:
    """Return the distinct keys, or None if there are more than `FEW_UNITS`."""
    distinct = np.unique(keys[:: len(keys) // (4 * FEW_UNITS) + 1])
    if len(distinct) <= FEW_UNITS:
        distinct = pl.Series(keys).unique().to_numpy()
    return distinct if len(distinct) <= FEW_UNITS else None

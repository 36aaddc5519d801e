"""From the user's matrices to a model's: columns kept, products taken, storage changed."""

from functools import lru_cache
from typing import Any

import numpy as np

from regretless.bandits.inputs import Matrix, whole_numbers
from regretless.bandits.model import NO_IDS, Layout, check_bytes
from regretless.core.errors import InputError
from regretless.rows import Csr, Dense
from regretless.rows.picking import crossed, picked, spelt_out

_MOST_PRODUCTS = 2**19  # beyond this many columns, products are hashed


def checked_columns(columns: Any, name: str) -> np.ndarray | None:
    if columns is None:
        return None
    kept = np.unique(whole_numbers(columns, name))
    if len(kept) and kept[0] < 0:
        raise InputError(f"{name} holds {kept[0]}; count columns from 0")
    return kept


class Encoding:
    """Fixed by the first offer. `widths` are the user's, of the features and of the context.

    A context can sway the choice only through arms' own weights or through its products with the
    features, so without named arms those products are always taken.
    """

    def __init__(
        self,
        widths: tuple[int, int],
        columns: tuple[np.ndarray | None, np.ndarray | None],
        arms: bool,
        interactions: bool,
    ) -> None:
        self.widths, self.columns, self.arms = widths, columns, arms
        for kept, width, name in zip(columns, widths, ("features", "context"), strict=True):
            if kept is not None and len(kept) and kept[-1] >= width:
                raise InputError(f"{name} has {width:,} columns, so {kept[-1]} cannot be kept")
        features, context = (
            w if c is None else len(c) for w, c in zip(widths, columns, strict=True)
        )
        crosses = interactions or not arms
        self.products = min(features * context, _MOST_PRODUCTS) * crosses
        self.model_widths = features + self.products, context * arms
        self.is_plain = columns[0] is None and columns[1] is None and not self.products

    def layout(self, dense: bool) -> Layout:
        return Layout(dense, *self.model_widths, self.arms)

    def cost(self, features: Matrix | None, contexts: Matrix | None, dense: bool) -> float:
        """About how many values one arm of one round takes, once encoded."""
        entries = _entries(features) * (1 + _entries(contexts) * bool(self.products))
        return 1 + entries + sum(self.model_widths) * dense

    def encode(
        self,
        features: Matrix | None,
        places: np.ndarray | slice,
        contexts: Matrix | None,
        turns: slice,
        starts: np.ndarray,
        dense: bool,
    ) -> tuple[Any, np.ndarray, Any]:
        """Encode features[places] and contexts[turns], as the start of an offer.

        The places of turn t begin at starts[t].
        """
        size = int(starts[-1])
        check_bytes(8 * size * self.model_widths[0] * dense, "this offer", "use FastLinUCB")
        wanted = dense and not self.products
        left = _part(features, places, size, self.columns[0], wanted)
        right = _part(contexts, turns, len(starts) - 1, self.columns[1], wanted)
        if self.products:
            counts = np.diff(starts)
            lengths = np.diff(right.indptr).astype(float)
            entries = np.diff(left.indptr) @ np.repeat(lengths, counts)
            check_bytes(12 * entries, "the features' products with the context", "use fewer")
            left = crossed(left, right, np.repeat(np.arange(len(counts)), counts), self.products)
            if dense:
                left = spelt_out(left)
                right = spelt_out(right) if self.arms else right
        return left, NO_IDS, right if self.arms else blank(len(starts) - 1, dense)


@lru_cache(maxsize=8)
def blank(count: int, dense: bool) -> Matrix:
    """Rows with no columns."""
    if dense:
        return np.empty((count, 0))
    return Csr(np.empty(0), np.empty(0, np.uint32), np.zeros(count + 1, np.uint64), (count, 0))


def _part(
    rows: Matrix | None, picks: Any, count: int, columns: np.ndarray | None, dense: bool
) -> Any:
    if rows is None:
        return blank(count, dense)
    if isinstance(rows, np.ndarray) and dense:
        return rows[picks] if columns is None else rows[picks].take(columns, axis=1)
    if isinstance(picks, slice):
        if isinstance(rows, Csr) and columns is None and not dense:
            indptr = rows.indptr[picks.start : picks.stop + 1]
            return Csr(rows.data, rows.indices, indptr, (count, rows.shape[1]))
        picks = np.arange(picks.start, picks.stop)
    part = picked(Dense(rows) if isinstance(rows, np.ndarray) else rows, picks, columns)
    return spelt_out(part) if dense else part


def _entries(rows: Matrix | None) -> float:
    if rows is None or isinstance(rows, np.ndarray):
        return 0 if rows is None else rows.shape[1]
    return int(rows.indptr[rows.shape[0]]) / max(rows.shape[0], 1)

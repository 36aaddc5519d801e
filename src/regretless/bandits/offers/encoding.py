"""From a user's sparse rows to a model's: columns centred, kept, multiplied and given places."""

from typing import NamedTuple

import numpy as np

from regretless.bandits.offers.limits import check_bytes
from regretless.bandits.offers.matrices import Index, SparseRow, blank
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.core.schema import Array, ListOf, Maybe, Record, Size, State, expect
from regretless.core.storage import Stored, stored
from regretless.rows import Csr
from regretless.rows.ops import scramble
from regretless.rows.picking import picked

FEATURES, CONTEXT = 0, 1  # the two sides of an offer
MOST_PRODUCTS = 2**19  # beyond this many columns, products are hashed


class ModelColumns(NamedTuple):
    """The columns of a model: those that all arms share, and those of each named arm's own."""

    features: int
    context: int
    arms: bool


class Centres(NamedTuple):
    """Rising columns, and what is taken off each."""

    columns: np.ndarray
    values: np.ndarray


def _centres_type(axis: str) -> Maybe:
    columns = Array(np.uint32, f"centred {axis}", below=axis)
    return Maybe(Record({"columns": columns, "values": Array(float, f"centred {axis}")}, Centres))


@stored("bandits.Encoding")
class Encoding(Stored):
    """It is fixed by the first offer, but for the centres, which the first rewards settle.

    A context can sway the choice only through arms' own weights or through its products with the
    features, so without named arms those products are always taken. With `main_effects`, the
    context itself follows the products, as it would otherwise be left to them to explain.
    """

    _SCHEMA = {
        "widths": tuple[Size("features"), Size("context")],  # type: ignore[misc]
        "kept": ListOf(Maybe(Array(np.int64, None, least=0)), 2),
        "arms": bool,
        "interactions": bool,
        "main_effects": bool,
        "centres": tuple[_centres_type("features"), _centres_type("context")],  # type: ignore[misc]
    }

    def __init__(
        self,
        widths: tuple[int, int],
        kept: list[np.ndarray | None],
        arms: bool,
        interactions: bool,
        main_effects: bool,
        centres: tuple[Centres | None, Centres | None] = (None, None),
    ) -> None:
        self.widths, self.kept, self.arms, self.centres = widths, kept, arms, centres
        self._scratch = self._centred = np.empty(0, np.uint32), np.empty(0)
        for columns, width, name in zip(kept, widths, ("features", "context"), strict=True):
            if width >= 2**32:
                raise InputError(f"{name} has {width:,} columns; give fewer than 2³²")
            if columns is not None and len(columns) and (last := columns.max()) >= width:
                raise InputError(f"{name} has {width:,} columns, so {last} cannot be kept")
        features, context = self._kept_widths = [
            width if columns is None else len(columns)
            for width, columns in zip(widths, kept, strict=True)
        ]
        self.products = min(features * context, MOST_PRODUCTS) * (interactions or not arms)
        self.interactions, self.main_effects = interactions, main_effects and not arms
        shared = features + self.products + context * bool(self.products and self.main_effects)
        if shared >= 2**32:
            raise InputError(f"the model would have {shared:,} columns; give fewer than 2³²")
        self.layout = ModelColumns(shared, context * arms, arms)

    @property
    def keeps_rows_apart(self) -> bool:
        """Whether a row of features is encoded by itself, with all its columns."""
        return not self.products and all(columns is None for columns in self.kept)

    def centred(self, side: int, rows: Csr) -> Csr:
        centres = self.centres[side]
        if centres is None:
            return rows
        return Csr(
            *_less(rows.data, rows.indices, rows.indptr, rows.shape[0], *centres), rows.shape
        )

    def centred_context(self, row: SparseRow) -> SparseRow:
        """As `centred`, for one context. The result is overwritten by the next call."""
        if (centres := self.centres[CONTEXT]) is None:
            return row
        (columns, values), (centred, means) = row, centres
        if (room := len(columns) + len(centred)) > len(self._scratch[0]):
            self._scratch = self._centred = np.empty(2 * room, np.uint32), np.empty(2 * room)
        places, rest = self._scratch
        size = _row_less(columns, values, 0, len(columns), centred, means, places, rest, 0)
        if size != len(self._centred[0]):
            self._centred = places[:size], rest[:size]
        return self._centred

    def encode(self, features: Csr, contexts: Csr, starts: np.ndarray) -> tuple[Csr, Csr]:
        """Encode some rounds. Round t has context t, and the features from row starts[t] on."""
        features, contexts = self._narrowed(FEATURES, features), self._narrowed(CONTEXT, contexts)
        if self.products:
            size = _size_of_products(features.indptr, contexts.indptr, starts)
            check_bytes(12 * size, "the features' products with the context", "use fewer")
            widths = self._kept_widths[FEATURES], self._kept_widths[CONTEXT], self.products
            parts = _crossed(*features[:3], *contexts[:3], starts, size, *widths, self.main_effects)
            features = Csr(*parts, (features.shape[0], self.layout.features))
        return features, contexts if self.arms else blank(contexts.shape[0], False)

    def _narrowed(self, side: int, rows: Csr) -> Csr:
        rows, columns = self.centred(side, rows), self.kept[side]
        return rows if columns is None else picked(rows, np.arange(rows.shape[0]), columns)

    def uncentred(
        self, shared: np.ndarray, own: np.ndarray, intercepts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Turn a model's weights into those on the user's columns, in the same three parts.

        Without named arms, the second part is the context's main effects.
        """
        width, context_width = self._kept_widths
        shared, effects = np.split(shared, [width + self.products])
        if not self.arms:
            own = effects[None] if len(effects) else np.zeros((1, context_width))
        if self.centres == (None, None):
            return shared, own, intercepts
        if 0 < self.products < width * context_width:
            raise InputError("hashed products have no weights of their own; use `estimates`")
        a, b = (self.centre_row(side, self.kept[side]) for side in (FEATURES, CONTEXT))
        linear, products = shared[:width], shared[width:]
        intercepts = intercepts - linear @ a - own @ b
        if self.products:  # (z − a)ᵀW(x − b), multiplied out
            W = products.reshape(width, context_width)
            linear, own, intercepts = linear - W @ b, own - a @ W, intercepts + a @ W @ b
        return np.append(linear, products), own, intercepts

    def centre_row(self, side: int, kept: np.ndarray | None = None) -> np.ndarray:
        """The centre of each column, or of each of the `kept` ones."""
        row, centres = np.zeros(self.widths[side]), self.centres[side]
        if centres is not None:
            row[centres.columns] = centres.values
        return row if kept is None else row[kept]

    def _restore(self, state: State) -> None:
        expect(all(c is None or (np.diff(c) > 0).all() for c in state["kept"]), "a kept column")
        Encoding.__init__(self, **state)


def centres_of(sample: list[SparseRow]) -> Centres | None:
    """The means of the columns that hold measurements, such as an age or a price.

    Those are in most of the distinct rows, with values that differ. Flags and words are left alone,
    so rows stay sparse. So are rows whose values are all equal, which are scaled bags of words.
    """
    rows = {columns.tobytes() + values.tobytes(): (columns, values) for columns, values in sample}
    measured = [row for row in rows.values() if len(row[1]) < 3 or (row[1] != row[1][0]).any()]
    if not measured:
        return None
    columns, values = map(np.concatenate, zip(*measured, strict=True))
    columns, places, counts = np.unique(columns, return_inverse=True, return_counts=True)
    some_value = np.empty(len(columns))
    some_value[places] = values
    varies = np.bincount(places, values != some_value[places], len(columns)) > 0
    chosen = varies & (2 * counts > len(rows))
    means = np.bincount(places, values, len(columns)) / len(rows)
    return Centres(columns[chosen], means[chosen]) if chosen.any() else None


@kernel
def _less(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    count: int,
    columns: np.ndarray,
    centres: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subtract a sparse row from each of `count` rows."""
    room = np.int64(indptr[count] - indptr[0]) + count * len(columns)
    values, places, ends = np.empty(room), np.empty(room, np.uint32), np.empty(count + 1, np.uint64)
    size: Index = np.int64(0)
    ends[0] = size
    for i in range(count):
        first, last = np.int64(indptr[i]), np.int64(indptr[i + 1])
        size = _row_less(indices, data, first, last, columns, centres, places, values, size)
        ends[i + 1] = size
    return values[:size], places[:size], ends


@kernel(allocates=False)
def _row_less(
    indices: np.ndarray,
    data: np.ndarray,
    k: Index,
    last: Index,
    columns: np.ndarray,
    centres: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    size: Index,
) -> Index:
    """Merge entries k to `last` with the centres, after the first `size` of the result."""
    c = 0
    while k < last or c < len(columns):
        from_row = k < last and (c == len(columns) or indices[k] <= columns[c])
        from_centres = c < len(columns) and (k == last or columns[c] <= indices[k])
        places[size] = indices[k] if from_row else columns[c]
        values[size] = (data[k] if from_row else 0.0) - (centres[c] if from_centres else 0.0)
        k, c, size = k + from_row, c + from_centres, size + (values[size] != 0)
    return size


@kernel(allocates=False)
def _size_of_products(z_ends: np.ndarray, x_ends: np.ndarray, starts: np.ndarray) -> int:
    size = 0
    for t in range(len(starts) - 1):
        entries = np.int64(z_ends[starts[t + 1]] - z_ends[starts[t]])
        context = np.int64(x_ends[t + 1] - x_ends[t])
        size += entries * (1 + context) + context * (starts[t + 1] - starts[t])
    return size


@kernel
def _crossed(
    z: np.ndarray,
    z_columns: np.ndarray,
    z_ends: np.ndarray,
    x: np.ndarray,
    x_columns: np.ndarray,
    x_ends: np.ndarray,
    starts: np.ndarray,
    room: int,
    z_width: int,
    x_width: int,
    products: int,
    main_effects: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row z, then its products with its round's context x, then with `main_effects` that x."""
    values, places = np.empty(room), np.empty(room, np.uint32)
    ends, hashed = np.empty(starts[-1] + 1, np.uint64), float(z_width) * x_width > products
    size, one, half = np.uint64(0), np.uint64(1), np.uint64(32)
    ends[0] = size
    for t in range(len(starts) - 1):
        for i in range(starts[t], starts[t + 1]):
            for j in range(z_ends[i], z_ends[i + 1]):
                values[size], places[size], size = z[j], z_columns[j], size + one
                for k in range(x_ends[t], x_ends[t + 1]):
                    pair = np.uint64(z_columns[j]) * np.uint64(x_width) + x_columns[k]
                    if hashed:
                        pair = (scramble(pair) >> half) * np.uint64(products) >> half
                    values[size], places[size] = z[j] * x[k], z_width + np.int64(pair)
                    size += one
            for k in range(x_ends[t], x_ends[t + main_effects]):
                values[size], places[size] = x[k], z_width + products + x_columns[k]
                size += one
            ends[i + 1] = size
    return values, places, ends

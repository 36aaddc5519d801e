"""Turn a table of items into a short vector for each, and a sparse row of its words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse

from regretless.core.schema import Array, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.hashing import hash_text
from regretless.features.table.basis import MOST_DENSE_LEVELS, Basis
from regretless.features.table.coding import Coding

Texts = Sequence[Iterable[str | None]]  # columns

_MOST_AXES, _WORD_AXES = 64, 32
_CURVED_NUMBERS, _TERMS_PER_NUMBER = 8, 4  # more numbers than these get only a line each
_HASH_WIDTH = 2**18  # for each column of text
_SAMPLE = 20_000  # items that settle the axes


@stored("models.ItemFeatures")
@dataclass(frozen=True, eq=False)
class ItemFeatures(Stored):
    """An item's vector has its numbers' curves, its one-hot labels, and its text's topics.

    Text is hashed into words, and a label with many values counts as one word. The topics are the
    leading singular vectors of the items' words, each weighted by its rarity. Where numbers and
    labels give too many columns, their principal components stand for them.
    """

    _SCHEMA: ClassVar[Schema] = {
        "coding": Coding,
        "basis": Basis,
        "texts": dict[str, bool],
        "words": Array(np.int64, "words", least=0),
        "rarities": Array(np.float32, "words"),
        "topics": Array(np.float32, "words", "topics"),
        "components": Array(np.float32, None, "components"),
        "centre": Array(np.float32, "axes"),
        "groups": Array(np.int64, "axes", least=0),
    }

    coding: Coding
    basis: Basis
    texts: dict[str, bool]  # the hashed columns, and whether each is split into words
    words: np.ndarray  # the sorted hashes that two items or more had
    rarities: np.ndarray
    topics: np.ndarray
    components: np.ndarray  # from the basis to the vector
    centre: np.ndarray
    groups: np.ndarray  # the axes that come from one column share a ridge

    @classmethod
    def fit(cls, table: pl.DataFrame) -> Self:
        """`table` has numbers as Float64, and labels and text as String."""
        wide = (c for c in table if c.dtype == pl.String and c.n_unique() >= MOST_DENSE_LEVELS)
        texts = {c.name: bool(c.str.contains(" ").mean() > 0.5) for c in wide}  # type: ignore[operator]
        plain = pl.DataFrame([c for c in table if c.name not in texts] or None, height=len(table))
        coding, some = Coding.fit(plain), slice(None, None, len(table) // _SAMPLE + 1)
        values = coding.transform(plain)[:, some]
        numbers = len(coding.numbers)
        levels = int(Basis.fit(coding, values, 0).levels.sum())
        budget = levels + _TERMS_PER_NUMBER * numbers * (numbers <= _CURVED_NUMBERS)
        basis = Basis.fit(coding, values, budget)
        dense = basis.transform(values)
        varies = np.flatnonzero(np.ptp(dense, axis=0) > 0)
        components, groups = (
            np.eye(dense.shape[1], dtype=np.float32)[:, varies],
            basis.groups[varies],
        )
        if len(varies) > _MOST_AXES:
            components = _leading_axes(dense - dense.mean(axis=0), _MOST_AXES)
            groups = np.log2(2 + np.arange(components.shape[1]) // 4).astype(np.int64)

        hashed = _hashed([table[name] for name in texts], texts, len(table))
        counts = hashed.sum(axis=0)
        words = np.flatnonzero((counts > 1) & (counts < len(table)))
        rarities = np.log(len(table) / counts[words]).astype(np.float32)
        rows = _weighted(hashed[some], words, rarities)
        topics = _leading_axes(rows, _WORD_AXES)
        centre = np.append((dense @ components).mean(axis=0), (rows @ topics).mean(axis=0))
        groups = np.append(groups, np.full(topics.shape[1], groups.max(initial=0) + 1))
        return cls(coding, basis, texts, words, rarities, topics, components, centre, groups)

    @property
    def columns(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The columns that it reads as numbers, and those that it reads as labels or text."""
        return self.coding.numbers, (*self.coding.labels, *self.texts)

    def __call__(self, table: pl.DataFrame) -> tuple[np.ndarray, sparse.csr_array]:
        """Return items × axes, and items × words."""
        return self._of(self.coding.transform(table), [table[name] for name in self.texts])

    def of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]]
    ) -> tuple[np.ndarray, sparse.csr_array]:
        """As a call, without Polars, from each item's values in the order of `columns`."""
        count = len(self.coding.labels)
        values = self.coding.transform_plain(numbers, [row[:count] for row in labels])
        return self._of(values, list(zip(*labels, strict=True))[count:])

    def _of(self, values: np.ndarray, texts: Texts) -> tuple[np.ndarray, sparse.csr_array]:
        words = _weighted(_hashed(texts, self.texts, values.shape[1]), self.words, self.rarities)
        dense = self.basis.transform(values) @ self.components
        return np.hstack([dense, words @ self.topics]) - self.centre, words

    def _restore(self, state: State) -> None:
        super()._restore(state)
        counts = len(self.coding.numbers), len(self.coding.labels)
        expect(counts == (len(self.basis.waves), len(self.basis.levels)), "the count of columns")
        expect(len(self.components) == len(self.basis.groups), "the components")
        expect(len(self.centre) == self.components.shape[1] + self.topics.shape[1], "the centre")
        expect((self.words < _HASH_WIDTH * len(self.texts)).all(), "a word")


def _hashed(columns: Texts, texts: dict[str, bool], rows: int) -> sparse.csr_array:
    blocks = [sparse.csr_array((rows, 0))]
    for column, has_words in zip(columns, texts.values(), strict=True):
        cells = [text or "" for text in column]
        cells = cells if has_words else [label.encode().hex() for label in cells]
        blocks.append(hash_text(cells, width=_HASH_WIDTH))
    return sparse.hstack(blocks, "csr", np.float32)


def _weighted(
    hashed: sparse.csr_array, words: np.ndarray, rarities: np.ndarray
) -> sparse.csr_array:
    """Each item's known words, weighted by their rarity, with a length of 1."""
    rows = sparse.csr_array(hashed[:, words] * rarities, dtype=np.float32)
    rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
    return rows


def _leading_axes(rows: np.ndarray | sparse.csr_array, most: int) -> np.ndarray:
    """Columns × axes: the leading singular vectors, scaled to give the first a size of 1."""
    if not min(rows.shape):
        return np.zeros((rows.shape[1], 0), np.float32)
    from sklearn.utils.extmath import randomized_svd  # slow to load

    _, sizes, axes = randomized_svd(rows, min(most, *rows.shape), n_iter=3, random_state=0)
    return np.ascontiguousarray(axes.T * rows.shape[0] ** 0.5 / max(sizes[0], 1e-9), np.float32)

"""State columns as one matrix of numbers, the form that features and rules work on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from zlib import crc32

import numpy as np

from regretless.core.storage import Fits, stored

if TYPE_CHECKING:  # those who want only the bases should not wait for Polars to load
    import polars as pl

MOST_LEVELS = 16_384  # labels of a column that get a code of their own; the rest are hashed
_BUCKETS = 4_096
_FLOAT32_LIMIT = 1e30


@stored("features.Coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """Numbers come first, as (value − centre) / unit, NaN where missing. Labels follow as codes.

    A missing label has the code after the known ones, and an unseen label has −1.
    """

    numbers: tuple[str, ...]
    centres: np.ndarray
    units: np.ndarray
    labels: tuple[str, ...]
    levels: tuple[list[str], ...]

    @classmethod
    def fit(cls, states: pl.DataFrame) -> Self:
        import polars as pl

        numbers = tuple(name for name, kind in states.schema.items() if kind != pl.String)
        labels = tuple(name for name in states.columns if name not in numbers)
        centres, units = np.zeros(len(numbers)), np.ones(len(numbers))
        for j, name in enumerate(numbers):
            seen = states[name].drop_nulls().to_numpy()
            if len(seen):
                low, centres[j], high = np.quantile(seen[:: len(seen) // 1000 + 1], [0.1, 0.5, 0.9])
                units[j] = (high - low) or np.ptp(seen) or 1.0
        return cls(numbers, centres, units, labels, tuple(_levels(states[n]) for n in labels))

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.labels

    def _check_loaded(self, fits: Fits) -> None:
        fits(all(isinstance(name, str) for name in self.names), "a column's name")
        for scale in (self.centres, self.units):
            fits.array(scale, len(self.numbers), finite=False)
        for _, levels in zip(self.labels, self.levels, strict=True):
            fits.labels(levels, len(levels))
            fits(all(isinstance(level, str) for level in levels), "a label")

    def size(self, column: int) -> int:
        """How many codes the label in this column of the matrix can take."""
        known = len(self.levels[column - len(self.numbers)])
        return known + 1 + _BUCKETS * (known == MOST_LEVELS)

    def transform(self, states: pl.DataFrame) -> np.ndarray:
        """A float32 matrix of columns × rows."""
        values = np.empty((len(self.names), states.height), np.float32)
        for j, name in enumerate(self.numbers):
            scaled = (states[name].to_numpy() - self.centres[j]) / self.units[j]
            np.clip(scaled, -_FLOAT32_LIMIT, _FLOAT32_LIMIT, out=values[j])
        for j, (name, levels) in enumerate(zip(self.labels, self.levels, strict=True)):
            values[len(self.numbers) + j] = _codes(states[name], levels)
        return values

    def unseen(self, states: pl.DataFrame) -> dict[str, list[str]]:
        """For each column that has any, the labels that get no code."""
        distinct = [states[name].unique(maintain_order=True) for name in self.labels]
        strangers = (
            c.filter(_codes(c, levels) < 0) for c, levels in zip(distinct, self.levels, strict=True)
        )
        return {column.name: column.to_list() for column in strangers if len(column)}

    def original(self, column: int, value: float) -> float:
        """Undo `transform` for one number."""
        return float(value * self.units[column] + self.centres[column])


def _levels(column: pl.Series) -> list[str]:
    from regretless.tables.labels import FLAGS, say_yes_or_no

    counts = column.alias("label").drop_nulls().value_counts()
    commonest = counts.sort(["count", "label"], descending=[True, False])["label"].head(MOST_LEVELS)
    if say_yes_or_no(labels := commonest.to_list()):  # each answer by its commonest spelling
        return [next(x for x in labels if FLAGS[x.casefold()] == said) for said in (False, True)]
    return commonest.sort().to_list()


def _codes(column: pl.Series, levels: list[str]) -> np.ndarray:
    import polars as pl

    from regretless.tables.labels import FLAGS, say_yes_or_no

    known = column.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int32)
    codes = known.fill_null(-1).to_numpy(writable=True)
    codes[column.is_null().to_numpy()] = len(levels)
    rest = np.flatnonzero(codes < 0)
    if not len(rest):
        return codes
    strangers = column.gather(rest)
    if len(levels) == MOST_LEVELS:
        # Polars' own hash may change between versions, which would break saved policies.
        hashes = np.array([crc32(label.encode()) for label in strangers.to_list()], np.int64)
        codes[rest] = len(levels) + 1 + hashes % _BUCKETS
        return codes
    folded = {level.casefold(): code for code, level in enumerate(levels)}
    if len(folded) < len(levels):  # letter case tells two labels apart
        return codes
    if say_yes_or_no(levels):
        answers = {FLAGS[word]: code for word, code in folded.items()}
        folded = {word: answers[said] for word, said in FLAGS.items()}
    found = {label: folded.get(label.casefold(), -1) for label in strangers.unique().to_list()}
    codes[rest] = strangers.replace_strict(found, return_dtype=pl.Int32).to_numpy()
    return codes

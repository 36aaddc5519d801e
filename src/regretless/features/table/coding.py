"""State columns as one matrix of numbers, the form that features and rules work on."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self
from zlib import crc32

import numpy as np

from regretless.core.schema import Array, ListOf, Schema, State, expect
from regretless.core.storage import Stored, stored

if TYPE_CHECKING:  # those who want only the bases should not wait for Polars to load
    import polars as pl

MOST_LEVELS = 16_384  # labels of a column that get a code of their own; the rest are hashed
_BUCKETS = 4_096
FLOAT32_LIMIT = 1e30


@stored("features.Coding")
@dataclass(frozen=True, eq=False)
class Coding(Stored):
    """Numbers come first, as (value − centre) / unit, NaN where missing. Labels follow as codes.

    A missing label has the code after the known ones, and an unseen label has −1.
    """

    _SCHEMA: ClassVar[Schema] = {
        "numbers": ListOf(str, "numbers", make=tuple),
        "centres": Array(float, "numbers", finite=False),
        "units": Array(float, "numbers", finite=False),
        "labels": ListOf(str, "labels", make=tuple),
        "levels": ListOf(list[str], "labels", make=tuple),
    }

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

    def of_labels(self, names: Collection[str]) -> Self:
        """The coding of only those columns of labels that are among `names`."""
        kept = {n: own for n, own in zip(self.labels, self.levels, strict=True) if n in names}
        return type(self)((), np.zeros(0), np.zeros(0), tuple(kept), tuple(kept.values()))

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(all(len(set(levels)) == len(levels) for levels in self.levels), "a label")

    def size(self, column: int) -> int:
        """How many codes the label in this column of the matrix can take."""
        known = len(self.levels[column - len(self.numbers)])
        return known + 1 + _BUCKETS * (known == MOST_LEVELS)

    def transform(self, states: pl.DataFrame) -> np.ndarray:
        """A float32 matrix of columns × rows."""
        values = np.empty((len(self.names), states.height), np.float32)
        for j, name in enumerate(self.numbers):
            _scale(states[name].to_numpy(), self.centres[j], self.units[j], values[j])
        for j, name in enumerate(self.labels):
            values[len(self.numbers) + j] = self._codes(j, states[name])
        return values

    def transform_plain(
        self, numbers: list[list[float]], labels: list[list[str | None]]
    ) -> np.ndarray:
        """As `transform`, from a list of numbers and a list of labels for each row."""
        values = np.empty((len(self.names), len(numbers)), np.float32)
        if self.numbers and numbers:
            _scale(np.array(numbers), self.centres, self.units, values[: len(self.numbers)].T)
        for j, column in enumerate(zip(*labels, strict=True)):
            values[len(self.numbers) + j] = self._plain_codes(j, column)
        return values

    def plain_row(self, numbers: list[float], labels: list[str | None]) -> list[float]:
        """One row's numbers as they are, and then its labels' codes."""
        codes = list(map(dict.get, self._exact_codes, labels))
        if None in codes:
            codes = [self._plain_codes(j, [label])[0] for j, label in enumerate(labels)]
        return numbers + codes  # type: ignore[operator]

    @cached_property
    def _exact_codes(self) -> list[dict[str | None, int]]:
        return [exact for exact, _ in self._lookups]

    def _plain_codes(self, place: int, labels: Sequence[str | None]) -> list[int]:
        """The codes of some values of the column at this place in `labels`."""
        exact, folded = self._lookups[place]
        codes = [exact.get(label, -1) for label in labels]
        if min(codes) >= 0:
            return codes
        strangers = {i: label for i, label in enumerate(labels) if codes[i] < 0 and label}
        for i, label in strangers.items():
            if len(exact) > MOST_LEVELS:
                # Polars' own hash may change between versions, which would break saved policies.
                codes[i] = len(exact) + crc32(label.encode()) % _BUCKETS
            else:
                codes[i] = folded.get(label.casefold(), -1)
        numeric = {i: x for i, x in strangers.items() if codes[i] < 0 and x[0] in "-0123456789"}
        if numeric:  # 1.5 may have been "1.50"
            from regretless.tables.labels import find_labels

            for i, code in zip(
                numeric, find_labels(numeric.values(), self.levels[place]), strict=True
            ):
                codes[i] = code
        return codes

    def unseen(self, states: pl.DataFrame) -> dict[str, list[str]]:
        """For each column that has any, the labels that get no code."""
        distinct = [states[name].unique(maintain_order=True) for name in self.labels]
        strangers = (column.filter(self._codes(j, column) < 0) for j, column in enumerate(distinct))
        return {column.name: column.to_list() for column in strangers if len(column)}

    def _codes(self, place: int, column: pl.Series) -> np.ndarray:
        import polars as pl

        levels = self.levels[place]
        known = column.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int32)
        codes = known.fill_null(-1).to_numpy(writable=True)
        codes[column.is_null().to_numpy()] = len(levels)
        if len(rest := np.flatnonzero(codes < 0)):
            strangers = column.gather(rest)
            distinct = strangers.unique().to_list()
            found = dict(zip(distinct, self._plain_codes(place, distinct), strict=True))
            codes[rest] = strangers.replace_strict(found, return_dtype=pl.Int32).to_numpy()
        return codes

    @cached_property
    def _lookups(self) -> list[tuple[dict[str | None, int], dict[str, int]]]:
        """For each label column, the codes by exact spelling and by lower case."""
        return [
            ({label: code for code, label in enumerate([*levels, None])}, _folded(levels))
            for levels in self.levels
        ]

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


def _folded(levels: list[str]) -> dict[str, int]:
    from regretless.tables.labels import FLAGS, say_yes_or_no

    folded = {level.casefold(): code for code, level in enumerate(levels)}
    if len(folded) < len(levels):  # letter case tells two labels apart
        return {}
    if say_yes_or_no(levels):
        answers = {FLAGS[word]: code for word, code in folded.items()}
        return {word: answers[said] for word, said in FLAGS.items()}
    return folded


def _scale(numbers: np.ndarray, centres: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    scaled = np.maximum((numbers - centres) / units, -FLOAT32_LIMIT)
    np.minimum(scaled, FLOAT32_LIMIT, out=out)

"""Features for a table of states, with their capacity chosen from the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import ClassVar, Self

import numpy as np

from regretless.core.schema import Maybe, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.basis import Basis
from regretless.features.table.cells import Prototypes, StateTable
from regretless.features.table.coding import Coding
from regretless.features.table.design import DenseLayout, Design, OneHot, Term
from regretless.features.table.landmarks import Landmarks, spread_out, squared_distances
from regretless.features.table.screening import Screen, held_out_gain

_SAMPLE = 30_000  # rows that choose the features
_ROWS_PER_FEATURE = 10
_FEWEST_FEATURES, _MOST_FEATURES = 12, 256
_SINGLE_COLUMN_SHARE = 0.75
_MOST_SCREENED_FEATURES = 300
_COSTLY = 100  # features
_EVIDENT = 4.0  # z-score
_FEWEST_FOR_CELLS = 1_000  # rows
_MOST_KERNEL_AXES = 16  # in more dimensions a few hundred landmarks are too far apart
_SMOOTH = 0.5  # share of a number's variance
_KERNEL_RIDGE = 6.0
_KERNEL_WIDTH = 8.0  # times the squared distance between neighbouring landmarks


@stored("features.Automatic", upgrades=[lambda fields: fields | {"landmarks": None}])
@dataclass(frozen=True, eq=False)
class Automatic(Stored):
    """A smooth basis with interactions, a block for each wide label, and what else helps.

    That is either cells, or kernel features, which follow the basis among the dense columns.
    """

    _SCHEMA: ClassVar[Schema] = {
        "basis": Basis,
        "wide_labels": dict[int, int],
        "cells": tuple[StateTable | Prototypes, ...],
        "landmarks": Maybe(Landmarks),
    }

    basis: Basis
    wide_labels: dict[int, int]  # column -> its count of codes
    cells: tuple[StateTable | Prototypes, ...]
    landmarks: Landmarks | None = None

    @classmethod
    def fit(
        cls,
        coding: Coding,
        values: np.ndarray,
        targets: np.ndarray,
        actions: np.ndarray,
        rng: np.random.Generator,
        folds: np.ndarray | None = None,
    ) -> Self:
        """Choose features that explain `targets` (rows × k), alone or within each action.

        Given each row's fold, kernel features are tried too, on the last of the targets.
        """
        count, numbers = len(targets), len(coding.numbers)
        # Each action gets a model, whose cost is cubic in the features.
        most = min(_MOST_FEATURES, int(np.cbrt(5e8 / (actions.max() + 1))))
        # Critics hold a block of every label's code by every dense feature.
        most = min(most, 10**7 // (1 + sum(map(coding.size, range(numbers, len(values))))))
        budget = max(_FEWEST_FEATURES, min(most, count // _ROWS_PER_FEATURE))
        basis = Basis.fit(coding, values, int(_SINGLE_COLUMN_SHARE * budget))
        wide = {numbers + j: coding.size(numbers + j) for j, n in enumerate(basis.levels) if not n}
        narrow = [column for column in range(len(values)) if column not in wide]
        rows = np.sort(rng.choice(count, min(count, _SAMPLE), replace=False))
        sample = values[:, rows]

        @cache
        def screen(basis: Basis) -> Screen:
            return Screen(basis.transform(sample), targets[rows], actions[rows])

        basis = _with_interactions(basis, narrow, budget, screen)

        def codes(cells: StateTable | Prototypes) -> np.ndarray:
            return cells.codes(sample, screen(basis).dense)

        table = StateTable.fit(values)
        is_whole = len(table.columns) == len(values)
        # One label alone is a table already.
        is_new = len(table) > 2 and (len(table.columns) > 1 or table.columns[0] < numbers)
        if is_new and not is_whole and folds is not None:
            is_new = _spans_folds(table.codes(values, values[:0]), folds)
        is_useful = is_new and (is_whole or screen(basis).cells(codes(table)) > _EVIDENT)
        tables = (table,) if is_useful else ()
        if is_whole or numbers < 2 or count < _FEWEST_FOR_CELLS:
            return cls(basis, wide, tables)

        if folds is not None and len(_axes(basis, narrow)) <= _MOST_KERNEL_AXES:
            lines = Basis.fit(coding, values, budget=0)
            landmarks = _landmarks(screen(lines).dense, _axes(lines, narrow), budget, rng)
            rival = cls(lines, wide, tables, landmarks)
            if _moves_smoothly(rival, values):
                return rival
            pair = screen(basis).dense, rival.dense(sample)
            if held_out_gain(*pair, targets[rows, -1], folds[rows]) > _EVIDENT:
                return rival
        if numbers < 3:  # interactions cover two numbers
            return cls(basis, wide, tables)

        prototypes = Prototypes.fit(screen(basis).dense, _axes(basis, narrow), count, rng)
        nearest = codes(prototypes)
        if screen(basis).cells(nearest) < _EVIDENT:
            return cls(basis, wide, tables)
        if basis.waves.sum() > _COSTLY:
            lines = Basis.fit(coding, values, budget=0)
            # Where states come in clusters, curves add nothing to them but cost.
            if screen(lines).within(nearest, screen(basis).dense) < _EVIDENT:
                basis, prototypes = lines, replace(prototypes, features=_axes(lines, narrow))
        return cls(basis, wide, (*tables, prototypes))

    @cached_property
    def layout(self) -> DenseLayout:
        if self.landmarks is None:
            return self.basis.layout
        layout = self.basis.layout.extended(np.zeros(len(self.landmarks), int), Term.INTERACTION)
        return replace(layout, ridge=_KERNEL_RIDGE)

    @property
    def block_widths(self) -> list[int]:
        return [*self.wide_labels.values(), *map(len, self.cells)]

    def check_fits(self, coding: Coding) -> None:
        """Refuse loaded features that were not made for this coding."""
        counts = len(coding.numbers), len(coding.labels)
        expect(counts == (len(self.basis.waves), len(self.basis.levels)), "the count of columns")
        for column, size in self.wide_labels.items():
            expect(column >= counts[0] and size == coding.size(column), "a count of labels")

    def _restore(self, state: State) -> None:
        super()._restore(state)
        columns, width = len(self.basis.offsets) - 1, len(self.basis.groups)
        kinds = list(map(type, self.cells))
        expect(len(kinds) < 2 or kinds == [StateTable, Prototypes], "the cells")
        for cells in self.cells:
            if isinstance(cells, StateTable):
                expect((cells.columns < columns).all(), "the cells")
            else:
                expect((cells.features < width).all(), "the cells")
        expect(self.landmarks is None or (self.landmarks.axes < width).all(), "the landmarks")

    def transform(self, values: np.ndarray, codes: list[np.ndarray] | None = None) -> Design:
        """Finding each row's cells takes long, so their `codes` may be given."""
        dense = self.dense(values)
        blocks = [OneHot(values[j].astype(np.int32), size) for j, size in self.wide_labels.items()]
        for k, cells in enumerate(self.cells):
            blocks.append(OneHot(codes[k] if codes else cells.codes(values, dense), len(cells)))
        return Design(dense, self.layout, tuple(blocks))

    def dense(self, values: np.ndarray) -> np.ndarray:
        dense = self.basis.transform(values)
        return dense if self.landmarks is None else np.hstack([dense, self.landmarks(dense)])

    def codes(self, values: np.ndarray) -> list[np.ndarray]:
        """Each row's place in each of the `cells`."""
        needed = any(isinstance(cells, Prototypes) for cells in self.cells)
        dense = self.basis.transform(values if needed else values[:, :0])
        return [cells.codes(values, dense) for cells in self.cells]


def _spans_folds(cells: np.ndarray, folds: np.ndarray) -> bool:
    """Whether most rows' cells occur in another fold too.

    A number that is fixed within each episode, such as an income, would give each episode a cell.
    Its effect would be that episode's own luck, which would leak into the critics' history.
    """
    some_fold = np.zeros(cells.max() + 1, folds.dtype)
    some_fold[cells] = folds
    return bool((np.bincount(cells, folds != some_fold[cells]) > 0)[cells].mean() > 0.5)


def _moves_smoothly(features: Automatic, values: np.ndarray) -> bool:
    """Whether each number follows from the row before, as in a physical system, and still moves.

    Values then depend on all the numbers jointly, more finely than noisy returns can show.
    """
    dense = features.dense(values[:, :_SAMPLE]).astype(float)
    before, lines = dense[:-1], dense[:, features.basis.offsets[: len(features.basis.waves)]]
    weights = np.linalg.solve(before.T @ before + np.eye(dense.shape[1]), before.T @ lines[1:])
    is_predictable = (lines[1:] - before @ weights).var(axis=0) < 1 - _SMOOTH
    return bool(is_predictable.all() and (np.diff(lines, axis=0) != 0).mean() > 0.9)


def _landmarks(
    dense: np.ndarray, axes: np.ndarray, count: int, rng: np.random.Generator
) -> Landmarks:
    centres = np.unique(spread_out(dense[:, axes], count, rng), axis=0)
    nearest = np.sort(squared_distances(centres, centres), axis=1)[:, :2].max(axis=1)
    return Landmarks.of(axes, np.ones(len(axes)), centres, _KERNEL_WIDTH * np.median(nearest))


def _with_interactions(
    basis: Basis, columns: list[int], budget: int, screen: Callable[[Basis], Screen]
) -> Basis:
    """Every pair of columns if the budget allows, and otherwise those that show in the data."""
    pairs, room = list(combinations(columns, 2)), budget - len(basis.groups)
    if pairs and (len(pairs) > room or sum(_size(basis, *pair) for pair in pairs) > room):
        pairs, room = _evident_pairs(basis, columns, screen(basis)), max(room, budget // 4)
    for pair in pairs:
        if _size(basis, *pair) <= room:
            room -= _size(basis, *pair)
            basis = basis.with_product(*_factors(basis, *pair))
    return basis


def _factors(basis: Basis, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    most = 4 if second < len(basis.waves) else 6
    return basis.factors(first, most), basis.factors(second, most)


def _size(basis: Basis, first: int, second: int) -> int:
    left, right = _factors(basis, first, second)
    return len(left) * len(right)


def _axes(basis: Basis, columns: list[int]) -> np.ndarray:
    """The features that measure distance: standard scores and one-hot labels."""
    return np.concatenate([basis.factors(column, 1) for column in columns])


def _evident_pairs(basis: Basis, columns: list[int], screen: Screen) -> list[tuple[int, int]]:
    """The pairs of columns whose interaction shows in the data, strongest first."""
    factors = [basis.factors(column, 2 if len(columns) <= 24 else 1) for column in columns]
    affordable = np.cumsum([len(part) for part in factors]) <= _MOST_SCREENED_FEATURES
    scores = np.triu(screen.pairs(factors[: affordable.sum()]), k=1)
    evident = np.argwhere(scores > _EVIDENT)
    strongest = evident[np.argsort(-scores[scores > _EVIDENT], kind="stable")]
    return [(columns[first], columns[second]) for first, second in strongest]

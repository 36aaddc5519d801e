"""Features for a table of states, with their capacity chosen from the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import Self

import numpy as np

from regretless.core.storage import Fits, stored
from regretless.features.table.basis import Basis
from regretless.features.table.cells import Prototypes, Table
from regretless.features.table.coding import Coding
from regretless.features.table.design import Design, one_hot
from regretless.features.table.screening import Screen

_SAMPLE = 30_000  # rows that choose the features
_ROWS_PER_FEATURE = 10
_FEWEST_FEATURES, _MOST_FEATURES = 12, 256
_SINGLE_COLUMN_SHARE = 0.75
_MOST_SCREENED_FEATURES = 300
_COSTLY = 100  # features
_EVIDENT = 4.0  # z-score


@stored("features.Automatic")
@dataclass(frozen=True, eq=False)
class Automatic:
    """A smooth basis with interactions, a block for each wide label, and cells where they help."""

    basis: Basis
    wide_labels: dict[int, int]  # column -> its count of codes
    cells: tuple[Table | Prototypes, ...]

    @classmethod
    def fit(
        cls,
        coding: Coding,
        values: np.ndarray,
        targets: np.ndarray,
        actions: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Choose features that explain `targets` (rows × k), alone or within each action.

        `values` may go on past the targets' rows, to name more states that need a cell.
        """
        count, numbers = len(targets), len(coding.numbers)
        # Each action gets a model, whose cost is cubic in the features.
        most = min(_MOST_FEATURES, int(np.cbrt(5e8 / (actions.max() + 1))))
        # Critics hold a block of every label's code by every dense feature.
        most = min(most, 10**7 // (1 + sum(map(coding.size, range(numbers, len(values))))))
        budget = max(_FEWEST_FEATURES, min(most, count // _ROWS_PER_FEATURE))
        basis = Basis.fit(coding, values[:, :count], int(_SINGLE_COLUMN_SHARE * budget))
        wide = {numbers + j: coding.size(numbers + j) for j, n in enumerate(basis.levels) if not n}
        narrow = [column for column in range(len(values)) if column not in wide]
        rows = np.sort(rng.choice(count, min(count, _SAMPLE), replace=False))
        sample = values[:, rows]

        @cache
        def screen(basis: Basis) -> Screen:
            return Screen(basis.transform(sample), targets[rows], actions[rows])

        basis = _with_interactions(basis, narrow, budget, screen)

        def codes(cells: Table | Prototypes) -> np.ndarray:
            return cells.codes(sample, screen(basis).dense)

        table = Table.fit(values)
        is_whole = len(table.columns) == len(values)
        # One label alone is a table already.
        is_new = len(table) > 2 and (len(table.columns) > 1 or table.columns[0] < numbers)
        is_useful = is_new and (is_whole or screen(basis).cells(codes(table)) > _EVIDENT)
        tables = (table,) if is_useful else ()
        if is_whole or numbers < 3 or count < 1000:  # interactions cover two numbers
            return cls(basis, wide, tables)

        prototypes = Prototypes.fit(screen(basis).dense, _axes(basis, narrow), count, rng)
        nearest = codes(prototypes)
        if screen(basis).cells(nearest) < _EVIDENT:
            return cls(basis, wide, tables)
        if basis.waves.sum() > _COSTLY:
            lines = Basis.fit(coding, values[:, :count], budget=0)
            # Where states come in clusters, curves add nothing to them but cost.
            if screen(lines).within(nearest, screen(basis).dense) < _EVIDENT:
                basis, prototypes = lines, replace(prototypes, features=_axes(lines, narrow))
        return cls(basis, wide, (*tables, prototypes))

    def _check_loaded(self, fits: Fits) -> None:
        sizes = self.wide_labels.values()
        fits(all(type(size) is int and 0 < size < 2**20 for size in sizes), "a count of labels")
        fits(all(type(column) is int for column in self.wide_labels), "a column")
        self.transform(np.zeros((len(self.basis.offsets) - 1, 1), np.float32))

    def transform(self, values: np.ndarray) -> Design:
        dense = self.basis.transform(values)
        return self.assemble(values, dense, self.codes(values, dense))

    def codes(self, values: np.ndarray, dense: np.ndarray) -> list[np.ndarray]:
        """Each row's cells, which take far longer to find than to store."""
        return [cells.codes(values, dense).astype(np.int32) for cells in self.cells]

    def assemble(self, values: np.ndarray, dense: np.ndarray, codes: list[np.ndarray]) -> Design:
        blocks = [one_hot(values[column], size) for column, size in self.wide_labels.items()]
        blocks += [one_hot(c, len(cells)) for c, cells in zip(codes, self.cells, strict=True)]
        return Design(dense, self.basis.groups, self.basis.scales, tuple(blocks))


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

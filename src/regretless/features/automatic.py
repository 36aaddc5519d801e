"""Features for a table of states, with their capacity chosen from the data."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from regretless.features.basis import Basis
from regretless.features.cells import Prototypes, Table
from regretless.features.coding import Coding
from regretless.features.design import Design, one_hot
from regretless.features.screening import Screen
from regretless.storage import stored

_SAMPLE = 30_000  # rows that choose the features
_ROWS_PER_FEATURE = 10
_FEWEST_FEATURES, _MOST_FEATURES = 12, 256
_SINGLE_COLUMN_SHARE = 0.75
_MOST_SCREENED_FEATURES = 300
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
        budget = max(_FEWEST_FEATURES, min(most, count // _ROWS_PER_FEATURE))
        basis = Basis.fit(coding, values[:, :count], int(_SINGLE_COLUMN_SHARE * budget))
        wide = {
            numbers + int(j): coding.size(numbers + j) for j in np.flatnonzero(basis.levels == 0)
        }
        rows = np.sort(rng.choice(count, min(count, _SAMPLE), replace=False))
        sample = values[:, rows]

        def screen(basis: Basis) -> Screen:
            return Screen(basis.transform(sample), targets[rows], actions[rows])

        narrow = [column for column in range(len(values)) if column not in wide]
        pairs = list(combinations(narrow, 2))
        room = budget - len(basis.groups)
        if sum(np.prod([len(f) for f in _factors(basis, *pair)]) for pair in pairs) > room:
            pairs = _evident_pairs(basis, narrow, screen(basis))
            room = max(room, budget // 4)
        for pair in pairs:
            left, right = _factors(basis, *pair)
            if len(left) * len(right) <= room:
                basis, room = basis.with_product(left, right), room - len(left) * len(right)

        table = Table.fit(values)
        # One label alone is a table already.
        useful = len(table) > 2 and (len(table.columns) > 1 or table.columns[0] < numbers)
        if len(table.columns) == len(values):
            return cls(basis, wide, (table,) if useful else ())
        candidates: list[Table | Prototypes] = [table] if useful else []
        crowded = numbers >= 3 and count >= 1000  # interactions cover two numbers
        if not (candidates or crowded):
            return cls(basis, wide, ())
        left_over = screen(basis)
        if crowded:
            axes = np.concatenate([basis.factors(column, 1) for column in narrow])
            candidates.append(Prototypes.fit(left_over.dense, axes, count, rng))
        cells = [
            c for c in candidates if left_over.cells(c.codes(sample, left_over.dense)) > _EVIDENT
        ]
        return cls(basis, wide, tuple(cells))

    def transform(self, values: np.ndarray) -> Design:
        dense = self.basis.transform(values)
        blocks = [one_hot(values[column], size) for column, size in self.wide_labels.items()]
        blocks += [one_hot(cells.codes(values, dense), len(cells)) for cells in self.cells]
        return Design(dense, self.basis.groups, self.basis.scales, tuple(blocks))


def _factors(basis: Basis, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    most = 4 if second < len(basis.waves) else 6
    return basis.factors(first, most), basis.factors(second, most)


def _evident_pairs(basis: Basis, columns: list[int], screen: Screen) -> list[tuple[int, int]]:
    """The pairs of columns whose interaction shows in the data, strongest first."""
    factors = [basis.factors(column, 2 if len(columns) <= 24 else 1) for column in columns]
    affordable = np.cumsum([len(part) for part in factors]) <= _MOST_SCREENED_FEATURES
    scores = np.triu(screen.pairs(factors[: affordable.sum()]), k=1)
    evident = np.argwhere(scores > _EVIDENT)
    strongest = evident[np.argsort(-scores[scores > _EVIDENT], kind="stable")]
    return [(columns[first], columns[second]) for first, second in strongest]

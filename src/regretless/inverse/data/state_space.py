"""From a table's columns to the states of a model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.schema import Array, ListOf, Maybe, OneOf, State, expect
from regretless.core.storage import Stored, stored
from regretless.logs.states import state_frame
from regretless.mdp.sources.outcomes import END
from regretless.tables.labels import label_text
from regretless.tables.table import Table
from regretless.tables.wording import listed, option

_MOST_LEVELS = 100  # a column of numbers with more is cut into bins
_ROWS_A_STATE = 20
_MOST_KEYS = 2**60


@stored("inverse.Axis")
@dataclass(frozen=True, eq=False)
class StateAxis(Stored):
    """A state column: its labels, its sorted numbers, or the means of the bins between `edges`."""

    name: str
    levels: np.ndarray | tuple[str, ...]
    edges: np.ndarray | None = None

    _SCHEMA = {
        "name": str,
        "levels": OneOf(tuple[str, ...], Array(float, "edges+1")),
        "edges": Maybe(Array(float, "edges")),
    }

    @classmethod
    def of(cls, column: pl.Series, bins: int | None = None) -> "StateAxis":
        levels = column.drop_nulls().unique().sort()
        if column.dtype == pl.String:
            return cls(column.name, tuple(levels))
        if bins is None or len(levels) <= bins:
            return cls(column.name, levels.to_numpy())
        values = column.to_numpy()
        edges = np.unique(np.quantile(values, np.arange(1, bins) / bins, method="lower"))
        edges = edges[edges < values.max()]
        codes = np.searchsorted(edges, values)
        return cls(column.name, np.bincount(codes, values) / np.bincount(codes), edges)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        labelled = isinstance(self.levels, tuple)
        expect(not labelled or (self.edges is None and len(set(self.levels))), "a label")

    def codes(self, column: pl.Series) -> np.ndarray:
        """The place of each value among the levels, or −1."""
        if isinstance(self.levels, tuple):
            places = dict(zip(self.levels, range(len(self.levels)), strict=True))
            return column.replace_strict(places, default=-1, return_dtype=pl.Int64).to_numpy()
        return self._number_codes(column.to_numpy())

    def cell_codes(self, cells: Sequence[object]) -> np.ndarray:
        """As `codes`, for a list of numbers or of labels."""
        if isinstance(self.levels, tuple):
            return np.array([self.levels.index(c) if c in self.levels else -1 for c in cells])
        return self._number_codes(np.array(cells))

    def _number_codes(self, values: np.ndarray) -> np.ndarray:
        assert isinstance(self.levels, np.ndarray)
        if self.edges is not None:
            return np.where(np.isnan(values), -1, np.searchsorted(self.edges, values))
        found = np.searchsorted(self.levels, values).clip(max=len(self.levels) - 1)
        return np.where(self.levels[found] == values, found, -1)


@stored("inverse.StateSpace")
@dataclass(frozen=True, eq=False)
class StateSpace(Stored):
    """State s has level codes[s, j] on axis j. One that no row can show has −1 throughout."""

    axes: tuple[StateAxis, ...]
    codes: np.ndarray

    _SCHEMA = {
        "axes": ListOf(StateAxis, "axes", tuple),
        "codes": Array(np.int64, None, "axes", least=-1),
    }

    @classmethod
    def of_log(cls, columns: list[pl.Series], bins: int | None, ends: bool) -> "StateSpace":
        """The distinct rows in order, and if episodes end, one more for that."""
        most = _MOST_LEVELS if bins is None else check_count("bins", bins, least=2)
        fine = [c.name for c in columns if c.dtype != pl.String and c.n_unique() > most]
        if fine and bins is None:
            bins = int(np.clip((len(columns[0]) / _ROWS_A_STATE) ** (1 / len(fine)), 3, most))
        axes = tuple(
            StateAxis.of(column, bins if column.name in fine else None) for column in columns
        )
        codes = _coded(axes, columns, len(columns[0]) if columns else 1)
        distinct = codes[np.unique(_keys(axes, codes), return_index=True)[1]]
        return cls(axes, np.vstack([distinct, np.full((int(ends), len(axes)), -1)]))

    @classmethod
    def of_model(cls, names: Sequence[Hashable], columns: list[pl.Series]) -> "StateSpace":
        """A name is one column's value, or a tuple with one for each. A lone column of numbers
        gives places if the names are not numbers."""
        real = [name for name in names if name != END]
        if len(columns) == 1:
            by_place = columns[0].dtype != pl.String and not any(isinstance(n, Real) for n in real)
            rows: list[tuple] = [(place if by_place else name,) for place, name in enumerate(names)]
        elif all(isinstance(name, tuple) and len(name) == len(columns) for name in real):
            rows = [name if isinstance(name, tuple) else (name,) for name in names]
        else:
            raise InputError(
                f"the model's states are like {real[0]!r}, and the log's state columns are "
                f"{listed([c.name for c in columns]) or 'none'}; name those that match with "
                f"{option('state')}"
            )
        own = []
        for j, column in enumerate(columns):
            cells = [None if name == END else row[j] for name, row in zip(names, rows, strict=True)]
            if column.dtype != pl.String and all(isinstance(c, Real | None) for c in cells):
                own.append(pl.Series(column.name, cells, pl.Float64, strict=False))
            else:
                own.append(pl.Series(column.name, map(label_text, cells), pl.String))
        axes = tuple(map(StateAxis.of, own))
        return cls(axes, _coded(axes, own, len(names)))

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect((self.codes < [len(axis.levels) for axis in self.axes]).all(), "a state")

    @property
    def numbers(self) -> list[str]:
        return [axis.name for axis in self.axes if not isinstance(axis.levels, tuple)]

    @property
    def labels(self) -> list[str]:
        return [axis.name for axis in self.axes if isinstance(axis.levels, tuple)]

    @property
    def binned(self) -> dict[str, int]:
        return {axis.name: len(axis.levels) for axis in self.axes if axis.edges is not None}

    @property
    def shown(self) -> np.ndarray:
        """A mask of the states that a row can show."""
        return self.codes[:, 0] >= 0 if self.axes else np.arange(len(self.codes)) == 0

    @property
    def positions(self) -> np.ndarray:
        """A number for each state, whose differences tell moves along each axis apart."""
        return np.where(self.shown, _keys(self.axes, self.codes), 2 * _MOST_KEYS)

    def frame(self) -> pl.DataFrame:
        """A row for each state."""
        columns = [
            pl.Series(axis.name, axis.levels).append(pl.Series([None])).gather(codes)
            for axis, codes in zip(self.axes, self.codes.T, strict=True)
        ]
        return pl.DataFrame(columns or None, height=len(self.codes))

    def places(
        self, table: Table, decimal: str | None = None, *, strict: bool = True
    ) -> np.ndarray:
        """Each row's state. An unknown one is refused, or is −1 unless `strict`.

        Known levels in a new mixture of bins are taken as the nearest known state's.
        """
        frame = state_frame(table, self.numbers, self.labels, decimal)
        codes = _coded(self.axes, [frame[axis.name] for axis in self.axes], frame.height)
        found = self._find(codes, strict)
        if strict and (found < 0).any():
            row = int(found.argmin())
            cells = frame.row(row, named=True)
            state = ", ".join(f"{name} = {label_text(cell)}" for name, cell in cells.items())
            raise table.error(
                self.axes[int(codes[row].argmin())].name,
                row,
                f"{state} is an unknown state ({(found < 0).sum():,} such in all); correct it, "
                f"or learn with a {option('model')} that has it, or with {option('bins')}",
            )
        return found

    def places_of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]]
    ) -> np.ndarray:
        """As `places`, from each row's values in the order of `numbers` and of `labels`."""
        names, codes = (
            self.numbers + self.labels,
            np.empty((len(numbers), len(self.axes)), np.int64),
        )
        rows = [
            dict(zip(names, [*a, *b], strict=True)) for a, b in zip(numbers, labels, strict=True)
        ]
        for j, axis in enumerate(self.axes):
            codes[:, j] = axis.cell_codes([row[axis.name] for row in rows])
        if ((found := self._find(codes, True)) < 0).any():
            raise InputError(
                f"{rows[found.argmin()]!r:.200} is an unknown state; correct it, or learn with a "
                f"{option('model')} that has it, or with {option('bins')}"
            )
        return found

    def _find(self, codes: np.ndarray, takes_nearest: bool) -> np.ndarray:
        positions, keys, known = self.positions, _keys(self.axes, codes), (codes >= 0).all(axis=1)
        order = np.argsort(positions, kind="stable")
        found = order[np.searchsorted(positions, keys, sorter=order).clip(max=len(order) - 1)]
        found[~known | (positions[found] != keys)] = -1
        if takes_nearest and self.binned and (near := known & (found < 0)).any():
            from scipy.spatial import KDTree  # slow to import

            stretch = [1e6 if axis.edges is None else 1 / len(axis.levels) for axis in self.axes]
            distance, nearest = KDTree(self.codes * stretch).query(codes[near] * stretch)
            found[near] = np.where(distance < 1e5, nearest, -1)
        return found


def _coded(axes: tuple[StateAxis, ...], columns: list[pl.Series], rows: int) -> np.ndarray:
    codes = np.empty((rows, len(axes)), np.int64)
    for j, (axis, column) in enumerate(zip(axes, columns, strict=True)):
        codes[:, j] = axis.codes(column)
    return codes


def _keys(axes: tuple[StateAxis, ...], codes: np.ndarray) -> np.ndarray:
    keys, size = np.zeros(len(codes), np.int64), 1
    for axis, column in zip(axes, codes.T, strict=True):
        # Twice the room, so that a move off one axis's end does not land on the next.
        keys, size = keys * 2 * len(axis.levels) + column, size * 2 * len(axis.levels)
    if size > _MOST_KEYS:
        raise InputError(
            f"the {len(axes)} state columns have too many combinations to count moves between; "
            f"list the few that matter with {option('state')}"
        )
    return keys

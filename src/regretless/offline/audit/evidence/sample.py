"""The rows that the statistical checks look at, and their columns as codes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from regretless.logs import Log
from regretless.offline.audit.evidence import names
from regretless.offline.data.batch import rows_between
from regretless.tables.labels import holds_single_values

MOST_ROWS = 100_000
_MOST_VALUES = 2_000_000  # rows × columns
_MOST_CELLS = 12
_QUANTILES = 8


class Cells(NamedTuple):
    """A column's rows in a few classes. A number's are in order. The last is for no value."""

    of_rows: np.ndarray
    values: list[object]  # each cell's one value, or None if it has several or none
    is_ordered: bool

    def of(self, rows: np.ndarray | slice) -> "Cells":
        return self._replace(of_rows=self.of_rows[rows])

    @property
    def blank(self) -> np.ndarray:
        """The cells that say "nothing": 0, no, none, or an empty one."""
        marks = [value is not None and names.is_nothing(value) for value in self.values[:-1]]
        return np.array([*marks, True])


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """One column of a sample."""

    series: pl.Series

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """NaN where a cell is empty. None for a column of labels."""
        dtype = self.series.dtype
        if not (dtype.is_numeric() or dtype.is_temporal()):
            return None
        column = self.series.to_physical() if dtype.is_temporal() else self.series
        return column.cast(pl.Float64).to_numpy()

    @cached_property
    def distinct(self) -> np.ndarray:
        """The values that are present, sorted."""
        if self.numbers is None:
            return self.series.cast(pl.String).drop_nulls().unique().sort().to_numpy()
        ranked = self._ranked
        return ranked[np.append(True, ranked[1:] != ranked[:-1])] if len(ranked) else ranked

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's place among the `distinct` values. An empty cell comes after them all."""
        distinct = self.distinct
        if self.numbers is None:
            places = self.series.cast(pl.String).cast(pl.Enum(distinct.tolist())).to_physical()
            return places.cast(pl.Int64).fill_null(len(distinct)).to_numpy()
        return _places(distinct, self.numbers, "left")

    @cached_property
    def cells(self) -> Cells:
        distinct, numbers = self.distinct, self.numbers
        if len(distinct) <= _MOST_CELLS:
            return Cells(self.codes, [*distinct.tolist(), None], numbers is not None)
        if numbers is None:
            common = np.argsort(-np.bincount(self.codes)[: len(distinct)])[:_MOST_CELLS]
            places = np.append(np.full(len(distinct), _MOST_CELLS), _MOST_CELLS + 1)
            places[common] = np.arange(_MOST_CELLS)
            return Cells(places[self.codes], [*distinct[common].tolist(), None, None], False)
        ranked = self._ranked
        quantiles = ranked[np.arange(1, _QUANTILES) * len(ranked) // _QUANTILES]
        edges = np.unique([*quantiles, 0.0, np.finfo(float).tiny])  # zero has a cell of its own
        values: list[object] = [None, *(0 if edge == 0 else None for edge in edges), None]
        return Cells(_places(edges, numbers, "right") + np.isnan(numbers), values, True)

    @cached_property
    def _ranked(self) -> np.ndarray:
        assert self.numbers is not None
        ranked = np.sort(self.numbers)
        return ranked[: ranked.searchsorted(np.nan)]


def _places(edges: np.ndarray, numbers: np.ndarray, side: str) -> np.ndarray:
    """As `searchsorted`, which is several times slower for a few edges."""
    if len(edges) > 2 * _MOST_CELLS:
        return edges.searchsorted(numbers, side)  # type: ignore[call-overload]
    places = np.full(len(numbers), len(edges), np.int8)
    for edge in edges:
        places -= (numbers <= edge if side == "left" else numbers < edge).view(np.int8)
    return places.astype(np.intp)


@dataclass(frozen=True, eq=False)
class AuditSample:
    """Whole episodes of a log, in its order. `share` is their part of all its rows."""

    log: Log
    share: float
    _columns: dict[str, CodedColumn] = field(default_factory=dict)

    @classmethod
    def of(cls, log: Log, share: float) -> Self:
        """`log` is itself this `share` of a log that is streamed, or 1."""
        most = min(MOST_ROWS, max(_MOST_VALUES // max(log.table.width, 1), 10_000))
        if len(log) <= most:
            return cls(log, share)
        count = max(most * log.episodes // len(log), 1)
        units = np.sort(np.random.default_rng(0).choice(log.episodes, count, replace=False))
        firsts = log.bounds[units]
        rows, bounds = rows_between(firsts, np.minimum(log.bounds[units + 1], firsts + most))
        return cls(log.take(rows, bounds), share * len(rows) / len(log))

    def __getitem__(self, name: str) -> CodedColumn:
        if name not in self._columns:
            frame = self.log.states if name in self.log.states.columns else self.log.table
            self._columns[name] = CodedColumn(frame[name])
        return self._columns[name]

    def has_values(self, name: str) -> bool:
        return holds_single_values(self.log.table[name]) and len(self[name].distinct) > 1

    @property
    def actions(self) -> np.ndarray | None:
        """For amounts and items these may be their groups."""
        return self.log.actions

    @cached_property
    def one_row_each(self) -> np.ndarray:
        """A row of each episode, taken at random."""
        firsts, lengths = self.log.bounds[:-1], np.diff(self.log.bounds)
        return firsts if len(firsts) == len(self.log) else firsts + _rng().integers(lengths)

    @cached_property
    def draws(self) -> np.ndarray | slice:
        """Rows whose actions can be counted as separate draws, each of the same weight."""
        log, actions = self.log, self.actions
        assert actions is not None
        units, rows = log.clusters, np.arange(len(log))
        if units is None and log.kind == "episodes":
            units = np.repeat(np.arange(log.episodes), np.diff(log.bounds))
        if units is not None and log.kind != "run":
            groups = np.unique(units, return_inverse=True)[1]
            # Within an episode, actions are alike by the state alone. Only a fixed one is one draw.
            least = 0.02 if log.kind == "one-step" else 0.8
            if Agreement.of(groups, actions).kappa > least:
                shuffled = _rng().permutation(rows)
                rows = np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])
        if log.weights is not None:
            rows = rows[_rng().random(len(rows)) * log.weights.max() < log.weights[rows]]
        return slice(None) if len(rows) == len(log) else rows


class Agreement(NamedTuple):
    """How often two rows of one group have the same action."""

    kappa: float  # 0 if as often as by chance, and 1 if always
    expected: float  # the number of disagreements that chance would bring

    @classmethod
    def of(cls, groups: np.ndarray, actions: np.ndarray) -> "Agreement":
        count, sizes = int(actions.max(initial=0)) + 1, np.bincount(groups)
        pairs = groups * count + actions
        if len(sizes) * count > 10 * len(groups):
            kinds, counts = np.unique(pairs, return_counts=True)
        else:
            counts = np.bincount(pairs)
            kinds = np.arange(len(counts))
        alike = np.bincount(kinds // count, counts * counts, len(sizes))
        disagreements = float((sizes - alike / sizes.clip(1)).sum())
        shares = np.bincount(actions) / max(len(actions), 1)
        expected = float((len(groups) - np.count_nonzero(sizes)) * (1 - shares @ shares))
        return cls(1 - disagreements / expected if expected > 0 else 0.0, expected)


def _rng() -> np.random.Generator:
    """The audit's findings do not depend on the job's seed."""
    return np.random.default_rng(0)

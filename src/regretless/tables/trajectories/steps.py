"""Arrays with an entry for each step, as a table."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.limits import MOST_COLUMNS, MOST_TRAJECTORY_VALUES
from regretless.tables.names import header_names
from regretless.tables.table import Table

# The parts of a space by name, such as "observation.goal"; a plain space has one.
Parts = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trajectories:
    """An observation is the one that its step's action was chosen on."""

    source: str
    lengths: np.ndarray  # of the episodes
    observations: Parts
    actions: Parts
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def table(self, discrete: Collection[str]) -> Table:
        """`discrete` names the observations that are labels, and no amounts."""
        check_size(self.source, 0, sum(_flat(part).shape[1] for part in self.observations.values()))
        ends = np.cumsum(self.lengths)
        truncated = self.truncated.copy()
        truncated[ends[self.lengths > 0] - 1] = True
        columns = [
            pl.Series("episode", np.repeat(np.arange(len(ends)), self.lengths)),
            pl.Series(
                "step", np.arange(len(truncated)) - np.repeat(ends - self.lengths, self.lengths)
            ),
        ]
        for name, part in self.observations.items():
            columns += [_label(c) if name in discrete else c for c in _columns(name, part)]
        columns += [
            self._action(),
            _series("reward", self.rewards),
            pl.Series("terminated", self.terminated),
            pl.Series("truncated", truncated & ~self.terminated),
        ]
        header_names([column.name for column in columns], self.source)
        return Table(pl.DataFrame(columns), self.source, unit="step {} of the data set (from 0)")

    def _action(self) -> pl.Series:
        columns = [c for name, part in self.actions.items() for c in _columns(name, part)]
        if not columns:
            raise InputError(f"{self.source} has actions without values; write it again")
        if all(map(_is_choice, columns)):
            columns = [c.cast(pl.Int64) if c.dtype.is_float() else c for c in columns]
            if len(columns) == 1:
                return columns[0].alias("action")
            return pl.select(action="[" + pl.concat_str(columns, separator=" ") + "]").to_series()
        if len(columns) == 1:
            return columns[0].alias("action")
        logging.getLogger("regretless").warning(
            "%s has continuous actions of several numbers, kept in the column 'continuous_action'. "
            "The logged policy can be evaluated. To judge or learn another, put one of them, or a "
            "few choices, in a column 'action'",
            self.source,
        )
        return pl.select(continuous_action=pl.concat_list(columns)).to_series()


def check_size(source: str, values: int, width: int = 0) -> None:
    if width > MOST_COLUMNS - 10:
        raise InputError(
            f"{source} has {width:,} numbers in an observation, and a table has at most "
            f"{MOST_COLUMNS:,} columns; reduce images to features first"
        )
    if values > MOST_TRAJECTORY_VALUES:
        raise InputError(
            f"{source} holds over {MOST_TRAJECTORY_VALUES:,} values, and is read whole; "
            "write it as Parquet files with a row for each step"
        )


def per_step(values: np.ndarray, name: str, source: str) -> np.ndarray:
    """One number for each step, which may come as a column."""
    if values.dtype.kind not in "biuf" or values.shape[1:] not in ((), (1,)):
        raise InputError(
            f"{source}: {name!r} holds {values.dtype} of shape {values.shape}; "
            "give one number for each step"
        )
    return values.reshape(-1)


def as_flags(values: np.ndarray, name: str, source: str) -> np.ndarray:
    values = per_step(values, name, source)
    if (odd := (values != 0) & (values != 1)).any():
        raise InputError(f"{source}: {name}[{odd.argmax()}] is {values[odd][0]}; give 0 or 1")
    return values != 0


def is_whole_scalar(part: np.ndarray) -> bool:
    """How a `Discrete` space looks where none is declared."""
    return part.ndim == 1 and part.dtype.kind in "iu"


def _flat(part: np.ndarray) -> np.ndarray:
    return part.reshape(len(part), int(np.prod(part.shape[1:])))


def _columns(name: str, part: np.ndarray) -> list[pl.Series]:
    flat = _flat(part)
    if flat.shape[1] == 1:
        return [_series(name, flat[:, 0])]
    return [_series(f"{name}.{place}", column) for place, column in enumerate(flat.T)]


def _series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "O":
        return pl.Series(name, values.tolist(), pl.String).cast(pl.Categorical)
    if values.dtype.kind == "f" and values.itemsize != 4:
        return pl.Series(name, np.ascontiguousarray(values, np.float64))
    return pl.Series(name, np.ascontiguousarray(values, values.dtype.newbyteorder("=")))


def _label(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).cast(pl.Categorical)


def _is_choice(column: pl.Series) -> bool:
    """Some files keep the numbers of their actions as floats."""
    return (
        not column.dtype.is_float() or ((column == column.round()) & (column.abs() < 2**53)).all()
    )

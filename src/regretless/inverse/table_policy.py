"""An apprentice's policy over a log's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from regretless.core.storage import Fits, Saveable, stored
from regretless.inverse.data.state_space import StateSpace
from regretless.logs import Label, as_frame, read_table
from regretless.logs.drawing import with_decisions
from regretless.tables.table import Table


@stored("inverse.TablePolicy")
@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(Saveable):
    """Made by `explain`. It is used as `regretless.Policy` is, but refuses unknown states."""

    actions: tuple[Label, ...]
    space: StateSpace
    chances: np.ndarray  # S × A

    @property
    def state(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(axis.name for axis in self.space.axes)

    def __repr__(self) -> str:
        return f"TablePolicy(actions={self.actions}, state={self.state})"

    def _check_loaded(self, fits: Fits) -> None:
        fits(isinstance(self.space, StateSpace), "the states")
        fits.array(self.chances, len(self.space.codes), "actions")
        fits((self.chances >= 0).all() and np.allclose(self.chances.sum(axis=1), 1), "a chance")
        fits.labels(self.actions, self.chances.shape[1])
        pl.Series(self.actions)  # they have one type, as a column's values do

    def probabilities(self, table: Any) -> np.ndarray:
        """Rows × actions, in the order of `actions`."""
        return self.chances[self.space.places(Table(as_frame(table)))]

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        """The columns that it reads as numbers, and those that it reads as labels."""
        return [*self.space.numbers], [*self.space.labels]

    def unseen_labels(self, table: Any) -> dict[str, list[str]]:
        """None are tolerated: `probabilities` refuses them."""
        return {}

    def read_table(self, source: Any, **spelling: Any) -> pl.DataFrame:
        """Read a file of states with the column types of the log."""
        return read_table(source, numbers=self.space.numbers, labels=self.space.labels, **spelling)

    def act(self, table: Any, *, seed: int | None = None) -> pl.DataFrame:
        """The table with a drawn `action` and its `propensity`."""
        frame = as_frame(table)
        return with_decisions(frame, self.actions, self.probabilities(frame), seed)

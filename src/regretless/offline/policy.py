"""A learned policy over a log's columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from regretless.core.storage import Fits, Saveable, stored
from regretless.features.table.custom import Custom
from regretless.logs import Label, as_frame, read_allowed, read_states, read_table
from regretless.logs.drawing import with_decisions
from regretless.offline.behaviour import Behaviour
from regretless.offline.provenance import Provenance
from regretless.offline.tilt import Tilt
from regretless.offline.views import View
from regretless.parallel.threads import serial_blas

_CHUNK = 32_768


@stored("offline.Policy")
@dataclass(frozen=True, eq=False, repr=False)
class Policy(Saveable):
    """Made by `improve`. A table is a data frame, a dict of columns or a list of rows."""

    actions: tuple[Label, ...]
    allowed: str | None  # the column that lists each row's allowed actions
    view: View
    behaviour: Behaviour
    tilt: Tilt
    provenance: Provenance

    @property
    def state(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self.view.coding.names

    @property
    def features(self) -> Any:
        """Your own `features`, as fitted, to pass to `load`; None if they are automatic."""
        features = self.view.features
        return features.source.code if isinstance(features, Custom) else None

    def __repr__(self) -> str:
        return f"Policy(actions={self.actions}, state={self.state})"

    def _check_loaded(self, fits: Fits) -> None:
        """The parts fit each other if they give chances for a row, here of typical values."""
        fits.labels(self.actions, self.behaviour.gaps.actions)
        fits(isinstance(self.allowed, str | None), "the column of allowed actions")
        fits(isinstance(self.provenance, Provenance), "the provenance")
        coding, features = self.view.coding, self.view.features
        typical = dict(zip(coding.numbers, coding.centres.tolist(), strict=True))
        row = dict.fromkeys(("", *coding.labels), "x") | typical
        view = View(coding, features.blank() if isinstance(features, Custom) else features)
        with np.errstate(all="ignore"):
            chances = replace(self, allowed=None, view=view).probabilities([row])
        fits((chances >= 0).all(), "a weight")

    @serial_blas()
    def probabilities(self, table: Any) -> np.ndarray:
        """Rows × actions, in the order of `actions`."""
        frame, coding = as_frame(table), self.view.coding
        states = read_states(frame, coding.numbers, coding.labels)
        allowed = None if self.allowed is None else read_allowed(frame, self.allowed, self.actions)
        out = np.empty((frame.height, len(self.actions)))
        for first in range(0, frame.height, _CHUNK):
            rows = slice(first, first + _CHUNK)
            part = states.slice(first, _CHUNK)
            _, values, design, _ = self.view.see(part)
            chances = self.behaviour(values, design, None if allowed is None else allowed[rows])
            policy = self.tilt(design, chances).astype(float)
            out[rows] = (policy / policy.sum(axis=0)).T
        return out

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        """The columns that it reads as numbers, and those that it reads as labels."""
        coding = self.view.coding
        return [*coding.numbers], [*coding.labels, *filter(None, [self.allowed])]

    def read_table(self, source: Any, **spelling: Any) -> pl.DataFrame:
        """Read a file of states with the column types of the log, as `read_log` reads files."""
        numbers, labels = self.inputs
        return read_table(source, numbers=numbers, labels=labels, **spelling)

    def unseen_labels(self, table: Any) -> dict[str, list[str]]:
        """By column, the labels that the log did not have. Their rows get no label's own effect."""
        return self.view.coding.unseen(read_states(table, (), self.view.coding.labels))

    def act(self, table: Any, *, seed: int | None = None) -> pl.DataFrame:
        """The table with a drawn `action` and its `propensity`, in place of any it had.

        Add the rewards, and it is the next log. In service leave `seed` out: calls with one seed
        repeat their draws, and the propensities would then be untrue.
        """
        frame = as_frame(table)
        return with_decisions(frame, self.actions, self.probabilities(frame), seed)

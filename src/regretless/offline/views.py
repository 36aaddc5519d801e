"""How a table of states becomes features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from regretless.features.automatic import Automatic
from regretless.features.cells import Table
from regretless.features.coding import Coding
from regretless.features.custom import Custom
from regretless.features.design import Design
from regretless.offline.steps import Steps
from regretless.storage import stored


@stored("offline.View")
@dataclass(frozen=True, eq=False)
class View:
    """Fitted features, automatic or the user's."""

    coding: Coding
    features: Automatic | Custom

    def design(self, states: pl.DataFrame, values: np.ndarray) -> Design:
        if isinstance(self.features, Custom):
            return self.features.transform(states)
        return self.features.transform(values)


@dataclass(frozen=True, eq=False)
class Seen:
    """A log's states in the order of its `Steps`, in each form that the learners use."""

    view: View
    values: np.ndarray  # columns × rows; see `Coding`
    design: Design

    @property
    def has_table(self) -> bool:
        """Whether the design's last block has a cell for each distinct state."""
        cells = getattr(self.view.features, "cells", ())
        return any(isinstance(c, Table) and len(c.columns) == len(self.values) for c in cells)

    @classmethod
    def of(
        cls, states: pl.DataFrame, steps: Steps, known: slice, code: Any, rng: np.random.Generator
    ) -> Self:
        """Only the outcomes of the `known` rows, which come first, shape the features."""
        coding = Coding.fit(states)
        values = coding.transform(states, steps.rows)
        part = steps[known]
        if code is not None:
            custom = Custom.fit(code, states[part.rows], part.returns())
            return cls(View(coding, custom), values, custom.transform(states[steps.rows]))
        targets = np.column_stack([part.rewards, part.returns()][: 1 + part.has_future])
        automatic = Automatic.fit(coding, values, targets, part.actions, rng)
        return cls(View(coding, automatic), values, automatic.transform(values))

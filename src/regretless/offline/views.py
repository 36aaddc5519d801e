"""How a table of states becomes features."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from regretless.core.storage import stored
from regretless.features.table.automatic import Automatic
from regretless.features.table.cells import Table
from regretless.features.table.coding import Coding
from regretless.features.table.custom import Custom
from regretless.offline.data.steps import Steps
from regretless.parallel.shards import PerShard, lazy


class Sample(NamedTuple):
    """The rows that choose the features. Only the first `known` show their outcomes."""

    states: pl.DataFrame
    steps: Steps
    known: int
    level: float  # see `Folds.level`


@stored("offline.View")
@dataclass(frozen=True, eq=False)
class View:
    """Fitted features, automatic or the user's."""

    coding: Coding
    features: Automatic | Custom

    @classmethod
    def fit(cls, sample: Sample, code: Any, rng: np.random.Generator) -> Self:
        coding, steps = Coding.fit(sample.states), sample.steps[: sample.known]
        returns = steps.returns(sample.level)
        if code is not None:
            return cls(coding, Custom.fit(code, sample.states.head(sample.known), returns))
        has_future = bool(steps.follows.any() or steps.cut.any())
        targets = np.column_stack([steps.rewards, returns][: 1 + has_future])
        values = coding.transform(sample.states)
        return cls(coding, Automatic.fit(coding, values, targets, steps.actions, rng))

    @property
    def has_table(self) -> bool:
        """Whether the design's last block has a cell for each distinct state."""
        cells, width = getattr(self.features, "cells", ()), len(self.coding.names)
        return any(isinstance(c, Table) and len(c.columns) == width for c in cells)

    def see(self, states: PerShard) -> "Seen":
        values = lazy(self.coding.transform, states)
        if isinstance(self.features, Custom):  # the user's code may be slow, so it runs once
            design = lazy(self.features.transform, states)
            return Seen(self, values, design, [values, design])
        dense = lazy(self.features.basis.transform, values)
        codes = lazy(self.features.codes, values, dense) if self.features.cells else []
        return Seen(
            self, values, lazy(self.features.assemble, values, dense, codes), [values, codes]
        )


class Seen(NamedTuple):
    """Each shard's states, in the forms that the learners use."""

    view: View
    values: PerShard  # columns × rows; see `Coding`
    design: PerShard
    worth_keeping: list[PerShard]  # the rest follows quickly from these

"""How a table of states becomes features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from regretless.core.schema import Schema, State
from regretless.core.storage import Stored, stored
from regretless.features.table.automatic import Automatic
from regretless.features.table.basis import MOST_DENSE_LEVELS
from regretless.features.table.cells import StateTable
from regretless.features.table.coding import Coding
from regretless.features.table.custom import Custom
from regretless.features.table.screening import column_scores

if TYPE_CHECKING:
    import polars as pl

_MOST_GRAM_ENTRIES = 8_000_000  # dense columns² × actions


@stored("offline.View")
@dataclass(frozen=True, eq=False)
class View(Stored):
    """Fitted features, automatic or the user's, with the coding of the columns that they read."""

    _SCHEMA: ClassVar[Schema] = {"coding": Coding, "features": Automatic | Custom}

    coding: Coding
    features: Automatic | Custom

    @classmethod
    def fit(
        cls,
        states: "pl.DataFrame",
        targets: np.ndarray,
        actions: np.ndarray,
        folds: np.ndarray | None,
        code: object,
        rng: np.random.Generator,
    ) -> Self:
        """`code` is the user's function or transformer, if any. The rest is as in `Automatic`."""
        coding = Coding.fit(states)
        if code is not None:
            return cls(coding, Custom.fit(code, states, targets[:, -1]))
        values = coding.transform(states)
        if len(kept := _affordable(coding, values, targets[:, -1], actions)) < len(values):
            coding = Coding.fit(states[:, [coding.names[column] for column in kept]])
            values = values[kept]
        return cls(coding, Automatic.fit(coding, values, targets, actions, rng, folds))

    @property
    def has_table(self) -> bool:
        """Whether the design's last block has a cell for each distinct state."""
        cells, width = getattr(self.features, "cells", ()), len(self.coding.names)
        return any(isinstance(c, StateTable) and len(c.columns) == width for c in cells)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if isinstance(self.features, Automatic):
            self.features.check_fits(self.coding)


def _affordable(
    coding: Coding, values: np.ndarray, target: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """The columns to use. Each action has a Gram matrix, so many actions leave room for fewer."""
    sizes = np.array([coding.size(j) for j in range(len(coding.numbers), len(values))], int)
    flags = np.isnan(values[: len(coding.numbers)]).any(axis=1)
    widths = np.append(1 + flags, sizes * (sizes <= MOST_DENSE_LEVELS))
    room = (_MOST_GRAM_ENTRIES / (actions.max() + 1)) ** 0.5
    if widths.sum() <= room:
        return np.arange(len(values))
    order = np.argsort(-column_scores(values, target, actions), kind="stable")
    return np.sort(order[np.cumsum(widths[order]) <= room])

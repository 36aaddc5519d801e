"""What the policies that work on a `View` of the state have in common."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from regretless.features.table.automatic import Automatic
from regretless.features.table.design import Design
from regretless.features.table.view import View
from regretless.logs import read_states
from regretless.policies.policy import Policy


class ViewingPolicy(Policy):
    """Reads the state's columns into features, the automatic ones or the user's."""

    view: View

    @cached_property
    def state_types(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self.view.coding.numbers, self.view.coding.labels

    @property
    def features(self) -> Any:
        """Your own `features`, as fitted, to pass to `load`; None if they are automatic."""
        features = self.view.features
        return None if isinstance(features, Automatic) else features.source.code

    def unseen_labels(self, table: object) -> dict[str, list[str]]:
        """By column, the labels that the log did not have. Their rows get no label's own effect."""
        return self.view.coding.unseen(read_states(table, (), self.view.coding.labels))

    def _seen(self, states: pl.DataFrame) -> tuple[np.ndarray, Design]:
        """The coded values of these states, and their features."""
        values = self.view.coding.transform(states)
        return values, self._design(values, states)

    def _seen_in_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]]
    ) -> tuple[np.ndarray, Design]:
        """As `_seen`, from each row's values in the order of `state_types`."""
        coding, states = self.view.coding, None
        if not isinstance(self.view.features, Automatic):  # the user's code takes a frame
            columns = zip(*(a + b for a, b in zip(numbers, labels, strict=True)), strict=True)
            cells = dict(zip(coding.names, map(list, columns), strict=True))
            states = read_states(cells, *self.state_types)
        values = coding.transform_plain(numbers, labels)
        return values, self._design(values, states)

    def _design(self, values: np.ndarray, states: pl.DataFrame | None) -> Design:
        features = self.view.features
        if isinstance(features, Automatic):
            return features.transform(values)
        assert states is not None
        return features.transform(states)

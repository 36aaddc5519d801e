"""An apprentice's policy over a log's columns."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import polars as pl

from regretless.core.schema import Array, Labels, Schema, State, expect
from regretless.core.storage import stored
from regretless.inverse.data.state_space import StateSpace
from regretless.logs import Label
from regretless.policies.policy import Policy, Preferences
from regretless.policies.provenance import Provenance
from regretless.tables.table import Table


@stored("inverse.TablePolicy", upgrades=[lambda fields: fields | {"provenance": Provenance()}])
@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(Policy):
    """Made by `explain`. It has probabilities for each state, and refuses unknown states."""

    _SCHEMA: ClassVar[Schema] = {
        "actions": Labels("actions"),
        "space": StateSpace,
        "chances": Array(float, None, "actions", least=0, empty=False),
        "provenance": Provenance,
    }

    actions: tuple[Label, ...]
    space: StateSpace
    chances: np.ndarray  # states × actions
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def state(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.space.axes)

    @property
    def state_types(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return tuple(self.space.numbers), tuple(self.space.labels)

    def _of_frame(self, frame: pl.DataFrame, allowed: np.ndarray | None) -> np.ndarray:
        return self._among(self.space.places(Table(frame)), allowed)

    def _of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]], allowed: np.ndarray | None
    ) -> Preferences:
        chances = self._among(self.space.places_of_cells(numbers, labels), allowed)
        return Preferences(chances, chances)

    def _among(self, states: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        if allowed is None:
            return self.chances[states]
        chances = self.chances[states] * allowed
        # If it would take none of the actions on offer, it has no preference among them.
        chances += allowed * ~chances.any(axis=1, keepdims=True)
        return chances / chances.sum(axis=1, keepdims=True)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(len(self.chances) == len(self.space.codes), "the count of states")
        expect(np.allclose(self.chances.sum(axis=1), 1), "a chance")

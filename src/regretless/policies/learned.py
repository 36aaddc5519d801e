"""The policy that `improve` learns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from regretless.core.schema import Labels, Schema, State
from regretless.core.storage import stored
from regretless.features.table.automatic import Automatic
from regretless.features.table.view import View
from regretless.logs import Label, read_states
from regretless.logs.states import state_frame
from regretless.models.behaviour.model import Behaviour
from regretless.parallel.threads import serial_blas
from regretless.policies.policy import Policy, Preferences
from regretless.policies.provenance import Provenance
from regretless.policies.tilt import Tilt
from regretless.tables.table import Table

_MOST_CELLS = 2**22  # rows × (features + actions) that are worked on at once


@stored("offline.Policy")
@dataclass(frozen=True, eq=False, repr=False)
class LearnedPolicy(Policy):
    """The estimated logged policy, tilted toward the actions that the log shows to be better."""

    _SCHEMA: ClassVar[Schema] = {
        "actions": Labels(),
        "allowed": str | None,
        "view": View,
        "behaviour": Behaviour,
        "tilt": Tilt,
        "provenance": Provenance,
    }

    actions: tuple[Label, ...]
    allowed: str | None  # the log's column that lists each row's allowed actions
    view: View
    behaviour: Behaviour
    tilt: Tilt
    provenance: Provenance

    @property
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

    @property
    def _needed_offers(self) -> str | None:
        return self.allowed

    @property
    def _exploration(self) -> float:
        return self.tilt.exploration

    @serial_blas()
    def _of_frame(self, frame: pl.DataFrame, allowed: np.ndarray | None) -> np.ndarray:
        states = state_frame(Table(frame), *self.state_types)
        out = np.empty((frame.height, len(self.actions)))
        size = _MOST_CELLS // (len(self.view.features.layout.groups) + len(self.actions))
        for first in range(0, frame.height, size):
            rows, part = slice(first, first + size), states.slice(first, size)
            values = self.view.coding.transform(part)
            offers = None if allowed is None else allowed[rows]
            out[rows] = self._preferences(values, part, offers).probabilities
        return out

    def _of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]], allowed: np.ndarray | None
    ) -> Preferences:
        coding, states = self.view.coding, None
        if not isinstance(self.view.features, Automatic):  # the user's code takes a frame
            columns = zip(*(a + b for a, b in zip(numbers, labels, strict=True)), strict=True)
            cells = dict(zip(coding.names, map(list, columns), strict=True))
            states = read_states(cells, *self.state_types)
        return self._preferences(coding.transform_plain(numbers, labels), states, allowed)

    def _preferences(
        self, values: np.ndarray, states: pl.DataFrame | None, allowed: np.ndarray | None
    ) -> Preferences:
        features = self.view.features
        if isinstance(features, Automatic):
            design = features.transform(values)
        else:
            assert states is not None
            design = features.transform(states)
        logged, advantages = self.behaviour(values, design, allowed), self.tilt.advantages(design)
        return Preferences(self.tilt.given(advantages, design, logged), advantages)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        features, count = self.view.features, len(self.actions)
        shape = len(features.layout.groups), features.block_widths, count
        self.tilt.check_fits(*shape)
        self.behaviour.logits.check_fits(*shape)
        self.behaviour.gaps.check_fits(len(self.state), count)

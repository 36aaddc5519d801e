"""The policy that `improve` learns."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from regretless.core.schema import COUNT, Labels, Maybe, Schema, State, expect
from regretless.core.storage import stored
from regretless.features.table.automatic import Automatic
from regretless.features.table.design import Design
from regretless.features.table.view import View
from regretless.logs import Label, as_frame, read_allowed
from regretless.logs.states import state_frame
from regretless.models.behaviour.model import Behaviour
from regretless.models.blend import Blend
from regretless.parallel.threads import serial_blas
from regretless.policies import fused, records
from regretless.policies.effects import baseline_shares
from regretless.policies.policy import Policy, Preferences
from regretless.policies.provenance import Provenance
from regretless.policies.records import Fields
from regretless.policies.tilt import Tilt
from regretless.policies.viewing import ViewingPolicy
from regretless.tables.table import Table

_MOST_CELLS = 2**22  # rows × (features + actions) that are worked on at once


def _without_effects(fields: State) -> State:
    return fields | {"offset": None, "baseline": None}


@stored("offline.Policy", upgrades=[_without_effects])
@dataclass(frozen=True, eq=False, repr=False)
class LearnedPolicy(ViewingPolicy):
    """The estimated logged policy, tilted toward the actions that the log shows to be better."""

    _SCHEMA: ClassVar[Schema] = {
        "actions": Labels(),
        "allowed": str | None,
        "view": View,
        "behaviour": Behaviour,
        "tilt": Tilt,
        "provenance": Provenance,
        "offset": Maybe(Blend),
        "baseline": Maybe(COUNT),
    }

    actions: tuple[Label, ...]
    allowed: str | None  # the log's column that lists each row's allowed actions
    view: View
    behaviour: Behaviour
    tilt: Tilt
    provenance: Provenance
    _: KW_ONLY
    offset: Blend | None = None  # the model's advantages less the tilt's, which may bear a price
    baseline: int | None = None  # the place of the action that effects are measured from

    @property
    def _needed_offers(self) -> str | None:
        return self.allowed

    @property
    def _exploration(self) -> float:
        return self.tilt.exploration

    def effects(self, table: object, *, baseline: Label | Policy | None = None) -> np.ndarray:
        """Rows × actions: the reward, net of costs, that each action is expected to add.

        That is over `baseline`, an action or a policy; by default over the action that `improve`
        was given as its baseline, or else over the logged policy. A positive effect is good. In a
        sequential log it counts all that follows, if the learned policy makes the later decisions.
        """
        frame, allowed = as_frame(table), None
        shares = baseline_shares(frame, self.actions, baseline, self.baseline)
        if shares is None and self.allowed is not None:
            allowed = read_allowed(frame, self.allowed, self.actions)

        def leads(values: np.ndarray, design: Design, offers: np.ndarray | None) -> np.ndarray:
            model = self.tilt.advantages(design).astype(float)
            model += 0.0 if self.offset is None else self.offset(design)
            if shares is None:
                model -= (self.behaviour(values, design, offers) * model).sum(1, keepdims=True)
            return self.tilt.scale * model

        out = self._in_parts(leads, frame, allowed)
        return out if shares is None else out - (shares * out).sum(axis=1, keepdims=True)

    def _of_frame(self, frame: pl.DataFrame, allowed: np.ndarray | None) -> np.ndarray:
        return self._in_parts(lambda *rows: self._preferences(*rows).probabilities, frame, allowed)

    @serial_blas()
    def _in_parts(
        self,
        work: Callable[[np.ndarray, Design, np.ndarray | None], np.ndarray],
        frame: pl.DataFrame,
        allowed: np.ndarray | None,
    ) -> np.ndarray:
        """Rows × actions, from `work` on the values, features and offers of some rows at a time."""
        states = state_frame(Table(frame), *self.state_types)
        out = np.empty((frame.height, len(self.actions)))
        size = _MOST_CELLS // (len(self.view.features.layout.groups) + len(self.actions))
        for first in range(0, frame.height, size):
            rows, part = slice(first, first + size), states.slice(first, size)
            offers = None if allowed is None else allowed[rows]
            out[rows] = work(*self._seen(part), offers)
        return out

    def _of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]], allowed: np.ndarray | None
    ) -> Preferences:
        return self._preferences(*self._seen_in_cells(numbers, labels), allowed)

    def _of_record(self, record: Fields, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if (weigh := self._weigher) is None:
            return super()._of_record(record, mask)
        row = self.view.coding.plain_row(*records.state(record, *self.state_types))
        out = np.empty((2, len(self.actions)))
        mask = self._open if mask is None else self._open_among(mask)
        weigh(np.array(row, float), mask, out)
        return out[0], out[1]

    @cached_property
    def _weigher(self) -> fused.Weigher | None:
        """None if the features are the user's own code."""
        if not isinstance(features := self.view.features, Automatic):
            return None
        return fused.weigher(self.view.coding, features, self.behaviour, self.tilt)

    @cached_property
    def _open(self) -> np.ndarray:
        """The actions that it may take where all are on offer."""
        return self._open_among(np.ones(len(self.actions), bool))

    def _open_among(self, allowed: np.ndarray) -> np.ndarray:
        """Those of one offer, or of each row's, that it may take."""
        return allowed

    def _preferences(
        self, values: np.ndarray, design: Design, allowed: np.ndarray | None
    ) -> Preferences:
        allowed = self._open_among(
            np.ones((len(design), len(self.actions)), bool) if allowed is None else allowed
        )
        logged, advantages = self.behaviour(values, design, allowed), self.tilt.advantages(design)
        return Preferences(self.tilt.given(advantages, design, logged), advantages)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        features, count = self.view.features, len(self.actions)
        shape = len(features.layout.groups), features.block_widths, count
        self.tilt.check_fits(*shape)
        if self.offset is not None:
            self.offset.check_fits(*shape)
        expect(self.baseline is None or self.baseline < count, "the baseline")
        self.behaviour.logits.check_fits(*shape)
        self.behaviour.gaps.check_fits(len(self.state), count)

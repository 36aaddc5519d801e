"""Choose features on the pilot, and give every batch its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from regretless.features.table.automatic import Automatic
from regretless.features.table.design import Design
from regretless.features.table.view import View
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import Steps

States = Callable[[Batch], pl.DataFrame]


@dataclass(frozen=True, eq=False)
class Features:
    """A view of some of a log's columns, and what it makes of each batch."""

    view: View
    values: Column[np.ndarray]  # columns × rows; see `Coding`
    design: Column[Design]
    worth_keeping: tuple[Column, ...]  # the rest follows quickly from these

    @classmethod
    def fit(cls, pilot: Folds, states: States, code: object, seed: int) -> Self:
        """`pilot` must be resident. `code` is the user's own features, or None."""
        steps = Steps.joined(pilot.each(lambda batch: batch.steps))
        frames = pilot.each(states)
        frame = (
            pl.concat(frames, rechunk=True) if frames[0].width else pl.DataFrame(height=len(steps))
        )
        targets, folds = steps.rewards[:, None], None
        if pilot.total.has_future:
            targets = np.column_stack([steps.rewards, steps.returns(pilot.total.level)])
            folds = np.repeat(pilot.groups, pilot.each(len))
        view = View.fit(frame, targets, steps.actions, folds, code, np.random.default_rng(seed))

        values = Column(_values, view, states)
        if not isinstance(view.features, Automatic):  # the user's code may be slow, so it runs once
            design = Column(_custom_design, view, states)
            return cls(view, values, design, (values, design))
        codes = Column(_codes, view.features, values)
        return cls(view, values, Column(_design, view.features, values, codes), (values, codes))


def named_columns(names: list[str]) -> States:
    return partial(_named_columns, names)


def _named_columns(names: list[str], batch: Batch) -> pl.DataFrame:
    return batch.states[:, names] if names else pl.DataFrame(height=len(batch))


def _values(batch: Batch, view: View, states: States) -> np.ndarray:
    return view.coding.transform(states(batch))


def _custom_design(batch: Batch, view: View, states: States) -> Design:
    return view.features.transform(states(batch))  # type: ignore[arg-type]


def _codes(batch: Batch, features: Automatic, values: Column[np.ndarray]) -> list[np.ndarray]:
    return features.codes(batch[values])


def _design(
    batch: Batch, features: Automatic, values: Column[np.ndarray], codes: Column[list[np.ndarray]]
) -> Design:
    return features.transform(batch[values], batch[codes])

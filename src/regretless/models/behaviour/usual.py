"""The amount that a log usually has in a state, such as a list price or a dose by weight.

Where the log stays close to that, bands of the amount itself are wider than all that was tried in
any one state. The bands are then of the standard amount: what the row would have had if its usual
amount were the typical one.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from regretless.core.schema import Number, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.automatic import Automatic
from regretless.features.table.design import Design
from regretless.features.table.view import View
from regretless.logs import read_states
from regretless.models.blend import Blend
from regretless.models.flexible import Boosting, Examples
from regretless.models.linear.regression import Observations, fit_in_memory

_MOST_BOOSTED_ROWS = 10_000
_TREES_HELP = 0.8  # share of the squared error that trees may leave, and still be kept
_SKEWED = 1.05  # the mean over the geometric mean, from which ratios are tried
_TAIL = 0.001
_CHUNK = 65_536  # rows


class Scaling(NamedTuple):
    """In each row, amount = shift + factor × standard amount."""

    shift: np.ndarray | float = 0.0
    factor: np.ndarray | float = 1.0

    def standard(self, amounts: np.ndarray) -> np.ndarray:
        return (amounts - self.shift) / self.factor

    def actual(self, standard: np.ndarray) -> np.ndarray:
        return self.shift + self.factor * standard


@stored("models.UsualAmount")
@dataclass(frozen=True, eq=False)
class UsualAmount(Stored):
    """`typical` + `unit` × `model` is the usual amount, or with `is_ratio` its logarithm."""

    _SCHEMA: ClassVar[Schema] = {
        "view": View,
        "model": Blend,
        "is_ratio": bool,
        **dict.fromkeys(("typical", "unit", "lowest", "highest"), Number(float)),
    }

    view: View
    model: Blend
    is_ratio: bool  # whether the log varies the amount by a share of it
    typical: float
    unit: float
    lowest: float  # the model is kept within these, so that no amount leaves the log's range
    highest: float

    @property
    def typical_amount(self) -> float:
        return float(np.exp(self.typical)) if self.is_ratio else self.typical

    def of_table(self, table: pl.DataFrame) -> Scaling:
        coding = self.view.coding
        return self.of_values(coding.transform(read_states(table, coding.numbers, coding.labels)))

    def of_values(self, values: np.ndarray) -> Scaling:
        """`values` are columns × rows; see `Coding`."""
        firsts = range(0, max(values.shape[1], 1), _CHUNK)
        parts = [self.model(_design(self.view, values[:, k : k + _CHUNK]))[:, 0] for k in firsts]
        excess = self.unit * np.concatenate(parts, dtype=float).clip(self.lowest, self.highest)
        return Scaling(factor=np.exp(excess)) if self.is_ratio else Scaling(shift=excess)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        features = self.view.features
        expect(isinstance(features, Automatic) and self.lowest <= self.highest, "the usual amount")
        self.model.check_fits(len(features.layout.groups), features.block_widths, 1)


class UsualFit(NamedTuple):
    """A fit, and its errors on the rows that were held out."""

    usual: UsualAmount
    errors: np.ndarray  # in standard deviations of the amounts, or of their logarithms
    distances: np.ndarray  # the errors' sizes as amounts

    @classmethod
    def of(cls, states: pl.DataFrame, amounts: np.ndarray, is_held: np.ndarray) -> Self:
        """Of differences or of ratios, whichever makes the amounts likelier (Box and Cox 1964)."""
        fits = [_fit(states, amounts, is_held, is_ratio=False)]
        if amounts.min() > 0:
            middle = np.exp(np.log(amounts).mean())
            if amounts.mean() > _SKEWED * middle or fits[0].spreads_with(amounts[is_held]):
                fits.append(_fit(states, amounts, is_held, is_ratio=True))
                sizes = [fit.unexplained**0.5 * fit.usual.unit for fit in fits]
                fits = fits[1:] if middle * sizes[1] < sizes[0] else fits
        return cls(*fits[0])

    @property
    def unexplained(self) -> float:
        """The share of the variance that the state leaves."""
        return float((self.errors**2).mean())

    def spreads_with(self, amounts: np.ndarray) -> bool:
        """Whether the larger half of these held-out amounts has clearly the larger errors."""
        low, high = np.array_split(self.distances[amounts.argsort()], 2)
        return bool(self.unexplained < 0.5 and high.mean() > 1.15 * low.mean())


def _fit(
    states: pl.DataFrame, amounts: np.ndarray, is_held: np.ndarray, *, is_ratio: bool
) -> UsualFit:
    levels = np.log(amounts) if is_ratio else amounts
    typical, unit = float(levels.mean()), float(levels.std()) or 1.0
    target, known, held = (levels - typical) / unit, *map(np.flatnonzero, (~is_held, is_held))
    one, rng = np.zeros(len(target), np.int32), np.random.default_rng(0)
    view = View.fit(states[known], target[known, None], one[known], None, None, rng)
    design, weights = _design(view, view.coding.transform(states)), np.ones(len(target))
    rows = Observations(design[known], weights[known], one[known])
    model = Blend(fit_in_memory(rows, 1, [target[known]])[0])
    errors = target - model(design)[:, 0]
    if len(design.layout.axes):
        left = Examples(design, one, errors, weights, 1)
        trees = Boosting().fit(left[known[:_MOST_BOOSTED_ROWS]], left[held[:_MOST_BOOSTED_ROWS]])
        fewer = errors - trees(design)[:, 0]
        if fewer[held] @ fewer[held] < _TREES_HELP * errors[held] @ errors[held]:
            model, errors = model + trees, fewer
    below, above = np.quantile(errors, [_TAIL, 1 - _TAIL])
    lowest, highest = sorted([float(target.min() - below), float(target.max() - above)])
    distances = abs(errors) * unit * (amounts if is_ratio else 1)
    usual = UsualAmount(view, model, is_ratio, typical, unit, lowest, highest)
    return UsualFit(usual, errors[held], distances[held])


def _design(view: View, values: np.ndarray) -> Design:
    assert isinstance(view.features, Automatic)
    return view.features.transform(np.ascontiguousarray(values))

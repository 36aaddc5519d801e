"""What a policy over items takes off each item's reward: its cost, and a price on its spend."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from regretless.core.schema import Array, Labels, Number, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.logs import Label
from regretless.logs.choices import ItemTable
from regretless.logs.choices.offers import places
from regretless.tables.table import Table


@stored("policies.Tariff")
@dataclass(frozen=True, eq=False)
class Tariff(Stored):
    """An amount for each item of any catalogue: from a `column` of it, or else by its id."""

    _SCHEMA: ClassVar[Schema] = {
        "column": str | None,
        "ids": Labels("named", of_column=True),
        "amounts": Array(float, "named+1"),
    }

    column: str | None
    ids: tuple[Label, ...]
    amounts: np.ndarray  # the last is that of any other item

    def __call__(self, catalogue: ItemTable) -> np.ndarray:
        if self.column is None:
            named = (
                places(catalogue.ids, pl.Series(self.ids)) if self.ids else [-1] * len(catalogue)
            )
            return self.amounts[named]
        amounts = catalogue.features[self.column]
        problem = "it is empty, but each item needs an amount; write 0 for none"
        table = Table(catalogue.features, "the table of items")
        table.refuse(self.column, amounts.is_null(), problem)
        return amounts.to_numpy()


FREE = Tariff(None, (), np.zeros(1))


@stored("policies.Charges")
@dataclass(frozen=True, eq=False)
class Charges(Stored):
    """The policy acts on  reward − cost − price × spend.

    Rows that are alike all change their item at the same price, so no one price may meet a budget.
    Each decision therefore draws one of the `prices`, by their `shares`.
    """

    _SCHEMA: ClassVar[Schema] = {
        "costs": Tariff,
        "spend": Tariff,
        "prices": Array(float, "prices", least=0, empty=False),
        "shares": Array(float, "prices", least=0, most=1),
        "scale": Number(float, 1e-300),
        "is_binary": bool,
    }

    costs: Tariff
    spend: Tariff
    prices: np.ndarray
    shares: np.ndarray
    scale: float  # these two are those of the model's `Link`
    is_binary: bool

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of a catalogue that it reads."""
        return tuple(tariff.column for tariff in (self.costs, self.spend) if tariff.column)

    def __call__(self, catalogue: ItemTable) -> np.ndarray:
        """Prices × items, in the units of the model."""
        charges = self.costs(catalogue) + self.prices[:, None] * self.spend(catalogue)
        return (charges - charges.min(axis=1, keepdims=True)) / self.scale

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(len(self.prices) <= 2, "the prices")
        expect(np.isclose(self.shares.sum(), 1) and self.shares.min() > 0, "a share")

"""What a fit of the items' model chooses in the rows of a log, with or without a budget.

A budget is met as for labels, by a price on spending (see `learn/budget.py`). Here each price costs
a search of the catalogue. So prices stand on a ladder, and the two around the budget are mixed.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.models.items.search import ScoredItems
from regretless.offline.actions.items.judge import FittedItems, items_of
from regretless.offline.actions.items.space import ItemSpace
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.logged import LoggedPolicy
from regretless.policies.choices.charges import Charges
from regretless.policies.choices.lists import SlotChances, mixed_lists, tried_groups

_LADDER = np.append(0, np.geomspace(1e-4, 1e3, 126))  # rewards' scales for the range of the spend
_SAMPLE = 4_000  # rows of each fold
_EXPLORED = 0.05  # the largest share of the room above the least spend that exploration may take


class Plan(NamedTuple):
    """A fit, with the prices and the exploration at which it decides."""

    fit: FittedItems
    charges: Charges
    exploration: float
    catalogues: list[ScoredItems]  # one for each price

    @classmethod
    def of(
        cls,
        fit: FittedItems,
        space: ItemSpace,
        exploration: float,
        prices: tuple[float, ...] = (0.0,),
        shares: tuple[float, ...] = (1.0,),
    ) -> Self:
        link = fit.link
        mixture = np.array(prices), np.array(shares)
        charges = Charges(space.costs, space.spend, *mixture, link.scale, link.is_binary)
        charged = [fit.items.charged(own, link.is_binary) for own in charges(space.catalogue)]
        return cls(fit, charges, exploration, charged)


@dataclass(frozen=True, eq=False)
class Chooser:
    """All that a policy needs besides its plan."""

    design: Column[Design]
    logged: LoggedPolicy
    ranks: np.ndarray

    def __call__(self, batch: Batch, plan: Plan, rows: slice) -> SlotChances:
        items, queries = items_of(batch), plan.fit.weights.queries(batch[self.design][rows])
        offers = items.offers and items.offers.take(rows)
        tried = tried_groups(batch[self.logged.probabilities][rows], self.logged.floors)
        parts = queries, tried, offers, self.ranks, plan.exploration
        return mixed_lists(plan.catalogues, plan.charges.shares, *parts).chances(items.slots[rows])

    def held_out(self, batch: Batch, plans: dict[int, Plan]) -> SlotChances:
        """By the plan of the batch's fold."""
        return self(batch, plans[batch.fold], slice(None))


class ItemDemand:
    """What one fit spends on some batches, as a function of the price."""

    def __init__(
        self,
        choose: Chooser,
        space: ItemSpace,
        fit: FittedItems,
        batches: Sequence[Batch],
        exploration: float,
    ) -> None:
        self.choose, self.space, self.fit, self.batches = choose, space, fit, batches
        self.exploration, self.spend = exploration, space.spend(space.catalogue)
        self.prices = (_LADDER * fit.link.scale / (np.ptp(self.spend) or 1.0)).tolist()
        self._known: dict[tuple[float, float], float] = {}

    @property
    def least(self) -> float:
        return self.at(self.prices[-1], 0.0)

    @property
    def wanted(self) -> float:
        return self.at(0.0, self.exploration)

    def at(self, price: float, exploration: float) -> float:
        if (key := (price, exploration)) not in self._known:
            plan, rows = Plan.of(self.fit, self.space, exploration, (price,)), slice(_SAMPLE)
            chances = (self.choose(batch, plan, rows) for batch in self.batches)
            spent = np.concatenate([own.mean(self.spend, self.fit.items.groups) for own in chances])
            weights = np.concatenate([batch.steps.start[rows] for batch in self.batches])
            self._known[key] = float(weights @ spent / (weights.sum() or 1.0))
        return self._known[key]

    def plan(self, budget: float) -> Plan:
        """With the least prices that meet the budget. A tight budget also cuts exploration."""
        exploration, prices = self.exploration, self.prices
        if self.wanted <= budget:
            return Plan.of(self.fit, self.space, exploration)
        room, explored = max(budget - self.least, 0), self.at(prices[-1], exploration) - self.least
        if explored > _EXPLORED * room:
            exploration *= _EXPLORED * room / explored
        rung = bisect_left(prices, True, key=lambda price: self.at(price, exploration) <= budget)
        if rung in (0, len(prices)):
            return Plan.of(self.fit, self.space, exploration, (prices[-min(rung, 1)],))
        over, under = (self.at(price, exploration) for price in prices[rung - 1 : rung + 1])
        if not (share := (budget - under) / (over - under)):
            return Plan.of(self.fit, self.space, exploration, (prices[rung],))
        bracket = prices[rung - 1], prices[rung]
        return Plan.of(self.fit, self.space, exploration, bracket, (share, 1 - share))


class Budgeted(NamedTuple):
    """The final plan; and for the budget and then for some others, the folds' plans."""

    final: Plan
    schedule: dict[float, dict[int, Plan]]


def within_budget(
    pilot: Folds,
    choose: Chooser,
    space: ItemSpace,
    final: Plan,
    fits: dict[int, FittedItems],
    budget: float,
    others: int,
) -> Budgeted:
    """A price is found from states alone, so each fold is priced on the rows that will judge it."""
    whole = ItemDemand(choose, space, final.fit, pilot.shards, final.exploration)
    if budget < whole.least - 1e-9 * abs(whole.least):
        raise InputError(
            f"no policy that this log supports can meet a budget of {budget:g}: with the cheapest "
            f"items that are on offer and tried, a decision spends {whole.least:.3g} on average. "
            "Raise the budget"
        )
    demands = {
        batch.fold: ItemDemand(choose, space, fits[batch.fold], [batch], final.exploration)
        for batch in pilot.shards
    }
    budgets = [budget, *np.linspace(whole.least, whole.wanted, others).tolist()]
    schedule = {
        each: {k: own.plan(each - whole.least + own.least) for k, own in demands.items()}
        for each in budgets
    }
    return Budgeted(whole.plan(budget), schedule)

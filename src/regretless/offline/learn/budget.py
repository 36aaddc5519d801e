"""Meet a budget by putting a price on spending.

The policy that earns most for a mean spend of B acts on  advantage − λ × spend,  with the least
price λ ≥ 0 at which it spends no more than B (Sverdrup, Wu, Athey and Wager 2024). A tilt is
continuous in λ, so rows that tie are shared out at random, and the budget is met exactly.

A price is found from states alone, so each fold's policy is priced on the rows that will judge it.
In a sequential log, rows count by how often the priced policy itself would meet their states.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.regression import NO_FOLD
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.learn.policy_iteration import PolicyIteration
from regretless.offline.learn.proposal import Proposal, final_tilt, tilted
from regretless.offline.logged import LoggedPolicy
from regretless.policies.tilt import Tilt

_SAMPLE = 1_500  # rows of each fold on which the final policy is set against the folds'
_TOLERANCE = 1e-3  # share of what the budget leaves above the least spend
_EXPLORED = 0.05  # the largest share of that which exploration may take
_PROHIBITIVE = 1e3  # a price, in typical advantages for the range of the spend
_SMOOTH = 1e-3  # the least caution, in typical advantages; with none, ties would be all or nothing
_RELEARNING_ROUNDS = 3
_MOST_ROUNDS, _SETTLED = 7, 0.005  # of counting visits; and the share of the room left in doubt

# Given a resident pilot and a policy, how much each row of each batch counts toward its spend.
Visits = Callable[[Folds, Column[np.ndarray] | None], list[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Spending:
    """What each action spends in each row."""

    model: Blend  # from the state, less the cheapest action's mean; a policy decides by this
    expected: Column[np.ndarray]  # rows × actions: exact, or right on average
    means: np.ndarray  # for each action

    @property
    def size(self) -> float:
        return float(np.ptp(self.means) or abs(self.means).max() or 1.0)


class Price(NamedTuple):
    """How a tilt is changed to meet a budget. `rate` is λ, in the units of its advantages."""

    rate: float
    exploration: float
    caution: float

    def of(self, tilt: Tilt) -> Tilt:
        """The tilt that takes advantages from which the price has already been taken."""
        return replace(tilt, exploration=self.exploration, caution=self.caution)

    def built_into(self, tilt: Tilt, spending: Spending) -> Tilt:
        return replace(self.of(tilt), advantages=tilt.advantages + spending.model * -self.rate)


class _Priced(NamedTuple):
    """Each fold's price, what a decision then spends, and the weights of the rows in that mean."""

    prices: dict[int, Price]
    spent: float
    weights: list[np.ndarray]


class Pricing:
    """`tilts` are the folds' policies with no regard to the budget."""

    def __init__(
        self,
        tilts: dict[int, Tilt],
        design: Column[Design],
        logged: LoggedPolicy,
        spending: Spending,
        visits: Visits,
        is_sequential: bool,
    ) -> None:
        self.tilts, self.design, self.logged, self.spending = tilts, design, logged, spending
        self.visits, self.is_sequential = visits, is_sequential
        self.scores = Column(_held_out_scores, design, tilts)
        self.spend = Column(_modelled_spend, design, spending.model)

    def policy(self, prices: dict[int, Price]) -> Column[np.ndarray]:
        """On each fold, its own policy at its own price."""
        return Column(self._probabilities, prices)

    def span(self, pilot: Folds) -> tuple[float, float]:
        """The least that the policies can spend, and what they spend with no budget."""
        demands, weights = self._demands(pilot)
        ends = np.average([(d.least, d.wanted) for d in demands.values()], 0, weights)
        return float(ends[0]), float(ends[1])

    def schedule(
        self, pilot: Folds, budgets: Sequence[float]
    ) -> list[tuple[dict[int, Price], float]]:
        """For each budget, the prices and what they spend. Where none will do, prohibitive ones.

        In a sequential log they meet it in the logged states, but lead to others.
        """
        demands, sizes = self._demands(pilot)
        return [self._priced(pilot, demands, sizes, budget)[:2] for budget in budgets]

    def spent(self, pilot: Folds, policy: Column[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """A policy's mean spend in the states that it would meet, and the weights of the rows."""
        weights = self.visits(pilot, policy)
        spent = np.concatenate(pilot.each(spent_by, policy, self.spending.expected))
        visits = np.concatenate(weights)
        return float(visits @ spent / (visits.sum() or 1.0)), weights

    def relearned(self, pilot: Folds, iteration: PolicyIteration, budget: float) -> "Pricing":
        """In a sequential log, an action's worth depends on what can be afforded after it.

        So policy iteration goes on, with the rewards less the price of what is spent.
        """
        (least, wanted), pricing, values = pilot.run(self.span), self, None
        aim = min(budget, wanted)
        for _ in range(_RELEARNING_ROUNDS if budget > least else 0):
            ((prices, spent),) = pilot.run(pricing.schedule, [aim])
            if spent > least:
                aim = least + (aim - least) * min((budget - least) / (spent - least), 2.0)
            rate = np.median([price.rate * pricing.tilts[k].scale for k, price in prices.items()])
            charges = Column(_charges, self.spending.expected, float(rate), spent)
            tilts, values = iteration.charged_round(pricing.policy(prices), charges, values)
            parts = self.design, self.logged, self.spending, self.visits, self.is_sequential
            pricing = Pricing(tilts, *parts)
        return pricing

    def is_met(self, pilot: Folds, budget: float, tilt: Tilt) -> bool:
        """Whether a policy meets the budget as it is."""
        return self.spent(pilot, Column(tilted, self.design, self.logged, tilt))[0] <= budget

    def proposal(self, pilot: Folds, budget: float) -> tuple[Proposal, float]:
        """The policy that meets the budget, and its λ."""
        prices, price, final = pilot.run(self._final_prices, budget)
        tilts = {
            k: prices.get(k, price).built_into(t, self.spending) for k, t in self.tilts.items()
        }
        proposal = Proposal.cross_fitted(tilts, pilot, self.design, self.logged)
        return replace(proposal, tilt=price.built_into(final, self.spending)), price.rate

    def _final_prices(self, pilot: Folds, budget: float) -> tuple[dict[int, Price], Price, Tilt]:
        """The final policy has seen every row, and may treat those unlike fresh ones.

        So it is set against the folds' policies on a common sample, which they have mostly seen
        too. It may spend what they do there, plus what they leave of the budget on their own folds.
        """
        prices, spent, weights = self._solve(pilot, budget)
        if self._exceeds(spent, budget):
            raise InputError(
                f"no policy that this log supports can meet a budget of {budget:g}: with the "
                f"cheapest action that is allowed and tried in each state, a decision spends "
                f"{spent:.3g} on average. Raise the budget"
            )
        samples = [
            self._rows(b, w.clip(0), _SAMPLE) for b, w in zip(pilot.shards, weights, strict=True)
        ]
        sample = _Rows.joined(samples)
        scores = {k: self.tilts[k].advantages(sample.design) for k in prices}
        usual = np.mean([_Demand(self.tilts[k], scores[k], sample).at(prices[k]) for k in prices])
        final = final_tilt(self.tilts)
        if NO_FOLD in self.tilts:
            scores = {NO_FOLD: final.advantages(sample.design)}
        demand = _Demand(final, np.mean([*scores.values()], axis=0), sample)
        price = demand.price_for(float(usual) + budget - spent)
        explored = min(own.exploration for own in prices.values())
        if explored < price.exploration / 2:  # the budget leaves no room, whatever the sample says
            price = demand.price_for(float(usual) + budget - spent, explored)
        return prices, price, final

    def _solve(self, pilot: Folds, budget: float) -> _Priced:
        """Find what to aim at in the logged states, to spend `budget` in the policy's own."""
        from scipy.optimize import brentq  # slow to load

        demands, sizes = self._demands(pilot)
        least, wanted = np.average([(d.least, d.wanted) for d in demands.values()], 0, sizes)
        tried: dict[float, _Priced] = {}

        def excess(aim: float) -> float:
            if aim not in tried:
                tried[aim] = self._priced(pilot, demands, sizes, aim)
            over = tried[aim].spent - budget
            return 0.0 if abs(over) <= _SETTLED * abs(budget - least) else over

        if (first := excess(budget)) and self.is_sequential:
            end = float(least if first > 0 else wanted)
            if first * excess(end) < 0:
                brentq(excess, budget, end, maxiter=_MOST_ROUNDS, disp=False)
        within = [found for found in tried.values() if not self._exceeds(found.spent, budget)]
        return min(within or tried.values(), key=lambda found: abs(found.spent - budget))

    def _exceeds(self, spent: float, budget: float) -> bool:
        return spent > budget + 0.01 * max(abs(budget), _TOLERANCE * self.spending.size)

    def _priced(
        self, pilot: Folds, demands: dict[int, "_Demand"], sizes: list[float], budget: float
    ) -> _Priced:
        prices = _shared_out(demands, sizes, budget)
        if self.is_sequential:
            return _Priced(prices, *self.spent(pilot, self.policy(prices)))
        spent = np.average([demands[k].at(prices[k]) for k in prices], weights=sizes)
        return _Priced(prices, float(spent), self.visits(pilot, None))

    def _demands(self, pilot: Folds) -> tuple[dict[int, "_Demand"], list[float]]:
        weights = self.visits(pilot, None)
        demands = {
            batch.fold: _Demand(self.tilts[batch.fold], batch[self.scores], self._rows(batch, own))
            for batch, own in zip(pilot.shards, weights, strict=True)
        }
        return demands, [float(own.sum()) + 1e-300 for own in weights]

    def _rows(self, batch: Batch, weights: np.ndarray, most: int | None = None) -> "_Rows":
        columns = self.logged.probabilities, self.spend, self.spending.expected
        logged, modelled, expected = (batch[column][:most] for column in columns)
        design = batch[self.design] if most is None else batch[self.design][:most]
        return _Rows(design, logged, modelled, expected, weights[:most], self.spending.size)

    def _probabilities(self, batch: Batch, prices: dict[int, Price]) -> np.ndarray:
        price = prices[batch.fold]
        scores = batch[self.scores] - np.float32(price.rate) * batch[self.spend]
        tilt = price.of(self.tilts[batch.fold])
        return tilt.given(scores, batch[self.design], batch[self.logged.probabilities])


class _Rows(NamedTuple):
    design: Design
    logged: np.ndarray
    modelled: np.ndarray  # the spend, as the policy sees it
    expected: np.ndarray
    weights: np.ndarray
    size: float  # of the spend

    @classmethod
    def joined(cls, parts: list["_Rows"]) -> "_Rows":
        designs, *arrays, sizes = zip(*parts, strict=True)
        logged, modelled, expected, weights = map(np.concatenate, arrays)
        return cls(Design.joined(list(designs)), logged, modelled, expected, weights, sizes[0])


class _Demand:
    """What one policy spends on some rows, as a function of the price."""

    def __init__(self, tilt: Tilt, scores: np.ndarray, rows: _Rows) -> None:
        self.tilt, self.scores, self.rows = tilt, scores, rows
        shares = rows.weights / (rows.weights.sum() or 1.0)
        self._costs = (shares[:, None] * rows.expected).ravel()
        self._known: dict[Price, float] = {}
        typical = float(abs(scores - scores.mean(axis=1, keepdims=True)).mean()) + tilt.caution
        self.unit, self.caution = typical / rows.size, max(tilt.caution, _SMOOTH * typical)

    @property
    def least(self) -> float:
        return self.at(Price(_PROHIBITIVE * self.unit, 0.0, self.caution))

    @property
    def wanted(self) -> float:
        return self.at(Price(0.0, self.tilt.exploration, self.caution))

    def at(self, price: Price) -> float:
        if price not in self._known:
            scores = self.scores - np.float32(price.rate) * self.rows.modelled
            policy = price.of(self.tilt).given(scores, self.rows.design, self.rows.logged)
            self._known[price] = float(policy.ravel() @ self._costs)
        return self._known[price]

    def price_for(self, budget: float, exploration: float | None = None) -> Price:
        """The least price that meets the budget. A tight budget also cuts exploration."""
        from scipy.optimize import brentq  # slow to load

        most, room = _PROHIBITIVE * self.unit, max(budget - self.least, 0.0)
        if exploration is None:
            explored = self.at(Price(most, 1.0, self.caution)) - self.least
            exploration = self.tilt.exploration
            if exploration * explored > _EXPLORED * room and budget < self.wanted:
                exploration = _EXPLORED * room / explored
        price = partial(Price, exploration=exploration, caution=self.caution)

        def excess(rate: float) -> float:
            over = self.at(price(rate)) - budget
            return 0.0 if abs(over) <= _TOLERANCE * room else over

        if excess(0.0) <= 0:
            return price(0.0)
        if not room or excess(most) >= 0:
            return price(most)
        # Prices that were tried for other budgets narrow the search.
        rates = [p.rate for p in self._known if p == price(p.rate)]
        low = max(rate for rate in rates if excess(rate) > 0)
        high = min(rate for rate in rates if rate > low)
        while high > 4 * (middle := max(2 * low, self.unit)):
            low, high = (middle, high) if excess(middle) > 0 else (low, middle)
        return price(brentq(excess, low, high, xtol=1e-7 * self.unit, disp=False))


def _shared_out(demands: dict[int, _Demand], sizes: list[float], budget: float) -> dict[int, Price]:
    """Each fold may spend the same amount above its own least, which differs where offers do."""
    room = budget - np.average([demand.least for demand in demands.values()], weights=sizes)
    return {fold: demand.price_for(demand.least + room) for fold, demand in demands.items()}


def _held_out_scores(batch: Batch, design: Column[Design], tilts: dict[int, Tilt]) -> np.ndarray:
    return tilts[batch.fold].advantages(batch[design])


def _modelled_spend(batch: Batch, design: Column[Design], model: Blend) -> np.ndarray:
    return model(batch[design])


def _charges(batch: Batch, expected: Column[np.ndarray], rate: float, usual: float) -> np.ndarray:
    """Measured from the usual spend, so that values stay within what the rewards allow."""
    return rate * (batch.steps.taken(batch[expected]) - usual)


def spent_by(batch: Batch, policy: Column[np.ndarray], expected: Column[np.ndarray]) -> np.ndarray:
    return np.einsum("ia,ia->i", batch[policy], batch[expected])

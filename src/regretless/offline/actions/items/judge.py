"""Judge a policy over items: its groups by their weights, and its choice within them by the model.

With q the model's reward of an item, and q̄ that of its group's typical item, a row's lead is

    Σᵢ π(i | x) (q(x, i) − q̄) − ρ d,    d = q(x, logged item) − q̄.

Its mean is what the model expects the choice within the groups to add. A model overrates the items
that it picks, so the lead counts only λ times, where λ is the slope of held-out rewards on d.
Costs that the item fixes need no model: q is of the reward before them, and they count in full.
"""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from regretless.core.intervals import Mean
from regretless.features.table.design import Design
from regretless.features.table.landmarks import spread_out
from regretless.logs.choices import Items
from regretless.models.items.reward import ItemRows, ItemWeights, Link, cross_fit_items
from regretless.models.items.search import PROBES, ScoredItems
from regretless.offline.actions.items.doubt import own_variances
from regretless.offline.actions.items.space import ItemSpace
from regretless.offline.calibration import ALLOWANCES
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.baseline import group_starts
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.one_step import OneStepJudge
from regretless.offline.judge.protocol import Candidate, Findings
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.policies.choices.lists import SlotChances

_SLOPE, _SLOPE_SPREAD = 0.5, 0.5  # what is believed of λ before any row is seen
_MOST_WEIGHT = 10.0
_PROBED = 2_000  # rows of each fold

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class FittedItems:
    """One fit of the model, on the log's catalogue."""

    weights: ItemWeights
    link: Link
    items: ScoredItems
    typical: np.ndarray  # groups × axes: the mean vector of each group's items, and last their bias

    @classmethod
    def of(cls, weights: ItemWeights, link: Link, space: ItemSpace, sample: Design) -> Self:
        described, count = space.described, space.known.count
        queries = weights.queries(sample)
        probes = spread_out(
            queries * (np.arange(queries.shape[1]) > 0), PROBES, np.random.default_rng(0)
        )
        probes = np.unique(np.concatenate([probes, 0 * queries[:1]]), axis=0)
        probes[:, 0] = queries[:, 0].mean()
        items = ScoredItems(
            described.vectors, described.biases(weights), described.groups, count, probes
        )
        shown = (own[described.known[own] >= 0] for own in items.members)
        typical = [
            np.append(items.vectors[own].mean(axis=0), items.biases[own].mean()) for own in shown
        ]
        return cls(weights, link, items, np.array(typical))

    def of_groups(self, queries: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """q̄, rows × groups."""
        scores = queries @ self.typical[:, :-1].T + self.typical[:, -1]
        return self.link(scores + self.weights.positions[slots, None])

    def of_items(self, queries: np.ndarray, slots: np.ndarray, items: np.ndarray) -> np.ndarray:
        """q, for one item in each row."""
        return self.link(self.items.scores(queries, items) + self.weights.positions[slots])


def fit_items(
    pilot: Folds, space: ItemSpace, design: Column[Design], rewards: Column[np.ndarray], slots: int
) -> dict[int, FittedItems]:
    """For each fold of a resident pilot, a fit on the other folds."""
    progress.info("Modelling the reward of %s items", f"{len(space.described.known):,}")
    described = space.described

    def rows(batch: Batch) -> ItemRows:
        items = items_of(batch)
        shown = described.known[items.shown], items.slots
        return ItemRows(batch[design], *shown, batch[rewards], batch.steps.weights)

    folds = dict(zip(pilot.groups, pilot.each(rows), strict=True))
    link = Link.of(np.concatenate([part.rewards for part in folds.values()]))
    known = np.flatnonzero(described.known >= 0)
    parts = described.vectors[known], space.known.axis_groups, described.words[known]
    fits = cross_fit_items(folds, *parts, slots, link)
    return {
        k: FittedItems.of(fit, link, space, folds[k].design[:_PROBED]) for k, fit in fits.items()
    }


def items_of(batch: Batch) -> Items:
    assert isinstance(batch.choices, Items)
    return batch.choices


class ItemCosts(NamedTuple):
    """What the items cost."""

    usual: np.ndarray  # of each group's typical item
    surcharges: np.ndarray  # of each item, over that

    @classmethod
    def of(cls, costs: np.ndarray, space: ItemSpace) -> Self:
        groups, is_known = space.described.groups, space.described.known >= 0
        usual = np.bincount(groups, costs * is_known) / np.bincount(groups, is_known)
        return cls(usual, costs - usual[groups])


class ItemJudge:
    """Holds the models of one outcome. Less the `costs`, that is what `data` has as its rewards."""

    def __init__(
        self,
        log: PreparedLog,
        data: Folds,
        space: ItemSpace,
        fits: dict[int, FittedItems],
        costs: np.ndarray,
    ) -> None:
        self.data, self.logged, self.fits = data, log.logged, fits
        self.costs = ItemCosts.of(costs, space)
        self.queries = Column(_queries, log.state.design, fits)
        self.gross = Column(_typical, self.queries, fits)
        self.typical = Column(_less, self.gross, self.costs.usual)
        self.excess = Column(_excess, self.queries, self.gross, fits)
        self.by_groups = OneStepJudge(data, log.logged, self.typical)
        self.slope, self.doubts = self._slope(), self._doubts(space, costs)

    def leads(self, policy: Column[SlotChances], groups: Column[np.ndarray]) -> Column[np.ndarray]:
        """2 × rows: the lead as the model has it, and what it saves in costs.

        `groups` are the policy's chances of those.
        """
        model = self.queries, self.gross, self.excess, self.fits, self.costs.surcharges
        return Column(_leads, *model, self.logged, policy, groups)

    def judge(self, candidate: Candidate, policy: Column[SlotChances]) -> Findings:
        """The candidate's probabilities are the policy's of the groups."""
        found, slope = self.by_groups.judge(candidate), self.slope
        *sums, starts = self.data.sum(_lead_sums, self.leads(policy, candidate.probabilities))
        lead, saving = (Mean.of(own, starts) for own in sums)
        errors = slope.value * lead.errors + lead.value * slope.errors + saving.errors
        margin = ALLOWANCES.within_groups * abs(slope.value * lead.value)
        # A few strong effects among many idle ones are shrunk more than λ shows, at most by half.
        hidden = ALLOWANCES.shrunken_lead * found.gain.mean.standard_error
        hidden = float(np.clip(lead.value, -hidden, hidden))
        exposures = self.data.sum(_exposures, self.queries, self.fits, policy) / starts.sum()
        unknown = lead.value**2 * slope.extra_variance + float(exposures**2 @ self.doubts)

        def raised(part: Uncertain) -> Uncertain:
            mean = replace(
                part.mean,
                value=part.mean.value + slope.value * lead.value + saving.value,
                errors=part.mean.errors + errors,
                extra_variance=part.mean.extra_variance + unknown,
            )
            return replace(part, mean=mean).widened(
                margin - min(hidden, 0), margin + max(hidden, 0)
            )

        return found._replace(value=raised(found.value), gain=raised(found.gain))

    def _doubts(self, space: ItemSpace, costs: np.ndarray) -> np.ndarray:
        """The variance of each item's own effect; 0 for one that is judged as a group by itself."""
        described, link = space.described, next(iter(self.fits.values())).link
        parts = self.queries, self.fits, described.known, costs
        errors, slopes, squares = self.data.sum(_own_sums, *parts)
        noise = 1.0 if link.is_binary else squares.sum() / slopes.sum() + 1e-12
        is_alone = np.bincount(space.known.groups)[described.groups] == 1
        is_open = ~(is_alone & (described.known >= 0))
        return is_open * own_variances(is_open * errors / noise, is_open * slopes / noise)

    def _slope(self) -> Mean:
        """λ, by least squares within the groups, with a weak prior for logs that cannot tell."""
        sums, weights = self.data.sum(_excess_sums, self.excess, self.logged)
        means = sums / weights.clip(1e-12)
        parts = self.excess, self.typical, self.costs.surcharges, self.logged, means
        products, squares, noise = self.data.sum(_slope_sums, *parts)
        size = squares.sum()
        # The prior counts as much as rows whose slope would have its spread.
        prior = noise / size / _SLOPE_SPREAD**2 if size > 0 and noise > 0 else float(size <= 0)
        slope = (products.sum() + prior * _SLOPE) / (size + prior)
        doubt = (_SLOPE_SPREAD * prior / (size + prior)) ** 2
        return Mean(slope, (products - slope * squares) / (size + prior), len(squares), doubt)


def _queries(batch: Batch, design: Column[Design], fits: dict[int, FittedItems]) -> np.ndarray:
    return fits[batch.fold].weights.queries(batch[design])


def _typical(batch: Batch, queries: Column[np.ndarray], fits: dict[int, FittedItems]) -> np.ndarray:
    return fits[batch.fold].of_groups(batch[queries], items_of(batch).slots)


def _less(batch: Batch, typical: Column[np.ndarray], costs: np.ndarray) -> np.ndarray:
    return batch[typical] - costs


def _excess(
    batch: Batch,
    queries: Column[np.ndarray],
    typical: Column[np.ndarray],
    fits: dict[int, FittedItems],
) -> np.ndarray:
    """d, which is exactly 0 for an item that is a group by itself."""
    items, fit = items_of(batch), fits[batch.fold]
    usual = batch.steps.taken(batch[typical])
    excess = fit.of_items(batch[queries], items.slots, items.shown) - usual
    return excess * (abs(excess) > 1e-5 * fit.link.scale)


def _leads(
    batch: Batch,
    queries: Column[np.ndarray],
    typical: Column[np.ndarray],
    excess: Column[np.ndarray],
    fits: dict[int, FittedItems],
    surcharges: np.ndarray,
    logged: LoggedPolicy,
    policy: Column[SlotChances],
    groups: Column[np.ndarray],
) -> np.ndarray:
    fit, slots, rows = fits[batch.fold], items_of(batch).slots, np.arange(len(batch))
    ratios = logged.ratios(batch, batch[groups])
    leads, savings = -ratios * batch[excess], ratios * surcharges[items_of(batch).shown]
    for items, chances in zip(batch[policy].items.T, batch[policy].chances.T, strict=True):
        usual = batch[typical][rows, fit.items.groups[items]]
        leads += chances * (fit.of_items(batch[queries], slots, items) - usual)
        savings -= chances * surcharges[items]
    return np.array([leads, savings])


def _lead_sums(batch: Batch, leads: Column[np.ndarray]) -> list[np.ndarray]:
    steps = batch.steps
    return [*(steps.by_group(steps.start * own) for own in batch[leads]), group_starts(batch)]


def _own_sums(
    batch: Batch,
    queries: Column[np.ndarray],
    fits: dict[int, FittedItems],
    known: np.ndarray,
    costs: np.ndarray,
) -> list[np.ndarray]:
    """By item, in the link's scale: Σ of the errors without its own effect, slopes and squares."""
    fit, items = fits[batch.fold], items_of(batch)
    scores = fit.items.scores(batch[queries], items.shown) + fit.weights.positions[items.slots]
    expected = fit.link(scores - fit.weights.own[known[items.shown]])
    errors = (batch.steps.rewards + costs[items.shown] - expected) / fit.link.scale
    terms = errors, fit.link.slopes(expected) / fit.link.scale, errors**2
    return [np.bincount(items.shown, own, len(known)) for own in terms]


def _exposures(
    batch: Batch,
    queries: Column[np.ndarray],
    fits: dict[int, FittedItems],
    policy: Column[SlotChances],
) -> np.ndarray:
    """By item: how fast the policy's total reward rises with its score."""
    fit, slots = fits[batch.fold], items_of(batch).slots
    sums = np.zeros(len(fit.items))
    for items, chances in zip(batch[policy].items.T, batch[policy].chances.T, strict=True):
        slopes = fit.link.slopes(fit.of_items(batch[queries], slots, items))
        sums += np.bincount(items, batch.steps.start * chances * slopes, len(sums))
    return sums


def _evening_weights(batch: Batch, logged: LoggedPolicy) -> np.ndarray:
    """Where propensities are logged, these undo the logged policy's choice within a group."""
    usual = batch.steps.taken(batch[logged.informed]) / batch[logged.propensities]
    return batch.steps.start * (1.0 if logged.is_estimated else usual.clip(max=_MOST_WEIGHT))


def _excess_sums(
    batch: Batch, excess: Column[np.ndarray], logged: LoggedPolicy
) -> list[np.ndarray]:
    weights, actions = _evening_weights(batch, logged), batch.steps.actions
    return [
        np.bincount(actions, terms, logged.actions) for terms in (weights * batch[excess], weights)
    ]


class _SlopeSums(NamedTuple):
    products: np.ndarray  # Σ w d (r − q̄), by group of rows
    squares: np.ndarray  # Σ w d²
    noise: float  # Σ (w d (r − q̄))²


def _slope_sums(
    batch: Batch,
    excess: Column[np.ndarray],
    typical: Column[np.ndarray],
    surcharges: np.ndarray,
    logged: LoggedPolicy,
    means: np.ndarray,
) -> _SlopeSums:
    steps = batch.steps
    centred = _evening_weights(batch, logged) * (batch[excess] - means[steps.actions])
    expected = steps.taken(batch[typical]) - surcharges[items_of(batch).shown]
    products = centred * (steps.rewards - expected)
    return _SlopeSums(
        steps.by_group(products), steps.by_group(centred * batch[excess]), products @ products
    )

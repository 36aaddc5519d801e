"""Amounts as the job's actions: each is a band, within which a policy draws by a known density.

If the policy gives band k the probability π(k), and g is the density within it, the weight of a row
whose amount a had the logged density f is

    ρ = π(k) g(a) / f(a) = π(k) / (f(a) / g(a)).

So with f / g as the row's propensity, the job's estimates are exactly those of that policy. Where f
is not logged, the probability of the band is estimated, and the logged density is taken to have the
shape g within it. Where the log stays close to a usual amount for each state, all this is done with
the standard amounts of `models/behaviour/usual.py`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.choices import Amounts
from regretless.logs.episodes import changes_within
from regretless.models.behaviour.model import Behaviour
from regretless.models.behaviour.usual import Scaling, UsualAmount
from regretless.offline import targets
from regretless.offline.actions.amounts.shared import shared_draws, with_simple_model
from regretless.offline.actions.amounts.variation import covered_floors, usual_amount
from regretless.offline.audit.checks import audit
from regretless.offline.data.batch import Answers, Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.logged import LoggedPolicy
from regretless.offline.space import ActionSpace, excess_weight
from regretless.policies import LearnedPolicy
from regretless.policies.amounts import AmountPolicy
from regretless.policies.choices.bands import Bands
from regretless.tables.labels import label_number
from regretless.tables.wording import listed, option

_TRIED = 0.01  # the most probability that a band needs to count as tried
_EDGE = 0.025  # share of the standard amounts at each end, where the usual one's error blurs them
_ROUNDED = (
    "The policy's amounts were judged by the logged amounts near them. That assumes that the "
    "reward is smooth in the amount."
)
_STANDARD = (
    "The log stays close to a usual amount for each state, so the policy moves from that. Amounts "
    "are shown as for a row whose usual amount is {:.4g}; in another they {} its own."
)


@dataclass(eq=False)
class AmountSpace(ActionSpace):
    """The bands of one log's amounts."""

    bands: Bands
    usual: UsualAmount | None  # if the bands are of the standard amount
    is_shared: bool = False  # whether the rows of a cluster have much the same amount
    notes: tuple[str, ...] = ()

    kind = "amounts"

    @classmethod
    def of(
        cls, log: Log, amounts: Amounts, policy: object, incurred: Collection[str]
    ) -> tuple[Self, Log]:
        """With logged densities, a `policy` that is to be judged lends its own bands."""
        if not np.ptp(amounts.values):
            raise InputError(
                f"{_place(log)}: every row has the amount {amounts.values[0]:g}, so there is "
                "nothing to compare it with; log some decisions with other amounts"
            )
        if isinstance(policy, AmountPolicy) and policy.continuous and log.propensities is not None:
            space = cls(policy.bands, policy.usual)
        else:
            space = cls._fitted(log, amounts, incurred)
        bands, scaling = space.bands, _scaling(space.usual, log)
        actions, within = bands.locate(scaling.standard(amounts.values))
        propensities = None
        if log.propensities is not None:
            _check_densities(log, within / scaling.factor / log.propensities / len(bands))
            with np.errstate(divide="ignore"):  # a row outside all bands has no weight
                propensities = log.propensities * scaling.factor / within
        if space.usual is not None:
            verb = "scale with" if space.usual.is_ratio else "shift with"
            space.notes += (_STANDARD.format(space.usual.typical_amount, verb),)
        return space, replace(
            log, action_labels=bands.labels, actions=actions, propensities=propensities
        )

    @classmethod
    def _fitted(cls, log: Log, amounts: Amounts, incurred: Collection[str]) -> Self:
        values, bands = amounts.values, Bands.fit(amounts.values, amounts.steps)
        # The audit is yet to come, but the clusters that it will find matter here already.
        banded = replace(log, action_labels=bands.labels, actions=bands.locate(values)[0])
        banded = replace(banded, propensities=None)
        seen = audit(banded, compares=False)(banded)
        assert isinstance(seen.choices, Amounts)
        draws = shared_draws(seen.choices.values, seen.clusters)
        if draws is None:
            usual = usual_amount(log, values, incurred, None)
        else:
            usual = usual_amount(seen, seen.choices.values, incurred, seen.clusters)
            bands = Bands.fit(draws, amounts.steps)
        shared = draws is not None
        if len(bands) < 2:
            raise InputError(f"{_place(log)} has too few different amounts; log more decisions")
        is_sticky = log.kind == "episodes" and not changes_within(values, log.bounds).any()
        # Exact amounts, and those that many rows have together, mean the same in every state.
        if usual is None or shared or is_sticky or len(amounts.steps) or len(bands.points):
            return cls(bands, None, shared, _step_notes(bands, amounts, _place(log)))
        standard = _scaling(usual, log).standard(values)
        return cls(Bands.fit(standard, amounts.steps, _EDGE), usual)

    def as_policy(self, policy: Any) -> Any:
        """One amount for all rows is no action of the job's, unless it is a band by itself."""
        is_number = isinstance(policy, int | float | np.number) or label_number(policy) is not None
        if not (targets.is_name(policy) and is_number) or float(policy) in self.bands.points:
            return policy
        return partial(_always, float(policy))

    def answers(self, policy: Any, log: Log) -> Answers:
        """Take a policy over amounts or numeric labels, an amount, a column or a function."""
        states = targets.known_states(policy, log)
        if isinstance(policy, AmountPolicy) and policy.bands is self.bands:
            return Answers(policy.probabilities(log.table), states)
        if not hasattr(policy, "probabilities"):
            options, chances = [_asked_amounts(policy, log)], np.ones((len(log), 1))
        elif None in (labels := [label_number(label) for label in policy.actions]):
            raise InputError(
                f"the policy's actions are {listed(policy.actions)}, but {_place(log)} holds "
                "amounts; read the log with continuous=False if they are labels"
            )
        else:
            own = _scaling(policy.usual if isinstance(policy, AmountPolicy) else None, log)
            options = [own.actual(np.full(len(log), label, float)) for label in labels]
            chances = policy.probabilities(log.table)
        scaling, shares = _scaling(self.usual, log), np.zeros((len(log), len(self.bands)))
        for amounts, chance in zip(options, chances.T, strict=True):
            shares += chance[:, None] * self.bands.split(scaling.standard(amounts))
            if _ROUNDED not in self.notes and not np.isin(amounts, self.bands.points).all():
                self.notes += (_ROUNDED,)
        return Answers(shares, states)

    def refined(
        self, logged: LoggedPolicy, pilot: Folds, state: Features, causes: Features
    ) -> LoggedPolicy:
        actions = np.concatenate(pilot.each(lambda batch: batch.steps.actions))
        rates = np.bincount(actions, minlength=len(self.bands)) / len(actions)
        # A density may be above 0 everywhere, but its far tails still teach nothing.
        floors = np.maximum(logged.floors, np.minimum(_TRIED, rates / 10), dtype=np.float32)
        middles = np.array(self.bands.labels)
        places = (rates.cumsum() - rates / 2 + (middles - middles[0]) / np.ptp(middles)) / 2
        logged = replace(logged, floors=floors, places=places)
        if self.is_shared and logged.is_estimated and len(pilot.numbers) > 1:
            logged = with_simple_model(logged, pilot, state, causes, places)
        elif not (self.is_shared or logged.is_estimated):
            logged = replace(logged, floors=covered_floors(pilot, logged))
        if self.bands.stepped.any():
            steps = Column(_among_steps, state, logged.behaviour, self.bands.stepped)
            return replace(logged, probabilities=steps)
        return logged

    def policy(self, learned: LearnedPolicy) -> AmountPolicy:
        return AmountPolicy.of(learned, self.bands, self.usual)


def _place(log: Log) -> str:
    return f"{log.source}, column {log.columns.roles['action']!r}"


def _scaling(usual: UsualAmount | None, log: Log) -> Scaling:
    return Scaling() if usual is None else usual.of_table(log.table)


def _among_steps(batch: Batch, state: Features, model: Behaviour, steps: np.ndarray) -> np.ndarray:
    return model(batch[state.values], batch[state.design], np.tile(steps, (len(batch), 1)))


def _check_densities(log: Log, weights: np.ndarray) -> None:
    """`weights` are those of a policy that takes each band alike. They average 1 at most."""
    if excess := excess_weight(weights):
        raise InputError(
            f"{log.source}, column {log.columns.roles['propensity']!r}: these are about "
            f"{excess:.3g} times too small to be densities of the amount. Log the chance "
            "for each unit of the amount, or leave the column out to have it estimated"
        )


def _step_notes(bands: Bands, amounts: Amounts, place: str) -> tuple[str, ...]:
    if not len(amounts.steps):
        return ()
    if not bands.stepped.any():
        raise InputError(
            f"{place} has amounts from {amounts.values.min():g} to {amounts.values.max():g}, and "
            f"none near the steps {listed(amounts.steps.tolist())}; give {option('amounts')} that "
            "the log has tried"
        )
    notes = []
    if lacking := np.setdiff1d(amounts.steps, np.array(bands.labels)[bands.stepped]).tolist():
        notes.append(
            f"The log has too few amounts near {listed(lacking)}, so they are never taken."
        )
    if (bands.stepped[bands.owners] & (bands.lows < bands.highs)).any():
        notes.append(_ROUNDED)
    return tuple(notes)


def _always(amount: float, table: pl.DataFrame) -> np.ndarray:
    return np.full(table.height, amount)


def _asked_amounts(policy: Any, log: Log) -> np.ndarray:
    answer: Any
    if isinstance(policy, str) and policy in log.table.columns:
        answer = log.table[policy]
    else:
        answer = policy(log.table) if callable(policy) else [policy] * len(log)
    try:
        amounts = np.asarray(answer, float)
    except (TypeError, ValueError):
        amounts = np.zeros(0)
    if amounts.shape != (len(log),):
        raise InputError(
            f"policy is {policy!r:.80}; for a log of amounts give a policy from improve, an "
            "amount, a column of amounts, or a function that returns one for each of the "
            f"{len(log):,} rows"
        )
    if not np.isfinite(amounts).all():
        row = int(np.isfinite(amounts).argmin())
        raise InputError(f"the policy's row {row} is {amounts[row]}; give a finite amount")
    return amounts

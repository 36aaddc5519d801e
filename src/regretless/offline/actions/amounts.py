"""Amounts as the job's actions: each is a band, within which a policy draws by a known density.

If the policy gives band k the probability π(k), and g is the density within it, the weight of a row
whose amount a had the logged density f is

    ρ = π(k) g(a) / f(a) = π(k) / (f(a) / g(a)).

So with f / g as the row's propensity, the job's estimates are exactly those of that policy. Where f
is not logged, the probability of the band is estimated, and the logged density is taken to have the
shape g within it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.choices import Amounts
from regretless.models.behaviour.model import Behaviour
from regretless.models.flexible import Boosting, Examples
from regretless.models.linear.regression import Observations, fit_in_memory
from regretless.offline import targets
from regretless.offline.actions.shared_amounts import is_shared, with_simple_model
from regretless.offline.data.batch import Answers, Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.logged import LoggedPolicy
from regretless.offline.space import ActionSpace
from regretless.policies import LearnedPolicy
from regretless.policies.amounts import AmountPolicy
from regretless.policies.choices.bands import Bands
from regretless.tables.labels import label_number
from regretless.tables.wording import listed, option

_TRIED = 0.01  # the most probability that a band needs to count as tried
_SAMPLE = 2_000  # rows of each fold
_FORETOLD = 0.98  # share of the amounts, and of their variance, that the state must foretell
_TOO_LIGHT = 1.5  # times the weight that true densities give a row on average
_SURE = 4.0  # z-score
_ROUNDED = (
    "The policy gives exact amounts, so it was judged by the logged amounts near them. That "
    "assumes that the reward is smooth in the amount."
)


@dataclass(eq=False)
class AmountSpace(ActionSpace):
    """`place` names the log and its column of amounts, for messages."""

    bands: Bands
    place: str
    notes: tuple[str, ...] = ()
    is_shared: bool = False  # whether the rows of a cluster have much the same amount

    kind = "amounts"

    @classmethod
    def of(cls, log: Log, amounts: Amounts) -> tuple[Self, Log]:
        place = f"{log.source}, column {log.columns.roles['action']!r}"
        if not np.ptp(amounts.values):
            raise InputError(
                f"{place}: every row has the amount {amounts.values[0]:g}, so there is nothing to "
                "compare it with; log some decisions with other amounts"
            )
        draws = amounts.values
        if shared := log.clusters is not None and is_shared(draws, log.clusters):
            draws = pl.DataFrame({"cluster": log.clusters, "a": draws}).unique()["a"].to_numpy()
        bands = Bands.fit(draws, amounts.steps)
        actions, within = bands.locate(amounts.values)
        propensities = None
        if log.propensities is not None:
            _check_densities(log, within / log.propensities / len(bands))
            with np.errstate(divide="ignore"):  # a row outside all bands has no weight
                propensities = log.propensities / within
        banded = replace(
            log, action_labels=bands.labels, actions=actions, propensities=propensities
        )
        return cls(bands, place, _step_notes(bands, amounts, place), shared), banded

    def as_policy(self, policy: Any) -> Any:
        """One amount for all rows is no action of the job's, unless it is a band by itself."""
        is_number = isinstance(policy, int | float | np.number) or label_number(policy) is not None
        if not (targets.is_name(policy) and is_number) or float(policy) in self.bands.points:
            return policy
        return partial(_always, float(policy))

    def answers(self, policy: Any, log: Log) -> Answers:
        """Take a policy over amounts or numeric labels, an amount, a column or a function."""
        if isinstance(policy, AmountPolicy) and not policy.bands.stepped.any():
            chances = policy.probabilities(log.table) @ self.bands.overlaps(policy.bands)
            return Answers(chances, targets.known_states(policy, log))
        if hasattr(policy, "probabilities"):
            amounts = np.array([label_number(label) for label in policy.actions], float)
            if np.isnan(amounts).any():
                raise InputError(
                    f"the policy's actions are {listed(policy.actions)}, but {self.place} holds "
                    "amounts; read the log with continuous=False if they are labels"
                )
            chances = policy.probabilities(log.table) @ self.bands.split(amounts)
        else:
            amounts = _asked_amounts(policy, log)
            chances = self.bands.split(amounts)
        if not np.isin(amounts, self.bands.points).all():
            self.notes = (*self.notes, _ROUNDED)
        return Answers(chances, targets.known_states(policy, log))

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
        if logged.is_estimated and len(pilot.numbers) > 1:
            self._check_varies(pilot, causes)
            if self.is_shared:
                logged = with_simple_model(logged, pilot, state, causes, places)
        if self.bands.stepped.any():
            steps = Column(_among_steps, state, logged.behaviour, self.bands.stepped)
            return replace(logged, probabilities=steps)
        return logged

    def policy(self, learned: LearnedPolicy) -> AmountPolicy:
        return AmountPolicy.of(learned, self.bands)

    def _check_varies(self, pilot: Folds, causes: Features) -> None:
        """Refuse a log in which the state foretells nearly every amount to within half a band."""
        middles = np.array(self.bands.labels)
        centre, scale = middles.mean(), np.ptp(middles)
        middles = (middles - centre) / scale
        check, *rest = pilot.each(_amount_examples, causes, centre, scale)
        train = Examples.joined(rest)
        if not len(train.axes):
            return
        rows = Observations(train.design, train.weights, train.actions)
        numbers = np.arange(len(middles))
        actual = np.interp(check.target, middles, numbers)
        for model in (*fit_in_memory(rows, 1, [train.target]), Boosting().fit(train, check)):
            errors = abs(np.interp(model(check.design)[:, 0], middles, numbers) - actual)
            is_near = np.quantile(errors, _FORETOLD) < 0.5
            if is_near and (errors**2).mean() < (1 - _FORETOLD) * actual.var():
                row = int(errors.argmin())
                raise InputError(
                    f"{self.place}: the amount hardly varies given the state, so the log cannot "
                    "say what another would earn. For example, the row with "
                    f"{pilot.shards[0].states.row(row, named=True)!r:.120} has "
                    f"{centre + scale * check.target[row]:g}, just as its state foretells. Vary "
                    "the amount at random in some decisions; leave out any column that follows "
                    f"from it with {option('exclude')}; or, if amounts differ widely by product, "
                    "log each as a share of its usual one"
                )


def _amount_examples(batch: Batch, causes: Features, centre: float, scale: float) -> Examples:
    assert isinstance(batch.choices, Amounts)
    amounts = ((batch.choices.values[:_SAMPLE] - centre) / scale).clip(-2, 2)
    ones = np.ones(len(amounts))
    return Examples(batch[causes.design][:_SAMPLE], (0 * ones).astype(np.int32), amounts, ones, 1)


def _among_steps(batch: Batch, state: Features, model: Behaviour, steps: np.ndarray) -> np.ndarray:
    return model(batch[state.values], batch[state.design], np.tile(steps, (len(batch), 1)))


def _check_densities(log: Log, weights: np.ndarray) -> None:
    """`weights` are those of a policy that takes each band alike. They average 1 at most."""
    capped = weights.clip(max=np.quantile(weights, 0.99))
    if capped.mean() - _SURE * capped.std() / len(capped) ** 0.5 > _TOO_LIGHT:
        raise InputError(
            f"{log.source}, column {log.columns.roles['propensity']!r}: these are about "
            f"{capped.mean():.3g} times too small to be densities of the amount. Log the chance "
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

"""Values of a policy on one-step decisions that another policy made, with intervals.

With w = π(a) / propensity for the logged action a, and q a model of the reward:

    IPS = mean(w r)        SNIPS = Σ w r / Σ w        doubly robust = mean(Σ π q + w (r − q(a)))

All three are right whatever q is, as long as neither π nor q has seen that round's reward.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate, Mean, interval, standard_error
from regretless.logs.bandit import BanditLog
from regretless.rows.storages import as_floats

_UNITS = 2**15  # round t is summed into unit t mod this, so memory is bounded
_THIN = 30  # effective rounds
_COUNT, _REWARD, _RATIO, _WEIGHTED, _ROBUST, _MATCHED, _MATCHED_REWARD = range(7)


@dataclass(frozen=True, repr=False)
class Values:
    """Rewards per round. `gain` is the doubly robust value less the logged one, paired."""

    logged: Estimate
    ips: Estimate
    snips: Estimate
    doubly_robust: Estimate
    gain: Estimate
    rounds: int
    effective_rounds: float  # (Σw)² / Σw²
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(doubly_robust={self.doubly_robust}, logged={self.logged})"


def off_policy_values(
    rewards: Any,
    propensities: Any,
    probabilities: Any,
    actions: Any,
    *,
    predictions: Any = None,
    level: float = 0.95,
) -> Values:
    """The values of a fixed policy, whose `probabilities` are rounds × actions.

    `actions` are the logged columns, from 0. `predictions` of the rewards, rounds × actions, make
    the doubly robust value tighter; they must be fitted on other rounds.

    >>> round(off_policy_values([1, 0, 1, 0], [0.5] * 4, [[1, 0]] * 4, [0, 1, 0, 0]).ips.value, 3)
    1.0
    """
    level = check_fraction("level", level, zero=False, one=False)
    chances = as_floats(probabilities, "probabilities").astype(np.float64)
    if chances.ndim != 2 or len(chances) != np.size(rewards) or not chances.size:
        raise InputError(f"probabilities has shape {chances.shape}; give rounds × actions")
    sound = (chances >= 0).all(axis=1) & (np.abs(chances.sum(axis=1) - 1) < 1e-5)
    if not sound.all():
        raise InputError(f"probabilities, row {sound.argmin()}: give chances that sum to 1")
    log = BanditLog(
        rewards=rewards, chosen=actions, propensities=propensities, names=range(chances.shape[1])
    )
    if predictions is None:  # the mean of the other rounds
        others = (log.rewards.sum() - log.rewards) / max(len(log) - 1, 1)
        predictions = np.broadcast_to(others[:, None], chances.shape)
    elif (predictions := as_floats(predictions, "predictions")).shape != chances.shape:
        raise InputError(f"predictions has shape {predictions.shape}; give {chances.shape}")
    if not (np.abs(predictions) <= 1e50).all():
        raise InputError("predictions has a value that is not finite; fill it")
    sums, taken = Sums(), (np.arange(len(log)), log.chosen)
    sums.add(log, chances[taken], np.einsum("ij,ij->i", chances, predictions), predictions[taken])
    return sums.values(level)


def check_propensities(log: BanditLog) -> None:
    if log.propensities is None:
        raise InputError(
            f"{log.source} has no propensities; name their column with propensity= (--propensity), "
            "or use `improve`, which estimates them"
        )


class Sums:
    """All that the estimates need of the rounds so far, however those were cut into parts."""

    def __init__(self, first: int = 0) -> None:
        """`first` is the number of the first round that will be added."""
        self.first, self.units = first, np.zeros((7, _UNITS))
        self.rounds, self.squares = 0, 0.0
        self.lowest, self.highest, self.rarest = math.inf, -math.inf, 1.0

    def add(
        self, log: BanditLog, chances: Any, expected: Any, predicted: Any, matched: Any = 0.0
    ) -> np.ndarray:
        """`chances` and `predicted` are of the logged action. Return the doubly robust terms."""
        check_propensities(log)
        weights = np.ones(len(log)) if log.weights is None else log.weights
        rewards, ratios = log.rewards, chances / log.propensities
        robust = expected + ratios * (rewards - predicted)
        terms = 1.0, rewards, ratios, ratios * rewards, robust, matched, matched * rewards
        # The slots of one list share their luck, and so go into the unit of its first.
        units = (self.first + self.rounds + log.first_rounds) % _UNITS
        for sums, term in zip(self.units, terms, strict=True):
            sums += np.bincount(units, weights * term, _UNITS)
        self.rounds += len(log)
        self.squares += float(((weights * ratios) ** 2).sum())
        self.lowest = min(self.lowest, rewards.min(initial=math.inf))
        self.highest = max(self.highest, rewards.max(initial=-math.inf))
        self.rarest = min(self.rarest, (log.propensities / weights).min(initial=1.0))
        return robust

    def extend(self, later: "Sums") -> None:
        self.units += later.units
        self.rounds, self.squares = self.rounds + later.rounds, self.squares + later.squares
        self.lowest, self.highest = min(self.lowest, later.lowest), max(self.highest, later.highest)
        self.rarest = min(self.rarest, later.rarest)

    def values(self, level: float) -> Values:
        if not self.rounds:
            raise InputError("the log has no rounds; give one or more")
        units, notes = self.units[:, self.units[_COUNT] > 0], []
        count, mass = units[_COUNT].sum(), units[_RATIO].sum()
        effective = mass**2 / self.squares if self.squares else 0.0
        # The ratios average 1. What they fall short by was spent on actions that the log missed.
        missing = Mean.of(units[_COUNT] - units[_RATIO], units[_COUNT])
        short, doubt = missing.value, standard_error(missing.errors, len(missing.errors))
        blind = short if short > 3 * doubt + 1e-9 else 0.0
        hidden = min(
            1 / (self.rarest * count), max(short + 2 * doubt, 0) / -math.log((1 - level) / 2)
        )
        rare = max(1 / max(effective, 1), hidden)
        if self.lowest == self.highest:
            notes.append("Every reward is the same, so the log cannot tell policies apart.")
        elif blind > 0.01:
            notes.append(
                f"About {blind:.0%} of the policy's choices are actions that the log hardly tries, "
                "so their worth is unknown. Log some exploration."
            )
        elif short < -4 * doubt - 0.01:
            notes.append(
                "The logged actions are commoner than their propensities say; check those."
            )
        elif effective < _THIN:
            notes.append(f"Only about {effective:.0f} logged rounds tell how the policy does.")

        def estimate(top: np.ndarray, bottom: int = _COUNT, **options: Any) -> Estimate:
            return self._estimate(top, units[bottom], level, rare, blind, **options)

        robust = estimate(units[_ROBUST])
        return Values(
            logged=self._estimate(units[_REWARD], units[_COUNT], level, 1 / self.rounds),
            ips=estimate(units[_WEIGHTED], ends=(min(self.lowest, 0), max(self.highest, 0))),
            snips=estimate(units[_WEIGHTED], _RATIO),
            doubly_robust=robust,
            gain=estimate(units[_ROBUST] - units[_REWARD], centre=robust.value),
            rounds=self.rounds,
            effective_rounds=float(effective),
            notes=tuple(notes),
        )

    def matched(self, level: float) -> Estimate:
        """The mean reward of the rounds in which the policy's draw was the logged action."""
        units = self.units[:, : self.rounds]
        units = units[:, units[_MATCHED] > 0]
        rare = 1 / max(units[_MATCHED].sum(), 1)
        return self._estimate(units[_MATCHED_REWARD], units[_MATCHED], level, rare)

    def _estimate(
        self,
        top: np.ndarray,
        bottom: np.ndarray,
        level: float,
        rare: float,
        blind: float = 0.0,
        *,
        ends: tuple[float, float] | None = None,
        centre: float | None = None,
    ) -> Estimate:
        """An unseen round weighs `rare`, and unseen actions `blind`. They may pay anything seen."""
        if not bottom.sum() > 0:
            return Estimate(math.nan, -math.inf, math.inf)
        mean = Mean.of(top, bottom)
        value, errors = mean.value, mean.errors
        low, high = ends or (self.lowest, self.highest)
        middle = min(max(value if centre is None else centre, low), high)
        down, up = (middle - low, high - middle) if ends is None else (-low, high)
        samples = len(errors) * (self.lowest < self.highest)
        inner = interval(value, errors, samples, level, unseen=(rare * down, rare * up))
        below, above = inner.low - blind * down, inner.high + blind * up
        if samples >= _THIN and centre is None:  # a mean lies among the rewards
            below = max(below, min(self.lowest, value))
            above = min(above, max(self.highest, value))
        return Estimate(value, float(below), float(above))

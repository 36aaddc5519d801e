"""Values of a policy on one-step decisions that another policy made, with intervals.

With w = π(a) / propensity for the logged action a, and q a model of the reward:

    IPS = mean(w r)        SNIPS = Σ w r / Σ w        doubly robust = mean(Σ π q + w (r − q(a)))

All three are right whatever q is, as long as neither π nor q has seen that round's reward. Their
intervals, and the rule for actions that the log does not try, are those of `evaluate`.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate, Mean
from regretless.logs.bandit import BanditLog
from regretless.offline.judge.interval import NO_LIMITS, Uncertain, rare_reward, size_sums, typical
from regretless.offline.judge.support import (
    Coverage,
    WeightSums,
    missing_decisions,
    untried_margins,
)
from regretless.rows.storages import as_floats

_UNITS = 2**15  # round t is summed into unit t mod this, so memory is bounded
_WIDE = 0.25  # share of what the rewards allow
# The sums that a unit keeps. All but the last two are over the rounds that judge.
_COUNT, _REWARD, _RATIO, _WEIGHTED, _ROBUST, _MATCHED, _MATCHED_REWARD, _ALL, _ALL_REWARD = range(9)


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
    rewards: ArrayLike,
    propensities: ArrayLike,
    probabilities: ArrayLike,
    actions: ArrayLike,
    *,
    predictions: ArrayLike | None = None,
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
        self.first, self.rounds, self.units = first, 0, np.zeros((9, _UNITS))
        self.sizes = np.zeros((4, 2))  # the first three of `WeightSums`, and the rounds' weights
        self.lowest, self.highest = math.inf, -math.inf

    def add(
        self,
        log: BanditLog,
        chances: np.ndarray,
        expected: np.ndarray,
        predicted: np.ndarray,
        matched: np.ndarray | float = 0.0,
        fresh: np.ndarray | bool = True,
    ) -> np.ndarray:
        """`chances` and `predicted` are of the logged action. Only the `fresh` rounds judge.

        Return the doubly robust terms.
        """
        check_propensities(log)
        given = np.ones(len(log)) if log.weights is None else log.weights
        rewards, ratios, weights = log.rewards, chances / log.propensities, given * fresh
        robust = expected + ratios * (rewards - predicted)
        terms = 1.0, rewards, ratios, ratios * rewards, robust, matched, matched * rewards
        # Rounds that share their luck, as the slots of one list do, go into one unit.
        own = self.first + self.rounds + log.first_rounds
        units = (own if log.clusters is None else log.clusters) % _UNITS
        weighted = *(weights * term for term in terms), given, given * rewards
        for sums, term in zip(self.units, weighted, strict=True):
            sums += np.bincount(units, term, _UNITS)
        judging = ratios[weights > 0]
        sizes = weights * ratios, (judging - 1).clip(0), (1 - judging).clip(0), weights
        self.sizes += list(map(size_sums, sizes))
        self.rounds += len(log)
        self.lowest = min(self.lowest, rewards.min(initial=math.inf))
        self.highest = max(self.highest, rewards.max(initial=-math.inf))
        return robust

    def extend(self, later: "Sums") -> None:
        self.units += later.units
        self.rounds, self.sizes = self.rounds + later.rounds, self.sizes + later.sizes
        self.lowest, self.highest = min(self.lowest, later.lowest), max(self.highest, later.highest)

    def values(self, level: float) -> Values:
        if not self.rounds:
            raise InputError("the log has no rounds; give one or more")
        if not self.units[_COUNT].any():
            return self._without_judges(level)
        units, limits = self.units[:, self.units[_COUNT] > 0], self._limits
        counts, (used, rises, falls, given) = units[_COUNT], self.sizes
        weights = WeightSums(counts.sum(), used, rises, falls, 0.0, counts - units[_RATIO])
        logged, untried = Mean.of(units[_REWARD], counts), missing_decisions(weights, counts)
        each = typical(given) / counts.sum()
        rare = self._rare(logged.value, typical(used) / counts.sum())

        def margins(assumed: float, ends: tuple[float, float] = limits) -> tuple[float, float]:
            return untried_margins(untried, assumed, ends)

        def value(mean: Mean, margins: tuple[float, float]) -> Estimate:
            return Uncertain(mean, rare, *margins, limits=limits).estimate(level)

        # The predictions that no logged round corrected are those of the untried decisions.
        uncorrected = (units[_ROBUST] - units[_WEIGHTED]).sum() / counts.sum()
        robust_margins = margins(uncorrected / untried if untried else 0.0)
        robust = value(Mean.of(units[_ROBUST], counts), robust_margins)
        baseline = Uncertain(logged, self._rare(logged.value, each), limits=limits).estimate(level)
        gains = Mean.of(units[_ROBUST] - units[_REWARD], counts)
        rare_gain = self._rare(logged.value, each, (typical(rises), typical(falls)))
        gain = Uncertain(gains, rare_gain, *robust_margins)
        snips = self._widest(logged)
        if units[_RATIO].any():
            mean = Mean.of(units[_WEIGHTED], units[_RATIO])
            snips = value(mean, margins(mean.value))
        with_zero = min(limits[0], 0.0), max(limits[1], 0.0)
        coverage = Coverage(self.rounds, weights.effective_rows, min(untried, 1.0))
        return Values(
            logged=baseline,
            ips=value(Mean.of(units[_WEIGHTED], counts), margins(0.0, with_zero)),
            snips=snips,
            doubly_robust=robust,
            gain=_paired(gain.estimate(level), robust, baseline, limits),
            rounds=self.rounds,
            effective_rounds=weights.effective_rows,
            notes=tuple(self._notes(coverage, Mean.of(weights.missing, counts), robust)),
        )

    def matched(self, level: float) -> Estimate:
        """The mean reward of the rounds in which the policy's draw was the logged action."""
        counts, rewards = self.units[_MATCHED : _MATCHED_REWARD + 1, self.units[_MATCHED] > 0]
        if not len(counts):
            return self._widest(Mean.of(self.units[_ALL_REWARD], self.units[_ALL]))
        mean = Mean.of(rewards, counts)
        rare = self._rare(mean.value, typical(self.sizes[-1]) / counts.sum())
        return Uncertain(mean, rare, limits=self._limits).estimate(level)

    @property
    def _limits(self) -> tuple[float, float]:
        """What the rewards allow. One that never failed may fail, and zeros alone set no limit."""
        if self.lowest < self.highest:
            return float(self.lowest), float(self.highest)
        return (min(self.lowest, 0.0), max(self.lowest, 0.0)) if self.lowest else NO_LIMITS

    def _rare(
        self, mean: float, weight: float, factors: tuple[float, float] = (1.0, 0.0)
    ) -> tuple[float, float]:
        return rare_reward((self.lowest, self.highest), mean, weight, factors)

    def _widest(self, logged: Mean) -> Estimate:
        return Estimate(logged.value, *self._limits)

    def _without_judges(self, level: float) -> Values:
        """The answer where the policy has learned from every round."""
        counts, rewards = self.units[_ALL:, self.units[_ALL] > 0]
        mean, (lowest, highest) = Mean.of(rewards, counts), self._limits
        rare, widest = self._rare(mean.value, 1 / self.rounds), self._widest(mean)
        logged = Uncertain(mean, rare, limits=self._limits).estimate(level)
        gain = Estimate(0.0, lowest - logged.high, highest - logged.low)
        note = (
            "The bandit had already learned from this log, so no round of it can judge the bandit. "
            "Replay a new bandit, or this one on a later log."
        )
        return Values(logged, widest, widest, widest, gain, self.rounds, 0.0, (note,))

    def _notes(self, coverage: Coverage, missing: Mean, value: Estimate) -> list[str]:
        """What was left out, and why an interval is wide."""
        reasons, (lowest, highest) = coverage.notes, self._limits
        if self.lowest == self.highest:
            reasons = ["Every reward is the same, so the log cannot tell policies apart."]
        elif missing.value < -4 * missing.standard_error - 0.01:
            reasons = ["The logged actions are commoner than their propensities say; check those."]
        elif not reasons and value.high - value.low > _WIDE * (highest - lowest):
            reasons = ["The rewards vary much for so few independent rounds. Log more of them."]
        if (share := self.units[_COUNT].sum() / self.units[_ALL].sum()) < 1:
            return [
                f"The bandit had learned part of this log, so {share:.0%} of it judged.",
                *reasons,
            ]
        return reasons


def _paired(
    gain: Estimate, value: Estimate, logged: Estimate, limits: tuple[float, float]
) -> Estimate:
    """The gain within what the rewards allow. Where the value was moved to a limit, so is it."""
    moved = value.value - logged.value
    low, high = gain.low + min(moved - gain.value, 0), gain.high + max(moved - gain.value, 0)
    return Estimate(moved, low, high).within(limits[0] - logged.high, limits[1] - logged.low)

"""Judge a policy on episodes or on one long run."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from regretless.core.intervals import Mean
from regretless.features.table.design import Design
from regretless.models.linear.regression import Regression
from regretless.models.linear.ridge import FirstRidge
from regretless.offline.calibration import ALLOWANCES
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge import anchors
from regretless.offline.judge.averaging import averaging_critics, drift_sums, soft_cells
from regretless.offline.judge.baseline import baseline_notes, group_starts, observed_baseline
from regretless.offline.judge.critics import (
    Critic,
    centred_returns,
    fit_critics,
    logged_ridges,
    policy_ridges,
)
from regretless.offline.judge.history import CriticFeatures
from regretless.offline.judge.interval import NO_LIMITS, Uncertain, rare_reward, size_sums, typical
from regretless.offline.judge.lstd import Following, bellman_errors
from regretless.offline.judge.protocol import Candidate, Findings, findings, no_findings
from regretless.offline.judge.support import Coverage, WeightSums, missing_decisions
from regretless.offline.judge.tail import last_rewards, trend_margin
from regretless.offline.judge.terms import Terms, logged_terms, policy_terms
from regretless.offline.logged import LoggedPolicy, observations

_AFFORDABLE = 1.5  # growth in Σ weight² that is worth paying to assume less
_SUSPECT, _REFUTED = 0.99, 0.9999  # levels at which two estimates differ
_FEWEST_PRODUCTS = 50  # effective episodes
_FORGETFUL = 0.05  # see `CriticFeatures.missed`
_LONG_TAIL = 0.5
_SLIGHT = 0.05  # share of a gain, by which a change of anchor is not worth a note
_HOPELESS = 0.05  # share of untried decisions beyond which the states that follow are unknown too
_FAR_BEYOND = 0.2  # and that beyond which no other weighting of the states would change it
_MOST_NEGATIVE = 0.02  # share of the weights W
_BLURRED = (
    "The policy leads where the log seldom goes, so it was judged by coarse cells of states, and "
    "the interval allows for their error."
)

progress = logging.getLogger("regretless")


class Critics:
    """The logged policy's critics on one set of features, from which any other policy's start."""

    def __init__(
        self, data: Folds, pilot: Folds, features: CriticFeatures, actions: int, is_run: bool
    ) -> None:
        design, self.is_markov = features.design, not features.missed
        self.data, self.pilot, self.design = data, pilot, design
        self.regression = Regression(pilot, partial(observations, design, None), actions)
        self.following = Following(design, None, data.total)
        self.ridges = logged_ridges(pilot, self.regression.pooled(), self.following)
        first_guesses = Column(anchors.logged_anchors, is_run)
        self.logged = fit_critics(data, self.following, first_guesses, self.ridges, data is pilot)
        self.logged_terms = data.sum(logged_terms, design, self.logged, first_guesses)

    def policy_terms(self, candidate: Candidate, logged: LoggedPolicy) -> list[Terms]:
        """For each anchor that the log can afford."""
        data, pilot, policy = self.data, self.pilot, candidate.probabilities
        ratios = Column(_ratios, logged, policy)
        episodes = data.total.starts / anchors.product_inflation(pilot, ratios)
        count = 2 + (episodes > _FEWEST_PRODUCTS)
        if candidate.by_fold is None:
            critics = self._fit(ratios, count, list(self.logged))
        else:
            own = {k: Column(_ratios, logged, candidate.by_fold[k]) for k in self.logged}
            critics = {k: self._fit(own[k], count, [k])[k] for k in own}
        first_guesses = Column(anchors.policy_anchors, ratios, count)
        return self._terms(self.design, critics, first_guesses, policy, logged)

    def _fit(self, ratios: Column[np.ndarray], count: int, folds: list[int]) -> dict[int, Critic]:
        """These folds' critics, with so many anchors, of the policy that has these ratios."""
        places, usual = list(anchors.LOGGED_PLACES[:count]), self.logged
        priors = {k: replace(usual[k], balancing=usual[k].balancing[places]) for k in folds}
        following = Following(self.design, ratios, self.data.total)
        ridges = policy_ridges(self.pilot, self.regression.pooled(), following, self.ridges)
        first_guesses = Column(anchors.policy_anchors, ratios, count)
        is_pilot = self.data is self.pilot
        return fit_critics(self.data, following, first_guesses, ridges, is_pilot, priors)

    @cached_property
    def return_spread(self) -> float:
        """The standard deviation of the returns from each row on."""
        squares, sums = self.pilot.sum(_return_sums, self.data.total.level)
        rows = self.pilot.total.rows
        return max(squares / rows - (sums / rows) ** 2, 0.0) ** 0.5

    @cached_property
    def cells(self) -> Column[Design] | None:
        """The features of critics that cannot be unstable, if there are any.

        Such critics trust the state to hold all that matters.
        """
        return self.pilot.run(soft_cells, self.design) if self.is_markov else None

    def averaged_terms(
        self, policy: Column[np.ndarray], logged: LoggedPolicy
    ) -> tuple[Terms, np.ndarray]:
        """From critics on the `cells`, with their `drift_sums`."""
        cells, ratios = self.cells, Column(_ratios, logged, policy)
        assert cells is not None
        following = Following(cells, ratios, self.data.total)
        critics = averaging_critics(self.data, following)
        first_guesses = Column(anchors.policy_anchors, ratios, 1)
        terms = self._terms(cells, critics, first_guesses, policy, logged)[0]
        return terms, self.data.sum(drift_sums, following, critics, self.design, self.logged)

    def _terms(
        self,
        design: Column[Design],
        critics: dict[int, Critic],
        first_guesses: Column[list[np.ndarray]],
        policy: Column[np.ndarray],
        logged: LoggedPolicy,
    ) -> list[Terms]:
        values = {fold: critic.value for fold, critic in critics.items()}
        errors = Column(bellman_errors, design, values, self.data.total.reward_spread)
        fits = self.regression.cross_fit(errors, dict.fromkeys(critics, FirstRidge()))
        models = self.design, {fold: fit.predictor for fold, fit in fits.items()}
        return self.data.sum(policy_terms, design, critics, first_guesses, *models, policy, logged)


@dataclass(eq=False)
class SequentialJudge:
    """`logged` may be None if only the baseline is wanted."""

    data: Folds
    pilot: Folds
    features: CriticFeatures
    logged: LoggedPolicy | None
    is_run: bool

    @cached_property
    def critics(self) -> Critics:
        actions = 1 if self.logged is None else self.logged.actions
        return Critics(self.data, self.pilot, self.features, actions, self.is_run)

    @cached_property
    def baseline(self) -> Uncertain:
        """Observed returns, with a model only for what follows a cut."""
        data, observed = self.data, observed_baseline(self.data)
        if not data.total.has_tail:
            return observed
        # Each fold needs transitions in the others to learn the future from.
        if len({k for k, t in zip(data.groups, data.tallies, strict=True) if t.followed}) < 2:
            return replace(observed, mean=replace(observed.mean, samples=0))
        progress.info("Valuing what follows the end of the log")
        terms, design = self.critics.logged_terms[-1], self.features.design
        sums = terms.sums + last_rewards(data, self.pilot, design)
        mean = Mean.of(sums, self._starts, terms.unbalanced / data.total.starts)
        return replace(observed, mean=mean).widened(self._tail_margin, self._tail_margin)

    @property
    def notes(self) -> tuple[str, ...]:
        total, notes = self.data.total, baseline_notes(self.data, self.baseline)
        if (tail := total.discount * total.cut_reach / total.starts) > _LONG_TAIL:
            notes.append(
                f"About {tail:.0%} of the future that counts lies after the log stops. It is "
                "modelled, and states that the log never reached may differ."
            )
        elif self.baseline.above > 2 * self.baseline.mean.standard_error:
            notes.append(
                "Rewards were still changing when the log stopped, in a way that the state does "
                "not explain, so what follows is uncertain. Longer episodes would narrow it."
            )
        return tuple(notes)

    def judge_all(self, candidates: Sequence[Candidate]) -> list[Findings]:
        """Each needs critics of its own, so in a large log only the pilot judges them."""
        return [self._beyond_the_log(c) or self._of_pilot.judge(c) for c in candidates]

    @cached_property
    def _of_pilot(self) -> Self:
        return self if self.data is self.pilot else replace(self, data=self.pilot)

    def _beyond_the_log(self, candidate: Candidate) -> Findings | None:
        """The widest answer, if the ratios alone show that no critic could narrow it."""
        assert self.logged is not None
        sums, rows = self.pilot.sum(_weight_sums, self.logged, candidate.probabilities)
        untried = max(sums.untried / rows.sum(), missing_decisions(sums, rows))
        if untried < _FAR_BEYOND:
            return None
        coverage = Coverage(self.pilot.total.rows, sums.effective_rows, untried)
        found = no_findings(self.baseline, *coverage.notes)
        return found._replace(gain=found.gain.widened(math.inf, math.inf), coverage=coverage)

    def judge(self, candidate: Candidate) -> Findings:
        assert self.logged is not None
        progress.info("Judging the policy")
        critics, policy = self.critics, candidate.probabilities
        ways = critics.policy_terms(candidate, self.logged)
        found = self._findings(candidate, ways, is_blurred=False)
        if found.coverage.untried > _FAR_BEYOND:
            return found
        is_unstable = ways[0].negative > _MOST_NEGATIVE * ways[0].weights.visits
        if not is_unstable or _doubt(found) < critics.return_spread or critics.cells is None:
            return found
        terms, drifts = critics.averaged_terms(policy, self.logged)
        coarse = self._findings(candidate, [terms], is_blurred=True)
        if _doubt(found) <= _doubt(coarse):
            return found
        return _with_drift(coarse, Mean.of(drifts, self._starts))

    def _findings(self, candidate: Candidate, ways: list[Terms], *, is_blurred: bool) -> Findings:
        total, notes, critics = self.data.total, [_BLURRED] * is_blurred, self.critics
        logged = [critics.logged_terms[place] for place in anchors.LOGGED_PLACES]
        gains = [self._gain(*pair) for pair in zip(ways, logged, strict=False)]
        chosen, rival = self._choose(gains, [way.weights.used[0] for way in ways], notes)
        weights = ways[chosen].weights

        # Where V proves wrong on fresh episodes, the weights that correct it may err too.
        correction = Mean.of(ways[chosen].corrections, self._starts).estimate(0.95)
        margin = ALLOWANCES.correction * max(correction.low, -correction.high, 0)
        untried = max(weights.untried / total.starts, missing_decisions(weights, self._starts))
        share = min(1.0, untried * total.starts / weights.visits) if weights.used[1] else 1.0
        if share > _HOPELESS:
            margin = math.inf
        elif untried:
            margin += untried * float(np.ptp(self.pilot.each(_return_range, total.level)))
        if self.features.missed > _FORGETFUL and (chosen == 1 or total.has_tail):
            # The repair is only to first order, and no anchor reaches past a cut.
            repair = gains[chosen].value - gains[0].value
            beyond = gains[chosen].value * total.cut_reach / total.starts
            margin += ALLOWANCES.partial_state * (abs(repair) + abs(beyond))
        margin += self._tail_margin

        rewards = total.reward_range, total.reward_mean
        typical_reach = typical(self.pilot.sum(_reach_sums))
        sizes = typical(weights.rises), typical(weights.falls)
        rare = rare_reward(*rewards, typical_reach / total.starts, sizes)
        other = gains[rival] if rival != chosen else None
        gain = Uncertain(gains[chosen], rare, margin, margin, rival=other)
        rare = rare_reward(*rewards, typical(weights.used) / total.starts)
        coverage = Coverage(total.rows, weights.effective_rows, share)
        decisions = (weights.visits - 2 * ways[chosen].negative) / total.starts
        return findings(self.baseline, gain, rare, candidate, decisions, coverage, notes)

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.data.sum(group_starts)

    @cached_property
    def _tail_margin(self) -> float:
        """No return is observed after a cut, so a value there may lack what the state misses."""
        total, critics = self.data.total, self.critics
        if not total.has_tail:
            return 0.0
        values = {fold: critic.value for fold, critic in critics.logged.items()}
        trend = 0.0 if self.is_run else trend_margin(self.pilot, critics.design, values)
        return (self.features.slack + ALLOWANCES.trend * trend) * total.cut_reach / total.starts

    def _gain(self, policy: Terms, logged: Terms) -> Mean:
        """The paired difference."""
        gain = Mean.of(policy.sums - logged.sums, self._starts)
        return replace(gain, extra_variance=policy.unbalanced / self.data.total.starts)

    def _choose(self, gains: list[Mean], sizes: list[float], notes: list[str]) -> tuple[int, int]:
        """The anchor to report, and one whose interval it must also span. `sizes` is Σ weight²."""
        chosen = rival = max(k for k, size in enumerate(sizes) if size <= _AFFORDABLE * sizes[0])
        trusting, is_forgetful = chosen, self.features.missed > _FORGETFUL
        if is_forgetful:
            chosen = max(chosen, 1)
        for sturdier in range(chosen + 1, len(gains)):
            difference = gains[sturdier] - gains[chosen]
            if difference.differs_from_zero(_REFUTED):
                chosen = rival = sturdier
            elif difference.differs_from_zero(_SUSPECT):
                rival = sturdier
        shift = gains[max(chosen, rival)].value - gains[trusting].value
        slight = max(gains[trusting].standard_error, _SLIGHT * abs(gains[trusting].value))
        if is_forgetful or abs(shift) > slight:
            notes.append(
                "The state columns seem to miss something that matters later, so the interval "
                "leans on observed returns and is wider. More state columns may help."
            )
        return chosen, rival


def _with_drift(coarse: Findings, drift: Mean) -> Findings:
    """Blur understates a gain or a loss, so only a drift against that must stand out from noise."""
    if drift.value * coarse.gain.mean.value < 0 and abs(drift.value) < 2 * drift.standard_error:
        return coarse
    error = ALLOWANCES.drift * drift.value
    margins = max(-error, 0), max(error, 0)
    return coarse._replace(value=coarse.value.widened(*margins), gain=coarse.gain.widened(*margins))


def _doubt(found: Findings) -> float:
    """The width of the value's interval before the limits, plus its distance past them."""
    value = replace(found.value, limits=NO_LIMITS).estimate(0.95)
    excess = value.value - float(np.clip(value.value, *found.value.limits))
    return value.high - value.low + 2 * abs(excess)


def _ratios(batch: Batch, logged: LoggedPolicy, policy: Column[np.ndarray]) -> np.ndarray:
    return logged.ratios(batch, batch[policy])


def _weight_sums(
    batch: Batch, logged: LoggedPolicy, policy: Column[np.ndarray]
) -> tuple[WeightSums, np.ndarray]:
    """With the states weighted as the log has them; and the rows in each group."""
    steps, ratios = batch.steps, _ratios(batch, logged, policy)
    rows, untried = steps.own * 1.0, logged.untried(batch, batch[policy]).sum(axis=1)
    missing = steps.by_group(rows * (1 - ratios))
    return WeightSums.of(rows, ratios, untried, missing), steps.by_group(rows)


def _return_range(batch: Batch, level: float) -> tuple[float, float]:
    returns = batch.steps.returns(level)
    return returns.min(), returns.max()


def _return_sums(batch: Batch, level: float) -> np.ndarray:
    return size_sums(centred_returns(level, batch))


def _reach_sums(batch: Batch) -> np.ndarray:
    return size_sums(batch.steps.reach)

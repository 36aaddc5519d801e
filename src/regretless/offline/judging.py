"""Turn critics' terms into estimates with intervals, and say where the log falls short."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from regretless.core.intervals import Estimate
from regretless.offline.advantage import fit_advantages
from regretless.offline.anchors import inflation, logged_anchors, policy_anchors
from regretless.offline.bellman import Chain, residuals
from regretless.offline.blind_spots import Coverage, coverage, rare_reward, typical, visit_figures
from regretless.offline.critics import Critic, PolicyCritic, Terms
from regretless.offline.data.folds import Folds
from regretless.offline.ledger import Entries, Ledger
from regretless.offline.means import Mean, unbounded
from regretless.offline.memory import Hindsight
from regretless.parallel.shards import PerShard, lazy
from regretless.regression.evidence import Regression

_AFFORDABLE = 1.5  # growth in Σ weight² that is worth paying to assume less
_SUSPECT, _REFUTED = 0.99, 0.9999  # levels at which two estimates differ
_FEWEST_PRODUCTS = 50  # effective episodes
_FORGETFUL = 0.05  # see `Hindsight.missed`
_WEIGHT_ERROR = 0.3
_LONG_TAIL = 0.5
_BEYOND_LUCK = 0.99999
# Episodes share their critics' errors, which the spread between episodes cannot show. This share of
# the variance is an allowance for that, not a bound.
_SHARED_ERROR = 0.17
_THIN = 50  # effective decisions

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A policy on the rows of a log."""

    chances: PerShard  # actions × rows
    ratios: PerShard  # of its chance to the logged one, for the logged action
    luck: PerShard  # see `Following`; None if its learner did not tell
    folds: list[int]  # that can judge it


class Judge:
    """Values of the logged policy and of others. `notes` gathers what the reader must know.

    `fresh` marks the rows that the policy to be judged was not learned on.
    """

    def __init__(
        self,
        folds: Folds,
        steps: PerShard,
        critic: Hindsight,
        actions: int,
        is_run: bool,
        level: float,
        fresh: PerShard = True,
    ) -> None:
        self.folds, self.steps, self.actions, self.level = folds, steps, actions, level
        self.design, self._forgetful = critic.design, critic.missed > _FORGETFUL
        self.chain = Chain(folds, self.design, steps, 1.0, 0.0)
        self.ledger, self._anchors = Ledger(folds, steps, fresh), logged_anchors(steps, is_run)
        # No return is observed after a cut, so a value there may be off by what the state misses.
        cut = folds.total("cut_reach") / folds.total("starts")
        self._slack = critic.slack * cut
        self.notes: list[str] = []
        reach = folds.pilot.sum(lambda reach: np.array([reach @ reach, reach.sum()]), steps.reach)
        self._rare = rare_reward(folds, typical(reach) / folds.total("starts"))
        if cut * folds.discount > _LONG_TAIL:
            self.notes.append(
                f"About {cut * folds.discount:.0%} of the future that counts lies after the log "
                "stops. It is modelled, and states that the log never reached may differ."
            )
        if folds.reward_range == (0, 0):
            self.notes.append("Every reward is 0, so the log cannot say what a rare one is worth.")

    def baseline(self) -> Estimate:
        if self._baseline.samples < 2:
            self.notes.append(
                "The log has too few independent episodes or transitions to bound the value."
            )
        return self._baseline.estimate(self.level, self._rare).widened(self._slack)

    def compare(
        self, policy: Candidate, untried: PerShard, draft: Candidate | None = None
    ) -> tuple[Estimate, Estimate, Coverage]:
        """A policy's value and gain. A `draft` is a like policy that more folds can judge."""
        ledger, starts = self.ledger, self.ledger.fresh_starts
        if min(int(np.count_nonzero(starts)), self._baseline.samples, len(self.folds.numbers)) < 2:
            self.notes.append(
                "Too few episodes are left to judge the policy on. Log more, or give one long "
                "run without an episode column."
            )
            nothing = Coverage(ledger.fresh_rows, 0.0, 0.0)
            return unbounded(self._baseline.value), unbounded(0.0), nothing
        progress.info("Judging the policy")
        held, ways = self.folds.among(policy.folds).pilot, 1
        if self.folds.has_future:
            ways = 2 + (
                inflation(held, self.steps, policy.ratios) < starts.sum() / _FEWEST_PRODUCTS
            )
        figures = self._figures(policy, ways, untried)
        gains = self._gains(figures, draft)
        chosen, rival = self._choose(gains, [way["used"][0] for way in figures])
        ends = held.each(lambda r: (r.min(), r.max()), self.steps.returns(self.folds.level))
        covered, margin = coverage(ledger, figures[chosen], float(np.ptp(ends)))
        self._remark_on(covered)
        margin += self._slack
        if self.folds.has_future:
            # Where V proves wrong on fresh episodes, the weights that correct it may err too.
            correction = ledger.held(figures[chosen]["corrections"]).estimate(0.95)
            margin += _WEIGHT_ERROR * max(correction.low, -correction.high, 0)
        rises, falls = map(typical, self.folds.pilot.sum(_departures, policy.ratios))
        weight = typical(figures[chosen]["visits"]) / starts.sum()
        rare = rare_reward(self.folds, weight, (rises, falls))

        def spanning(means: list[Mean], unseen: tuple[float, float]) -> Estimate:
            one, other = (means[k].estimate(self.level, unseen) for k in (chosen, rival))
            return Estimate(one.value, min(one.low, other.low), max(one.high, other.high)).widened(
                margin
            )

        values = [gain.plus(self._baseline) for gain in gains]
        value, gain = spanning(values, tuple(np.maximum(rare, self._rare))), spanning(gains, rare)
        # Large weights can carry an estimate past all that the rewards allow: a click rate of 1.1.
        excess = value.value - float(np.clip(value.value, *self.folds.value_range))
        return _moved(value, -excess), _moved(gain, -excess), covered

    @cached_property
    def _logged(self) -> Critic:
        folds, steps = self.folds, self.steps
        by_action = Regression(self.design, steps.weights, steps.actions, self.actions, folds.pilot)
        return Critic(folds, self.chain, self._anchors, folds.numbers, by_action)

    @cached_property
    def _logged_figures(self) -> dict[str, Any]:
        restored: PerShard = 0.0
        if self.folds.has_tail:
            # The model stands in for the reward of a row that was cut off; put the real one back.
            steps = self.steps
            regression = Regression(self.design, steps.own * 1.0, rows=self.folds.pilot)
            dropped = regression.fit(steps.reach * (1 - steps.weights)).residuals
            restored = steps.own * dropped * regression.fit(steps.rewards).residuals
        return self.ledger.book(self.folds.numbers, _logged_figures, self._logged.terms, restored)

    @cached_property
    def _baseline(self) -> Mean:
        """Observed returns, with a model only for what follows a cut."""
        folds, ledger = self.folds, self.ledger
        # Each fold needs transitions in the others to learn the future from.
        if not folds.has_tail or len({t.fold for t in folds.labels if t.followed}) < 2:
            rewards = self.steps.reach * self.steps.rewards
            mean = Mean.of(ledger.book(folds.numbers, Entries.__call__, rewards), ledger.starts)
            return replace(mean, samples=0) if folds.has_tail else mean
        progress.info("Valuing what follows the end of the log")
        observed, restored = self._logged_figures["ways"][-1], self._logged_figures["restored"]
        return Mean.of(observed["terms"] + restored, ledger.starts, _doubt(observed))

    def _figures(self, policy: Candidate, ways: int, untried: PerShard = None) -> list[dict]:
        """For each way, the sums of the policy's terms, with the logged policy's beside them."""
        anchors, pairs = policy_anchors(self.steps, policy.ratios, self._anchors, ways)
        chain = Chain(self.folds, self.design, self.steps, policy.ratios, self._luck(policy))
        critic = PolicyCritic(chain, anchors, policy.folds, policy.chances, self._logged, pairs)
        figures = self.ledger.book(policy.folds, _figures, critic.terms, policy.ratios, untried)
        logged = self._logged_figures["ways"]
        return [way | {"logged": logged[pair]} for way, pair in zip(figures, pairs, strict=True)]

    def _luck(self, policy: Candidate) -> PerShard:
        if policy.luck is not None:
            return policy.luck
        if self.ledger.fresh_rows == self.folds.total("rows"):
            return 0.0
        errors, scale = lazy(residuals, self.steps, self._logged.values), self.folds.reward_spread
        learned = lazy(np.logical_not, self.ledger.entries.fresh)
        weights, pilot = self.steps.weights * learned, self.folds.pilot
        regression = Regression(self.design, weights, self.steps.actions, self.actions, pilot)
        return learned * scale * fit_advantages(regression, errors / scale)[1].residuals

    def _gains(self, figures: list[dict], draft: Candidate | None) -> list[Mean]:
        """For each way, the paired difference.

        The logged policy and the draft can be judged on more folds than the policy. That tells how
        lucky the policy's folds were, and so takes out much of their noise.
        """
        ledger = self.ledger

        def control(sums: np.ndarray, folds: list[int]) -> tuple[Mean, Mean]:
            return ledger.held(sums), Mean.of(sums, ledger.starts_in(folds))

        drafts = []
        if draft:
            drafted = self._figures(draft, len(figures))
            drafts = [
                control(way["terms"] - way["logged"]["terms"], draft.folds) for way in drafted
            ]
        # The policy resembles a doubtful draft only where its folds happened to favour the draft.
        if drafts and not drafts[0][1].differs_from_zero(_BEYOND_LUCK):
            drafts = []
        gains = []
        for k, way in enumerate(figures):
            gain = ledger.held(way["terms"] - way["logged"]["terms"], _doubt(way))
            logged = control(way["logged"]["corrections"], self.folds.numbers)
            gain = gain.controlled([logged, *drafts[k : k + 1]])
            shared = _SHARED_ERROR * self.folds.has_future * float(gain.errors @ gain.errors)
            gains.append(replace(gain, doubt=gain.doubt + shared))
        return gains

    def _choose(self, gains: list[Mean], sizes: list[float]) -> tuple[int, int]:
        """The way to report, and one whose interval it must also span. `sizes` is Σ weight²."""
        chosen = rival = max(k for k, size in enumerate(sizes) if size <= _AFFORDABLE * sizes[0])
        trusting = chosen
        if self._forgetful:
            rival = max(chosen, min(1, len(gains) - 1))
        for sturdier in range(chosen + 1, len(gains)):
            difference = gains[sturdier].plus(gains[chosen], -1)
            if difference.differs_from_zero(_REFUTED):
                chosen = rival = sturdier
            elif difference.differs_from_zero(_SUSPECT):
                rival = sturdier
        if self._forgetful or rival > trusting:
            self.notes.append(
                "The state columns seem to miss something that matters later, so the interval "
                "leans on observed returns and is wider. More state columns may help."
            )
        return chosen, rival

    def _remark_on(self, covered: Coverage) -> None:
        if covered.untried > 1e-3:
            self.notes.append(
                f"About {covered.untried:.1%} of the policy's decisions are actions that the log "
                "does not try in such states, so their worth is unknown. Log some exploration."
            )
        elif covered.effective_rows < _THIN:
            self.notes.append(
                f"Only about {covered.effective_rows:.0f} logged decisions tell how the policy "
                "does, so its interval is wide."
            )


def _figures(
    entries: Entries, ways: list[Terms], ratios: Any = None, untried: np.ndarray | None = None
) -> list[dict[str, Any]]:
    """Those of coverage too, if what is `untried` is known."""
    figures, predictions = [], entries(ways[0].predictions)
    for way in ways:
        corrections = entries(way.corrections)
        sums = {"terms": predictions + corrections, "corrections": corrections}
        visits = {} if untried is None else visit_figures(entries, way.weights, ratios, untried)
        figures.append(sums | visits | {"doubts": way.doubt, "shards": 1})
    return figures


def _logged_figures(entries: Entries, ways: list[Terms], restored: Any) -> dict[str, Any]:
    return {"ways": _figures(entries, ways), "restored": entries(restored * entries.steps.own)}


def _moved(estimate: Estimate, shift: float) -> Estimate:
    """Its interval stays, and grows if it must to hold the value."""
    value = estimate.value + shift
    return Estimate(value, min(estimate.low, value), max(estimate.high, value))


def _doubt(figures: dict[str, Any]) -> float:
    return float(figures["doubts"] / figures["shards"])


def _departures(ratios: np.ndarray) -> list[np.ndarray]:
    """See `typical`: of the ratios' excess over 1, and of their shortfall."""
    sides = (ratios - 1).clip(0), (1 - ratios).clip(0)
    return [np.array([side @ side, side.sum()]) for side in sides]

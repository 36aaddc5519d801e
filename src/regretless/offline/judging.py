"""Turn critics' terms into estimates with intervals, and say where the log falls short."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regretless.intervals import Estimate
from regretless.offline.advantage import fit_advantages
from regretless.offline.bellman import Following, residuals
from regretless.offline.blind_spots import Coverage, coverage, rare_reward
from regretless.offline.critics import Critic, PolicyCritic, Terms
from regretless.offline.means import Mean, unbounded
from regretless.offline.memory import Hindsight
from regretless.offline.steps import FOLDS, Steps, accumulate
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
    """A policy on the rows of a log. It was not learned on the folds from `first_fold` on."""

    chances: np.ndarray  # actions × rows
    ratios: np.ndarray  # of its chance to the logged one, for the logged action
    luck: np.ndarray | None  # on the learning rows, if its learner told; see `Following`
    first_fold: int


class Judge:
    """Values of the logged policy and of others. `notes` gathers what the reader must know."""

    def __init__(self, steps: Steps, critic: Hindsight, actions: int, level: float) -> None:
        self.steps, self.actions, self.level = steps, actions, level
        self.design, self._forgetful = critic.design, critic.missed > _FORGETFUL
        # No return is observed after a cut, so a value there may be off by what the state misses.
        cut = float(steps.reach @ (steps.weights == 0) / steps.start.sum())
        self._slack = critic.slack * cut
        self.notes: list[str] = []
        self._rare = rare_reward(steps.rewards, steps.reach, steps.start.sum())
        if cut * steps.discount > _LONG_TAIL:
            self.notes.append(
                f"About {cut * steps.discount:.0%} of the future that counts lies after the log "
                "stops. It is modelled, and states that the log never reached may differ."
            )
        if not steps.rewards.any():
            self.notes.append("Every reward is 0, so the log cannot say what a rare one is worth.")

    def baseline(self) -> Estimate:
        if self._baseline.samples < 2:
            self.notes.append(
                "The log has too few independent episodes or transitions to bound the value."
            )
        return self._baseline.estimate(self.level, self._rare).widened(self._slack)

    def compare(
        self, policy: Candidate, untried: np.ndarray, draft: Candidate | None = None
    ) -> tuple[Estimate, Estimate, Coverage]:
        """A policy's value and gain. A `draft` is a like policy that more folds can judge."""
        rows = self.steps.span(policy.first_fold, FOLDS)
        held, ratios = self.steps[rows], policy.ratios[rows]
        if min(np.unique(held.units[held.start > 0]).size, self._baseline.samples) < 2:
            self.notes.append(
                "Too few episodes are left to judge the policy on. Log more, or give one long "
                "run without an episode column."
            )
            return unbounded(self._baseline.value), unbounded(0.0), Coverage(len(held), 0.0, 0.0)
        progress.info("Judging the policy")
        multiplying = held.inflation(ratios) < held.start.sum() / _FEWEST_PRODUCTS
        gains, terms = self._gains(policy, draft, multiplying)
        chosen, rival = self._choose(gains, [way.weights * ratios for way in terms])
        covered, margin = coverage(held, terms[chosen].weights, ratios, untried[rows])
        self._remark_on(covered)
        margin += self._slack
        if self.steps.has_future:
            # Where V proves wrong on fresh episodes, the weights that correct it may err too.
            correction = Mean.of(held, terms[chosen].corrections).estimate(0.95)
            margin += _WEIGHT_ERROR * max(correction.low, -correction.high, 0)
        rare = rare_reward(
            self.steps.rewards, terms[chosen].weights, held.start.sum(), policy.ratios - 1
        )

        def spanning(means: list[Mean], unseen: tuple[float, float]) -> Estimate:
            one, other = (means[k].estimate(self.level, unseen) for k in (chosen, rival))
            return Estimate(one.value, min(one.low, other.low), max(one.high, other.high)).widened(
                margin
            )

        values = [gain.plus(self._baseline) for gain in gains]
        return spanning(values, tuple(np.maximum(rare, self._rare))), spanning(gains, rare), covered

    @cached_property
    def _logged(self) -> Critic:
        """With no anchor, with that of the returns within units, and with that of all returns."""
        steps, zeros = self.steps, np.zeros(len(self.steps))
        anchors = [zeros, accumulate(steps.start, steps.carry)]
        if not steps.own.all():  # returns run on from one batch into the next
            anchors.append(steps.reach)
        by_action = Regression(self.design, steps.weights, steps.actions, self.actions)
        return Critic(Following(self.design, steps, zeros + 1, zeros), anchors, 0, by_action)

    @cached_property
    def _baseline(self) -> Mean:
        """Observed returns, with a model only for what follows a cut."""
        steps = self.steps
        returns = Mean.of(steps, steps.reach * steps.rewards)
        if not steps.has_tail:
            return returns
        # Each fold needs transitions in the others to learn the future from.
        if np.unique(steps.folds[steps.follows]).size < 2:
            return Mean(returns.value, returns.errors, samples=0)
        progress.info("Valuing what follows the end of the log")
        observed = self._logged.terms[-1]
        # The model stands in for the reward of a row that was cut off; put the observed one back.
        dropped = steps.reach * (1 - steps.weights)
        regression = Regression(self.design, steps.own * 1.0)
        restored = regression.fit(dropped).residuals * regression.fit(steps.rewards).residuals
        return Mean.of(steps, observed.terms + steps.own * restored, observed.doubt)

    def _terms(self, policy: Candidate, multiplying: bool) -> list[tuple[Terms, Terms]]:
        """The policy's terms beside the logged policy's, in ways that assume less and less.

        The first trusts the state to hold all that matters. The second follows each decision to
        its observed returns, which is right to first order in the change of policy. The third
        multiplies the ratios along the episode, which is exact but often too noisy to use.
        """
        steps, ratios = self.steps, policy.ratios
        anchors, pairs = [steps.start], [1]
        if steps.has_future:
            zeros, plain = self._logged.anchors[:2]
            pushes = np.roll(steps.carry * plain * (ratios - 1), 1)
            added = accumulate(steps.start + pushes, steps.carry)
            anchors, pairs = [zeros, added], [0, 1]
            if multiplying:
                anchors, pairs = (
                    [*anchors, accumulate(steps.start, steps.carry * ratios)],
                    [0, 1, 1],
                )
        following = Following(self.design, steps, ratios, self._luck(policy))
        critic = PolicyCritic(
            following, anchors, policy.first_fold, policy.chances, self._logged, pairs
        )
        return [(new, self._logged.terms[k]) for new, k in zip(critic.terms, pairs, strict=True)]

    def _luck(self, policy: Candidate) -> np.ndarray:
        held, luck = self.steps.span(policy.first_fold, FOLDS), np.zeros(len(self.steps))
        if policy.luck is not None:
            luck[: held.start] = policy.luck
        elif held.start:
            errors = residuals(self.steps, self._logged.values)
            scale = errors.std() or 1.0
            own = fit_advantages(self._logged.by_action.without(held), errors / scale)[1]
            luck[: held.start] = scale * own.residuals[: held.start]
        return luck

    def _gains(
        self, policy: Candidate, draft: Candidate | None, multiplying: bool
    ) -> tuple[list[Mean], list[Terms]]:
        """For each way, the paired difference and the policy's terms.

        The logged policy and the draft can be judged on more folds than the policy. That tells how
        lucky the policy's folds were, and so takes out much of their noise.
        """
        rows = self.steps.span(policy.first_fold, FOLDS)
        held = self.steps[rows]

        def control(terms: np.ndarray) -> tuple[Mean, Mean]:
            return Mean.of(held, terms[-len(held) :]), Mean.of(self.steps[-len(terms) :], terms)

        pairs = self._terms(policy, multiplying)
        drafts = [
            control(new.terms - logged.terms[-len(new.terms) :])
            for new, logged in (self._terms(draft, multiplying) if draft else [])
        ]
        # The policy resembles a doubtful draft only where its folds happened to favour the draft.
        if drafts and not drafts[0][1].differs_from_zero(_BEYOND_LUCK):
            drafts = []
        gains = []
        for way, (new, logged) in enumerate(pairs):
            gain = Mean.of(held, new.terms - logged.terms[rows], new.doubt)
            gain = gain.controlled([control(logged.corrections), *drafts[way : way + 1]])
            shared = _SHARED_ERROR * self.steps.has_future * float(gain.errors @ gain.errors)
            gains.append(replace(gain, doubt=gain.doubt + shared))
        return gains, [new for new, _ in pairs]

    def _choose(self, gains: list[Mean], weights: list[np.ndarray]) -> tuple[int, int]:
        """The way to report, and one whose interval it must also span."""
        sizes = [weight @ weight for weight in weights]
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

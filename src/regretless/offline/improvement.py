"""Learn a policy on a prepared log, judge it, and fall back to the logged one if that is better."""

from dataclasses import dataclass, replace

import numpy as np

from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.offline.data.batch import Batch, Column
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.protocol import Findings
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.learn.budget import Pricing
from regretless.offline.learn.policy_iteration import PolicyIteration
from regretless.offline.learn.proposal import Proposal, final_tilt
from regretless.offline.learn.targeting import choose_policy
from regretless.offline.prepared import PreparedLog
from regretless.policies import LearnedPolicy
from regretless.policies.tilt import KEEP_LOGGED, Tilt

_KEPT_LOGGED = (
    "No learned policy was estimated to beat the logged one, so the policy is the logged one, as "
    "estimated from the log."
)
_POOR_COPY = (
    "That estimate does worse than the logged policy itself, which explores less or sees more than "
    "the state columns. Keep the system that is running now."
)


@dataclass(frozen=True, eq=False)
class JudgedPolicy:
    """The policy to return, and how it was judged."""

    proposal: Proposal
    found: Findings
    tilts: dict[int, Tilt]  # the folds' own policies, with no regard to a budget
    offset: Blend | None = None  # the model's advantages less those that the proposal acts on
    kept_logged: bool = False
    iteration: PolicyIteration | None = None  # what learned the `tilts`, in a sequential log

    @property
    def notes(self) -> list[str]:
        return [_KEPT_LOGGED] * self.kept_logged

    def acting_as(self, proposal: Proposal, found: Findings) -> "JudgedPolicy":
        """With a proposal that leaves the model's advantages aside."""
        offset = final_tilt(self.tilts).advantages + proposal.tilt.advantages * -1
        return replace(self, proposal=proposal, found=found, offset=offset)

    def policy(self, log: PreparedLog, baseline: int | None = None) -> LearnedPolicy:
        """`baseline` is the place of the action that its effects are measured from."""
        labels, allowed = log.head.action_labels, log.head.columns.roles.get("allowed")
        parts = log.state.view, log.logged.behaviour, self.proposal.tilt, log.provenance
        return LearnedPolicy(labels, allowed, *parts, offset=self.offset, baseline=baseline)

    def advantages(self, log: PreparedLog) -> Column[np.ndarray]:
        """Each row's, in the reward's units, from the model that did not see it."""
        if log.critic is None:
            return log.predictions
        return Column(_held_out_advantages, log.state.design, self.tilts)


def learn_policy(log: PreparedLog, exploration: float, level: float) -> JudgedPolicy:
    """The best policy that the log suggests; the logged one, if that is estimated to be better."""
    learned = _best_policy(log, exploration)
    if learned.found.gain.mean.value >= 0:
        return learned
    proposal = logged_again(log, exploration, learned.proposal.tilt.scale)
    found = log.judge.judge(proposal.candidate)
    if found.gain.estimate(level).high < 0:
        found = found._replace(notes=(_POOR_COPY, *found.notes))
    else:
        found = as_no_change(found)
    return replace(learned.acting_as(proposal, found), kept_logged=True)


def within_budget(
    log: PreparedLog, learned: JudgedPolicy, pricing: Pricing, budget: float
) -> JudgedPolicy:
    """The same policy if it meets the budget; or else the best that does."""
    if log.pilot.run(pricing.is_met, budget, learned.proposal.tilt):
        return learned
    if learned.iteration is not None:
        pricing = pricing.relearned(log.pilot, learned.iteration, budget)
    proposal, rate = pricing.proposal(log.pilot, budget)
    found = log.judge.judge(proposal.candidate)
    return JudgedPolicy(proposal, found, pricing.tilts, pricing.spending.model * rate)


def _best_policy(log: PreparedLog, exploration: float) -> JudgedPolicy:
    judge, design, logged = log.judge, log.state.design, log.logged
    if isinstance(judge, SequentialJudge):
        iteration = PolicyIteration(design, judge.critics, logged, exploration)
        tilts = iteration.run(log.data, log.pilot)
        proposal = Proposal.cross_fitted(tilts, log.pilot, design, logged)
        return JudgedPolicy(proposal, judge.judge(proposal.candidate), tilts, iteration=iteration)
    outcomes = log.outcomes
    proposal, found = choose_policy(
        judge, log.data, log.pilot, outcomes, design, logged, exploration
    )
    tilts = {k: replace(proposal.tilt, advantages=model) for k, model in outcomes.contrasts.items()}
    learned = JudgedPolicy(proposal, found, tilts)
    return learned if proposal.is_cross_fitted else learned.acting_as(proposal, found)


def logged_again(log: PreparedLog, exploration: float, scale: float = 1.0) -> Proposal:
    """The estimate of the logged policy, with its exploration."""
    width = len(log.state.view.features.layout.groups)
    no_advantage = Blend(Effects.constant(np.zeros(log.logged.actions), width))
    tilt = Tilt(no_advantage, scale, None, log.logged.floors, KEEP_LOGGED, exploration)
    return Proposal.fixed(tilt, log.state.design, log.logged)


def as_no_change(found: Findings) -> Findings:
    """Centre the logged policy's intervals on no gain, and keep all that they hold."""
    gain = found.gain.mean.value

    def centred(part: Uncertain) -> Uncertain:
        mean = replace(part.mean, value=part.mean.value - gain)
        return replace(part, mean=mean).widened(max(-gain, 0), max(gain, 0))

    return found._replace(value=centred(found.value), gain=centred(found.gain))


def _held_out_advantages(
    batch: Batch, design: Column[Design], tilts: dict[int, Tilt]
) -> np.ndarray:
    tilt = tilts[batch.fold]
    return tilt.scale * tilt.advantages(batch[design]).astype(float)

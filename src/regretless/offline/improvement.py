"""Learn a policy on a prepared log, judge it, and fall back to the logged one if that is better."""

from dataclasses import replace

import numpy as np

from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.protocol import Findings
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.learn.policy_iteration import PolicyIteration
from regretless.offline.learn.proposal import Proposal
from regretless.offline.learn.targeting import choose_policy
from regretless.offline.prepared import PreparedLog
from regretless.policies.tilt import KEEP_LOGGED, Tilt


def learn_policy(log: PreparedLog, exploration: float) -> tuple[Proposal, Findings]:
    """The best policy that the log suggests."""
    judge, design, logged = log.judge, log.state.design, log.logged
    if not isinstance(judge, SequentialJudge):
        return choose_policy(judge, log.data, log.pilot, log.outcomes, design, logged, exploration)
    tilts = PolicyIteration(design, judge.critics, logged, exploration).run(log.data, log.pilot)
    proposal = Proposal.cross_fitted(tilts, log.pilot, design, logged)
    return proposal, judge.judge(proposal.candidate)


def logged_again(log: PreparedLog, exploration: float) -> Proposal:
    """The estimate of the logged policy, with its exploration."""
    width = len(log.state.view.features.layout.groups)
    no_advantage = Blend(Effects.constant(np.zeros(log.logged.actions), width))
    tilt = Tilt(no_advantage, 1.0, None, log.logged.floors, KEEP_LOGGED, exploration)
    return Proposal.fixed(tilt, log.state.design, log.logged)


def as_no_change(found: Findings) -> Findings:
    """Centre the logged policy's intervals on no gain, and keep all that they hold."""
    gain = found.gain.mean.value

    def centred(part: Uncertain) -> Uncertain:
        mean = replace(part.mean, value=part.mean.value - gain)
        return replace(part, mean=mean).widened(max(-gain, 0), max(gain, 0))

    return found._replace(value=centred(found.value), gain=centred(found.gain))

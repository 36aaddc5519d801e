"""Ship a small tree in place of the full policy, and say what that gives up."""

from dataclasses import replace
from typing import NamedTuple

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.offline.learn.trees.proposal import Budget, TreeLearner
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.answers import Subject
from regretless.offline.questions.question import Question
from regretless.offline.questions.rivals import difference
from regretless.offline.questions.scores import action_scores
from regretless.offline.questions.segments import Segments
from regretless.offline.space import ActionSpace
from regretless.policies import TreePolicy
from regretless.policies.tree import MOST_DEPTH


class Simplified(NamedTuple):
    """The tree as the subject of the questions, and the full policy's gain over it."""

    subject: Subject
    given_up: Estimate


def check_depth(depth: object, space: ActionSpace) -> int | None:
    """Return the depth, if there is one and a tree can choose such actions."""
    if depth is None:
        return None
    if space.kind != "labels":
        raise InputError(
            f"depth does not apply to {space.kind}, as a tree chooses one of a few labels; leave "
            "it out, or group the actions into a few labels"
        )
    return check_count("depth", depth, least=1, most=MOST_DEPTH)


def simplified(
    log: PreparedLog,
    question: Question,
    full: Subject,
    depth: int,
    exploration: float,
    level: float,
) -> Simplified:
    """In a sequential log, an action's score is its worth when the full policy follows it."""
    budget = None
    if question.budget is not None and full.pricing is not None:
        budget = Budget(question.budget, full.pricing)
    scores = action_scores(log, full.candidate.probabilities, full.advantages)
    learner = TreeLearner(log.state, log.logged, scores, depth, budget)
    proposal = learner.learn(log.data, log.pilot, exploration)

    found = log.judge.judge(proposal.candidate)
    value, gain = (replace(x, contenders=proposal.contenders) for x in (found.value, found.gain))
    head, coding, splits = log.head, log.state.view.coding, proposal.splits
    policy = TreePolicy(
        actions=head.action_labels,
        allowed=head.columns.roles.get("allowed"),
        splits=splits,
        leaves=proposal.tree.leaves,
        coding=coding.of_labels({split.column for split in splits.values()}),
        exploration=proposal.exploration,
        baseline=question.baseline_action(head),
        provenance=log.provenance,
        learned_from=(coding.numbers, coding.labels),
    )
    subject = replace(
        full,
        candidate=proposal.candidate,
        found=found._replace(value=value, gain=gain),
        policy=policy,
        leaves=Segments(
            proposal.conditions, proposal.places, proposal.shipped, proposal.rival_leaves
        ),
    )
    return Simplified(subject, difference(full.found.gain, gain).estimate(level))

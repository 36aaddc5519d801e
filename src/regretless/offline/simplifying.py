"""Ship a small tree in place of the full policy, and say what that gives up."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.logs import Log, LogFiles
from regretless.offline.learn.trees.proposal import Budget, TreeLearner
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.answers import Subject
from regretless.offline.questions.question import Question
from regretless.offline.questions.rivals import difference
from regretless.offline.questions.scores import action_scores
from regretless.offline.questions.segments import Segments
from regretless.offline.results import Improvement
from regretless.offline.space import ActionSpace
from regretless.policies import TreePolicy
from regretless.policies.tree import MOST_DEPTH, Split
from regretless.tables.labels import as_labels
from regretless.tables.pieces import Piece

_SPELT_ROWS = 200_000  # of a streamed log, in which the labels' spellings are looked up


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


def with_spellings(result: Improvement, log: Log | LogFiles) -> Improvement:
    """Tell a tree how its log wrote the labels that it tests.

    A policy reads "m²" as "m2", and a run of spaces as one. A database does not, so the tree's SQL
    must list what the table really holds.
    """
    tree = result.policy
    if not isinstance(tree, TreePolicy) or not tree.coding.labels:
        return result
    if isinstance(log, LogFiles):
        table = log.rows([Piece(0, log.paths[0], slice(_SPELT_ROWS))]).frame
    else:
        table = log.table

    def spelt(split: Split) -> Split:
        if split.column not in tree.coding.labels or split.column not in table:
            return split
        cells = table[split.column].drop_nulls().unique()
        labels = as_labels(cells)
        cells = cells.filter(labels.is_in(split.labels).fill_null(split.missing))
        written = {cell.strip(" ") for cell in cells.cast(pl.String) if "\0" not in cell}
        return replace(split, spellings=tuple(sorted(written - {*split.labels, ""})))

    splits = {node: spelt(split) for node, split in tree.splits.items()}
    return replace(result, policy=replace(tree, splits=splits))

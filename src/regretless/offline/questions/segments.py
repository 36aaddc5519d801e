"""For whom a policy gains: segments of the log, each with an interval, all valid together.

A segment's gain is the mean over its rows of Σₐ (π − π₀)(a | x) Γ(x, a), with π the policy that did
not see the row, π₀ the baseline, and Γ the doubly robust scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.core.intervals import Estimate, Mean
from regretless.offline.calibration import ALLOWANCES
from regretless.offline.data.batch import Batch, Column
from regretless.offline.judge.interval import Uncertain, rare_reward, size_sums, typical
from regretless.offline.judge.protocol import Candidate
from regretless.offline.judge.support import untried_margins
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.scores import Scores, row_weights
from regretless.offline.rules import Decisions, Path, passes

_TESTS_A_COLUMN = 20  # the cuts of a column, for each pair of actions, are about so many tests
_DIFFERENT = 0.05  # share of the decisions, below which two segments are treated alike
_ABSENT = 0.005  # share of a segment's logged decisions, below which it lacks an action


class Segments(NamedTuple):
    """`places` takes the state's values, columns × rows, and the rows' positions in their episodes.

    It gives each row's place among the `conditions`.

    A tree's leaves were picked for their scores, and the folds' trees may act otherwise in them.
    So the `tree` itself is judged there, with lower ends that hold for all `contenders` at once.
    """

    conditions: Sequence[tuple[str, ...]]
    places: Callable[[np.ndarray, np.ndarray], np.ndarray]
    tree: Column[np.ndarray] | None = None
    contenders: int = 1

    @classmethod
    def of(cls, decisions: Decisions, leaves: list[Path]) -> "Segments":
        places = partial(_places, leaves, len(decisions.coding.numbers))
        return cls([decisions.conditions(path) for path in leaves], places)


@dataclass(frozen=True, eq=False)
class Contrast:
    """A policy and its baseline on the rows of a log. No `baseline` means the logged policy."""

    policy: Column[np.ndarray]
    baseline: Column[np.ndarray] | None
    logged: LoggedPolicy
    values: Column[np.ndarray]  # of the state
    is_weighted: bool

    def changes(self, batch: Batch) -> np.ndarray:
        """π − π₀, with the estimate of the logged policy if that is the baseline."""
        return batch[self.policy] - batch[self.baseline or self.logged.probabilities]


def merged(
    log: PreparedLog,
    decisions: Decisions,
    leaves: list[Path],
    contrast: Contrast,
    scores: Column[np.ndarray],
    level: float,
) -> list[Path]:
    """Undo each split whose sides are not shown to differ, in their gain or in what suits them.

    Gains are compared as if both sides were treated alike: a budget has to pick some rows, even
    where all gain the same. The splits were picked from all columns, so the test is as strict as
    one of all their cuts.
    """
    stem = 1 if leaves[0] and leaves[0][0].column == len(decisions.values) else 0  # a stage
    lefts = {
        path[:n] for path in leaves for n in range(stem + 1, len(path) + 1) if path[n - 1].holds
    }
    splits = [(left, (*left[:-1], left[-1]._replace(holds=False))) for left in sorted(lefts)]
    if not splits:
        return leaves
    sides = [[decisions.rows(path) for path in split] for split in splits]
    new = np.array([[decisions.new[:, rows].mean(axis=1) for rows in pair] for pair in sides])
    old = np.array([[decisions.logged[:, rows].mean(axis=1) for rows in pair] for pair in sides])
    directions = new[:, 0] - new[:, 1]
    numbers = len(decisions.coding.numbers)
    sums = log.pilot.sum(_split_sums, splits, directions, numbers, contrast, scores)
    strict = 1 - (1 - level) / (_TESTS_A_COLUMN * max(len(decisions.values), 2))

    leaves = list(leaves)
    for k in sorted(range(len(splits)), key=lambda k: -len(splits[k][0])):
        left, right = splits[k]
        if left not in leaves or right not in leaves:
            continue
        # Where one side never takes the other's action, no test is needed to tell them apart.
        is_forced = (new[k] * (old[k, ::-1] < _ABSENT)).sum(axis=1).max() > 0.5
        acts_differently = abs(directions[k]).sum() > 2 * _DIFFERENT
        if not is_forced and not _sides_differ(sums[k], acts_differently, strict):
            leaves[leaves.index(left)] = left[:-1]
            leaves.remove(right)
    return leaves


def segment_gains(
    log: PreparedLog,
    segments: Segments,
    contrast: Contrast,
    scores: Scores,
    candidate: Candidate,
    whole: Uncertain,
    level: float,
) -> list[Estimate]:
    """`whole` is the gain over all rows, whose margins for bias fall on the changed decisions."""
    total, count = log.data.total, len(segments.conditions)
    if count == 1 and log.critic is None:
        return [whole.estimate(level)]
    if segments.tree is not None:
        contrast, candidate = replace(contrast, policy=segments.tree), Candidate(segments.tree)
    contenders = max(whole.contenders, segments.contenders)
    parts = log.data.sum(_segment_sums, segments.places, count, contrast, scores)
    judged = sum(part.rows.sum() for part in parts)
    changed = sum(part.changed for part in parts) / (judged or 1.0)
    lowest, highest = total.value_range
    limits, gains = (lowest - highest, highest - lowest), []
    for part in parts:
        if not (rows := float(part.rows.sum())):
            gains.append(Estimate(0.0, *limits))
            continue
        mean = Mean.of(part.gains, part.rows)
        unstable = min(candidate.instability, ALLOWANCES.instability) * (mean.errors @ mean.errors)
        sizes = typical(part.rises), typical(part.falls)
        rare = rare_reward(total.reward_range, total.reward_mean, 1 / rows, sizes)
        gain = Uncertain(replace(mean, extra_variance=unstable), rare, limits=limits)
        if log.critic is None:
            share = max(part.changed / rows / (changed or 1.0), 1.0)
            gain = gain.widened(share * whole.below, share * whole.above)
        else:
            gain = gain.widened(0.0, ALLOWANCES.lead * max(candidate.lead, 0.0))
            gain = gain.widened(log.judge.baseline.below, log.judge.baseline.above)
        gain = gain.widened(*untried_margins(part.untried / rows, total.level, total.value_range))
        gains.append(replace(gain, contenders=contenders).estimate(1 - (1 - level) / count))
    return gains


def _sides_differ(sums: np.ndarray, acts_differently: bool, level: float) -> bool:
    """`sums` are one split's `_split_sums`."""
    gains, leads, rows = sums.swapaxes(0, 1)
    left, right = rows.sum(axis=1)
    if not (left and right):
        return False
    # Each side's gain, had it been given the actions in the mean shares of the two.
    common = gains + np.array([[-right], [left]]) / (left + right) * leads
    return any(
        (Mean.of(terms[0], rows[0]) - Mean.of(terms[1], rows[1])).differs_from_zero(level)
        for terms in ([common, leads] if acts_differently else [common])
    )


def _places(
    leaves: list[Path], numbers: int, values: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    return np.argmax([passes(path, numbers, values, positions) for path in leaves], axis=0)


def _split_sums(
    batch: Batch,
    splits: list[tuple[Path, Path]],
    directions: np.ndarray,
    numbers: int,
    contrast: Contrast,
    scores: Column[np.ndarray],
) -> np.ndarray:
    """Splits × sides × (gains, what the left's actions earn over the right's, rows) × groups."""
    steps, weights = batch.steps, row_weights(batch, contrast.is_weighted)
    gains, suits = np.einsum("ia,ia->i", contrast.changes(batch), batch[scores]), []
    for split, leads in zip(splits, directions @ batch[scores].T, strict=True):
        sides = (
            weights * passes(p, numbers, batch[contrast.values], steps.position) for p in split
        )
        suits.append([[steps.by_group(side * t) for t in (gains, leads, 1)] for side in sides])
    return np.array(suits)


class _SegmentSums(NamedTuple):
    gains: np.ndarray  # by group
    rows: np.ndarray  # by group
    rises: np.ndarray  # `size_sums` of the excess of the policy's ratio over the baseline's
    falls: np.ndarray
    changed: float  # decisions
    untried: float


def _segment_sums(
    batch: Batch,
    places: Callable[[np.ndarray, np.ndarray], np.ndarray],
    count: int,
    contrast: Contrast,
    scores: Scores,
) -> list[_SegmentSums]:
    steps, logged, policy = batch.steps, contrast.logged, batch[contrast.policy]
    changes, untried = contrast.changes(batch), logged.untried(batch, policy).sum(axis=1)
    if contrast.baseline is None:
        gains = np.einsum("ia,ia->i", policy, batch[scores.by_action]) - batch[scores.observed]
        ratios = logged.ratios(batch, policy) - 1
    else:
        gains = np.einsum("ia,ia->i", changes, batch[scores.by_action])
        ratios = logged.ratios(batch, changes)
        untried += logged.untried(batch, batch[contrast.baseline]).sum(axis=1)
    segments, changed = places(batch[contrast.values], steps.position), abs(changes).sum(axis=1) / 2
    weights, sums = row_weights(batch, contrast.is_weighted), []
    for segment in range(count):
        own = weights * (segments == segment)
        sizes = size_sums((own * ratios).clip(0)), size_sums((-own * ratios).clip(0))
        by_group = steps.by_group(own * gains), steps.by_group(own)
        sums.append(_SegmentSums(*by_group, *sizes, own @ changed, own @ untried))
    return sums

"""The reward against the amount, with a band, over all rows and in a few segments.

A point is the mean doubly robust score of one band of the amount. Its reward is null where the log
seldom takes that band in such states, as the model alone would then have drawn it. In a sequential
log it is the change from taking that band once in place of the logged amount, with what follows
valued by the critics of the policy that is judged.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.core.intervals import Mean
from regretless.offline.data.batch import Batch, Column
from regretless.offline.logged import LoggedPolicy
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.answers import Subject
from regretless.offline.questions.sample import Sample
from regretless.offline.questions.scores import action_scores, row_weights
from regretless.offline.questions.segments import Segments
from regretless.offline.results import Judgement
from regretless.offline.rules import Decisions

_MOST_SEGMENTS = 4
_FEWEST_ROWS = 15  # that took the band in the segment
_MOST_UNTRIED = 0.1  # share of the segment's rows
_COLUMNS = ("amount", "reward", "low", "high", "logged", "new")


class _BandSums(NamedTuple):
    """Each has an entry for each segment."""

    scores: np.ndarray  # then by band, and by group of rows
    rows: np.ndarray  # by group of rows
    counts: np.ndarray  # by band: its rows, their weight, the policy's, and the untried


def with_response(judgement: Judgement, log: PreparedLog, subject: Subject) -> Judgement:
    """Add `response`, if the actions are amounts. Segments are where the policy's differ most."""
    setting, policy = judgement.setting, subject.candidate.probabilities
    if setting.actions != "amounts":
        return judgement
    amounts, sample = np.array(log.head.action_labels), Sample.of(log, [policy])
    chosen = sample.columns[policy] @ amounts
    standard = ((chosen - chosen.mean()) / max(chosen.std(), 0.02 * np.ptp(amounts)))[None]
    decisions = Decisions(
        sample.coding, (0,), sample.values, sample.positions, standard, standard, None
    )
    leaves = decisions.leaves()
    for depth in range(max(map(len, leaves)), 0, -1):
        if len(leaves := [*dict.fromkeys(path[:depth] for path in leaves)]) <= _MOST_SEGMENTS:
            break
    segments = Segments.of(decisions, leaves)
    names = ["all", *(" and ".join(each) for each in segments.conditions if each)]
    scores, is_weighted = (
        action_scores(log, policy, subject.advantages),
        log.head.weights is not None,
    )
    if log.critic is not None:  # the critics' level is uncertain, but is the same for all bands
        scores = Column(_over_logged, scores, log.logged)
    parts = segments, log.state.values, scores, policy, log.logged
    sums = log.data.sum(_sums, len(names), *parts, is_weighted)
    points = []
    for name, by_band, rows, (taken, *shares) in zip(names, *sums, strict=True):
        logged, new, untried = np.array(shares) / max(rows.sum(), 1e-12)
        is_known = (taken >= _FEWEST_ROWS) & (untried <= _MOST_UNTRIED)
        for band, amount in enumerate(amounts if rows.any() else ()):
            mean = setting.in_units(Mean.of(by_band[band], rows).estimate(setting.level))
            mean = mean if log.critic else mean.within(*setting.limits)
            is_shown = is_known[band] and np.isfinite(mean.low)
            ends = (mean.value, mean.low, mean.high) if is_shown else (None,) * 3
            points.append((name, amount, *ends, logged[band], new[band]))
    schema = {"segment": pl.String, **dict.fromkeys(_COLUMNS, pl.Float64)}
    return replace(judgement, response=pl.DataFrame(points, schema, orient="row"))


def _over_logged(batch: Batch, scores: Column[np.ndarray], logged: LoggedPolicy) -> np.ndarray:
    return batch[scores] - (batch[logged.informed] * batch[scores]).sum(axis=1, keepdims=True)


def _sums(
    batch: Batch,
    count: int,
    segments: Segments,
    values: Column[np.ndarray],
    scores: Column[np.ndarray],
    policy: Column[np.ndarray],
    logged: LoggedPolicy,
    is_weighted: bool,
) -> _BandSums:
    steps, bands = batch.steps, logged.actions
    by_band = batch[scores].T
    untried = batch[logged.blocked] | (batch[logged.informed] < logged.floors)
    owners, parts = 1 + segments.places(batch[values], steps.position), []
    for segment in range(count):
        own = row_weights(batch, is_weighted) * ((owners == segment) | (segment == 0))
        taken = [np.bincount(steps.actions, terms, bands) for terms in (own > 0, own)]
        sums = [steps.by_group(own * band) for band in by_band]
        parts.append((sums, steps.by_group(own), [*taken, own @ batch[policy], own @ untried]))
    return _BandSums(*map(np.array, zip(*parts, strict=True)))

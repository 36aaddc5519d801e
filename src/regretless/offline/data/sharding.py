"""Build each shard of the main job from the episodes that were dealt to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.logs import Log
from regretless.logs.keys import few_keys, id_keys
from regretless.offline.data.batch import Answers, Batch, Units, rows_between
from regretless.offline.data.dealing import FOLDS, GROUPS, Deal, LogSize
from regretless.offline.data.folds import Summary, summary
from regretless.offline.data.steps import Steps
from regretless.parallel.shards import Pool

_ANSWERS = "asked_probabilities", "asked_states"  # among the `extras`, until a log is dealt
_GIANT = 0.05  # share of the rows
_HORIZONS = 7  # after so many, what an episode earns is under a thousandth of its return


@dataclass(frozen=True)
class Request:
    """What a job wants of a log."""

    discount: float
    seed: int
    check: Callable[[Log], None]  # refuses a log that the job cannot use
    ask: Callable[[Log], Answers] | None = None  # the policy to be judged
    compares: bool = True  # false if all it wants is the logged policy's value
    prepare: Callable[[Log], Log] = replace  # takes off costs, say; it is given each part once
    # Takes the prepared log, or a share of its episodes, and returns what amends each part of it.
    audit: Callable[[Log, float], Callable[[Log], Log]] | None = None

    def prepared(self, log: Log) -> Log:
        """The policy is asked about the user's own rows, before the audit drops or moves any."""
        log = self.prepare(log)
        if self.ask is None:
            return log
        return replace(log, extras=log.extras | dict(zip(_ANSWERS, self.ask(log), strict=True)))


class ShardSummary(NamedTuple):
    tally: Summary
    survival: np.ndarray


class BuiltShard(NamedTuple):
    """Both are None for a shard that got no unit."""

    kept: Batch | None = None
    summary: ShardSummary | None = None


class LogShards(NamedTuple):
    """A whole log, dealt."""

    head: Log  # with no rows
    deal: Deal
    shards: list[Any]  # what each `BuiltShard` kept, or a pool's handle to it
    summaries: list[ShardSummary | None]


def deal_log(log: Log, request: Request) -> LogShards:
    request.check(log)
    log = request.prepared(log)
    if request.audit:
        log = request.audit(log, 1.0)(log)
    if not request.compares and log.terminated.sum() == log.episodes and not log.options.missing:
        log = replace(log, states=pl.DataFrame(height=len(log)))  # returns alone will do
    size = LogSize(len(log), log.table.width, len(log.action_labels))
    batches = size.batches(request.discount) if log.kind == "run" else 0
    keys = np.arange(batches or log.episodes)
    if not batches and "episode" in log.columns.roles:
        keys = id_keys(log.table[log.columns.roles["episode"]].gather(log.bounds[:-1]))
    firsts, lasts = log.bounds[:-1], log.bounds[1:]
    if not batches and size.shards == FOLDS:
        keys, firsts, lasts = _split_giants(keys, firsts, lasts, request.discount)
    deal = Deal.of(size, few_keys(keys), request.seed, batches)
    if log.clusters is not None:
        deal = deal.with_clusters(few_keys(log.clusters))
    if batches:
        firsts, lasts = deal.first_row(keys), np.minimum(deal.first_row(keys + 1) + 1, len(log))
    order = np.argsort(deal.ranks(keys), kind="stable")
    edges = np.searchsorted(deal.shard(keys[order]), np.arange(deal.shards + 1))

    def take(shard: int, units: np.ndarray) -> BuiltShard:
        spans = firsts[units], lasts[units]
        return build_shard(log, keys[units], spans, request.discount, deal, shard)

    tasks = [(shard, order[first:last]) for shard, (first, last) in enumerate(pairwise(edges))]
    if is_dealt_by_cluster(log, deal):
        shards = [order] if deal.shards == FOLDS else [units for _, units in tasks]
        tasks = [task for units in shards for task in by_cluster(log, firsts, units, deal)]
    kept, summaries = zip(*Pool().call(take, tasks), strict=True)
    return LogShards(head_of(log), deal, list(kept), list(summaries))


def is_dealt_by_cluster(log: Log, deal: Deal) -> bool:
    """One long run is dealt by its stretches even so; its clusters only widen the intervals."""
    return log.clusters is not None and not deal.batches


def by_cluster(
    log: Log, firsts: np.ndarray, units: np.ndarray, deal: Deal
) -> list[tuple[int, np.ndarray]]:
    """Each fold, with those of the `units` whose clusters it has. `firsts` are all units' rows."""
    assert log.clusters is not None
    folds = deal.cluster_groups(log.clusters[firsts[units]]) // GROUPS
    return [(fold, units[folds == fold]) for fold in range(FOLDS)]


def build_shard(
    log: Log,
    keys: np.ndarray,
    spans: tuple[np.ndarray, np.ndarray],
    discount: float,
    deal: Deal,
    shard: int,
) -> BuiltShard:
    """The units with these `keys`, each given by its first row in `log` and the row after it."""
    if not len(keys):
        return BuiltShard()
    firsts, lasts = spans
    rows, bounds = rows_between(firsts, lasts)
    part = replace(log, table=pl.DataFrame(height=len(log))).take(rows, bounds)
    begins = log.bounds[log.bounds.searchsorted(firsts)] == firsts
    steps = Steps.of(part, keys, begins, discount, deal, shard)
    name = None if deal.batches else log.columns.roles.get("episode")
    ids = None if name is None else log.table[name].gather(firsts)
    units = Units(keys, ids, bounds, deal.first_row(keys) if deal.batches else None)
    extras = dict(part.extras)
    answers = Answers(*map(extras.pop, _ANSWERS)) if _ANSWERS[0] in extras else None
    observed = ~np.isnan(part.rewards) if log.options.missing == "unknown" else None
    known = part.states, part.propensities, part.allowed
    batch = Batch(steps, units, *known, answers, part.outcomes, observed, part.choices, extras)
    return BuiltShard(batch, ShardSummary(summary(batch), steps.survival()))


def _split_giants(
    keys: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, discount: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the late part of a very long episode into units of their own, which start no episode.

    Otherwise one fold would have all of its rows, and critics from the others would not fit it.
    """
    rows = int(lasts[-1])
    head = _HORIZONS / (1 - discount) if discount < 1 else np.inf
    stride, lasts, pieces = max(50, rows // 200), lasts.copy(), []
    for giant in np.flatnonzero(lasts - firsts > max(_GIANT * rows, head + stride)):
        cuts = np.append(np.arange(firsts[giant] + int(head), lasts[giant], stride), lasts[giant])
        own_keys = keys[giant] ^ (np.arange(1, len(cuts)) << 48)
        pieces.append((own_keys, cuts[:-1], cuts[1:]))
        lasts[giant] = cuts[0]
    keys, firsts, lasts = map(np.concatenate, zip((keys, firsts, lasts), *pieces, strict=True))
    return keys, firsts, lasts


def head_of(log: Log) -> Log:
    return log.take(np.arange(0), np.zeros(1, int))

"""Deal a log that stays in its files into the main job's shards."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from regretless.logs import Log, LogFiles
from regretless.logs.keys import few_keys
from regretless.logs.streaming.shards import StoredLog
from regretless.offline.data.dealing import FOLDS, Deal, LogSize
from regretless.offline.data.sharding import (
    BuiltShard,
    LogShards,
    Request,
    build_shard,
    by_cluster,
    deal_log,
    head_of,
    is_dealt_by_cluster,
)
from regretless.parallel.shards import Pool


def deal_files(log: LogFiles, request: Request, pool: Pool) -> LogShards:
    """As `deal_log`, with the shards held in the pool."""
    stored = StoredLog.read(log, pool)
    size = LogSize(*stored.shape)
    if size.shards <= FOLDS:  # the files turned out to hold a small log
        ((rest, *kept),) = pool.store(partial(_deal_whole, log, request), [()], 1 + FOLDS)
        return next(pool.fetch([rest]))._replace(shards=kept)
    stored = stored.numbered()
    batches = size.batches(request.discount) if stored.is_run else 0
    keys = few_keys(np.arange(batches)) if batches else stored.keys
    deal = Deal.of(size, keys, request.seed, batches)
    sharded = stored.regrouped(deal)
    del stored  # frees its scratch space
    request.check(head_of(sharded.sample))
    sample = request.prepare(sharded.sample)
    amend: Callable[[Log], Log] = replace
    if request.audit:
        share = len(sample) / size.rows
        amend = request.audit(replace(sample, kind="run") if batches else sample, share)
    sample = amend(sample)
    head = head_of(sample)
    if sample.clusters is not None:
        # A cluster that the sample lacks is small, and shares the group of another.
        deal = deal.with_clusters(few_keys(sample.clusters))
    count = FOLDS if is_dealt_by_cluster(head, deal) else 1
    held = sharded.store(partial(_build_shards, request, amend, deal, count), 2 * count)
    built = [shard[k : k + 2] for shard in held for k in range(0, 2 * count, 2)]
    summaries = list(pool.fetch([summary for _, summary in built]))
    return LogShards(head, deal, [kept for kept, _ in built], summaries)


def _deal_whole(log: LogFiles, request: Request) -> list[object]:
    built = deal_log(log.load(), request)
    return [built._replace(shards=[]), *built.shards]


def _build_shards(
    request: Request,
    amend: Callable[[Log], Log],
    deal: Deal,
    count: int,
    shard: int,
    log: Log | None,
    keys: np.ndarray,
) -> list[object]:
    """The fields of the `count` shards that are built from these rows, one after another."""
    if log is None:
        return [*BuiltShard()] * count
    log, order = amend(request.prepared(log)), np.argsort(deal.ranks(keys), kind="stable")
    fields: list[object] = []
    parts = by_cluster(log, log.bounds, order, deal) if count > 1 else [(shard, order)]
    for number, units in parts:
        spans = log.bounds[units], log.bounds[units + 1]
        fields += build_shard(log, keys[units], spans, request.discount, deal, number)
    return fields

"""Deal a log that stays in its files into the main job's shards."""

from functools import partial

import numpy as np

from regretless.logs import Log, LogFiles
from regretless.logs.streaming.keys import few_keys
from regretless.logs.streaming.shards import StoredLog
from regretless.offline.data.dealing import FOLDS, Deal, LogSize
from regretless.offline.data.portions import Portion, Portions, Request, deal_log, portion
from regretless.parallel.shards import Pool


def deal_files(log: LogFiles, request: Request, pool: Pool) -> Portions:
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
    request.check(sharded.head)
    portions = sharded.store(partial(_portion, request, deal), 2)
    receipts = list(pool.fetch([receipt for _, receipt in portions]))
    return Portions(sharded.head, deal, [kept for kept, _ in portions], receipts)


def _deal_whole(log: LogFiles, request: Request) -> list[object]:
    portions = deal_log(log.load(), request)
    return [portions._replace(shards=[]), *portions.shards]


def _portion(
    request: Request, deal: Deal, shard: int, log: Log | None, keys: np.ndarray
) -> Portion:
    if log is None:
        return Portion()
    order = np.argsort(deal.ranks(keys), kind="stable")
    spans = log.bounds[order], log.bounds[order + 1]
    target = request.ask(log) if request.ask else None
    return portion(log, keys[order], spans, target, request.discount, deal, shard)

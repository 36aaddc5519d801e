"""A log of any size as folds of shards, wherever they are held."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from regretless.logs import Log, LogFiles
from regretless.offline.data.dealing import FOLDS, Deal
from regretless.offline.data.folds import Folds
from regretless.offline.data.portions import STEPS, Portions, Request, deal_log
from regretless.offline.data.streaming import deal_files
from regretless.parallel.shards import Cluster, Disk, PerShard, Pool


@dataclass(frozen=True, eq=False)
class Dealt:
    head: Log  # with no rows
    deal: Deal
    steps: PerShard

    @classmethod
    def of(cls, log: Log | LogFiles, request: Request, client: Any) -> tuple[Self, Folds]:
        pool: Pool
        if isinstance(log, LogFiles):
            pool = Disk() if client is None else Cluster(client)
            portions = deal_files(log if client is None else log.absolute(), request, pool)
        else:
            pool = Pool() if client is None else Cluster(client)
            portions = deal_log(log, request)
            held = pool.store(lambda kept: [kept], [(kept,) for kept in portions.shards], 1)
            portions = portions._replace(shards=[shard for (shard,) in held])
        pairs = zip(portions.shards, portions.receipts, strict=True)
        shards, tallies = zip(*((s, receipt.tally) for s, receipt in pairs if receipt), strict=True)
        folds = Folds(pool, shards, tallies, portions.deal.pilot_size)
        folds.discount = request.discount
        head = replace(portions.head, kind=_kind(portions.deal, folds))
        return cls(head, portions.deal, _reweighted(portions)), folds

    @property
    def is_small(self) -> bool:
        """Whether all its shards can be resident in one place."""
        return self.deal.shards == FOLDS


def _kind(deal: Deal, folds: Folds) -> Literal["episodes", "run", "one-step"]:
    if folds.total("ended") == folds.total("rows"):
        return "one-step"
    return "run" if deal.batches else "episodes"


def _reweighted(portions: Portions) -> PerShard:
    parts = [receipt.survival for receipt in portions.receipts if receipt]
    total = np.zeros((2, max(part.shape[1] for part in parts)))
    for part in parts:
        total[:, : part.shape[1]] += part
    survivors, lost = total
    is_needed = lost.any() and any(r.tally.ended for r in portions.receipts if r)
    return STEPS.reweighted(1 - lost / np.maximum(survivors, 1)) if is_needed else STEPS

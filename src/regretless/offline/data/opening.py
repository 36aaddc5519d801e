"""From a log of any size to its folds."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regretless.core.errors import InputError
from regretless.logs import Log, LogFiles
from regretless.offline.data.batch import Batch
from regretless.offline.data.folds import Folds
from regretless.offline.data.sharding import Request, deal_log
from regretless.offline.data.streaming import deal_files
from regretless.parallel.shards import Cluster, Disk, Pool

if TYPE_CHECKING:
    from distributed import Client


def open_log(log: Log | LogFiles, request: Request, client: "Client | None") -> tuple[Log, Folds]:
    """Return the log's head, which has its columns and labels but no rows, and its folds."""
    pool: Pool
    if isinstance(log, LogFiles):
        pool = Disk() if client is None else Cluster(client)
        built = deal_files(log if client is None else log.absolute(), request, pool)
    else:
        pool = Pool() if client is None else Cluster(client)
        built = deal_log(log, request)
        held = pool.store(lambda batch: [batch], [(batch,) for batch in built.shards], 1)
        built = built._replace(shards=[shard for (shard,) in held])
    summaries = built.summaries
    folds = Folds(pool, built.shards, [found and found.tally for found in summaries])
    survivors, lost = _padded_sum([found.survival for found in summaries if found])
    if lost.any() and folds.total.ended:
        folds = folds.changed(partial(_reweighted, 1 - lost / np.maximum(survivors, 1)))
    if built.head.weights is not None:
        folds = _with_unit_weights(folds, built.head, bool(built.deal.batches))
    if folds.total.ended == folds.total.rows:
        return replace(built.head, kind="one-step"), folds
    return replace(built.head, kind="run" if built.deal.batches else "episodes"), folds


def _with_unit_weights(folds: Folds, head: Log, is_run: bool) -> Folds:
    """Scale the sampling weights to a mean of 1, so that their sum still counts the starts."""
    total = folds.total
    if not total.starts > 0:
        raise InputError(
            f"{head.source}, column {head.columns.roles['weight']!r}: every weight is 0; give the "
            "number of people or cases that each row stands for"
        )
    count = total.rows if is_run else total.episodes
    return folds.changed(partial(_rescaled, count / total.starts, total.ended == total.rows))


def _rescaled(factor: float, is_one_step: bool, batch: Batch) -> Batch:
    steps = batch.steps.rescaled(factor)
    if is_one_step:  # then the models take the weights too; 0 would mark a row as cut off
        steps = replace(steps, weights=steps.start.clip(1e-6))
    return replace(batch, steps=steps)


def _padded_sum(parts: list[np.ndarray]) -> np.ndarray:
    total = np.zeros((2, max(part.shape[1] for part in parts)))
    for part in parts:
        total[:, : part.shape[1]] += part
    return total


def _reweighted(kept: np.ndarray, batch: Batch) -> Batch:
    return replace(batch, steps=batch.steps.reweighted(kept))

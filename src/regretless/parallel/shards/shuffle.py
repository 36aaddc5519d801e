"""Regroup the rows of many blocks by the shard that each belongs to."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from regretless.parallel.shards.pools import Held, Pool, Tasks

SHARD = "\0shard"
MOST_PIECES = 24  # that a task cuts its rows into; more shards take more rounds


def regroup(
    pool: Pool, label: Callable[..., pl.DataFrame], tasks: Tasks, shards: int
) -> list[list[Held]]:
    """For each shard, the `packed` frames that hold its rows, in the order of the tasks.

    `label(*task)` gives a block of rows with their shard's number in the column `SHARD`. Each round
    cuts every block in a few pieces, so the pieces do not grow as blocks × shards.
    """
    rounds = max(1, math.ceil(math.log(shards, MOST_PIECES)))
    fan = math.ceil(shards ** (1 / rounds))
    ranges, work = [(0, shards)], [list(tasks)]
    while True:
        edges = [first + np.arange(fan + 1) * (last - first) // fan for first, last in ranges]
        cuts = [(ends, *task) for ends, own in zip(edges, work, strict=True) for task in own]
        pieces = iter(pool.store(partial(_cut, label), cuts, fan))
        groups: dict[tuple[int, int], list[Held]] = {}
        for ends, own in zip(edges, work, strict=True):
            by_range = zip(*(next(pieces) for _ in own), strict=True)
            groups |= dict(zip(pairwise(ends.tolist()), map(list, by_range), strict=True))
        groups = {(first, last): held for (first, last), held in groups.items() if first < last}
        if len(groups) == shards:
            return list(groups.values())
        ranges, label = list(groups), unpacked
        work = [
            [tuple(held[at : at + fan]) for at in range(0, len(held), fan)]
            for held in groups.values()
        ]


def _cut(label: Callable[..., pl.DataFrame], edges: np.ndarray, *task: object) -> list[bytes]:
    frame = label(*task)
    ranges = (np.searchsorted(edges, frame[SHARD].to_numpy(), side="right") - 1).astype(np.uint8)
    order = np.argsort(ranges, kind="stable")
    bounds = np.append(0, np.bincount(ranges, minlength=len(edges) - 1).cumsum())
    return [packed(frame[order[first:last]]) for first, last in pairwise(bounds)]


def packed(frame: pl.DataFrame) -> bytes:
    """Half the size, for about the time that it saves in copying."""
    return frame.write_ipc_stream(None, compression="lz4").getvalue()


def unpacked(*frames: bytes) -> pl.DataFrame:
    return pl.concat(map(pl.read_ipc_stream, frames), rechunk=True)

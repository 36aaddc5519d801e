"""What each shard is given of the log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.logs import Log
from regretless.logs.streaming.keys import few_keys, id_keys
from regretless.offline.data.dealing import Deal, Size
from regretless.offline.data.folds import Tally
from regretless.offline.data.steps import Steps
from regretless.parallel.shards import Pool, named

STEPS, STATES, UNITS = named("steps"), named("states"), named("units")
PROPENSITIES, ALLOWED = named("propensities"), named("allowed")
TARGET = named("target")  # the chances of the policy to judge, actions × rows


@dataclass(frozen=True)
class Request:
    """What a job wants of a log."""

    discount: float
    seed: int
    check: Callable[[Log], None]  # refuses a log that the job cannot use
    ask: Callable[[Log], np.ndarray] | None = None  # a policy's probabilities, rows × actions


@dataclass(frozen=True, eq=False)
class Units:
    """Who a shard's units are."""

    keys: np.ndarray
    ids: pl.Series | None  # the episodes' own, where the log has them
    bounds: np.ndarray
    first_rows: np.ndarray | None  # in the run, if the units are its batches


class Receipt(NamedTuple):
    tally: Tally
    survival: np.ndarray


class Portion(NamedTuple):
    """Both are None for a shard that got no unit."""

    kept: dict[str, Any] | None = None
    receipt: Receipt | None = None


class Portions(NamedTuple):
    """A whole log, dealt."""

    head: Log  # with no rows
    deal: Deal
    shards: list[Any]  # what each `Portion` kept, or a pool's handle to it
    receipts: list[Receipt | None]


def deal_log(log: Log, request: Request) -> Portions:
    request.check(log)
    size = Size(len(log), log.table.width, len(log.action_labels))
    batches = size.batches(request.discount) if log.kind == "run" else 0
    keys = np.arange(batches or log.episodes)
    if not batches and "episode" in log.columns.roles:
        keys = id_keys(log.table[log.columns.roles["episode"]].gather(log.bounds[:-1]))
    deal = Deal.of(size, few_keys(keys), request.seed, batches)
    firsts, lasts = log.bounds[:-1], log.bounds[1:]
    if batches:
        firsts, lasts = deal.first_row(keys), np.minimum(deal.first_row(keys + 1) + 1, len(log))
    target = request.ask(log) if request.ask else None
    order = np.argsort(deal.ranks(keys), kind="stable")
    edges = np.searchsorted(deal.shard(keys[order]), np.arange(deal.shards + 1))

    def take(shard: int, units: np.ndarray) -> Portion:
        spans = firsts[units], lasts[units]
        return portion(log, keys[units], spans, target, request.discount, deal, shard)

    tasks = [(shard, order[first:last]) for shard, (first, last) in enumerate(pairwise(edges))]
    kept, receipts = zip(*Pool().call(take, tasks), strict=True)
    return Portions(head_of(log), deal, list(kept), list(receipts))


def portion(
    log: Log,
    keys: np.ndarray,
    spans: tuple[np.ndarray, np.ndarray],
    target: np.ndarray | None,
    discount: float,
    deal: Deal,
    shard: int,
) -> Portion:
    """The units with these `keys`, each given by its first row in `log` and the row after it."""
    if not len(keys):
        return Portion()
    firsts, lasts = spans
    bounds = np.append(0, np.cumsum(lasts - firsts))
    rows = np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], lasts - firsts)
    part = replace(log, table=pl.DataFrame(height=len(log))).take(rows, bounds)
    steps = Steps.of(part, keys, discount, deal, shard)
    name = None if deal.batches else log.columns.roles.get("episode")
    ids = None if name is None else log.table[name].gather(firsts)
    kept = {
        "steps": steps,
        "states": part.states,
        "units": Units(keys, ids, bounds, deal.first_row(keys) if deal.batches else None),
        "propensities": part.propensities,
        "allowed": part.allowed,
        "target": None if target is None else target[rows].T.astype(np.float32, order="C"),
    }
    return Portion(kept, Receipt(Tally.of(steps, int(part.terminated.sum())), steps.survival()))


def head_of(log: Log) -> Log:
    return log.take(np.arange(0), np.zeros(1, int))

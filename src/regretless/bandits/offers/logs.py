"""Logs as batches for a bandit. This loads Polars, so it is imported only when a log comes."""

from dataclasses import replace

import numpy as np

from regretless.bandits.offers.arms import checked_names, names_by_hash
from regretless.bandits.offers.batches import Batch, coded
from regretless.bandits.offers.matrices import Table, checked_matrix
from regretless.core.errors import InputError
from regretless.features.hashing import hash_table
from regretless.logs import Log, LogFiles
from regretless.logs.bandit import BanditLog
from regretless.rows.hashing import WIDTH


def as_bandit_log(log: object, width: int = WIDTH) -> BanditLog:
    """A `BanditLog`, checked again as its arrays may have changed, or a `Log` turned into one.

    The context of a `Log` is `hash_table` of its states.
    """
    if isinstance(log, BanditLog):
        if log.amounts is not None or log.slots is not None:
            raise InputError(f"{log.source} holds amounts or lists, which cannot be replayed")
        return replace(log)
    log = log.load() if isinstance(log, LogFiles) else log
    if not isinstance(log, Log):
        raise InputError(f"the log is a {type(log).__name__}; use `read_bandit_log` or `read_log`")
    if log.actions is None:
        raise InputError(f"{log.source} has no action column; name it with action= (--action)")
    chosen, starts, offered = log.actions, None, None
    if log.allowed is not None:
        chosen = (log.allowed & (np.arange(len(log.action_labels)) < chosen[:, None])).sum(axis=1)
        starts, offered = np.append(0, np.cumsum(log.allowed.sum(axis=1))), log.allowed.nonzero()[1]
    return BanditLog(
        rewards=log.rewards,
        chosen=chosen,
        propensities=log.propensities,
        names=log.action_labels,
        contexts=hash_table(log.states, width=width) if log.states.width else None,
        starts=starts,
        offered=offered,
        source=log.source,
    )


def batch_of_log(log: BanditLog, features: Table, contexts: Table, named: bool) -> Batch:
    """With `named`, or where there are no features, the rounds name their arms.

    `features` and `contexts` are the log's, with their columns in the bandit's order.
    """
    features, contexts = (
        None if part is None else checked_matrix(part, f"{log.source}: {name}")
        for part, name in ((features, "features"), (contexts, "contexts"))
    )
    starts, items = log.starts, log.offered
    if starts is None:
        starts = np.arange(len(log) + 1) * log.items
        items = np.broadcast_to(np.arange(log.items), (len(log), log.items))
    batch = Batch(starts, features, contexts, None if features is None else items)
    if features is not None and not named:
        return batch
    codes, names = coded(names_by_hash(features) if log.names is None else checked_names(log.names))
    if log.starts is None:
        return replace(batch, arms=np.broadcast_to(codes, items.shape), names=names)
    return replace(batch, arms=codes if items is None else codes[items], names=names)

"""Logs as rounds for a bandit."""

from dataclasses import replace
from typing import Any

import numpy as np

from regretless.bandits.arms import Name, checked_names, names_of
from regretless.bandits.inputs import checked_matrix
from regretless.bandits.rounds import Rounds
from regretless.core.errors import InputError
from regretless.features.hashing import hash_table
from regretless.logs import Log, LogFiles
from regretless.logs.bandit import BanditLog
from regretless.rows.hashing import WIDTH


def as_bandit_log(log: Any, width: int = WIDTH) -> BanditLog:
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
    offers: dict[str, Any] = {"chosen": log.actions}
    if log.allowed is not None:
        before = np.arange(len(log.action_labels)) < log.actions[:, None]
        offers["chosen"] = (log.allowed & before).sum(axis=1)
        offers["starts"] = np.append(0, np.cumsum(log.allowed.sum(axis=1)))
        offers["offered"] = log.allowed.nonzero()[1]
    return BanditLog(
        **offers,
        rewards=log.rewards,
        propensities=log.propensities,
        names=log.action_labels,
        contexts=hash_table(log.states, width=width) if log.states.width else None,
        source=log.source,
    )


def rounds_of_log(log: BanditLog, named: bool) -> Rounds:
    """With `named`, or where there are no features, the rounds name their arms."""
    features, contexts = (
        None if part is None else checked_matrix(part, f"{log.source}: {name}")
        for part, name in ((log.features, "features"), (log.contexts, "contexts"))
    )
    starts, items = log.starts, log.offered
    if starts is None:
        starts = np.arange(len(log) + 1) * log.items
        items = np.broadcast_to(np.arange(log.items), (len(log), log.items))
    rounds = Rounds(starts, features, contexts, None if features is None else items)
    if features is not None and not named:
        return rounds
    known: dict[Name, int] = {}
    names = names_of(features) if log.names is None else checked_names(log.names)
    codes = np.array([known.setdefault(name, len(known)) for name in names], np.int64)
    if log.starts is None:
        return replace(rounds, arms=np.broadcast_to(codes, items.shape), names=list(known))
    return replace(rounds, arms=codes if items is None else codes[items], names=list(known))

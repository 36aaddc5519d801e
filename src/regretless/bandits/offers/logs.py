"""Logs as batches for a bandit. This loads Polars, so it is imported only when a log comes."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np
import polars as pl
from scipy import sparse

from regretless.bandits.offers.arms import Name, checked_names, names_by_hash
from regretless.bandits.offers.batches import RoundBatch, coded
from regretless.bandits.offers.matrices import Table, checked_matrix
from regretless.bandits.offers.provenance import hash_names, hash_rows, round_keys
from regretless.core.errors import InputError
from regretless.features.hashing import hash_table
from regretless.features.records import Record, is_records
from regretless.logs import Log, LogFiles, as_frame
from regretless.logs.bandit import BanditLog
from regretless.logs.bandit.log import RAREST, TableFields
from regretless.logs.choices import Amounts, Items
from regretless.logs.roles import read_clusters
from regretless.rows.hashing import WIDTH
from regretless.tables import table as tables
from regretless.tables.labels import find_labels, label_number, say_yes_or_no
from regretless.tables.spelling import FLAGS

_SAMPLED_ROWS = 10_000


def as_bandit_log(log: object, width: int = WIDTH) -> BanditLog:
    """A `BanditLog`, checked again as its arrays may have changed, or a `Log` turned into one.

    The context of a `Log` is `hash_table` of its states, and an item's features that of its row and
    id. Rows whose reward is unknown are left out, and rows that were decided together are gathered.
    """
    if isinstance(log, BanditLog):
        return replace(log)
    log = log.load() if isinstance(log, LogFiles) else log
    if not isinstance(log, Log):
        raise InputError(f"the log is a {type(log).__name__}; use `read_bandit_log` or `read_log`")
    if log.actions is None and log.choices is None:
        raise InputError(f"{log.source} has no action column; name it with action= (--action)")
    count, is_known = len(log), ~np.isnan(log.rewards)
    if not is_known.all():
        log = _rows_of(log, np.flatnonzero(is_known))
    requests = None
    if log.clusters is not None and _decided_together(log):
        _, firsts, groups = np.unique(_requests(log), return_index=True, return_inverse=True)
        order = np.argsort(firsts[groups], kind="stable")
        log, requests = _rows_of(log, order), firsts[groups][order]
    return BanditLog(
        rewards=log.utilities,
        propensities=log.propensities,
        contexts=hash_table(log.states, width=width) if log.states.width else None,
        weights=None if log.weights is None else log.weights.clip(RAREST, 1 / RAREST),
        requests=requests,
        clusters=log.clusters,
        minimize=bool(log.options.minimize),
        fields=_fields_of(log),
        source=log.source,
        unlabelled=count - len(log),
        **_actions_of(log, width),
    )


def _rows_of(log: Log, rows: np.ndarray) -> Log:
    return log.take(rows, np.arange(len(rows) + 1))


def _requests(log: Log) -> np.ndarray:
    """The clusters as they were read. In a store's log, a key's many lists were joined since."""
    assert log.clusters is not None
    roles = log.columns.roles
    if {"slot", "cluster"} <= roles.keys():
        return read_clusters(tables.Table(log.table), roles["cluster"])
    return log.clusters


def _decided_together(log: Log) -> bool:
    """Whether a cluster is a list, or tends to share its action.

    A bandit that had learned some of its rows would then know the luck of the others' action.
    """
    if isinstance(log.choices, Items) and log.choices.slot_labels:
        return True
    actions = log.choices.values if isinstance(log.choices, Amounts) else log.actions
    assert actions is not None and log.clusters is not None
    order = np.argsort(log.clusters, kind="stable")
    repeats = (np.diff(actions[order]) == 0)[np.diff(log.clusters[order]) == 0]
    by_chance = ((np.unique(actions, return_counts=True)[1] / max(len(actions), 1)) ** 2).sum()
    return bool(2 * repeats.sum() > (1 + by_chance) * len(repeats))


def _actions_of(log: Log, width: int) -> dict[str, Table]:
    """The fields of a `BanditLog` that say what was on offer, and what was chosen."""
    if isinstance(choices := log.choices, Amounts):
        return {"amounts": choices.values}
    parts: dict[str, Table] = {"names": log.action_labels, "chosen": log.actions}
    offers = None if log.allowed is None else sparse.csr_array(log.allowed)
    if isinstance(choices, Items):
        parts["slots"] = choices.slots if choices.slot_labels else None
        parts["features"] = item_features(log, width)
        offers = choices.offers and choices.offers.sets[choices.offers.codes]
    if offers is None:
        return parts
    starts = offers.indptr.astype(np.int64)
    taken = np.flatnonzero(offers.indices == np.repeat(parts["chosen"], np.diff(starts)))
    return parts | {"chosen": taken - starts[:-1], "starts": starts, "offered": offers.indices}


def item_features(log: Log, width: int) -> sparse.csr_array | None:
    """A hashed row for each of the log's actions, if they are items with features."""
    if not isinstance(log.choices, Items) or not log.choices.catalogue.features.width:
        return None
    table = log.choices.catalogue
    return hash_table(table.features.with_columns(id=table.ids.cast(pl.String)), width=width)


def _fields_of(log: Log) -> TableFields:
    columns, states, unsettled = log.columns, log.states, set(_unsettled(log))
    kinds = {name: "ignored" for name in log.table.columns if name not in unsettled}
    kinds |= dict.fromkeys(columns.numbers, "number") | dict.fromkeys(columns.labels, "label")
    whole = (name for name in columns.numbers if len(log) and not states[name].has_nulls())
    answers = {}
    for name in columns.labels:
        labels = states[name].head(_SAMPLED_ROWS).drop_nulls().unique().to_list()
        if len(labels) == 2 and say_yes_or_no(labels):
            no, yes = sorted(labels, key=lambda label: FLAGS[label.casefold()])
            answers[name] = no, yes
    return TableFields(
        kinds, {name: float(states[name].to_numpy().mean()) for name in whole}, answers
    )


def with_amounts(log: object) -> BanditLog:
    """As `as_bandit_log`, where the actions are numbers and the propensities densities."""
    log = as_bandit_log(log)
    if log.amounts is not None:
        return log
    numbers = [label_number(name) for name in log.names or [""]]
    if None in numbers:
        raise InputError(f"{log.source} has actions that are no numbers; give a log of amounts")
    no_offers = dict.fromkeys(("chosen", "names", "features", "starts", "offered", "slots"))
    return replace(log, amounts=np.array(numbers)[log.chosen_items], **no_offers)  # type: ignore[arg-type]


def table_records(
    table: object, known: Collection[str]
) -> tuple[int, Iterator[Record], Log | None]:
    """The number of rows of a table or log, their contexts, and the log if it is one.

    A column named for the decision or its result is no context, unless it is a `known` field.
    """
    if is_records(table):
        return len(table), iter(table), None
    log = table.load() if isinstance(table, LogFiles) else table
    if not isinstance(log, Log):
        frame, results = as_frame(table), {"action", "reward", "propensity"}.difference(known)
        return frame.height, _rows(frame.drop(results, strict=False)), None
    columns = [*log.states, *(log.table[name] for name in _unsettled(log))]
    return len(log), _rows(pl.DataFrame(columns)), log


def _rows(frame: pl.DataFrame) -> Iterator[Record]:
    return frame.iter_rows(named=True) if frame.width else repeat({})


def _unsettled(log: Log) -> list[str]:
    """The columns that are no state only because this log does not show them to vary."""
    reasons = ("constant", "empty", "holds lists")
    return [name for name, why in log.columns.left_out.items() if why.startswith(reasons)]


def open_actions(log: Log, actions: list[Name]) -> np.ndarray | None:
    """Rows × `actions`: whether the log had each on offer. None if it does not say."""
    if log.allowed is None:
        return None
    return _open_places(log.allowed, np.array(find_labels(actions, log.action_labels)), log.source)


def _open_places(allowed: np.ndarray, places: np.ndarray, source: str) -> np.ndarray:
    is_open = allowed[:, places] & (places >= 0)
    if not (has_any := is_open.any(axis=1)).all():
        raise InputError(
            f"{source}, row {has_any.argmin()}: it allows none of the bandit's actions; "
            "add its actions with `add_arms`"
        )
    return is_open


def batch_of_log(log: BanditLog, features: Table, contexts: Table, named: bool) -> RoundBatch:
    """With `named`, or where there are no features, the rounds name their arms.

    `features` and `contexts` are the log's, with their columns in the bandit's order.
    """
    if log.amounts is not None:
        raise InputError(f"{log.source} has amounts for actions; use a `ContextualContinuum`")
    features, contexts = (
        None if part is None else checked_matrix(part, f"{log.source}: {name}")
        for part, name in ((features, "features"), (contexts, "contexts"))
    )
    starts, items = log.starts, log.offered
    if starts is None:
        starts = np.arange(len(log) + 1) * log.items
        items = np.broadcast_to(np.arange(log.items), (len(log), log.items))
    batch = RoundBatch(starts, features, contexts, None if features is None else items)
    if features is not None and not named:
        return batch
    codes, names = coded(names_by_hash(features) if log.names is None else checked_names(log.names))
    if log.starts is None:
        return replace(batch, arms=np.broadcast_to(codes, items.shape), names=names)
    return replace(batch, arms=codes if items is None else codes[items], names=names)


def own_offers(
    log: BanditLog, batch: RoundBatch, arms: list[Name], only: bool
) -> tuple[RoundBatch, np.ndarray]:
    """A table's rounds in a bandit's own names for its arms, and the places that were chosen.

    With `only`, the bandit is offered its own arms and no others, as `evaluate` does. A logged
    action that it does not have is then at the place −1.
    """
    labels = batch.names or []
    if not only or log.slots is not None or log.features is not None:
        found = zip(labels, find_labels(labels, arms), strict=True)
        names = [label if place < 0 else arms[place] for label, place in found]
        return replace(batch, names=names), log.chosen
    places, is_open = np.array(find_labels(arms, labels)), np.ones((len(log), len(arms)), np.bool_)
    if log.offered is not None:
        allowed = np.zeros((len(log), len(labels)), np.bool_)
        allowed[np.repeat(np.arange(len(log)), log.sizes), log.offered] = True
        is_open = _open_places(allowed, places, log.source)
    is_taken = is_open & (places == log.chosen_items[:, None])
    chosen = (is_open.cumsum(axis=1) * is_taken).max(axis=1) - 1
    starts = np.append(0, is_open.sum(axis=1).cumsum())
    return replace(batch, starts=starts, arms=is_open.nonzero()[1], names=list(arms)), chosen


def keys_of(log: BanditLog, rows: Table) -> np.ndarray:
    """The key by which a bandit knows each round again, given the contexts in its own order."""
    contexts = np.zeros(len(log), np.uint64) if rows is None else hash_rows(rows)
    if log.names is not None:
        return round_keys(contexts, hash_names(log.names)[log.chosen_items])
    features = log.features.tocsr() if sparse.issparse(log.features) else log.features
    return round_keys(contexts, hash_rows(features[log.chosen_items]))

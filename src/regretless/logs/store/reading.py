"""Read a store, or its exports, as a log."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.building import build_log
from regretless.logs.log import Log
from regretless.logs.options import LogOptions
from regretless.logs.roles import read_clusters
from regretless.logs.store import layout
from regretless.logs.store.database import Database
from regretless.logs.store.layout import Branch, Experiment, StoredDecision, StoreState
from regretless.logs.store.sources import is_database, is_export
from regretless.tables.files.contents import naming_damage
from regretless.tables.files.folders import data_files
from regretless.tables.forks import check_polars
from regretless.tables.frames import as_frame, from_rows
from regretless.tables.joining import sources_name, stacked
from regretless.tables.limits import MOST_COLUMNS
from regretless.tables.names import name_key
from regretless.tables.table import Table

# An export has a row for each slot of a list. Its columns are the same whatever the contexts hold.
EXPORT_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "version": pl.Int64(),
        "control": pl.Boolean(),
        "key": pl.String(),
        "slot": pl.Int32(),
        "action": pl.String(),
        "propensity": pl.Float64(),
        "is_density": pl.Boolean(),
        "reward": pl.Float64(),
        "action_json": pl.String(),
        "context_json": pl.String(),
        "offer_json": pl.String(),
    }
)

_RECORDS = ("id", "time", "version", "control", "key")  # shown in a log's table, but never state

notes = logging.getLogger("regretless")


def read_store(source: Any, keywords: dict[str, Any]) -> Log:
    """`read_log` for a source that `is_store`. The store says which column plays each role."""
    check_polars()
    names: list[str] = []
    frames: list[pl.DataFrame] = []
    for given in source if isinstance(source, list | tuple) else [source]:
        if is_database(given):
            with layout.viewing(given) as database:
                names.append(database.name)
                frames += _settled_frames(database)
        else:
            for path in data_files([given]):
                names.append(str(path))
                frames.append(_read_export(path))
    name, rows = sources_name(names[0], len(names)), pl.concat([empty_export(), *frames])
    if len(names) > 1:  # an export that was not pruned overlaps its store
        rows = rows.unique(["id", "slot"], keep="first", maintain_order=True)
    if continuous := rows.height > 0 and rows["is_density"][-1]:
        rows = rows.filter(~pl.col("control"))  # a fixed amount has no density
    rows = rows.filter(pl.col("is_density") == continuous)
    if not rows.height:
        raise InputError(
            f"{name} has no settled decision yet; send rewards, or read it once `wait` has passed"
        )
    contexts, own = _contexts(rows["context_json"], name), _own_columns(rows)
    taken = set(map(name_key, contexts.columns))
    spelt = {column: _unused(column, taken) for column in own.columns}
    options: dict[str, Any] = {
        role: spelt.get(role) for role in ("reward", "action", "propensity", "allowed", "slot")
    }
    options["cluster"] = spelt["id"] if "slot" in spelt else spelt.get("key")
    if not continuous and keywords.get("items") is None:
        options["items"] = _described_items(rows, spelt["action"])
    options["continuous"] = continuous or None
    options = {option: value for option, value in options.items() if value is not None}
    given = _StoreOptions(**options | {k: v for k, v in keywords.items() if v is not None})
    used = (*given.roles.values(), *(given.state or ()))
    records = [spelt[c] for c in _RECORDS if c in spelt and spelt[c] not in used]
    records += [c.name for c in contexts if c.name not in used and _is_key(c, rows["key"])]
    table = Table(own.rename(spelt).hstack(contexts.get_columns()), name)
    log = build_log(table, replace(given, exclude=(*(given.exclude or ()), *records)))
    if {"slot", "key"} <= spelt.keys() and keywords.get("cluster") is None:
        # Each list was read as a cluster of its own, but all the lists of a key share their luck.
        return replace(log, clusters=read_clusters(Table(log.table), spelt["key"]))
    return log


@dataclass(frozen=True, kw_only=True)
class _StoreOptions(LogOptions):
    """No field of a context takes a role by its name, as a column called "step" would."""

    @property
    def roles(self) -> dict[str, str | None]:
        return {role: name for role, name in super().roles.items() if name is not None}


def empty_export() -> pl.DataFrame:
    return pl.DataFrame(schema=EXPORT_SCHEMA)


def export_frame(
    decisions: Iterable[StoredDecision], experiments: dict[int, Experiment]
) -> pl.DataFrame:
    """These settled decisions as the rows of an export."""
    rows = []
    for decision in decisions:
        experiment, is_control = experiments[decision.experiment], decision.branch == Branch.CONTROL
        head = decision.id, int(decision.made * 1e6), experiment.version, is_control, decision.key
        actions, chances = orjson.loads(decision.action), orjson.loads(decision.propensity)
        slots = enumerate(zip(actions, chances, strict=True)) if decision.slots else ()
        for (slot, (action, chance)), reward in zip(
            slots or [(None, (actions, chances))], decision.rewards, strict=True
        ):
            exact = decision.action if slot is None else orjson.dumps(action).decode()
            outcome = slot, str(action), chance, bool(experiment.continuous), reward
            rows.append((*head, *outcome, exact, decision.context, decision.offer))
    columns = zip(*rows, strict=True) if rows else ()
    return pl.DataFrame(dict(zip(EXPORT_SCHEMA, columns, strict=False)), schema=EXPORT_SCHEMA)


def _settled_frames(database: Database) -> Iterator[pl.DataFrame]:
    """Where silence is a reward, as with clicks, the first rewards to come are the best ones.

    So once any decision has settled by default, the log ends before the first awaited one.
    """
    now, state = time.time(), StoreState.read(database)
    overdue, last = layout.count_overdue(database, now), state.decisions
    if state.defaulted or overdue:
        last = layout.last_before_awaited(database, state, now)
    elif awaited := state.decisions - state.settled:
        notes.warning(
            "%s decisions still await a reward, and are left out. If only good outcomes send one, "
            "read the store again once `wait` has passed.",
            f"{awaited:,}",
        )
    experiments = layout.experiments(database)
    for block in layout.decision_blocks(database, state.pruned, last):
        yield export_frame((d for d in block if d.settled or d.deadline < now), experiments)


def _read_export(path: Path) -> pl.DataFrame:
    if not is_export(path):
        raise InputError(f"{path} is no export of a store; read it apart from those that are")
    with naming_damage(path), path.open("rb") as file:
        rows = pl.read_parquet(file, columns=EXPORT_SCHEMA.names()).cast(EXPORT_SCHEMA)
    for column in ("id", "control", "is_density", "action_json", "context_json"):
        Table(rows, str(path)).refuse(column, rows[column].is_null(), "it is empty; export again")
    return rows


def _parsed(texts: Iterable[str], kind: type | None, source: str = "the export") -> list[Any]:
    try:
        values = list(map(orjson.loads, texts))
    except orjson.JSONDecodeError:
        values = None
    if values is None or (kind and any(type(value) is not kind for value in values)):
        raise InputError(f"{source} has a damaged column of JSON; export it again")
    return values


def _contexts(texts: pl.Series, source: str) -> pl.DataFrame:
    """A column for each field. A nested one is named like `user.age`."""
    blocks, names = [], set()
    for first in range(0, len(texts), layout.BLOCK_ROWS):
        contexts = _parsed(texts.slice(first, layout.BLOCK_ROWS), dict, source)
        names |= set().union(*contexts)
        if len(names) > MOST_COLUMNS:
            raise InputError(
                f"{source}: its contexts have over {MOST_COLUMNS:,} different fields, which is too "
                "many for a table; give words and tags as a list under one name"
            )
        frame = from_rows(contexts, nested=True)
        # A block of empty contexts still needs a column, to keep its height.
        frame = frame.with_columns(pl.Series("\0", range(len(contexts))))
        blocks.append(Table(frame, source, omits_empty=True))
    return stacked(blocks).frame.drop("\0")


def _own_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """The columns that are not the context's. Those that no decision used are left out."""
    distinct = rows["action_json"].unique()
    labels = as_frame({"action": _parsed(distinct, None)})["action"]
    actions = rows["action_json"].replace_strict(distinct, labels).alias("action")
    own = rows.select("id", "time", "version", "control", actions, "propensity", "reward")
    if rows["key"].count():
        own = own.with_columns(rows["key"].fill_null(rows["id"]))
    if rows["slot"].count():
        own = own.with_columns(rows["slot"].fill_null(0))
    if rows["offer_json"].count():
        every, ids = labels.cast(pl.String).to_list(), lru_cache(1_024)(_offered_ids)
        offers = [every if text is None else ids(text) for text in rows["offer_json"]]
        own = own.with_columns(pl.Series("allowed", offers, pl.List(pl.String)))
    return own


def _described_items(rows: pl.DataFrame, id_column: str) -> pl.DataFrame | None:
    """The catalogue, if offers gave items with features.

    An item has those of its first offer. Later ones, such as a count of clicks, would tell the
    earlier decisions their future.
    """
    items: dict[str, dict[str, Any]] = {}
    offers = rows["offer_json"].drop_nulls().unique(maintain_order=True)
    for offer in offers.filter(offers.str.contains("{", literal=True)):
        for item in _parsed([offer], list)[0]:
            if type(item) is dict and (id := str(item.pop("id", None))) not in items:
                items[id] = item
    if not any(items.values()):
        return None
    for id in chain(rows["action"].unique().sort(), chain.from_iterable(map(_offered_ids, offers))):
        items.setdefault(id, {})
    return from_rows([features | {id_column: id} for id, features in items.items()], nested=True)


def _is_key(field: pl.Series, keys: pl.Series) -> bool:
    """Whether the keys were taken from this field."""
    if not keys.count() or not (field.dtype.is_integer() or field.dtype == pl.String):
        return False
    return bool((field.cast(pl.String).eq_missing(keys) | keys.is_null()).all())


def _offered_ids(offer: str) -> list[str]:
    (items,) = _parsed([offer], list)
    return [str(item.get("id") if type(item) is dict else item) for item in items]


def _unused(name: str, taken: set[str]) -> str:
    """The context keeps its names, by which a learned policy will look for its fields."""
    while name_key(name) in taken:
        name = f"decision_{name}"
    return name

"""Decide which column plays each role, and read the action, reward and propensity."""

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.episodes import ENDINGS
from regretless.logs.keys import column_keys
from regretless.logs.options import LogOptions
from regretless.tables.labels import (
    Label,
    label_number,
    label_text,
    losslessly_typed,
    near_spellings,
    read_labels,
)
from regretless.tables.limits import LARGEST_REWARD, MOST_ACTIONS
from regretless.tables.names import matching, name_key, nearest
from regretless.tables.numbers import holds_flags, read_numbers
from regretless.tables.table import Table
from regretless.tables.wording import option, shown

_NOT_MISSPELLINGS = ("auction", "stop", "steps", "steep")
# A purchase may be both the reward and the end, and a week both the step and the cluster.
_MAY_SHARE = (*ENDINGS, "cluster")


def find_roles(table: Table, options: LogOptions) -> dict[str, str]:
    """Map each role that the table has to its column. The first role of `options` is required."""
    given = options.roles
    state = [*named_columns(table, options, "state"), *named_columns(table, options, "categorical")]
    barred = [*named_columns(table, options, "exclude"), *named_columns(table, options, "outcomes")]
    roles = {
        role: table.find(str(name), f"It was given as {option(role)}")
        for role, name in given.items()
        if name is not None
    }
    owners: dict[str, str] = {}
    for role, name in roles.items():
        if role not in _MAY_SHARE and owners.setdefault(name, role) != role:
            raise InputError(
                f"column {name!r} is given as both {owners[name]} and {role}; "
                "give each its own column"
            )
    for role in given:
        found = [] if role in roles else matching(role, table.frame.columns)
        if not found or (role not in ENDINGS and found[0] in owners):
            continue
        name = table.find(role)
        if name in barred and role != next(iter(given)):
            continue
        if role in ("propensity", "allowed") and name in state:
            continue
        if role != "allowed" or ("action" in roles and not holds_flags(table.frame[name])):
            roles[role] = name
    if (needed := next(iter(given))) not in roles:
        remedy = f"the column of {needed}s with {option(needed)}"
        name = table.find(needed, f"Name {remedy}")
        raise InputError(f"column {name!r} is given as {owners[name]}; name {remedy}")
    if "allowed" in roles and "action" not in roles:
        table.find("action", f"Allowed actions need the one taken: name it with {option('action')}")
    if options.state is None:
        known = (*roles.values(), *state, *barred)
        others = [name for name in table.frame.columns if name not in known]
        _refuse_misspelt_roles(table, [role for role in given if role not in roles], others)
    return {role: roles[role] for role in given if role in roles}


def named_columns(table: Table, options: LogOptions, keyword: str) -> list[str]:
    """Return the columns that an option such as `state` lists, as the table spells them."""
    names, remedy = getattr(options, keyword) or (), f"It was given in {option(keyword)}"
    return [*dict.fromkeys(table.find(name, remedy) for name in names)]


def _refuse_misspelt_roles(table: Table, vacant: list[str], columns: list[str]) -> None:
    """A column such as `epsiode` would be taken for state, and change the answer unseen."""
    for role in vacant:
        alike = [
            name
            for name in columns
            if (key := name_key(name))[:1] == role[0]
            and abs(len(key) - len(role)) <= 1
            and key not in (role, *_NOT_MISSPELLINGS)
        ]
        shuffled = [name for name in alike if sorted(name_key(name)) == sorted(role)]
        if near := nearest(role, alike, cutoff=0.85) or nearest(role, shuffled):
            raise InputError(
                f"{table.source} has no column {role!r}; did you mean {near!r}? Say so with "
                f"{option(role, near)}, or list the state's columns with {option('state')}"
            )


def read_rewards(table: Table, name: str, decimal: str | None) -> np.ndarray:
    """Return a column that has a finite number in every row."""
    rewards = read_numbers(table, name, decimal, "give each row's reward as a number")
    table.refuse(name, rewards.is_null(), "the reward is missing; write 0 where there was none")
    return _bounded(table, name, rewards.to_numpy())


def read_results(table: Table, name: str, options: LogOptions, noun: str) -> np.ndarray:
    """Return a log's rewards or other outcomes, with NaN for those that are said to be unknown."""
    results = read_numbers(table, name, options.decimal, f"give each row's {noun} as a number")
    if options.missing is None:
        table.refuse(
            name,
            results.is_null(),
            f"the {noun} is missing. If an empty cell means that there was none, give "
            f"{option('missing', 'zero')}. If it was not observed, as for a patient who dropped "
            f"out, give {option('missing', 'unknown')}, which weights for who was observed",
        )
    filled = results.fill_null(0.0 if options.missing == "zero" else np.nan)
    return _bounded(table, name, filled.to_numpy())


def _bounded(table: Table, name: str, values: np.ndarray) -> np.ndarray:
    table.refuse(
        name, np.abs(values) > LARGEST_REWARD, f"{{}} is beyond ±{LARGEST_REWARD:g}; rescale it"
    )
    return values


def read_weights(table: Table, name: str, decimal: str | None) -> np.ndarray:
    """Return a column that has a number of 0 or more in every row."""
    remedy = "give the number of people or cases that the row stands for"
    weights = read_numbers(table, name, decimal, remedy)
    table.refuse(name, weights.is_null(), f"the weight is missing; {remedy}")
    table.refuse(name, weights < 0, f"{{}} is negative; {remedy}")
    return _bounded(table, name, weights.to_numpy())


def read_clusters(table: Table, name: str) -> np.ndarray:
    """Return a whole number for each row, which is the same for the rows of one cluster."""
    ids = table.frame[name]
    if not (ids.dtype.is_integer() or ids.dtype.is_temporal()):
        ids = read_labels(table, name)
    table.refuse(name, ids.is_null(), "the cluster is missing; give every row its cluster's id")
    return column_keys(ids)


def read_propensities(table: Table, name: str, decimal: str | None) -> np.ndarray:
    """Return a column that has a probability above 0 in every row."""
    remedy = "log the chosen action's probability"
    propensities = read_numbers(table, name, decimal, remedy)
    table.refuse(name, propensities.is_null(), f"the propensity is missing; {remedy}")
    values = propensities.to_numpy()
    rounding = 1e-12  # a sum of probabilities may come out a hair above 1
    table.refuse(name, (values <= 0) | (values > 1 + rounding), f"{{}} is outside (0, 1]; {remedy}")
    return np.minimum(values, 1.0)


def read_actions(table: Table, name: str) -> tuple[tuple[Label, ...], np.ndarray]:
    """Return the sorted labels, in the column's own type, and each row's place among them."""
    column = table.frame[name]
    if column.dtype == pl.Categorical:
        column = losslessly_typed(column.cast(pl.String))
    texts = column if column.dtype.is_integer() else read_labels(table, name)
    table.refuse(name, texts.is_null(), "the action is missing; give doing nothing a name too")
    firsts = texts.arg_unique()
    if len(firsts) > MOST_ACTIONS:
        raise InputError(
            f"{table.source}, column {name!r} has {len(firsts):,} different actions, and the "
            f"limit is {MOST_ACTIONS:,}; group them into a few choices"
        )
    if column.dtype.is_float() or column.dtype.is_decimal():
        table.refuse(name, column.cast(pl.Float64).is_infinite(), "{} is not finite; correct it")
    keys = texts.gather(firsts).to_list()
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        # Going through the text keeps a float32's 0.1 from becoming 0.10000000149.
        is_whole = column.dtype.is_integer() or column.dtype == pl.Boolean
        labels = column.gather(firsts).to_list() if is_whole else list(map(float, keys))
    elif column.dtype.is_temporal():
        labels = keys
    else:
        refuse_near_spellings(table, name, texts)
        labels = _usual_spellings(column.cast(pl.String), keys)
    ranked = sorted(zip(labels, keys, strict=True))
    if not all(str(key).isdigit() for key in keys) and None not in map(label_number, keys):
        ranked.sort(key=lambda pair: float(pair[1]))  # "9.90" comes before "10.50"
    places = {key: place for place, (_, key) in enumerate(ranked)}
    actions = texts.replace_strict(places, return_dtype=pl.Int32).to_numpy()
    return tuple(label for label, _ in ranked), actions


def _usual_spellings(column: pl.Series, keys: list[str]) -> list[str]:
    """The log's own commonest spelling of each label."""
    counts = column.alias("text").value_counts().rows()
    usual = {label_text(text): text for text, _ in sorted(counts, key=lambda pair: pair[::-1])}
    return [usual[key].strip() for key in keys]


def refuse_near_spellings(table: Table, name: str, actions: pl.Series) -> None:
    """Refuse `Service` beside `service.`, which would each get part of one action's evidence."""
    rows = actions.arg_unique().to_list()
    keys = actions[rows].to_list()
    if pair := near_spellings(keys):
        (other, other_row), (key, row) = ((keys[place], rows[place]) for place in pair)
        raise table.error(
            name,
            row,
            f"{shown(key)} is nearly {shown(other)} at {table.place_beside(row, other_row)}; "
            "spell them alike, or give different actions clearly different names",
        )

"""Reward features from terms such as `mileage*action=keep`."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.inverse.choices import Choices
from regretless.inverse.data.features import check_size
from regretless.inverse.data.state_space import StateSpace
from regretless.logs.state_columns import read_state_column
from regretless.tables.labels import as_labels, label_text
from regretless.tables.names import is_unnamed, matching
from regretless.tables.sources import load
from regretless.tables.table import Table
from regretless.tables.wording import listed, option

Part = tuple[str, Callable[[], np.ndarray]]  # a name, and values that broadcast to S × A
Column = tuple[pl.Series, tuple[int, int]]  # values, and their shape: S or 1, by A or 1

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


@dataclass
class RewardTerms:
    """A term is factors joined by `*`. A factor is a number, `column`, `column^2` or
    `column=value`. A column of labels, the action among them, gives a feature for each label but
    the first. Columns are those of the state, of a feature table, or of the log.
    """

    choices: Choices
    space: StateSpace
    states: np.ndarray  # of each row
    actions: Sequence[Hashable]
    columns: dict[str, Column] = field(default_factory=dict)
    averaged: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        action = self.choices.roles["action"]
        texts = pl.Series(action, map(label_text, self.actions), pl.String)
        self.columns = {c.name: (c, (len(c), 1)) for c in self.space.frame()}
        self.columns[action] = texts, (1, len(texts))

    def usual(self) -> list[str]:
        """Each action has a reward of its own, which is linear in each state column."""
        action, state = self.choices.roles["action"], [axis.name for axis in self.space.axes]
        return [action, *state, *(f"{name}*{action}" for name in state)]

    def add_table(self, source: object, allowed: np.ndarray) -> list[str]:
        """Take in a table with a row for each state, or state and action; list its features."""
        notation, action = self.choices.notation, self.choices.roles["action"]
        keys = [axis.name for axis in self.space.axes]
        table = load(source, notation, wanted=keys, labels=[*self.space.labels, action])
        slots, needed = self.space.places(table, notation.decimal, strict=False), self.space.shown
        shape = len(needed), 1
        if matching(action, table.frame.columns):
            keys, shape, needed = [*keys, action], allowed.shape, allowed & needed[:, None]
            known = {text: place for place, text in enumerate(self.columns[action][0])}
            texts = as_labels(table.frame[table.find(action)])
            places = texts.replace_strict(known, default=-1, return_dtype=pl.Int64).to_numpy()
            table.refuse(table.find(action), places < 0, "{} is an unknown action; correct it")
            slots = np.where(slots < 0, -1, slots * shape[1] + places)
        keys, rows = [table.find(key) for key in keys], np.full(prod(shape), len(slots))
        rows[slots[slots >= 0]] = np.flatnonzero(slots >= 0)
        if keys:
            again = (slots >= 0) & (rows[slots] != np.arange(len(slots)))
            table.refuse(keys[0], again, "a later row is for the same state; keep one of them")
        if (missing := needed.reshape(-1) & (rows == len(slots))).any():
            state, choice = divmod(int(missing.argmax()), shape[1])
            cells = ", ".join(str(label_text(cell)) for cell in self.space.frame().row(state))
            cells += f" and action {self.actions[choice]!r}" * (shape[1] > 1)
            raise InputError(f"{table.source} has no row for state {cells}; add one")
        names = [name for name in table.frame.columns if name not in keys and not is_unnamed(name)]
        for name in names:
            column = read_state_column(table, name, name in self.choices.labels, notation.decimal)
            table.refuse(name, column.is_null(), "the feature is missing; fill it in")
            self.columns[name] = column.clone().append(pl.Series([None])).gather(rows), shape
        return names

    def build(self, terms: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """The names, and S × A × k features. They are 0 once an episode is over."""
        expanded = [
            [self._factor(text.strip(), term) for text in self._split(term)] for term in terms
        ]
        shape = len(self.space.codes), len(self.actions)
        check_size(prod(shape), sum(prod(map(len, factors)) for factors in expanded))
        products = {
            "*".join(name for name, _ in parts): parts
            for factors in expanded
            for parts in product(*factors)
        }
        if not products:
            raise InputError(f"there is nothing to weigh; give terms with {option('features')}")
        features = np.ones((*shape, len(products)))
        with np.errstate(all="ignore"):  # what is not finite is refused below
            for place, parts in enumerate(products.values()):
                for _, values in parts:
                    features[..., place] *= values()
        features[~self.space.shown] = 0.0
        if not (finite := np.isfinite(features).all(axis=(0, 1))).all():
            raise InputError(f"the feature {list(products)[finite.argmin()]!r} overflows; fix it")
        return list(products), features

    def _split(self, term: str) -> list[str]:
        return [term] if term in self.columns else term.split("*")

    def _factor(self, text: str, term: str) -> list[Part]:
        known = text in self.columns or text in self.choices.table.frame.columns
        if _NUMBER.fullmatch(text) and not known:
            return [(text, lambda: np.array(float(text)))]
        name, sign, rest = (
            (text, "", "") if known else [*re.split("([=^])", text, maxsplit=1), "", ""][:3]
        )
        column, shape = self._column(name.strip(), term)

        def indicator(level: str | None) -> Part:
            same = as_labels(column).eq_missing(level)
            return f"{column.name}={level}", lambda: same.to_numpy().reshape(shape)

        if sign == "=":
            levels = as_labels(column).drop_nulls().unique(maintain_order=True).to_list()
            if label_text(rest) not in levels:
                raise InputError(
                    f"in the term {term!r}, {column.name} is never {rest.strip()!r}; "
                    f"give one of {listed(levels)}"
                )
            return [indicator(label_text(rest))]
        if column.dtype == pl.String and not sign:
            levels = column.drop_nulls().unique(maintain_order=True).to_list()
            check_size(prod(shape), len(levels) - 1)
            return [indicator(level) for level in levels[1:]]
        if sign and (column.dtype == pl.String or not re.fullmatch(r"\d{1,2}", rest.strip())):
            raise InputError(f"in the term {term!r}, ^ needs a column of numbers and a whole power")
        values = column.fill_null(0.0).to_numpy().reshape(shape)
        return [(column.name + sign + rest.strip(), lambda: values ** int(rest or 1))]

    def _column(self, name: str, term: str) -> Column:
        if found := matching(name, list(self.columns)):
            return self.columns[found[0]]
        log = self.choices.table
        if matching(name, ["action"]) and not matching(name, log.frame.columns):
            return self.columns[self.choices.roles["action"]]
        names = dict.fromkeys([*self.columns, *log.frame.columns], ())
        name = Table(pl.DataFrame(names), log.source).find(name, f"It is in the term {term!r}")
        self.columns[name] = self._by_state(name), (len(self.space.codes), 1)
        return self.columns[name]

    def _by_state(self, name: str) -> pl.Series:
        """A column of the log, as each state's mean or label."""
        column, count = self.choices.column(name), len(self.space.codes)
        self.choices.table.refuse(name, column.is_null(), "the feature is missing; fill it in")
        visits, rows = np.bincount(self.states, minlength=count), np.zeros(count, np.int64)
        if (self.space.shown & (visits == 0)).any():
            raise InputError(
                f"the log gives {name!r} only for the states that it visits; give it for all of "
                f"the model's in a {option('feature_table')}"
            )
        rows[self.states] = np.arange(len(self.states))
        own = column.gather(rows)
        if not (varies := own.gather(self.states) != column).any():
            return own
        if column.dtype == pl.String:
            problem = (
                f"{{}} is not the only label in its state; add the column to {option('state')}"
            )
            self.choices.table.refuse(name, varies, problem)
        self.averaged.append(name)
        return pl.Series(name, np.bincount(self.states, column.to_numpy(), count) / visits.clip(1))

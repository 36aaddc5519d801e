"""Read a column of amounts, such as prices or doses, and their densities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.options import LogOptions
from regretless.tables.labels import Label, holds_single_values
from regretless.tables.limits import LARGEST_REWARD
from regretless.tables.numbers import read_numbers
from regretless.tables.table import Table
from regretless.tables.wording import option

MOST_STEPS = 200

_MANY = 50  # distinct fractions, from which a column is taken for amounts unasked
_GLANCE = 10_000  # rows
_DIGITS = 4  # by which an amount is known again


@dataclass(frozen=True, eq=False)
class Amounts:
    """Each row's amount."""

    values: np.ndarray  # float64
    steps: np.ndarray  # sorted; the only amounts that a new policy may take, or empty for any

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def labelled(self) -> tuple[list[Label], np.ndarray]:
        """The distinct amounts, rounded, and each row's place among them."""
        rounded = pl.Series(self.values).round_sig_figs(_DIGITS).to_numpy()
        labels, places = np.unique(rounded, return_inverse=True)
        return labels.tolist(), places


def holds_amounts(table: Table, roles: dict[str, str], options: LogOptions) -> bool:
    """Whether the actions are said to be amounts, or else are many distinct fractions."""
    if options.continuous is not None or options.amounts is not None:
        return options.continuous is not False
    if "action" not in roles or options.items is not None or {"allowed", "slot"} & set(roles):
        return False
    name = roles["action"]
    column = table.frame[name].gather_every(table.frame.height // _GLANCE + 1)
    if column.dtype.is_integer() or not holds_single_values(column) or column.n_unique() <= _MANY:
        return False
    try:
        numbers = read_numbers(Table(column.unique().to_frame()), name, options.decimal)
    except InputError:
        return False
    return (numbers != numbers.round()).sum() > _MANY


def read_amounts(table: Table, roles: dict[str, str], options: LogOptions) -> Amounts:
    """Return the action column, which must have a finite number in every row."""
    if options.items is not None or "slot" in roles:
        raise InputError(
            f"an action is either an amount or an item; give {option('continuous')} without "
            f"{option('items')} and {option('slot')}"
        )
    if "allowed" in roles:
        raise InputError(
            f"{table.source}, column {roles['allowed']!r}: amounts take no offer for each row. "
            f"Leave the column out with {option('exclude')}, and list a policy's steps in "
            f"{option('amounts')}"
        )
    if "action" not in roles:
        refuse_vectors(table.frame, table.source)
        table.find("action", f"Name the column of amounts with {option('action')}")
    name = roles["action"]
    refuse_vectors(table.frame, table.source, name)
    remedy = f"give each row's amount as a number, or leave out {option('continuous')}"
    amounts = read_numbers(table, name, options.decimal, remedy)
    table.refuse(name, amounts.is_null(), "the amount is missing; write 0 where none was given")
    values = amounts.to_numpy()
    table.refuse(name, abs(values) > LARGEST_REWARD, "{} is too large; rescale it")
    return Amounts(values, _steps(options))


def refuse_vectors(frame: pl.DataFrame, source: str, name: str = "continuous_action") -> None:
    """Refuse an action of several numbers, which is how a `Box` of several dimensions is read."""
    if name in frame.columns and isinstance(frame[name].dtype, pl.List | pl.Array):
        raise InputError(
            f"{source}, column {name!r}: each action is several numbers, and a policy can set only "
            "one amount. Put one of them in a column of its own and name it with "
            f"{option('action')}, or group them into a few choices"
        )


def read_densities(table: Table, name: str, decimal: str | None) -> np.ndarray:
    """Return a column that has a number above 0 in every row. A density may exceed 1."""
    remedy = "log the density with which the amount was drawn, or leave the column out"
    densities = read_numbers(table, name, decimal, remedy)
    table.refuse(name, densities.is_null(), f"the density is missing; {remedy}")
    problem = f"the density is {{}}, which an amount that was taken cannot have; {remedy}"
    table.refuse(name, densities <= 0, problem)
    return densities.to_numpy()


def _steps(options: LogOptions) -> np.ndarray:
    if options.amounts is None:
        return np.zeros(0)
    try:
        steps = np.unique([float(step) for step in options.amounts])
    except ValueError:
        steps = np.zeros(0)
    if not (0 < len(steps) <= MOST_STEPS and np.isfinite(steps).all()):
        raise InputError(
            f"amounts is {options.amounts!r:.80}; give from 1 to {MOST_STEPS} finite numbers"
        )
    return steps

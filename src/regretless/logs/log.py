"""A validated log of decisions."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from regretless.logs.choices import Amounts, Choices
from regretless.logs.options import LogOptions
from regretless.tables.labels import Label

_ROW_ARRAYS = (
    "rewards",
    "actions",
    "propensities",
    "allowed",
    "terminated",
    "clusters",
    "weights",
    "periods",
)


@dataclass(frozen=True)
class Columns:
    """What became of each of the table's columns."""

    roles: dict[str, str]  # "reward", "action", ... -> the column that plays it
    numbers: tuple[str, ...]  # state columns read as numbers
    labels: tuple[str, ...]  # state columns read as labels
    left_out: dict[str, str]  # column -> why, as a short phrase

    @property
    def state(self) -> tuple[str, ...]:
        return self.numbers + self.labels


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """One row per decision, sorted by episode and then by step. Made by `read_log`."""

    source: str  # the file's name, or "the table"
    kind: Literal["episodes", "run", "one-step"]
    columns: Columns
    table: pl.DataFrame  # every column as it was read, in this log's row order
    states: pl.DataFrame  # numbers as Float64, labels as String; null where missing
    rewards: np.ndarray  # float64, in the table's own units; NaN where unknown
    action_labels: tuple[Label, ...]  # sorted; empty without an action column
    actions: np.ndarray | None  # int32 places in `action_labels`
    propensities: np.ndarray | None  # float64, in (0, 1]; for amounts, densities
    allowed: np.ndarray | None  # bool, rows × actions
    terminated: np.ndarray  # bool; true only on an episode's last row
    bounds: np.ndarray  # int64; episode e is rows bounds[e]:bounds[e + 1]
    options: LogOptions = field(default_factory=LogOptions)  # what the user said of it
    clusters: np.ndarray | None = None  # int64; equal in the rows of one cluster
    weights: np.ndarray | None = None  # float64; equal in the rows of one episode
    outcomes: dict[str, np.ndarray] = field(default_factory=dict)  # each like `rewards`
    choices: Choices | None = None  # each row's amount or item, if the actions are such
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # what a job adds to each row
    periods: np.ndarray | None = None  # int8, from the audit: 0 for early rows, 1, and 2 for late
    audit: tuple[str, ...] = ()  # what a job's audit did to it, a sentence for each thing

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def episodes(self) -> int:
        return len(self.bounds) - 1

    @property
    def utilities(self) -> np.ndarray:
        """The rewards, with the sign that makes more of them better."""
        return 0.0 - self.rewards if self.options.minimize else self.rewards

    def take(self, rows: np.ndarray, bounds: np.ndarray) -> Self:
        """These rows, as the episodes that `bounds` marks among them."""
        taken = {name: a[rows] for name in _ROW_ARRAYS if (a := getattr(self, name)) is not None}
        taken["outcomes"] = {name: values[rows] for name, values in self.outcomes.items()}
        taken["extras"] = {name: values[rows] for name, values in self.extras.items()}
        taken["choices"] = self.choices and self.choices.take(rows)
        states = self.states[rows] if self.states.width else pl.DataFrame(height=len(rows))
        return replace(self, table=self.table[rows], states=states, bounds=bounds, **taken)

    def __repr__(self) -> str:
        shape = {"run": "in one run", "one-step": "of one step each"}.get(
            self.kind, f"in {_counted(self.episodes, 'episode')}"
        )
        actions = _counted(len(self.action_labels), "action")
        return (
            f"Log({self.source}: {_counted(len(self), 'decision')} {shape}, "
            f"{'amounts' if isinstance(self.choices, Amounts) else actions}, "
            f"{_counted(len(self.columns.state), 'state column')})"
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

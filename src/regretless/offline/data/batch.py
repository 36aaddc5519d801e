"""The rows of one shard, and the arrays that are worked out from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from regretless.logs import Label
from regretless.logs.choices import Choices
from regretless.offline.data.steps import Steps
from regretless.policies.provenance import LoggedRows

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")

GROSS_REWARDS = "gross_rewards"  # among the `extras`, if costs were taken off the rewards


class Column(Generic[Value]):
    """Something that each batch has its own of, such as its features, held as the way to make it.

    `batch[column]` is `function(batch, *arguments)`. A resident batch works it out only once.
    """

    def __init__(
        self,
        function: Callable[Concatenate["Batch", Arguments], Value],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> None:
        self.function: Callable[..., Value] = function
        self.arguments, self.options, self.key = arguments, options, uuid4().int

    def __call__(self, batch: "Batch") -> Value:
        return batch[self]


@dataclass(frozen=True, eq=False)
class Units:
    """Who a batch's units are. A unit is an episode, or a stretch of one long run."""

    keys: np.ndarray
    ids: pl.Series | None  # the episodes' own, where the log has them
    bounds: np.ndarray
    first_rows: np.ndarray | None  # in the run, if the units are its stretches

    def take(self, units: np.ndarray) -> tuple[Self, np.ndarray]:
        """These units, and their rows."""
        rows, bounds = rows_between(self.bounds[units], self.bounds[units + 1])
        ids = None if self.ids is None else self.ids.gather(units)
        first_rows = None if self.first_rows is None else self.first_rows[units]
        return type(self)(self.keys[units], ids, bounds, first_rows), rows


class Answers(NamedTuple):
    """What the policy that is to be judged says of each row."""

    probabilities: np.ndarray  # rows × actions
    states: np.ndarray  # a hash of the columns that it reads

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(self.probabilities[rows], self.states[rows])


@dataclass(eq=False)
class Batch:
    """Whole units of one fold, in random order."""

    steps: Steps
    units: Units
    states: pl.DataFrame  # the state, and then any causes that only the judge may see
    propensities: np.ndarray | None
    allowed: np.ndarray | None
    answers: Answers | None
    outcomes: dict[str, np.ndarray] = field(default_factory=dict)  # other results, by their names
    observed: np.ndarray | None = None  # which rewards are known, if not all are
    choices: Choices | None = None  # the amounts or items, of which the actions are groups
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # see `Request.prepare`
    kept: dict[int, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._known: WeakKeyDictionary[Column, Any] = WeakKeyDictionary()

    def __reduce__(self) -> tuple:
        """A copy has only what was `kept`."""
        return Batch, tuple(value for name, value in vars(self).items() if name != "_known")

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, column: Column[Value]) -> Value:
        if column.key in self.kept:
            return self.kept[column.key]
        if column not in self._known:
            self._known[column] = column.function(self, *column.arguments, **column.options)
        return self._known[column]

    def forget(self, column: Column) -> None:
        """Free what was worked out for a column that is needed only once."""
        self._known.pop(column, None)

    @property
    def fold(self) -> int:
        return self.steps.fold

    def keeping(self, columns: Sequence[Column]) -> Self:
        """With these columns stored in place of the table, which is slow to load again."""
        kept = self.kept | {column.key: self[column] for column in columns}
        units = replace(self.units, ids=None)
        return replace(self, states=pl.DataFrame(), units=units, kept=kept)

    def take(self, places: np.ndarray) -> "Batch":
        """The units at these places."""
        units, rows = self.units.take(places)
        return self.take_rows(rows, self.steps[rows], units)

    def take_rows(self, rows: np.ndarray, steps: Steps, units: Units) -> "Batch":
        """These rows, as those steps and units."""
        states = self.states[rows] if self.states.width else pl.DataFrame(height=len(rows))
        propensities, allowed, observed = (
            None if array is None else array[rows]
            for array in (self.propensities, self.allowed, self.observed)
        )
        outcomes = {name: values[rows] for name, values in self.outcomes.items()}
        answers = self.answers and self.answers.take(rows)
        known = states, propensities, allowed, answers, outcomes, observed
        extras = {name: values[rows] for name, values in self.extras.items()}
        return Batch(steps, units, *known, self.choices and self.choices.take(rows), extras)

    def logged_rows(self, states: np.ndarray, labels: Sequence[Label]) -> LoggedRows:
        """The form in which a policy's provenance reads it."""
        steps, units = self.steps, self.units
        # Another log would be grouped otherwise, so rows are known by their very amounts or items.
        labels, actions = self.choices.labelled() if self.choices else (labels, steps.actions)
        rewards = self.extras.get(GROSS_REWARDS, steps.rewards)
        if self.observed is not None:  # what stands in for an unknown reward depends on the seed
            rewards = np.zeros(len(self))
        rows = actions, rewards, units.bounds, steps.own
        return LoggedRows(states, labels, *rows, units.keys, units.ids, units.first_rows)


def rows_between(firsts: np.ndarray, lasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each range in turn, and the ranges' bounds among them."""
    bounds = np.append(0, np.cumsum(lasts - firsts))
    return np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], lasts - firsts), bounds

"""What every policy over a table's columns can do."""

import random
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, overload

import numpy as np
import polars as pl

from regretless.core.checks import check_count
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.forks import after_fork
from regretless.core.storage import Saveable
from regretless.logs import Label, as_frame, read_allowed, read_table
from regretless.logs.drawing import drawn_actions, uniform_draws, with_decisions
from regretless.policies import ranking, records
from regretless.policies.keys import Key, key_columns, key_draws
from regretless.policies.provenance import Provenance
from regretless.policies.records import Fields
from regretless.tables.forks import polars_hangs, polars_may_hang
from regretless.tables.labels import FLAGS, label_text
from regretless.tables.names import matching
from regretless.tables.numbers import holds_flags
from regretless.tables.table import Table

_FEW_ROWS = 1_000
_ABSENT = object()

# Not the `random` module's own generator, which a program may seed and so falsify the propensities.
_draws = random.Random()
after_fork(_draws.seed)
fresh_uniform = _draws.random


class Preferences(NamedTuple):
    """Both are rows × actions. `merits` rank the actions whose probabilities are equal."""

    probabilities: np.ndarray
    merits: np.ndarray


class Policy(Saveable, ABC):
    """Gives each action a probability in each state. `improve` and `inverse.explain` make them.

    A table is a data frame, a dict of columns or a list of rows. If it has a column `allowed`,
    each row gets only the actions that it lists.
    """

    actions: tuple[Label, ...]
    provenance: Provenance

    @property
    @abstractmethod
    def state_types(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The state columns that it reads as numbers, and those that it reads as labels."""

    @abstractmethod
    def _of_frame(self, frame: pl.DataFrame, allowed: np.ndarray | None) -> np.ndarray:
        """The probabilities, rows × actions."""

    @abstractmethod
    def _of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]], allowed: np.ndarray | None
    ) -> Preferences:
        """As `_of_frame`, from each row's values in the order of `state_types`."""

    @property
    def provenance_types(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """As `state_types`, the columns by which it knows the rows that it was learned on."""
        return self.state_types

    @property
    def _needed_offers(self) -> str | None:
        """The column of allowed actions that its log had, and that its tables must have."""
        return None

    @property
    def _exploration(self) -> float:
        return 0.0

    @property
    def state(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self.state_types[0] + self.state_types[1]

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        """The columns that a table must have: those read as numbers, and those read as labels."""
        numbers, labels = self.state_types
        return [*numbers], [*labels, *filter(None, [self._needed_offers])]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(actions={self.actions}, state={self.state})"

    def probabilities(self, table: object) -> np.ndarray:
        """Rows × actions, in the order of `actions`."""
        frame = as_frame(table)
        if polars_may_hang() and (frame.height <= _FEW_ROWS or polars_hangs()):
            columns = {column.name: column.to_list() for column in frame}
            rows = [{name: c[i] for name, c in columns.items()} for i in range(frame.height)]
            return self._of_records(rows)
        name = self._offer_column(frame)
        allowed = None if name is None else read_allowed(frame, name, self.actions)
        return self._of_frame(frame, allowed)

    def _offer_column(self, frame: pl.DataFrame) -> str | None:
        """The column that lists each row's allowed actions, if there is one."""
        if self._needed_offers is not None or "allowed" in map(str.casefold, self.state):
            return self._needed_offers
        found = matching("allowed", frame.columns)
        return found[0] if found and not holds_flags(frame[found[0]]) else None

    def act(
        self, table: object, *, seed: int | None = None, key: Key | None = None
    ) -> pl.DataFrame:
        """The table with a drawn `action` and its `propensity`. Add the rewards for the next log.

        Columns of those names that it had become `replaced_action` and `replaced_propensity`. In
        service leave `seed` out: one seed repeats its draws, and the propensities would be untrue.
        `key` names a column, or several, such as a customer's id. Rows with the same key then get
        the same draw from this policy in every run and in any order, with true propensities.
        """
        frame, names = as_frame(table), key_columns(key)
        if names:
            uniforms = key_draws(Table(frame), names, self.provenance.digest, seed)
        else:
            uniforms = uniform_draws(frame.height, seed)
        return self._decided(frame, frame, uniforms)

    def _decided(
        self, written: pl.DataFrame, read: pl.DataFrame, uniforms: np.ndarray
    ) -> pl.DataFrame:
        """The rows of `written` with their decisions. `read` has the same rows, for the state."""
        return with_decisions(written, *self._draw(read, uniforms))

    def _draw(self, frame: pl.DataFrame, uniforms: np.ndarray) -> tuple[pl.Series, np.ndarray]:
        """Each row's action and its propensity, given a uniform draw from [0, 1) for each row."""
        return drawn_actions(self.actions, self.probabilities(frame), uniforms)

    def to_sql(self) -> str:
        """The policy as one SQL expression. Only a tree has one."""
        raise InputError("only a tree can be written as SQL; learn one with the depth option")

    @overload
    def decide(self, context: Fields | None = None, allowed: object = None) -> Choice: ...
    @overload
    def decide(
        self, context: Fields | None = None, allowed: object = None, *, k: int
    ) -> list[Choice]: ...
    def decide(
        self, context: Fields | None = None, allowed: object = None, *, k: int | None = None
    ) -> Choice | list[Choice]:
        """Draw an action for one plain dict, or with `k` a list of them, best first.

        A field that is absent counts as missing, and other fields are ignored. `allowed` lists the
        actions on offer, as labels or as dicts with an "id". In a list, a choice's probability is
        that of its action in its slot.
        """
        places, mask, chances, merits = self._weigh(context, allowed)
        if k is None:
            weights = chances.tolist()
            sums = list(accumulate(weights))
            action = bisect(sums, _draws.random() * sums[-1], hi=len(sums) - 1)
            index = action if places is None else places.index(action)
            return Choice(index, self.actions[action], weights[action])
        order, table = self._ranked(mask, chances, merits, check_count("k", k, least=1))
        choices = []
        for slot, rank in enumerate(ranking.draw_list(table, _draws.random())):
            index = order[rank] if places is None else places.index(order[rank])
            choices.append(Choice(index, self.actions[order[rank]], float(table[slot, rank])))
        return choices

    def decision_probability(
        self, context: Fields | None, action: Label | list[Label], allowed: object = None
    ) -> float | list[float]:
        """The chance that `decide` gives this action, or each action of this list its slot."""
        _, mask, chances, merits = self._weigh(context, allowed)
        if not isinstance(action, list | tuple):
            (place,) = records.places([action], self.actions)
            return 0.0 if place < 0 else float(chances[place])
        order, table = self._ranked(mask, chances, merits, max(len(action), 1))
        return [
            float(table[slot, order.index(place)]) if slot < len(table) and place in order else 0.0
            for slot, place in enumerate(records.places(action, self.actions))
        ]

    def offer_in(self, context: Fields) -> list[Label] | None:
        """The actions that a context lists among its own fields, as a row of its log did."""
        if (offer := self._listed_offer(context)) is None:
            return None
        places = dict.fromkeys(records.offer(offer, self.actions))
        return [self.actions[place] for place in places if place >= 0]

    def read_table(self, source: object, **notation: Any) -> pl.DataFrame:
        """Read a file of states with the column types of the log, as `read_log` reads files."""
        numbers, labels = self.inputs
        return read_table(source, numbers=numbers, labels=labels, **notation)

    def unseen_labels(self, table: object) -> dict[str, list[str]]:
        """By column, the labels that the log did not have, and that the policy tolerates."""
        return {}

    @staticmethod
    def _checked(context: Fields | None) -> Fields:
        context = {} if context is None else context
        if type(context) is not dict and not isinstance(context, Mapping):
            raise InputError(f"context is {context!r:.80}; give a dict of the state's fields")
        return context

    def _weigh(
        self, context: Fields | None, allowed: object
    ) -> tuple[list[int] | None, np.ndarray | None, np.ndarray, np.ndarray]:
        """For one dict: the offer as places and as a mask, and the row of `Preferences`."""
        context = context if type(context) is dict else self._checked(context)
        allowed = self._listed_offer(context) if allowed is None else allowed
        places = mask = None
        if allowed is not None:
            places = records.offer(allowed, self.actions)
            mask = _mask(frozenset(places), len(self.actions))
        return places, mask, *self._of_record(context, mask)

    def _of_record(self, record: Fields, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """`_of_cells` for one dict."""
        numbers, labels = self._read(record)
        chances, merits = self._of_cells([numbers], [labels], None if mask is None else mask[None])
        return chances[0], merits[0]

    def _ranked(
        self, mask: np.ndarray | None, chances: np.ndarray, merits: np.ndarray, k: int
    ) -> tuple[list[int], np.ndarray]:
        """The actions on offer, best first, and the probability of each in each slot of a list."""
        order = np.lexsort((-merits, -chances))
        order = order if mask is None else order[mask[order]]
        table = ranking.slot_probabilities(chances[order], min(k, len(order)), self._exploration)
        return order.tolist(), table

    def _read(self, record: Fields) -> tuple[list[float], list[str | None]]:
        return records.state(record, *self.state_types)

    def _listed_offer(self, record: Fields) -> object:
        """The offer that a row has among its own fields, or None."""
        if self._needed_offers is not None:
            return records.cells(record, [self._needed_offers])[0]
        offer = record.get("allowed", record.get("Allowed"))
        if offer is None or "allowed" in map(str.casefold, self.state):
            return None
        return None if (label_text(offer) or "").casefold() in FLAGS else offer

    def _of_records(self, rows: list[dict[str, object]]) -> np.ndarray:
        """`probabilities`, where Polars cannot be used."""
        needed = [name for names in self.inputs for name in names]
        for name, cell in zip(
            needed, records.cells(rows[0], needed, _ABSENT) if rows else (), strict=False
        ):
            if cell is _ABSENT:
                raise InputError(f"the table has no column {name!r}; the policy needs it")
        if not rows:
            return np.empty((0, len(self.actions)))
        allowed = np.ones((len(rows), len(self.actions)), bool)
        for mask, offer in zip(allowed, map(self._listed_offer, rows), strict=True):
            if offer is not None:
                mask[:] = np.isin(np.arange(len(mask)), records.offer(offer, self.actions))
        numbers, labels = map(list, zip(*map(self._read, rows), strict=True))
        return self._of_cells(numbers, labels, allowed).probabilities


@lru_cache(maxsize=1_024)
def _mask(places: frozenset[int], count: int) -> np.ndarray:
    """Which of so many actions an offer has. The array is shared, so nobody may change it."""
    return np.isin(np.arange(count), list(places))

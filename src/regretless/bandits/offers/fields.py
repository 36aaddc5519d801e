"""How a bandit reads the plain dicts of `decide`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regretless.bandits.offers.arms import Name, checked_names
from regretless.bandits.offers.encoding import CONTEXT, FEATURES
from regretless.bandits.offers.known_items import KnownItems
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import Matrix, Names, SparseRow, blank, checked_reward
from regretless.core.checks import check_choice, optional
from regretless.core.errors import InputError
from regretless.core.schema import Checked, Maybe, Number, State
from regretless.core.storage import Stored, stored
from regretless.features.records import Record, RecordHasher
from regretless.tables.spelling import FLAGS, label_text

if TYPE_CHECKING:
    from regretless.logs.bandit.log import TableFields

Allowed = Iterable[Name | Record]  # the actions on offer: names, or dicts with an "id"

_NARROWEST_HASHED = 256  # columns; fewer are taken for a user's own


@stored("bandits.Fields")
class Fields(Stored):
    """What a bandit knows of its contexts' fields, from its table or else from its first dict.

    hashing: the naming of its hashed columns, "table" or "vw"; None if they are not hashed.
    kinds, means, answers: see `TableFields`. A field of "any" kind is read by its value's type. A
        field that has a kind, and is absent from a dict, is missing there.
    known_items: those of the logs with `items=` that it learned from.
    """

    _SCHEMA = {
        "hashing": Checked(optional(partial(check_choice, choices=("table", "vw")))),
        "kinds": dict[str, str],
        "means": dict[str, Number(float, -LARGEST, LARGEST)],  # type: ignore[misc]
        "answers": dict[str, tuple[str, str]],
        "known_items": Maybe(KnownItems),
    }

    def __init__(self) -> None:
        self.hashing: str | None = None
        self.kinds: dict[str, str] = {}
        self.means: dict[str, float] = {}
        self.answers: dict[str, tuple[str, str]] = {}
        self.known_items: KnownItems | None = None
        self._changed()

    def _changed(self) -> None:
        self._hashers: dict[int, RecordHasher] = {}  # by width; by minus the width for items
        self._order: tuple[str, ...] | None = None  # of the fields of the last complete dict
        self._expected = {name for name, kind in self.kinds.items() if kind != "ignored"}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._changed()

    def note_table(self, table: "TableFields") -> None:
        """Read dicts as this table was read."""
        new = {name: mean for name, mean in table.means.items() if name not in self.kinds}
        self.means = {name: self.means[name] for name in self.means.keys() & table.means} | new
        used = {name: kind for name, kind in table.kinds.items() if kind != "ignored"}
        self.kinds, self.answers = table.kinds | self.kinds | used, table.answers | self.answers
        self._changed()

    def note_items(self, items: KnownItems) -> None:
        """Let each of these ids stand for its item's features."""
        self.known_items = items if self.known_items is None else self.known_items.updated(items)

    def note_first(self, context: Record) -> None:
        """Expect the single values of a bandit's first dict in all later ones."""
        single = (str, int, float, type(None))
        self.kinds = {str(name): "any" for name in context if isinstance(context[name], single)}
        self._changed()

    def known_part(self, record: Record) -> Record:
        """A copy of a dict, with only the fields that are expected, if there are any."""
        expected = self._expected
        if not expected:
            return deepcopy(record)
        return {name: record[name] for name in expected if name in record}

    def are_hashed(self, width: int) -> bool:
        """Whether dicts are hashed into columns of this width, and not read by columns' names."""
        return not width or (self.hashing is not None and width >= _NARROWEST_HASHED)

    def context(self, record: Record, width: int) -> SparseRow:
        """The hashed row of one dict."""
        hasher = self._hashers.get(width) or self._hasher(width, CONTEXT)
        return hasher.row(record if tuple(record) == self._order else self._completed(record))

    def contexts(self, records: Sequence[Record], width: int) -> Matrix:
        """A hashed row for each dict."""
        if not width:
            return blank(len(records), False)
        return self._hasher(width, CONTEXT).rows(list(map(self._completed, records)))

    def items(self, records: Sequence[Record], width: int) -> Matrix:
        """A hashed row for each item, whose id is one of its features."""
        hashed = self._hasher(width, FEATURES).rows
        return (
            hashed(records) if self.known_items is None else self.known_items.rows(records, hashed)
        )

    def _hasher(self, width: int, side: int) -> RecordHasher:
        if (hasher := self._hashers.get(key := width if side == CONTEXT else -width)) is None:
            if self.hashing == "vw":
                hasher = _VwHasher(width, skipped="id" * (side == FEATURES))
            elif side == CONTEXT:
                hasher = _TypedHasher(width, self.kinds, self.means, self.answers)
            else:
                hasher = _TypedHasher(width, {"id": "id"}, {}, {})
            self._hashers[key] = hasher
        return hasher

    def _completed(self, record: Record) -> Record:
        if record.keys() >= self._expected or self.hashing == "vw":
            self._order = tuple(record)
            return record
        return {**dict.fromkeys(n for n in self._expected if not _has(record, n)), **record}


def _has(record: object, name: str) -> bool:
    """Whether a dict has this field, perhaps nested: {"user": {"age": 3}} has "user.age"."""
    if isinstance(record, list | tuple):
        return name.isdigit() and int(name) < len(record)
    if not isinstance(record, Mapping):
        return False
    dots = (place for place, letter in enumerate(name) if letter == ".")
    return name in record or any(_has(record.get(name[:dot]), name[dot + 1 :]) for dot in dots)


class _TypedHasher(RecordHasher):
    def __init__(
        self,
        width: int,
        kinds: dict[str, str],
        means: dict[str, float],
        answers: dict[str, tuple[str, str]],
    ) -> None:
        super().__init__(width)
        self.kinds, self.means, self.answers = kinds, means, answers

    def _ignores(self, name: str) -> bool:
        return self.kinds.get(name) == "ignored"

    def _read(self, name: str, value: str | float | None) -> str | float | None:
        kind = self.kinds.get(name)
        if kind == "id":
            return value if isinstance(value, str) else label_text(value)
        if kind == "label":
            text = label_text(value)
            if name in self.answers and text is not None and text.casefold() in FLAGS:
                return self.answers[name][FLAGS[text.casefold()]]
            return text
        if kind == "number":
            number = _number(name, value)
            return self.means.get(name) if number is None else number
        return super()._read(name, value)


class _VwHasher(RecordHasher):
    """Reads a dict as Vowpal Wabbit reads JSON, for a bandit that learned from its logs."""

    def __init__(self, width: int, skipped: str) -> None:
        from regretless.logs.bandit.vw_json import features_of  # loads Polars, but never calls it

        super().__init__(width)
        self.features_of, self.skipped = features_of, skipped

    def _add_record(self, record: Record, columns: list[int], values: list[float]) -> None:
        body = {str(name): value for name, value in record.items() if name != self.skipped}
        try:
            entries = list(self.features_of(body))
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"Vowpal Wabbit could not read this dict: {error}") from None
        for space, name, value in entries:
            self._add_fields({f"{space}^{name}": value}, columns, values)


def _number(name: str, value: object) -> float | None:
    """A field that must be a number, or None if it is missing."""
    try:
        is_plain = type(value) is int or type(value) is float
        number = value if is_plain else None if value is None or value == "" else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f"field {name!r:.80} is {value!r:.80}; give a number or None") from None
    return None if number != number else number  # type: ignore[return-value]  # noqa: PLR0124


def named_rows(
    records: Sequence[Record], names: Names, fills: np.ndarray | None, what: str
) -> np.ndarray:
    """The dicts as rows of a bandit that was given frames. `fills` stand for what is missing."""
    if names is None:
        raise InputError(
            f"this bandit learned from {what} with no names, so it cannot read dicts; "
            "call `choose`, or let it learn from a frame or a log"
        )
    try:
        numbers = [[_number(name, record.get(name)) for name in names] for record in records]
        rows = np.array(numbers, np.float64).reshape(len(records), len(names))
    except OverflowError:
        raise InputError(f"{what} has a number beyond ±{LARGEST:g}; correct it") from None
    if (missing := np.isnan(rows)).any() and fills is None:
        raise InputError(f"an item has no {names[missing.any(axis=0).argmax()]!r}; give it one")
    return rows if fills is None else np.where(missing, fills, rows)


def checked_record(context: object) -> Record:
    if type(context) is dict or isinstance(context, Mapping):
        return context
    if context is None:
        return {}
    raise InputError(f"context is a {type(context).__name__}; give a dict, or call `choose`")


def checked_actions(allowed: object) -> tuple[list[Name], list[Record] | None]:
    """The ids of the actions on offer, and their dicts if any was given as one."""
    if type(allowed) is not list and (
        isinstance(allowed, str | bytes | Mapping) or not isinstance(allowed, Iterable)
    ):
        raise InputError(
            f"allowed is {allowed!r:.80}; give a list of names, or of dicts with an id"
        )
    ids: list = list(allowed)
    kinds, records = set(map(type, ids)), None
    if dict in kinds or (kinds != {str} and any(issubclass(kind, Mapping) for kind in kinds)):
        records = ids
        if kinds != {dict}:
            records = [item if isinstance(item, Mapping) else {"id": item} for item in ids]
        ids = [record.get("id") for record in records]
        if type(None) in (kinds := set(map(type, ids))):
            raise InputError('an item of `allowed` has no "id"; give each its own')
    if kinds != {str}:
        ids = checked_names(ids)
    if not ids:
        raise InputError("allowed is empty; give at least one action")
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        raise InputError(f"allowed has {twice!r:.80} twice; give each action once")
    return ids, records


def taken_actions(action: object, allowed: object) -> tuple[list[Name], list[Record] | None]:
    """As `checked_actions`, for the one action or the list that was taken among the `allowed`."""
    ids, items = checked_actions(action if isinstance(action, list | tuple) else [action])
    if allowed is None:
        return ids, items
    offered, items = checked_actions(allowed)
    places = {name: place for place, name in enumerate(offered)}
    if odd := [name for name in ids if name not in places]:
        raise InputError(
            f"action {odd[0]!r:.80} is not among the allowed; give the offer it was in"
        )
    return ids, items and [items[places[name]] for name in ids]


def slot_rewards(reward: object, slots: int) -> list[float]:
    """A reward for each slot, from a list of them or from one for all."""
    rewards = reward if isinstance(reward, list | tuple) else [reward] * slots
    if len(rewards) != slots:
        raise InputError(
            f"reward has {len(rewards):,} entries; give {slots:,}, one for each action"
        )
    return [checked_reward(each) for each in rewards]


def check_one_amount(context: object, allowed: object, k: object) -> Record:
    """Check the arguments of a `decide` whose action is a number, and return its context."""
    if allowed is not None or k is not None:
        raise InputError("this bandit picks one amount from its range; leave out `allowed` and `k`")
    return checked_record(context)

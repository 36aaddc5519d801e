"""Read states and offers from plain dicts, without Polars, by the rules that tables are read by."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any

import numpy as np

from regretless.core.errors import InputError
from regretless.logs.allowed import offered_items
from regretless.tables.labels import FLAGS, Label, find_labels, label_text
from regretless.tables.names import name_key
from regretless.tables.numbers import MISSING_WORDS
from regretless.tables.wording import listed

Fields = Mapping[str, object]

_DEEPEST = 32  # dicts within dicts
_LONGEST_CACHED = 200  # characters of a label
_ABSENT = object()


def cells(record: Fields, names: Sequence[str], absent: object = None) -> list[Any]:
    """The values of these fields, in any letter case. `user.age` may be nested in `user`."""
    found, flat = [], None
    for name in names:
        if (cell := record.get(name, _ABSENT)) is _ABSENT:
            flat = _flattened(record, "", 0) if flat is None else flat
            cell = flat.get(name_key(name), absent)
        found.append(cell)
    return found


def state(
    record: Fields, numbers: tuple[str, ...], labels: tuple[str, ...]
) -> tuple[list[float], list[str | None]]:
    """The values of these fields, as numbers and as labels."""
    values, texts = [], []
    # The usual cells are read without a call each, which would double the time of a decision.
    for name in numbers:
        cell: Any = record.get(name)
        if type(cell) not in (float, int) or not -1e300 < cell < 1e300:
            break
        values.append(float(cell))
    for name in labels:
        if type(cell := record.get(name)) is not str or len(cell) >= _LONGEST_CACHED:
            break
        texts.append(_label_text(cell))
    if len(values) < len(numbers):
        values = list(map(number, numbers, cells(record, numbers)))
    if len(texts) < len(labels):
        texts = list(map(label, labels, cells(record, labels)))
    return values, texts


def with_plain_cells(item: Fields, depth: int = 0) -> dict[str, object]:
    """As for a table of items: a list of numbers becomes fields, and a list of tags one text."""
    plain: dict[str, object] = {}
    for name, cell in item.items():
        if isinstance(cell, Mapping) and depth < _DEEPEST:
            plain[name] = with_plain_cells(cell, depth + 1)
        elif isinstance(cell, date):
            moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
            plain[name] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() // 1 / 86_400
        elif isinstance(cell, list | tuple | np.ndarray):
            plain |= {f"{name}.{k}": part for k, part in enumerate(cell)}
            plain[name] = " ".join(str(part) for part in cell if part is not None)
        else:
            plain[name] = cell
    return plain


def number(name: str, cell: Any) -> float:
    """NaN if it is missing."""
    if type(cell) is float and cell - cell == 0:
        return cell
    word = cell.strip().lower() if isinstance(cell, str) else cell
    if word is None or (isinstance(word, str) and word in MISSING_WORDS):
        return math.nan
    try:
        value = float(FLAGS.get(word, word) if isinstance(word, str) else word)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"field {name!r}: {cell!r:.80} is not a number; correct it, or leave it out"
        ) from None
    if math.isinf(value):
        raise InputError(f"field {name!r}: {cell!r:.80} is not finite; give a finite number")
    return value


def label(name: str, cell: object) -> str | None:
    """None if it is missing."""
    if type(cell) in (bool, int) or (type(cell) is str and len(cell) < _LONGEST_CACHED):
        return _label_text(cell)
    if isinstance(cell, list | tuple | set | dict | np.ndarray):
        raise InputError(f"field {name!r}: {cell!r:.80} is not a label; give one value")
    return label_text(cell)


def offer(allowed: object, actions: tuple[Label, ...]) -> list[int]:
    """For each entry of an offer, the place of its action, or −1 if there is no such action.

    An offer is a list of labels or of dicts with an "id", or text such as "call|nothing".
    """
    if isinstance(allowed, str):
        allowed = offered_items(allowed, actions)
    if not isinstance(allowed, Iterable) or isinstance(allowed, Mapping):
        raise InputError(f"allowed is {allowed!r:.80}; give a list of actions")
    ids = offered_ids(allowed)
    found = places(ids, actions)
    if max(found, default=-1) < 0:
        raise InputError(
            f"allowed is {ids!r:.80}, which has none of the actions {listed(actions)}; "
            "list those that can be taken"
        )
    return found


def offered_ids(allowed: Iterable[object]) -> list[object]:
    """Each entry is an id, or a dict that has one."""
    return [
        item.get("id") if type(item) is not str and isinstance(item, Mapping) else item
        for item in allowed
    ]


def places(labels: Iterable[object], actions: tuple[Label, ...]) -> list[int]:
    """For each label, the place of its action, or −1 if there is no such action."""
    return _places(tuple([label("allowed", each) for each in labels]), actions)


_label_text = lru_cache(maxsize=65_536, typed=True)(label_text)
_places = lru_cache(maxsize=256)(find_labels)


def _flattened(record: Fields, prefix: str, depth: int) -> dict[str, object]:
    if depth > _DEEPEST:
        raise InputError(f"the context is nested more than {_DEEPEST} deep; flatten it")
    flat = {}
    for name, value in record.items():
        flat[name_key(f"{prefix}{name}")] = value
        if type(value) not in (float, str, int) and isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}.", depth + 1)
    return flat

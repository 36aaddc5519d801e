"""Read states and offers from plain dicts, without Polars, by the rules that tables are read by."""

import math
from collections.abc import Iterable, Mapping, Sequence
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
_ABSENT = object()


def cells(record: Fields, names: Sequence[str], absent: object = None) -> list[Any]:
    """The values of these fields, in any letter case. `user.age` may be nested in `user`."""
    found = [record.get(name, _ABSENT) for name in names]
    if any(cell is _ABSENT for cell in found):
        flat = dict(_flattened(record, "", 0))
        for place, name in enumerate(names):
            if found[place] is _ABSENT:
                found[place] = flat.get(name_key(name), absent)
    return found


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
    if isinstance(cell, list | tuple | set | dict | np.ndarray):
        raise InputError(f"field {name!r}: {cell!r:.80} is not a label; give one value")
    return _label_text(cell) if type(cell) is str and len(cell) < 200 else label_text(cell)


def offer(allowed: object, actions: tuple[Label, ...]) -> list[int]:
    """For each entry of an offer, the place of its action, or −1 if there is no such action.

    An offer is a list of labels or of dicts with an "id", or text such as "call|nothing".
    """
    if isinstance(allowed, str):
        allowed = offered_items(allowed, actions)
    if not isinstance(allowed, Iterable) or isinstance(allowed, Mapping):
        raise InputError(f"allowed is {allowed!r:.80}; give a list of actions")
    ids = tuple(item.get("id") if isinstance(item, Mapping) else item for item in allowed)
    found = places(ids, actions)
    if max(found, default=-1) < 0:
        raise InputError(
            f"allowed is {list(ids)!r:.80}, which has none of the actions {listed(actions)}; "
            "list those that can be taken"
        )
    return found


def places(labels: Iterable[object], actions: tuple[Label, ...]) -> list[int]:
    """For each label, the place of its action, or −1 if there is no such action."""
    return _places(tuple(label("allowed", each) for each in labels), actions)


_label_text = lru_cache(maxsize=65_536)(label_text)
_places = lru_cache(maxsize=1_024)(find_labels)


def _flattened(record: Fields, prefix: str, depth: int) -> Iterable[tuple[str, object]]:
    if depth > _DEEPEST:
        raise InputError(f"the context is nested more than {_DEEPEST} deep; flatten it")
    for name, value in record.items():
        yield name_key(f"{prefix}{name}"), value
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.", depth + 1)

"""Vowpal Wabbit's JSON and DSJSON, an event a line, rewritten as its text format.

So both forms of an event get the same columns, from the one scanner. DSJSON wraps an event in an
envelope that tells what was chosen and what came of it. Only its key `c` holds features.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from regretless.core.errors import InputError
from regretless.logs.bandit.scanning import Block
from regretless.logs.bandit.vw import unread_format

Json = Mapping[str, Any]

_REPEATED = "\0"  # put after a key that its object already has; VW reads both values
_PLAIN = str.maketrans(dict.fromkeys([*map(chr, range(1, 33)), "|", ":"], "_") | {_REPEATED: ""})
_ENVELOPE = frozenset(("EventId", "Timestamp", "Version", "VWState", "pdrop", "pdf", "_outcomes"))


class Rewritten(NamedTuple):
    """A block as text, with what the text format cannot say."""

    block: Block
    weights: np.ndarray | None = None  # for each line
    unlabelled: int = 0
    malformed: int = 0


class _MalformedError(ValueError):
    """An event cannot be read. The message says why, and the caller adds where."""


def text_format(opening: bytes) -> str:
    """The text format into which a log with these first events is rewritten."""
    marks = {b'"_slots"': "ccb", b'"_multi"': "adf", b'"_label_ca"': "ca"}
    return next((format for mark, format in marks.items() if mark in opening), "cb")


def rewritten(block: Block, format: str, skip: bool) -> Rewritten:
    """Rewrite each line of JSON in the text `format`."""
    for mark, name in ((b'"_slot_id"', "slates"), (b'"__aid"', "references to actions (`__aid`)")):
        if mark in block.text:
            raise unread_format(block.source, name)
    lines: list[str] = []
    origins: list[int] = []
    weights: list[float] = []
    unlabelled = malformed = 0
    for place, text in enumerate(block.text.split(b"\n")):
        try:
            event = _decode(text.decode().strip() or "[]")
            if isinstance(event, list) and b'"_label' not in text:  # a checkpoint of the logger's
                continue
            written, weight = _event(event, format, block.source), _weight(event)
        except InputError:
            raise
        except (ValueError, RecursionError, OverflowError) as error:
            if not skip:
                problem = str(error) if type(error) is _MalformedError else _not_json(error)
                raise block.refusal(place, problem) from None
            malformed += 1
            continue
        lines += written
        origins += [block.line_number(place)] * len(written)
        weights += [weight] * len(written)
        unlabelled += not written
    text = "".join(line + "\n" for line in lines or [""]).encode(errors="backslashreplace")
    thinned = np.array(weights) if any(weight != 1 for weight in weights) else None
    block = Block(text, block.source, block.first_line, origins)
    return Rewritten(block, thinned, unlabelled, malformed)


def _object(pairs: list[tuple[str, object]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        members = {}
        for key, value in pairs:
            while key in members and not key.startswith("_"):
                key += _REPEATED
            members[key] = value
    return members


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _not_json(error: Exception) -> str:
    why = str(error)
    if isinstance(error, json.JSONDecodeError):
        why = f"{error.msg} at character {error.colno}"
    return f"it is not one JSON object in UTF-8 ({why}); write each event on its own line"


def _body(event: Json) -> Json:
    """The object that holds the features. In plain JSON, `c` is a namespace like any other."""
    inner = event.get("c")
    if isinstance(inner, dict) and (
        "_multi" in inner
        or not _ENVELOPE.isdisjoint(event)
        or any(isinstance(event.get(key), list) for key in "apo")
        or all(key == "c" or key.startswith("_") for key in event)
    ):
        return inner
    return event


def _event(event: object, format: str, source: str) -> list[str]:
    """The lines of an event. One that offers nothing, such as a late reward, has none."""
    if not isinstance(event, dict):
        raise _MalformedError("it is not a JSON object; write each event as one, on its own line")
    body = _body(event)
    if type(event.get("_label")) in (int, float) or "_label_label" in map(str.lower, event):
        raise unread_format(source, "supervised labels, which have no probability")
    if event.get("_skipLearn"):  # it may still be given to `read_offer`
        event = {}
    elif body is not event:
        event = {key: value for key, value in body.items() if key.startswith("_label")} | event
    if "_slots" in body and format != "ccb":
        raise _MalformedError("it has `_slots` and the first events have none; keep to one form")
    if format in ("cb", "ca"):
        if "_multi" in body:
            raise _MalformedError(
                "it has `_multi` and the first events have none; keep to one form"
            )
        return [f"{_label(event, format)} {_words(body)}"]
    actions = body.get("_multi") or []
    if not isinstance(actions, list) or not all(isinstance(a, dict) for a in actions):
        raise _MalformedError("`_multi` must list an object for each action; correct it")
    if not actions:
        return []
    if format == "ccb":
        offered = (f"ccb action {_words(action)}" for action in actions)
        return [f"ccb shared {_words(body)}", *offered, *_slots(event, body, len(actions)), ""]
    labels = [_label(action, format) if event else "" for action in actions]
    if label := _label(event, format):
        labels[_place(event, len(actions))] = label
    offered = (f"{label} {_words(a)}" for label, a in zip(labels, actions, strict=True))
    return [f"shared {_words(body)}", *offered, ""]


def _slots(event: Json, body: Json, count: int) -> Iterator[str]:
    """Outcomes are in the envelope of DSJSON, and otherwise in the slots themselves."""
    if "_slots" not in body and _label(event, "adf"):  # VW takes such an event for one slot
        outcome = _label(event, "adf").partition(":")[2]
        yield f"ccb slot {_place(event, count)}:{outcome} |"
    slots, outcomes = body.get("_slots") or [], event.get("_outcomes") or []
    if not all(
        isinstance(p, list) and all(isinstance(o, dict) for o in p) for p in (slots, outcomes)
    ):
        raise _MalformedError("`_slots` and `_outcomes` must list objects; correct them")
    for place, slot in enumerate(slots if event else ()):
        slot = slot | (outcomes[place] if place < len(outcomes) else {})
        actions, chances, included = (_numbers(slot, key) for key in ("_a", "_p", "_inc"))
        if len(actions) != len(chances):
            raise _MalformedError("`_a` and `_p` differ in length; give each action's probability")
        pairs = [f"{action}:{chance}" for action, chance in zip(actions, chances, strict=True)]
        if pairs and (cost := _numbers(slot, "_label_cost")):
            pairs[0] = f"{actions[0]}:{cost[0]}:{chances[0]}"
            yield f"ccb slot {','.join(pairs)} {','.join(map(str, included))} |"
        else:
            yield "ccb slot |"


def _numbers(holder: Json, key: str) -> list[float]:
    """VW takes one number for a list of one."""
    given = holder.get(key)
    values = given if isinstance(given, list) else [] if given is None else [given]
    if not all(type(value) in (int, float) for value in values):
        raise _MalformedError(f"`{key}` is {given!r:.60}; give numbers")
    return values


def _place(event: Json, count: int) -> int:
    """The place of the action taken. `_labelIndex` counts from 0, and the label's action from 1."""
    if (value := event.get("_labelIndex")) is not None:
        name, first = "`_labelIndex`", 0
    else:
        name, first, value = "its label's action", 1, _label_parts(event).get("action")
    if type(value) not in (int, float) or value not in range(first, count + first):
        raise _MalformedError(
            f"{name} is {value!r:.60}; give a whole number from {first} to {count + first - 1}"
        )
    return int(value) - first  # type: ignore[arg-type]


def _label_parts(holder: Json) -> Json:
    given = holder.get("_label_ca") or holder.get("_label")
    if isinstance(given, dict):
        return {key.lower(): value for key, value in given.items()}
    return {key[7:].lower(): value for key, value in holder.items() if key.startswith("_label_")}


def _label(holder: Json, format: str) -> str:
    if isinstance(given := holder.get("_label"), str):
        return " ".join(given.replace("|", "_").split())
    if not (parts := _label_parts(holder)):
        return ""
    chance = "pdf_value" if format == "ca" else "probability"
    for name in ("cost", chance):
        if type(parts.get(name)) not in (int, float):
            raise _MalformedError(f"its label's {name} is {parts.get(name)!r:.60}; give a number")
    return f"{str(parts.get('action', 0)).translate(_PLAIN)}:{parts['cost']}:{parts[chance]}"


def _weight(event: Json) -> float:
    dropped = event.get("pdrop") or 0
    if type(dropped) not in (int, float) or not 0 <= dropped <= 1 - 1e-9:
        raise _MalformedError(f"`pdrop` is {dropped!r:.60}; give a chance, at least 0 and below 1")
    return 1 / (1 - dropped)


def _words(body: Json) -> str:
    words, current = ["|"], ""
    for space, name, value in features_of(body):
        if space != current:
            words.append(f"|{(current := space)}")
        words.append(name if value == 1 else f"{name}:{value}")
    return " ".join(words)


def features_of(body: Json, space: str = "") -> Iterator[tuple[str, str, float]]:
    """The namespace, name and value of each feature of an object, as VW would read them.

    Objects and arrays are namespaces. Keys that start with _ are no features.
    """
    for key, value in body.items():
        if key.startswith("_"):
            if key == "_text" and isinstance(value, str):
                yield from ((space, word.translate(_PLAIN), 1) for word in value.split())
            continue
        name = key.translate(_PLAIN)
        if isinstance(value, str):
            yield space, f"{name}={value.translate(_PLAIN)}", 1
        elif isinstance(value, Mapping):
            yield from features_of(value, name)
        elif isinstance(value, list | tuple):
            yield from _array(value, name)
        elif value:
            yield space, name, _finite(value, key)


def _array(values: Sequence[object], space: str) -> Iterator[tuple[str, str, float]]:
    position = 0  # among the numbers
    for place, value in enumerate(values):
        if isinstance(value, Mapping):
            yield from features_of(value, space)
        elif isinstance(value, list | tuple):
            yield from _array(value, f"{space}_{place}")
        elif isinstance(value, str):
            yield space, value.translate(_PLAIN), 1
        elif value is not None:
            yield space, str(position), _finite(value, space)
            position += 1


def _finite(value: Any, key: str) -> float:
    if not math.isfinite(value):
        raise _MalformedError(f"{key!r} is {value}, which is not finite; correct it")
    return float(value)

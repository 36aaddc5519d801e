"""Vowpal Wabbit's JSON and DSJSON, an event a line, rewritten as its text format.

So both forms of an event get the same columns, from the one scanner.
"""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from regretless.logs.bandit.scanning import Block

_PLAIN = str.maketrans(dict.fromkeys([*map(chr, range(33)), "|", ":"], "_"))


class Rewritten(NamedTuple):
    block: Block
    weights: np.ndarray | None  # for each line
    malformed: int


def is_multiline(text: bytes) -> bool:
    return b'"_multi"' in text


def rewritten(block: Block, multiline: bool, skip: bool) -> Rewritten:
    lines: list[str] = []
    origins: list[int] = []
    weights: list[float] = []
    malformed = 0
    for place, text in enumerate(block.text.split(b"\n")):
        if not text.strip():
            continue
        try:
            event = json.loads(text)
            written, weight = _event(event, multiline), _weight(event)
        except (ValueError, RecursionError, OverflowError) as error:
            if not skip:
                problem = str(error) if type(error) is _Fault else _not_json(error)
                raise block.refusal(place, problem) from None
            malformed += 1
            continue
        lines += written
        origins += [block.line_number(place)] * len(written)
        weights += [weight] * len(written)
    text = "".join(line + "\n" for line in lines or [""]).encode(errors="backslashreplace")
    thinned = np.array(weights) if any(weight != 1 for weight in weights) else None
    return Rewritten(Block(text, block.source, block.first_line, origins), thinned, malformed)


class _Fault(ValueError):
    pass


def _not_json(error: Exception) -> str:
    why = (
        f"{error.msg} at character {error.colno}"
        if isinstance(error, json.JSONDecodeError)
        else error
    )
    return f"it is not one JSON object in UTF-8 ({why}); write each event on its own line"


def _event(event: Any, multiline: bool) -> list[str]:
    if not isinstance(event, dict):
        raise _Fault("it is not a JSON object; write each event as one, on its own line")
    inner = event.get("c")
    body = inner if isinstance(inner, dict) and ("_multi" in inner or "Version" in event) else event
    if "_slots" in body:
        raise _Fault("it has `_slots`, as slates do; give plain contextual-bandit events")
    learns = not event.get("_skipLearn")
    if not multiline:
        if "_multi" in body:
            raise _Fault("it has `_multi` and the first events have none; keep to one form")
        return [f"{_label(event) * learns} {_features(body)}"]
    actions = body.get("_multi")
    if (
        not actions
        or not isinstance(actions, list)
        or not all(isinstance(a, dict) for a in actions)
    ):
        raise _Fault("`_multi` must list an object for each action; correct it")
    if any("__aid" in action for action in actions):
        raise _Fault("its actions are references (`__aid`); log them in full")
    labels = [_label(action) for action in actions]
    if label := _label(event):
        labels[_place(event, len(actions))] = label
    written = (f"{label * learns} {_features(a)}" for label, a in zip(labels, actions, strict=True))
    return [f"shared {_features(body)}", *written, ""]


def _place(event: dict[str, Any], count: int) -> int:
    """`_labelIndex` counts from 0, and `_label_Action` from 1."""
    key, first = ("_labelIndex", 0) if "_labelIndex" in event else ("_label_Action", 1)
    if type(value := event.get(key)) not in (int, float) or value not in range(
        first, count + first
    ):
        raise _Fault(
            f"`{key}` is {value!r}; give a whole number from {first} to {count + first - 1}"
        )
    return int(value) - first  # type: ignore[arg-type]


def _label(holder: dict[str, Any]) -> str:
    given = holder.get("_label")
    if isinstance(given, str):
        return " ".join(given.replace("|", "_").split())
    if isinstance(given, dict):
        parts = {key.lower(): value for key, value in given.items()}
    else:
        parts = {
            key[7:].lower(): value for key, value in holder.items() if key.startswith("_label_")
        }
        if given is not None:
            raise _Fault(f"`_label` is {given!r}; give its Action, Cost and Probability")
    if not parts:
        return ""
    for name in ("cost", "probability"):
        if type(parts.get(name)) not in (int, float):
            raise _Fault(f"its label's {name} is {parts.get(name)!r}; give a number")
    return f"{str(parts.get('action', 0)).translate(_PLAIN)}:{parts['cost']}:{parts['probability']}"


def _weight(event: dict[str, Any]) -> float:
    dropped = event.get("pdrop", 0)
    if type(dropped) not in (int, float) or not 0 <= dropped <= 1 - 1e-9:
        raise _Fault(f"`pdrop` is {dropped!r}; give a chance, at least 0 and below 1")
    return 1 / (1 - dropped)


def _features(body: dict[str, Any], space: str = "") -> str:
    """Objects and arrays are namespaces. Keys that start with _ are no features."""
    words, others = [f"|{space}"], []
    for key, value in body.items():
        if key.startswith("_"):
            if key == "_text" and isinstance(value, str):
                words += [word.translate(_PLAIN) for word in value.split()]
            continue
        name = key.translate(_PLAIN)
        if isinstance(value, str):
            words.append(f"{name}={value.translate(_PLAIN)}")
        elif isinstance(value, dict):
            others.append(_features(value, name))
        elif isinstance(value, list):
            others += _array(value, name)
        elif value:
            words.append(f"{name}:{_finite(value, key)}")
    return " ".join(words + others)


def _array(values: list[Any], space: str) -> list[str]:
    words, others = [f"|{space}"], []
    for position, value in enumerate(values):
        if isinstance(value, dict):
            others.append(_features(value, space))
        elif isinstance(value, list):
            others += _array(value, f"{space}_{position}")
        elif isinstance(value, str):
            words.append(value.translate(_PLAIN))
        elif value:
            words.append(f"{position}:{_finite(value, space)}")
    return words + others


def _finite(value: float, key: str) -> float:
    if not math.isfinite(value):
        raise _Fault(f"{key!r} is {value}, which is not finite; correct it")
    return float(value)

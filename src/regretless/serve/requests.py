"""What a `Decider` is asked and what it answers, with the checks that come before any change."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson

from regretless.core.checks import check_count, check_number
from regretless.core.errors import InputError

Context = Mapping[str, Any]
RewardStatus = Literal["counted", "repeated", "late"]

MOST_BYTES = 2**20  # of a context, of an offer, and of a request's body
DEEPEST = 16  # lists and dicts within each other
LONGEST_KEY = 200
LONGEST_LIST = 1_000
LARGEST_REWARD = 1e50

_ID = re.compile(r"d([1-9][0-9]{0,17})-([0-9a-f]{16})")
_JSON_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATETIME


class UnknownDecision(InputError):
    """A reward names an id that the store never gave out."""

    def __init__(self, id: object) -> None:
        super().__init__(f"id is {id!r:.80}, which is unknown; give the id that `decide` returned")


@dataclass(slots=True)
class Decision:
    """A stored decision. With `k`, its action and propensity are lists, best first."""

    id: str  # to send the reward with
    action: Any
    propensity: Any  # the chance that the action had, counting both the model and the control
    version: int  # of the model that was serving
    control: bool  # whether the control made it


class Draft(NamedTuple):
    """A decision that is drawn, and not yet stored."""

    decision: Decision  # it gets its id when it is stored
    columns: tuple[object, ...]  # those of `StoredDecision` from `experiment` to `propensity`


class Feedback(NamedTuple):
    """A reward that is checked, as far as it can be without the store."""

    id: str
    number: int
    token: int
    reward: float | list[float]
    slot: int | None


def checked_feedback(id: object, reward: object, slot: object = None) -> Feedback:
    """The arguments of `Decider.reward`."""
    if not isinstance(id, str) or not (parts := _ID.fullmatch(id)):
        raise UnknownDecision(id)
    place = None if slot is None else check_count("slot", slot, most=LONGEST_LIST)
    if isinstance(reward, np.ndarray | np.generic):
        reward = reward.tolist()
    value: float | list[float]
    if place is None and isinstance(reward, list | tuple):
        value = [checked_reward("reward", part) for part in reward]
    else:
        value = checked_reward("reward", reward)
    return Feedback(id, int(parts[1]), int(parts[2], 16), value, place)


def checked_reward(name: str, reward: object) -> float:
    reward = float(reward) if isinstance(reward, Decimal) else reward
    return check_number(name, reward, least=-LARGEST_REWARD, most=LARGEST_REWARD)


def checked_context(context: object) -> Context:
    if type(context) is dict or isinstance(context, Mapping):
        return context
    if context is None:
        return {}
    raise InputError(f"context is {context!r:.80}; give a dict of fields")


def checked_offer(allowed: object) -> list[Any]:
    if type(allowed) is list:
        return allowed
    if isinstance(allowed, str | bytes | Mapping) or not isinstance(allowed, Iterable):
        raise InputError(
            f"allowed is {allowed!r:.80}; give a list of actions, or of dicts with an id"
        )
    return allowed.tolist() if isinstance(allowed, np.ndarray) else list(allowed)


def checked_key(key: object) -> str:
    """A unit's key as text, so that 7 and "7" are one customer."""
    if isinstance(key, float) and key.is_integer():
        key = int(key)
    is_id = isinstance(key, str | Integral) or hasattr(key, "urn")  # the last is a UUID
    if not is_id or len(text := str(key)) > LONGEST_KEY or not text.isprintable():
        raise InputError(
            f"key is {key!r:.80}; give a whole number, or up to {LONGEST_KEY} printable characters"
        )
    return text


def checked_time(name: str, moment: object) -> float:
    """A `datetime`, or seconds since 1970, as the latter."""
    return moment.timestamp() if isinstance(moment, datetime) else check_number(name, moment)


def as_json(name: str, value: object) -> str:
    """A context or an offer as it is stored. NaN becomes null, which also means missing."""
    try:
        text = orjson.dumps(value, _plain, _JSON_OPTIONS)
    except orjson.JSONEncodeError as error:
        raise InputError(
            f"{name} cannot be stored ({error}); give text, numbers, lists, and dicts with text "
            f"for keys, at most {DEEPEST} deep"
        ) from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{name} takes {len(text):,} bytes; the limit is {MOST_BYTES:,}")
    if text.count(b"{") + text.count(b"[") > DEEPEST and _depth(value) > DEEPEST:
        raise InputError(f"{name} is nested more than {DEEPEST} deep; flatten it")
    return text.decode()


def _depth(value: object) -> int:
    """Of a value that orjson has taken, which it does only up to 255 levels."""
    parts = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(parts, list | tuple):
        return 0
    return 1 + max((_depth(part) for part in parts if type(part) not in (str, float)), default=0)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | tuple):
        return list(value)
    if isinstance(value, Decimal | float):
        return float(value)
    if hasattr(value, "isoformat"):
        return str(value)  # as the models spell a date
    raise TypeError(type(value).__name__)

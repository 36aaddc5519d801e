"""Checks of single options, which every room shares.

A check takes an option's name and its value. It returns the value as a plain Python object, or
raises an `InputError` that says what to give. `functools.partial` fixes a check's limits.
"""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import TypeVar

from regretless.core.errors import InputError

Value = TypeVar("Value")
Check = Callable[[str, object], object]


def check_fraction(name: str, value: object, *, zero: bool = True, one: bool = True) -> float:
    """Return `value` if it lies between 0 and 1; `zero` and `one` say whether the ends count."""
    number = _as_float(value)
    if 0 < number < 1 or (zero and number == 0) or (one and number == 1):
        return number
    ends = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
    raise InputError(f"{name} is {value!r:.80}; give a number in {ends}")


def check_positive(
    name: str, value: object, *, zero: bool = False, most: float = math.inf
) -> float:
    """Return `value` if it is a finite number above 0, or with `zero` at least 0."""
    number = _as_float(value)
    if math.isfinite(number) and (0 < number <= most or (zero and number == 0)):
        return number
    wanted = "a number, 0 or more" if zero else "a number above 0"
    raise InputError(f"{name} is {value!r:.80}; give {wanted}{_at_most(most)}")


def check_number(
    name: str, value: object, *, least: float = -math.inf, most: float = math.inf
) -> float:
    """Return `value` if it is a finite number from `least` to `most`."""
    number = _as_float(value)
    if math.isfinite(number) and least <= number <= most:
        return number
    wanted = "a finite number" if least == -math.inf else f"a number, {least:g} or more"
    raise InputError(f"{name} is {value!r:.80}; give {wanted}{_at_most(most)}")


def check_count(name: str, value: object, *, least: int = 0, most: float = math.inf) -> int:
    """Return `value` if it is a whole number from `least` to `most`."""
    if (type(value) is int or isinstance(value, Integral)) and least <= int(value) <= most:
        return int(value)
    wanted = f"a whole number, {least} or more{_at_most(most)}"
    raise InputError(f"{name} is {value!r:.80}; give {wanted}")


def check_choice(name: str, value: object, choices: Collection[Value]) -> Value:
    """Return the one of `choices` that equals `value`."""
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise InputError(f"{name} is {value!r:.80}; give one of {', '.join(map(repr, choices))}")


def check_flag(name: str, value: object) -> bool:
    """Return `value` if it is true or false, also as NumPy's boolean or as 1 or 0."""
    if getattr(value, "ndim", 0) == 0 and value in (True, False):
        return bool(value)
    raise InputError(f"{name} is {value!r:.80}; give True or False")


def optional(check: Callable[[str, object], Value]) -> Callable[[str, object], Value | None]:
    """Make a check that also lets None pass."""
    return lambda name, value: None if value is None else check(name, value)


def _as_float(value: object) -> float:
    """What is not a number becomes NaN, which fails every comparison."""
    if type(value) is float:
        return value
    try:
        return float(value) if isinstance(value, Real) else math.nan
    except OverflowError:
        return math.nan


def _at_most(most: float) -> str:
    if most == math.inf:
        return ""
    return f", and at most {most:,}" if isinstance(most, int) else f", and at most {most:g}"

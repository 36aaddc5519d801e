"""Checks of the options that the linear learners share."""

import math
import secrets
from collections.abc import Sequence
from numbers import Real

from regretless.core.errors import InputError, check_count
from regretless.transitions import Transitions


def check_size(name: str, value: object, *, zero: bool = False) -> float:
    """Return `value` if it is a finite number above 0, or with `zero` at least 0."""
    if (type(value) is float or isinstance(value, Real)) and math.isfinite(value):
        number = float(value)
        if number > 0 or (zero and number == 0):
            return number
    raise InputError(f"{name} is {value!r}; give a number {'from' if zero else 'above'} 0")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; give one of {', '.join(map(repr, choices))}")


def check_horizon(discount: float, data: Transitions) -> None:
    if discount == 1 and not data.terminated.any():
        raise InputError(
            "discount is 1 and no row is terminated, so values are infinite; "
            "mark the rows that end an episode, or lower the discount"
        )


def check_seed(seed: object) -> int:
    """Return `seed`; or for None, a fresh one that a saved model can keep."""
    return secrets.randbits(62) if seed is None else check_count("seed", seed) % 2**62

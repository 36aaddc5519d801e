"""The error that bad input raises, and the checks of options that every room shares."""

from numbers import Integral, Real


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""


def check_fraction(name: str, value: object, *, zero: bool = True, one: bool = True) -> float:
    """Return `value` if it lies between 0 and 1; `zero` and `one` say whether the ends count."""
    if isinstance(value, Real):
        number = float(value)
        if 0 < number < 1 or (zero and number == 0) or (one and number == 1):
            return number
    ends = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
    raise InputError(f"{name} is {value!r}; give a number in {ends}")


def check_count(name: str, value: object, *, least: int = 0) -> int:
    """Return `value` if it is a whole number of at least `least`."""
    if isinstance(value, Integral) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} is {value!r}; give a whole number, {least} or more")

"""What the kernels that read lines of bytes share. Their text always ends with a newline."""

import math
from dataclasses import dataclass

import numpy as np

from regretless.compiled.kernel import inline
from regretless.core.errors import InputError
from regretless.tables.wording import option, shown

NEWLINE, RETURN, SPACE, TAB, BAR, COLON = b"\n\r \t|:"
_ZERO, _POINT, _PLUS, _MINUS, _E = b"0.+-e"
_SPACES = sum(1 << byte for byte in b"\n\r \t")  # a bit for each
_POWERS = 10.0 ** np.arange(23)
LARGEST = 1e50


@dataclass(frozen=True)
class Block:
    """Whole lines of a file. `origins` gives each line's number, where they are not consecutive."""

    text: bytes
    source: str
    first_line: int
    origins: list[int] | None = None

    def line_number(self, line: int) -> int:
        return self.first_line + line if self.origins is None else self.origins[line]

    def refusal(self, line: int, problem: str, place: int | None = None) -> InputError:
        """The error for a malformed line. `problem` may have a {} for the word at byte `place`."""
        if place is not None:
            start = max(self.text.rfind(mark, 0, place) for mark in b" \t\n|") + 1
            word = self.text[start : start + 200].replace(b"|", b" |").split() or [b""]
            problem = problem.format(shown(word[0].decode(errors="replace")))
        return InputError(
            f"{self.source}, line {self.line_number(line)}: {problem}, or leave such events out "
            f"with {option('skip_malformed').replace('=', '=True')}"
        )


@inline
def at(text: np.ndarray, place: int) -> int:
    """The byte at `place`. An unsigned index spares Numba's test for a negative one."""
    return np.int64(text[np.uint64(place)])  # type: ignore[return-value]


@inline
def is_space(byte: int) -> bool:
    return byte <= SPACE and _SPACES >> byte & 1 == 1


@inline
def is_gap(byte: int) -> bool:
    """Whether `byte` ends a word."""
    return is_space(byte) or byte == BAR


@inline
def past_spaces(text: np.ndarray, place: int) -> int:
    """A carriage return counts as a space only where it ends the line."""
    while at(text, place) == SPACE or at(text, place) == TAB:
        place += 1
    return place + 1 if at(text, place) == RETURN and at(text, place + 1) == NEWLINE else place


@inline
def past_line(text: np.ndarray, place: int) -> int:
    while at(text, place) != NEWLINE:
        place += 1
    return place + 1


@inline
def whole_number(text: np.ndarray, place: int) -> tuple[int, int]:
    """The value of up to 18 digits, or −1 if there are none or more; and the place after them."""
    value, start = 0, place
    while 0 <= at(text, place) - _ZERO <= 9:
        value, place = value * 10 + at(text, place) - _ZERO, place + 1
    return value if 0 < place - start <= 18 else -1, place


@inline
def number(text: np.ndarray, place: int) -> tuple[float, int]:
    """A decimal number, to a unit or two in its last place, and the place after it; or NaN."""
    negative = at(text, place) == _MINUS
    place += negative | (at(text, place) == _PLUS)
    digits, power, start, point = 0, 0, place, 0
    while True:
        digit = at(text, place) - _ZERO
        if 0 <= digit <= 9:
            if digits < 10**17:
                digits, power = digits * 10 + digit, power - point
            else:
                power += 1 - point
        elif digit == _POINT - _ZERO and not point:
            point = 1
        else:
            break
        place += 1
    if place - start == point:
        return math.nan, place
    if at(text, place) | 32 == _E:
        sign = at(text, place + 1)
        exponent, place = whole_number(text, place + 1 + ((sign == _MINUS) | (sign == _PLUS)))
        if exponent < 0:
            return math.nan, place
        power += -exponent if sign == _MINUS else exponent
    scale = (
        _POWERS[abs(power)] if abs(power) < len(_POWERS) else 10.0 ** min(abs(float(power)), 308.0)
    )
    value = digits / scale if power < 0 else digits * scale
    return -value if negative else value, place

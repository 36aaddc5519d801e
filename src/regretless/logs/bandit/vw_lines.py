"""Scan Vowpal Wabbit's text format: `label 'tag |namespace:weight name:value`.

A label is `action:cost:probability`, beside any other actions on offer. It is `ca` and then
`amount:cost:density` for a continuous action, and `ccb` and then the line's kind for a list.

A feature's column is the hash of "namespace^name". As in VW, a feature with no name is named by
its position, and a value that is text makes the feature "name=text".
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.logs.bandit.scanning import (
    BAR,
    COLON,
    LARGEST,
    NEWLINE,
    RETURN,
    TAB,
    at,
    is_gap,
    is_space,
    number,
    past_line,
    past_spaces,
    whole_number,
)
from regretless.rows.hashing import START, column_of, fold

# The kinds of line. A COSTED one gives a cost, but not the probability of an action taken.
BLANK, SHARED, SLOT, PLAIN, COSTED, LABELLED = range(6)
PROBLEMS = (
    "",
    "it has no | before its features; add one",
    "{} is not a label; write action:cost:probability",
    "{} is a second label with a probability; keep that of the action taken",
    "{} touches the |, which makes it a tag; put a space between them",
    "{} has no finite number after its colon; correct it",
    "there is a carriage return at {}; save the file with the usual line ends",
)
_NO_BAR, _LABEL, _TWICE, _TAG, _VALUE, _RETURN = range(1, len(PROBLEMS))

LINE = np.dtype(
    [
        *((name, "i8") for name in ("kind", "problem", "listed")),
        ("place", "i8"),  # of the problem, or else of the label
        *((name, "f8") for name in ("action", "cost", "probability")),
    ]
)
_SHARED, _SLOT, _CCB, _CA, _NAN, _INF = (
    np.frombuffer(word, np.uint8) for word in (b"shared", b"slot", b"ccb", b"ca", b"nan", b"inf")
)
_QUOTE, _CARET, _EQUALS, _ZERO, _PLUS, _MINUS = b"'^=0+-"


class Lines(NamedTuple):
    """A `LINE` record for each line, and the parts of a CSR matrix of their features."""

    lines: np.ndarray
    actions: np.ndarray  # all that the labels list, `listed` for each line; NaN for a name
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def scan(text: bytes, width: int) -> Lines:
    """Hash the features into `width` columns. A width of 0 reads only the labels."""
    count, room = text.count(b"\n"), len(text) // 2 + 1
    out = Lines(
        np.zeros(count, LINE),
        np.empty(room),
        np.empty(room),
        np.empty(room, np.uint32),
        np.zeros(count + 1, np.uint64),
    )
    _scan(np.frombuffer(text, np.uint8), width, out)
    return out


@inline
def _spells(text: np.ndarray, start: int, end: int, word: np.ndarray) -> bool:
    same = end - start == len(word)
    for k in range(len(word) * same):
        same &= at(text, start + k) | 32 == word[k]
    return same


@inline
def _name(text: np.ndarray, place: int, state: np.uint64) -> tuple[np.uint64, int]:
    while not is_gap(at(text, place)) and at(text, place) != COLON:
        state, place = fold(state, at(text, place)), place + 1
    return state, place


@kernel
def _label(text: np.ndarray, start: int, end: int, line: np.void) -> tuple[int, float]:
    """Read one word of a label. Return its problem and its action."""
    action, place = number(text, start)
    if place < end and at(text, place) != COLON:
        action, place = math.nan, _name(text, place, START)[1]
    if place == end:
        return 0, action
    cost, place = number(text, place + 1)
    probability = 0.0
    if place < end and at(text, place) == COLON:
        probability, place = number(text, place + 1)
    if place < end or not (abs(cost) <= LARGEST and abs(probability) <= LARGEST):
        return _LABEL, action
    if line["kind"] == LABELLED:
        return _TWICE * (probability != 0), action
    line["kind"], line["place"] = LABELLED if probability else COSTED, start
    line["action"], line["cost"], line["probability"] = action, cost, probability
    return 0, action


@inline
def _past_prefix(text: np.ndarray, start: int) -> int:
    """VW passes over whatever stands before a tab in the label, such as an id."""
    place = start
    while at(text, place) != TAB:
        if at(text, place) == BAR or at(text, place) == NEWLINE:
            return start
        place += 1
    place = past_spaces(text, place)
    return start if is_gap(at(text, place)) or at(text, place) == _QUOTE else place


@kernel
def _labels(text: np.ndarray, place: int, line: np.void, actions: np.ndarray) -> tuple[int, int]:
    """Read up to the first bar. Return a problem and its place, or 0 and where it stopped."""
    place, is_list, wanted = _past_prefix(text, place), False, len(actions)
    while at(text, place) != BAR and at(text, place) != NEWLINE:
        if at(text, place) == RETURN:
            return _RETURN, place
        end, colons = place, 0
        while not is_gap(at(text, end)):
            end, colons = end + 1, colons + (at(text, end) == COLON)
        shared = _spells(text, place, end, _SHARED)
        if at(text, place) == _QUOTE:
            pass
        elif at(text, end) == NEWLINE or at(text, end) == RETURN:
            return _NO_BAR, place
        elif at(text, end) == BAR:
            if line["kind"] != LABELLED and (shared or colons >= 2):
                return _TAG, place
        elif line["kind"] == PLAIN and shared:
            line["kind"] = SHARED
        elif is_list:  # a slot's outcome is left to Python
            if _spells(text, place, end, _SLOT):
                line["kind"], line["place"] = SLOT, end
        elif _spells(text, place, end, _CCB):
            is_list = True
        elif _spells(text, place, end, _CA):
            wanted = 1  # the whole density may follow the label
        elif line["listed"] < wanted:
            problem, actions[line["listed"]] = _label(text, place, end, line)
            if problem:
                return problem, place
            line["listed"] += 1
        place = past_spaces(text, end)
    return 0, place


@inline
def _text_value(text: np.ndarray, start: int, state: np.uint64) -> tuple[bool, np.uint64, int]:
    """Hash on through a value that is no number. False if it is empty, NaN or infinite."""
    state, end = fold(state, _EQUALS), start
    while not is_space(at(text, end)):
        state, end = fold(state, at(text, end)), end + 1
    first = start + (at(text, start) == _PLUS or at(text, start) == _MINUS)
    is_word = end > start and at(text, start) != BAR and whole_number(text, first)[1] == first
    is_word &= not _spells(text, first, end, _NAN)
    is_word &= not (end - first in (3, 8) and _spells(text, first, first + 3, _INF))
    return is_word, state, end


@inline
def _position(state: np.uint64, position: int) -> np.uint64:
    """Hash on through the digits of `position`."""
    unit = 1
    while unit * 10 <= position:
        unit *= 10
    while unit:
        state, unit = fold(state, _ZERO + position // unit % 10), unit // 10
    return state


@inline
def _features(
    text: np.ndarray, place: int, width: int, out: Lines, size: int
) -> tuple[int, int, int]:
    """Read from a bar to the line's end. Return a problem or 0, the place, and the new size."""
    space, weight, nameless = START, 1.0, 0
    while at(text, place) != NEWLINE:
        start, byte = place, at(text, place)
        if byte == BAR:
            space, place = _name(text, place + 1, START)
            space, weight, nameless = fold(space, _CARET), 1.0, 0
            if at(text, place) == COLON:
                weight, place = number(text, place + 1)
                if not abs(weight) <= LARGEST or not is_gap(at(text, place)):
                    return _VALUE, start + 1, size
        elif byte == RETURN:
            return _RETURN, place, size
        else:
            (state, place), value = _name(text, place, space), weight
            if at(text, place) == COLON:
                colon = place
                value, place = number(text, colon + 1)
                if math.isnan(value):
                    is_word, state, place = _text_value(text, colon + 1, state)
                    value = 1.0 if is_word else value
                else:
                    value *= weight
                    if colon == start:
                        state, nameless = _position(state, nameless), nameless + 1
                if not abs(value) <= LARGEST or not is_gap(at(text, place)):
                    return _VALUE, start, size
            out.data[np.uint64(size)], out.indices[np.uint64(size)] = value, column_of(state, width)
            size += value != 0
        place = past_spaces(text, place)
    return 0, place, size


@kernel
def _scan(text: np.ndarray, width: int, out: Lines) -> None:
    text, out = unowned((text, out))
    place = size = listed = 0
    for i in range(len(out.lines)):
        line, place = out.lines[i], past_spaces(text, place)
        if at(text, place) != NEWLINE:
            line["kind"] = PLAIN
            problem, place = _labels(text, place, line, out.actions[listed:])
            if width and not problem:
                problem, place, size = _features(text, place, width, out, size)
            if problem:
                line["problem"], line["place"] = problem, place
            listed += line["listed"]
        place, out.indptr[i + 1] = past_line(text, place), size

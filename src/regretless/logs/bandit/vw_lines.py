"""Scan Vowpal Wabbit's text format: `action:cost:probability 'tag |namespace:weight name:value`.

A feature's column is the hash of "namespace^name". As in VW, a feature with no name is named by
its position, and a value that is text makes the feature "name=text".
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.logs.bandit.scanning import (
    BAR,
    COLON,
    LARGEST,
    NEWLINE,
    SPACE,
    at,
    is_gap,
    number,
    past_line,
    past_spaces,
    whole_number,
)
from regretless.rows.hashing import START, column_of, fold
from regretless.rows.hints import unowned

BLANK, SHARED, PLAIN, LABELLED = range(4)
PROBLEMS = (
    "",
    "it has no | before its features; add one",
    "{} is not a label; write action:cost:probability",
    "{} has a probability outside (0, 1]; log the chance that the action had",
    "{} is a second label with a probability; keep that of the action taken",
    "{} touches the |, which makes it a tag; put a space between them",
    "{} has no finite number after its colon; correct it",
    "there is a control character at {}; save the file as UTF-8 with the usual line ends",
    "it has a cost and no probability; write action:cost:probability",
)
_NO_BAR, _LABEL, _PROBABILITY, _TWICE, _TAG, _VALUE, _CONTROL, _NO_CHANCE = range(1, len(PROBLEMS))

LINE = np.dtype(
    [
        *((name, "i8") for name in ("kind", "problem", "place", "action", "listed")),
        ("cost", "f8"),
        ("probability", "f8"),
    ]
)
_SHARED, _NAN, _INF = (np.frombuffer(word, np.uint8) for word in (b"shared", b"nan", b"inf"))
_QUOTE, _CARET, _EQUALS, _ZERO = b"'^=0"


class Lines(NamedTuple):
    lines: np.ndarray
    actions: np.ndarray  # all that the labels list, `listed` for each line; −1 if not a number
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def scan(text: bytes, width: int) -> Lines:
    """A width of 0 reads only the labels."""
    count, room = text.count(b"\n"), len(text) // 2 + 1
    out = Lines(
        np.zeros(count, LINE),
        np.empty(room, np.int64),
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
def _name(text: np.ndarray, place: int, state: Any) -> tuple[Any, int]:
    while not is_gap(at(text, place)) and at(text, place) != COLON:
        state, place = fold(state, at(text, place)), place + 1
    return state, place


@kernel
def _label(text: np.ndarray, start: int, end: int, line: Any) -> tuple[int, int]:
    """Read one word of a label. Return its problem and its action."""
    action, place = whole_number(text, start)
    if place < end and at(text, place) != COLON:
        action, place = -1, _name(text, place, START)[1]
    if place == end:
        return _LABEL * (action < 0), action
    cost, place = number(text, place + 1)
    if not abs(cost) <= LARGEST or (place < end and at(text, place) != COLON):
        return _LABEL, action
    if place == end:
        line.cost = line.cost if line.kind == LABELLED else math.inf
        return 0, action
    probability, place = number(text, place + 1)
    if place < end or math.isnan(probability):
        return _LABEL, action
    if line.kind == LABELLED:
        return _TWICE, action
    line.kind, line.action, line.cost, line.probability = LABELLED, action, cost, probability
    return _PROBABILITY * (not 1e-12 <= probability <= 1), action


@kernel
def _labels(text: np.ndarray, place: int, line: Any, actions: np.ndarray) -> tuple[int, int]:
    """Read up to the first bar. Return a problem and its place, or 0 and the bar's."""
    while at(text, place) != BAR:
        if at(text, place) < SPACE:
            return _NO_BAR if at(text, place) == NEWLINE else _CONTROL, place
        end, colons = place, 0
        while not is_gap(at(text, end)):
            end, colons = end + 1, colons + (at(text, end) == COLON)
        shared, quoted = _spells(text, place, end, _SHARED), at(text, place) == _QUOTE
        if at(text, end) == BAR and not quoted:
            if line.kind == PLAIN and (shared or colons == 2):
                return _TAG, place
        elif shared and line.kind == PLAIN:
            line.kind = SHARED
        elif not quoted:
            problem, actions[line.listed] = _label(text, place, end, line)
            if problem:
                return problem, place
            line.listed += 1
        place = past_spaces(text, end)
    return _NO_CHANCE * (line.cost == math.inf), place


@inline
def _text_value(text: np.ndarray, start: int, state: Any) -> tuple[bool, Any, int]:
    """Hash on through a value that is no number. False if it looks meant as one."""
    state, end = fold(state, _EQUALS), start
    while not is_gap(at(text, end)):
        state, end = fold(state, at(text, end)), end + 1
    first = at(text, start)
    is_word = first > _ZERO + 10 and first != BAR
    is_word &= not _spells(text, start, end, _NAN)
    is_word &= not (end - start in (3, 8) and _spells(text, start, start + 3, _INF))
    return is_word, state, end


@inline
def _position(state: Any, position: int) -> Any:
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
        elif byte < SPACE:
            return _CONTROL, place, size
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
            line.kind = PLAIN
            line.problem, place = _labels(text, place, line, out.actions[listed:])
            if width and not line.problem:
                line.problem, place, size = _features(text, place, width, out, size)
            line.place, listed = place, listed + line.listed
        place, out.indptr[i + 1] = past_line(text, place), size

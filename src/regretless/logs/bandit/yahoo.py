"""The click logs of Yahoo!'s Today module: `time shown click |user features |article features …`.

R6A gives the user and each article six numbers. R6B gives the user 136 flags, and starts its
articles' ids with "id-". The article shown was drawn uniformly from those on its line.

In R6A an article's block may lack its numbers. Some public readers then drop the visit, and others
drop the article. It could have been shown all the same, so it stays on offer here, with zeros.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.logs.bandit.log import BanditLog
from regretless.logs.bandit.scanning import (
    BAR,
    COLON,
    LARGEST,
    NEWLINE,
    Block,
    at,
    is_gap,
    number,
    past_line,
    past_spaces,
    whole_number,
)
from regretless.rows.hashing import START, fold

FIRST_LINE = re.compile(rb"\s*\d+[ \t]+(id-)?\d+[ \t]+\d+[ \t]+\|user\b")
_NUMBERS, _FLAGS = 6, 136
_USER, _ID = (np.frombuffer(word, np.uint8) for word in (b"|user", b"id-"))
_PROBLEMS = (
    "",
    "{} does not fit `time article click |user`, with a click of 0 or 1; correct it",
    "{} is not a feature; write index:value up to 6 (R6A), or an index up to 136 (R6B)",
    "{} is not an article's id; correct it",
    "the user lacks some of the six features; correct it",
    "the article shown is not among its candidates; correct it",
)
_START, _FEATURE, _ARTICLE, _SHORT, _ABSENT = range(1, len(_PROBLEMS))
_PROBLEM, _PLACE, _CLICK, _CHOSEN, _SIZE = range(5)


class _Visits(NamedTuple):
    lines: np.ndarray  # the columns named above; _SIZE is 0 for a blank or malformed line
    users: np.ndarray
    articles: np.ndarray  # for each place
    keys: np.ndarray  # of the article with its features
    features: np.ndarray


def visits(block: Block, flags: bool, skip: bool) -> BanditLog:
    """Read R6B with `flags`, and otherwise R6A. With `skip`, malformed lines are only counted."""
    count, room = block.text.count(b"\n"), block.text.count(b"|") + 1
    out = _Visits(
        np.zeros((count, 5), np.int64),
        np.zeros((count, _FLAGS if flags else _NUMBERS)),
        np.empty(room, np.int64),
        np.empty(room, np.uint64),
        np.zeros((room, 0 if flags else _NUMBERS)),
    )
    _scan(np.frombuffer(block.text, np.uint8), flags, out)
    bad = np.flatnonzero(out.lines[:, _PROBLEM])
    if len(bad) and not skip:
        problem, place = out.lines[bad[0], :2]
        raise block.refusal(int(bad[0]), _PROBLEMS[problem], int(place))
    kept = out.lines[:, _SIZE] > 0
    clicks, chosen, sizes = out.lines[kept, _CLICK:].T
    _, firsts, offered = np.unique(out.keys[: sizes.sum()], return_index=True, return_inverse=True)
    order = np.argsort(firsts)  # by first appearance, which is the same however a file is cut
    firsts, offered = firsts[order], np.argsort(order)[offered]
    ids = out.articles[firsts].tolist()
    return BanditLog(
        rewards=clicks,
        chosen=chosen,
        propensities=1 / sizes,
        names=[f"id-{article}" for article in ids] if flags else ids,
        features=None if flags else out.features[firsts],
        contexts=sparse.csr_array(out.users[kept]) if flags else out.users[kept],
        starts=np.append(0, np.cumsum(sizes)),
        offered=offered,
        source=block.source,
        malformed=len(bad),
    )


@inline
def _past(text: np.ndarray, place: int, word: np.ndarray) -> int:
    """The place after `word`, or −1 if that is not what stands here."""
    for k in range(len(word)):
        if at(text, place + k) != word[k]:
            return -1
    return place + len(word)


@inline
def _article(text: np.ndarray, place: int, flags: bool) -> tuple[int, int]:
    """An id, or −1; and the place after it and its spaces."""
    start = _past(text, place, _ID) if flags else place
    article, end = whole_number(text, max(start, place))
    if start < 0 or article < 0 or not is_gap(at(text, end)):
        return -1, place
    return article, past_spaces(text, end)


@kernel
def _block(text: np.ndarray, place: int, flags: bool, out: np.ndarray) -> tuple[int, int]:
    """Read features up to the next bar. Return a problem or 0, and the place after the bar."""
    seen, last = 0, len(out) + (not flags)  # a short block of R6A may hold an index of 7
    while at(text, place) != BAR and at(text, place) != NEWLINE:
        (index, end), value = whole_number(text, place), 1.0
        if not flags:
            value, end = number(text, end + 1) if at(text, end) == COLON else (np.nan, end)
        if not (1 <= index <= last and abs(value) <= LARGEST and is_gap(at(text, end))):
            return _FEATURE, place
        if index <= len(out):
            out[index - 1], seen = value, seen | 1 << (index & 7)
        place = past_spaces(text, end)
    is_short = not flags and seen != 2 ** (_NUMBERS + 1) - 2
    return _SHORT * is_short, place + (at(text, place) == BAR)


@kernel
def _visit(
    text: np.ndarray, place: int, flags: bool, out: _Visits, i: int, used: int
) -> tuple[int, int]:
    """Read line i, its candidates from place `used` on. Return a problem or 0, and the place."""
    out = unowned(out)
    time, end = whole_number(text, place)
    shown, place = _article(text, past_spaces(text, end), flags)
    click, end = whole_number(text, place)
    end = _past(text, past_spaces(text, end), _USER)
    if time < 0 or shown < 0 or not 0 <= click <= 1 or end < 0:
        return _START, place
    problem, place = _block(text, past_spaces(text, end), flags, out.users[i])
    size, chosen = 0, -1
    while not problem and at(text, place) != NEWLINE:
        article, place = _article(text, place, flags)
        if article < 0:
            return _ARTICLE, place
        problem, place = _block(text, place, flags, out.features[used + size])
        problem, key = problem * (problem != _SHORT), fold(START, article)
        for bits in out.features[used + size].view(np.uint64):
            key = fold(key ^ key >> np.uint64(29), bits)
        out.articles[used + size], out.keys[used + size] = article, key
        chosen, size = size if article == shown and chosen < 0 else chosen, size + 1
    if problem or chosen < 0:
        return problem or _ABSENT, place
    out.lines[i, _CLICK], out.lines[i, _CHOSEN], out.lines[i, _SIZE] = click, chosen, size
    return 0, place


@kernel
def _scan(text: np.ndarray, flags: bool, out: _Visits) -> None:
    text, out = unowned((text, out))
    place = used = 0
    for i in range(len(out.lines)):
        place = past_spaces(text, place)
        if at(text, place) != NEWLINE:
            out.lines[i, _PROBLEM], place = _visit(text, place, flags, out, i, used)
            out.lines[i, _PLACE], used = place, used + out.lines[i, _SIZE]
        place = past_line(text, place)

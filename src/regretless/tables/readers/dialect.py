"""Work out from its first lines how a text file is divided into cells."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from regretless.core.errors import InputError
from regretless.tables.readers.layout import HEAD_ROWS, is_figure

_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_USUAL = "\t;,|"  # a tie goes to the earlier: commas also occur within numbers and names


def split_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line and its cells. A space stands for any run of blanks."""
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def head_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # a fault is reported, with its line, when the file is read
        rows.extend(islice(split_rows(text, separator), HEAD_ROWS))
    return rows


def choose_separator(head: str, given: str | None) -> str:
    """The separator that gives a header and most rows the same number of cells."""
    if given is not None:
        separator = _NAMED.get(given, given)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"separator is {given!r}; give one character, 'tab' or 'space'")
        return separator
    splits = {mark: _filled_rows(head, mark) for mark in _USUAL if mark in head}
    best = max(splits, key=lambda mark: _agreement(splits[mark]), default=",")
    if _agreement(splits.get(best, [])) > 0.5:
        return best
    spaced = _filled_rows(head, " ")
    if _agreement(spaced) > 0.5 and any(map(is_figure, spaced[-1])):
        return " "
    return best


def _filled_rows(head: str, separator: str) -> list[list[str]]:
    return [cells for _, cells in head_rows(head, separator) if any(map(str.strip, cells))]


def _agreement(rows: list[list[str]]) -> float:
    """The share of rows with the commonest width, marked down if the first is no header."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    first = next(row for row in rows if len(row) == width)
    return count / len(rows) / (4 if all(map(is_figure, first)) else 1)

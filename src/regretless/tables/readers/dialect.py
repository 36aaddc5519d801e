"""Work out from its first lines how a text file is divided into cells."""

import csv
import io
import mmap
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from regretless.core.errors import InputError
from regretless.tables.readers.layout import HEAD_ROWS, is_figure

_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_USUAL = "\t;,|"  # a tie goes to the earlier: commas also occur within numbers and names
_QUOTED = rb'("[^"]*")'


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


def strict(data: bytes | mmap.mmap, head: str, separator: str, by_spark: bool) -> bytes | None:
    """Return a loose dialect as the strict CSV that Polars reads, or None if it is that already."""
    text = data
    if re.search(r"\r(?!\n)", head):
        text = re.sub(rb"\r\n?", b"\n", text)
    if separator == " ":
        blanks = _QUOTED + rb"|(?m:^ +| +\r?$)| +(?= )"
        text = re.sub(blanks, rb"\1", text[:].removeprefix(BOM_UTF8).replace(b"\t", b" "))
    elif f'{separator} "' in head:
        blanks = _QUOTED + rb'|(?<=%s) +(?=")' % re.escape(separator.encode())
        text = re.sub(blanks, rb"\1", text)
    # Spark escapes with backslashes, unless it was told to double its quotes.
    if by_spark and text.find(b"\\", 0) >= 0 and not re.search(rb'[^\\,;|\t\n]""', text):
        text = re.sub(rb'(?s)"(?:[^"\\]|\\.)*"', _without_backslashes, text)
    return None if text is data else text[:]


def _without_backslashes(cell: re.Match[bytes]) -> bytes:
    return re.sub(rb'\\(["\\])', lambda pair: pair[1].replace(b'"', b'""'), cell[0])


def head_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """Return the first rows as `split_rows` gives them."""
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

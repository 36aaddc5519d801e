"""Read CSV and its relatives, with every cell as the text that was written."""

import csv
import io
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import decoded, is_packed, not_text, read_bytes
from regretless.tables.files.formats import is_spark_part
from regretless.tables.names import header_names
from regretless.tables.notation import Notation
from regretless.tables.readers.dialect import choose_separator, head_rows, split_rows, strict
from regretless.tables.readers.formulas import unguarded
from regretless.tables.readers.layout import find_header, is_figure
from regretless.tables.table import Roles, Table
from regretless.tables.wording import first_line, option

_HEAD_BYTES = 2**20
_BLOCK_BYTES = 2**22

Content = bytes | mmap.mmap


def read_delimited(path: Path, notation: Notation, roles: Roles) -> Table:
    """Find the separator and the header in the first rows, and read the rows below."""
    source = str(path)
    with _opened(path) as data:
        if notation.encoding is not None:
            data = decoded(data[:], notation.encoding, source).encode(errors="replace")
        separator = choose_separator(head := _head(data, source), notation.separator)
        if (tidy := strict(data, head, separator, is_spark_part(path))) is not None:
            data, head = tidy, _head(tidy, source)
        cells, above = _header(head_rows(head, separator), path, roles)
        names = header_names(unguarded(pl.Series(cells, dtype=pl.String)).to_list(), source)
        try:
            frame = pl.read_csv(
                data if isinstance(data, bytes) else path,
                has_header=False,
                separator=separator,
                skip_lines=above,
                schema=dict.fromkeys(names, pl.String),
                missing_columns="insert",
                raise_if_empty=False,
                glob=False,
            )
        except pl.exceptions.PolarsError as error:
            _refuse_bad_line(data, source, separator, above, len(names))
            raise _unreadable(data, source, error) from None
        if _may_have_short_rows(frame, data, separator, above):
            _refuse_bad_line(data, source, separator, above, len(names))
        # Searching the bytes is far quicker than searching each column.
        has_quotes, has_apostrophes = (data.find(mark, 0) >= 0 for mark in (b'"', b"'"))
    spans = np.ones(frame.height, np.int64)
    for text in frame if has_quotes else ():  # a quoted cell may span several lines
        if text.str.contains("\n", literal=True).any():
            spans += text.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
    table = Table(frame, source, above + 1 + np.cumsum(spans) - spans, "line {}", separator)
    return table.with_columns([*map(unguarded, frame)]) if has_quotes or has_apostrophes else table


@contextmanager
def _opened(path: Path) -> Iterator[Content]:
    """A large file is mapped, so that it is not copied."""
    if is_packed(path) or not path.is_file() or path.stat().st_size < _HEAD_BYTES:
        yield read_bytes(path)
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _head(content: Content, source: str) -> str:
    data = content[:_HEAD_BYTES]
    if len(data) == _HEAD_BYTES:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1].removesuffix(b"\r")
        if not data:
            raise InputError(f"{source}: the first line is over 1 MB long; is this a table?")
    head = decoded(data, None, source)
    if "\0" in head.partition("\n")[0]:
        raise not_text(source, 1, None)
    return head


def _header(rows: list[tuple[int, list[str]]], path: Path, roles: Roles) -> tuple[list[str], int]:
    """The header's cells, and the number of lines above the first row of data."""
    first = rows[0][1] if rows and is_spark_part(path) and roles.wanted else []
    if any(map(is_figure, first)) and not any(map(roles.is_wanted, first)):
        return [f"_c{place}" for place in range(len(first))], 0  # Spark's names, without a header
    line, cells = rows[find_header([cells for _, cells in rows], str(path))]
    return cells, line + "".join(cells).count("\n")


def _may_have_short_rows(frame: pl.DataFrame, data: Content, separator: str, above: int) -> bool:
    """Whether separators are lacking. Polars fills a short row up in silence."""
    if frame.width == 1 or not frame.to_series(-1).has_nulls():
        return False
    rows = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    start = 0
    for _ in range(above):
        start = data.find(b"\n", start) + 1
    blocks = (data[at : at + _BLOCK_BYTES] for at in range(start, len(data), _BLOCK_BYTES))
    found = sum(int((np.frombuffer(b, np.uint8) == ord(separator)).sum()) for b in blocks)
    if data.find(b'"', 0) >= 0:
        found -= sum(int(text.str.count_matches(separator, literal=True).sum()) for text in frame)
    return bool(found != rows * (frame.width - 1))


def _refuse_bad_line(data: Content, source: str, separator: str, above: int, width: int) -> None:
    """Name the first row that does not fit the header, which Polars' own errors do not."""
    line = 0
    try:
        for line, cells in split_rows(decoded(data[:], None, source), separator):
            if line > above and len(cells) != width and any(map(str.strip, cells)):
                raise InputError(
                    f"{source}, line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, but "
                    f"the header has {width}; give each column a cell, put quotes around text "
                    f"that holds {separator!r}, or set {option('separator')}"
                )
    except csv.Error:
        raise InputError(
            f"{source}, line {line + 1}: a cell is over 128 KB long; close its quotes"
        ) from None


def _unreadable(data: Content, source: str, error: Exception) -> InputError:
    for line, text in enumerate(io.BytesIO(data), 1):
        if text.count(b'"') % 2:
            return InputError(
                f"{source}, line {line}: a quote is not closed; put quotes around "
                "the whole cell, and double those inside it"
            )
    return InputError(f"cannot read {source} as CSV: {first_line(error)}")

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
from regretless.parallel.memory import current_limits
from regretless.tables.files.contents import decoded, is_packed, not_text, read_bytes
from regretless.tables.files.formats import is_spark_part
from regretless.tables.names import header_names
from regretless.tables.notation import Notation
from regretless.tables.readers.dialect import choose_separator, head_rows, split_rows, strict
from regretless.tables.readers.formulas import unguarded
from regretless.tables.readers.layout import find_header, is_figure
from regretless.tables.table import ColumnRoles, Table
from regretless.tables.wording import first_line, option

_HEAD_BYTES = 2**20
_FEWEST_BLOCK_ROWS = 1_000  # each block is cast by itself, which has a fixed cost
_COUNTED_BYTES = 2**22

Content = bytes | mmap.mmap


def read_delimited(path: Path, notation: Notation, roles: ColumnRoles) -> Iterator[Table]:
    """Find the separator and the header in the first rows, and yield the rows below in blocks."""
    source, content = str(path), read_bytes(path) if is_packed(path) or not path.is_file() else path
    if notation.encoding is not None:
        raw = content.read_bytes() if isinstance(content, Path) else content
        content = decoded(raw, notation.encoding, source).encode(errors="replace")
    with _opened(content) as data:
        separator = choose_separator(head := _head(data, source), notation.separator)
        if (tidy := strict(data, head, separator, is_spark_part(path))) is not None:
            content, head = tidy, _head(tidy, source)
        # Searching the bytes is far quicker than searching each column.
        has_quotes, has_apostrophes = (data.find(mark, 0) >= 0 for mark in (b'"', b"'"))
        whole = current_limits().whole_file_bytes
        is_large = len(data) > whole  # blocks save memory, but cost a sixth more time
    cells, above = _header(head_rows(head, separator), path, roles)
    names = header_names(unguarded(pl.Series(cells, dtype=pl.String)).to_list(), source)
    scan = pl.scan_csv(
        content,
        has_header=False,
        separator=separator,
        skip_lines=above,
        schema=dict.fromkeys(names, pl.String),
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    )
    size = max(whole // 4 * head.count("\n") // len(head), _FEWEST_BLOCK_ROWS)
    size *= is_large and len(names) > 1
    line, separators, may_be_short = above + 1, 0, False
    try:
        in_blocks = size and scan.head(1).collect().height  # a header alone would give no block
        for frame in scan.collect_batches(chunk_size=size) if in_blocks else [scan.collect()]:
            spans = 1 + _within_cells(frame, "\n", has_quotes)
            table = Table(frame, source, line + np.cumsum(spans) - spans, "line {}", separator)
            line += int(spans.sum())
            may_be_short |= frame.width > 1 and frame.to_series(-1).has_nulls()
            separators += _separators(frame, separator, has_quotes)
            is_guarded = has_quotes or has_apostrophes
            yield table.with_columns([*map(unguarded, frame)]) if is_guarded else table
    except pl.exceptions.PolarsError as error:
        with _opened(content) as data:
            _refuse_bad_line(data, source, separator, above, len(names))
            raise _unreadable(data, source, error) from None
    if may_be_short:  # Polars fills a short row up in silence
        with _opened(content) as data:
            if separators != _count(data, separator, above):
                _refuse_bad_line(data, source, separator, above, len(names))


@contextmanager
def _opened(content: Path | bytes) -> Iterator[Content]:
    """A large file is mapped, so that it is not copied."""
    if isinstance(content, bytes) or content.stat().st_size < _HEAD_BYTES:
        yield content if isinstance(content, bytes) else content.read_bytes()
        return
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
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


def _header(
    rows: list[tuple[int, list[str]]], path: Path, roles: ColumnRoles
) -> tuple[list[str], int]:
    """The header's cells, and the number of lines above the first row of data."""
    first = rows[0][1] if rows and is_spark_part(path) and roles.wanted else []
    if any(map(is_figure, first)) and not any(map(roles.is_wanted, first)):
        return [f"_c{place}" for place in range(len(first))], 0  # Spark's names, without a header
    line, cells = rows[find_header([cells for _, cells in rows], str(path))]
    return cells, line + "".join(cells).count("\n")


def _within_cells(frame: pl.DataFrame, mark: str, has_quotes: bool) -> np.ndarray:
    """For each row, how often its cells hold a mark that only quotes can put there."""
    counts = np.zeros(frame.height, np.int64)
    for text in frame if has_quotes else ():
        if text.str.contains(mark, literal=True).any():
            counts += text.str.count_matches(mark, literal=True).fill_null(0).to_numpy()
    return counts


def _separators(frame: pl.DataFrame, separator: str, has_quotes: bool) -> int:
    """How many the file has in these rows, if none is short and blank lines have none."""
    rows = frame.height
    if all(column.has_nulls() for column in frame):
        rows = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    return rows * (frame.width - 1) + int(_within_cells(frame, separator, has_quotes).sum())


def _count(data: Content, mark: str, above: int) -> int:
    """How often a mark occurs below the first lines."""
    start = 0
    for _ in range(above):
        start = data.find(b"\n", start) + 1
    blocks = (data[at : at + _COUNTED_BYTES] for at in range(start, len(data), _COUNTED_BYTES))
    return sum(int(np.count_nonzero(np.frombuffer(b, np.uint8) == ord(mark))) for b in blocks)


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

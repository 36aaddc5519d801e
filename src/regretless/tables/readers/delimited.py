"""Read CSV and its relatives.

The first rows suggest each column's type, and Polars converts as it streams through the file.
A column in which a later cell does not fit is read again as text, so the head decides only speed.
"""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files.contents import decoded, is_packed, not_text, read_bytes
from regretless.tables.names import header_names, name_key
from regretless.tables.readers.cells import ID_DIGITS, MAYBE_THOUSANDS, Marks
from regretless.tables.readers.dialect import choose_separator, head_rows, split_rows
from regretless.tables.readers.formulas import unguarded
from regretless.tables.readers.layout import find_header
from regretless.tables.table import Notation, Table
from regretless.tables.wording import first_line, option

_HEAD_BYTES = 2**20
_GAPS = ("NA", "N/A", "NaN", "nan", "NULL", "null", "None")  # as programs write them
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FRACTION = {
    mark: re.compile(rf"-?(0|[1-9][0-9]*)([{mark}][0-9]+)?([eE][+-]?[0-9]+)?") for mark in ".,"
}


def read_delimited(path: Path, notation: Notation, labels: frozenset[str]) -> tuple[Table, Marks]:
    """Return the table, and what it has shown of its decimal mark."""
    source = str(path)
    content: Path | bytes = read_bytes(path) if is_packed(path) or not path.is_file() else path
    if notation.encoding is not None:
        content = decoded(_whole(content), notation.encoding, source).encode(errors="replace")
    head = _head(content, source)
    separator = choose_separator(head, notation.separator)
    rows = head_rows(head, separator)
    header = find_header([cells for _, cells in rows], source)
    line, cells = rows[header]
    names = header_names(unguarded(pl.Series(cells, dtype=pl.String)).to_list(), source)
    sample = [cells for _, cells in rows[header + 1 :] if len(cells) == len(names)]
    kinds = [
        _likely_kind([row[place] for row in sample], notation.decimal, name_key(name) in labels)
        for place, name in enumerate(names)
    ]
    body = _Body(source, content, separator, names, line + "".join(cells).count("\n"))
    if separator == " " or f'{separator} "' in head or re.search(r"\r(?!\n)", head):
        body = body.rewritten()
    frame = body.read(kinds)
    texts = [column for column in frame if column.dtype == pl.String]
    table = Table(frame, source, _lines(body.lines_above, frame.height, texts), "line {}")
    seen = {kind for kind, dtype in zip(kinds, frame.dtypes, strict=True) if dtype == pl.Float64}
    # Semicolons come from countries where 1.234 is a whole number.
    marks = Marks(frozenset(seen), None if separator == ";" else ".")
    return table.with_columns([unguarded(text) for text in texts]), marks


def _whole(content: Path | bytes) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def _head(content: Path | bytes, source: str) -> str:
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
        data = stream.read(_HEAD_BYTES)
    if len(data) == _HEAD_BYTES:
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1].removesuffix(b"\r")
        if not data:
            raise InputError(f"{source}: the first line is over 1 MB long; is this a table?")
    head = decoded(data, None, source)
    if "\0" in head.partition("\n")[0]:
        raise not_text(source, 1, None)
    return head


def _likely_kind(cells: list[str], decimal: str | None, is_label: bool) -> str:
    """One of "whole", "text" and the decimal mark of a column of fractions."""
    cells = [cell for cell in cells if cell]
    fractions = [cell for cell in cells if not _WHOLE.fullmatch(cell)]
    if not fractions:
        return "whole" if cells else "text"
    fractions = [cell for cell in fractions if cell not in _GAPS]
    if is_label or (decimal is None and all(re.match(MAYBE_THOUSANDS, c) for c in fractions)):
        return "text"
    for mark in decimal or ".,":
        if all(map(_FRACTION[mark].fullmatch, fractions)) and mark in "".join(fractions):
            return mark
    return "text"


def _converted(name: str, kind: str) -> pl.Expr:
    """Text as numbers, null where a cell is not of this kind."""
    text = pl.col(name)
    if kind == "whole":
        return pl.when(~text.str.contains(ID_DIGITS)).then(text.cast(pl.Int64, strict=False))
    if kind == ",":
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", "."))
    return text.cast(pl.Float64, strict=False)


def _is_filled(name: str, kind: str) -> pl.Expr:
    """Among fractions, NA is a gap; among whole numbers it may be one more label."""
    filled = pl.col(name).is_not_null()
    return filled if kind == "whole" else filled & ~pl.col(name).is_in(_GAPS)


def _lines(above: int, height: int, texts: list[pl.Series]) -> np.ndarray:
    """The line on which each row starts: a quoted cell may span several."""
    spans = np.ones(height, np.int64)
    for text in texts:
        if text.str.contains("\n", literal=True).any():
            spans += text.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
    return above + 1 + np.cumsum(spans) - spans


@dataclass(frozen=True)
class _Body:
    """The rows below a header."""

    source: str
    content: Path | bytes
    separator: str
    names: list[str]
    lines_above: int

    def rewritten(self) -> "_Body":
        """The same rows as strict CSV, which is all that Polars reads."""
        text = io.StringIO()
        try:
            rows = (cells for _, cells in split_rows(self._text(), self.separator))
            csv.writer(text, lineterminator="\n").writerows(rows)
        except csv.Error as error:
            raise self._fault() or self._unreadable(error) from None
        return _Body(self.source, text.getvalue().encode(), ",", self.names, self.lines_above)

    def read(self, kinds: list[str]) -> pl.DataFrame:
        # Columns go by their places, because Polars takes a name such as "*" for a pattern.
        numeric = {str(place): kind for place, kind in enumerate(kinds) if kind != "text"}
        floats = [name for name, kind in numeric.items() if kind == "."]
        try:
            try:
                frame = self._collect(floats, {n: k for n, k in numeric.items() if k != "."})
            except pl.exceptions.ComputeError:  # Polars' own float parser does not go on
                frame = self._collect([], numeric)
        except pl.exceptions.PolarsError as error:
            raise self._fault() or self._unreadable(error) from None
        if self._lacks_separators(frame) and (fault := self._fault()):
            raise fault
        frame.columns = self.names
        return frame

    def _collect(self, floats: list[str], kinds: dict[str, str]) -> pl.DataFrame:
        values = {name: _converted(name, kind) for name, kind in kinds.items()}
        misfits = {
            f"{name} misfits": value.is_null() & _is_filled(name, kinds[name])
            for name, value in values.items()
        }
        frame = self._scan(floats).with_columns(**values, **misfits).collect(engine="streaming")
        if again := [name for name in kinds if frame[f"{name} misfits"].any()]:
            texts = self._scan([]).select(again).collect(engine="streaming")
            frame = frame.with_columns(texts.get_columns())
        return frame.drop(misfits)

    def _scan(self, floats: list[str]) -> pl.LazyFrame:
        places = map(str, range(len(self.names)))
        return pl.scan_csv(
            self.content,
            has_header=False,
            separator=self.separator,
            skip_lines=self.lines_above,
            schema=dict.fromkeys(places, pl.String) | dict.fromkeys(floats, pl.Float64),
            missing_columns="insert",
            glob=False,
        )

    def _lacks_separators(self, frame: pl.DataFrame) -> bool:
        """Whether a row may be short, which Polars would fill up in silence."""
        if frame.width == 1 or not frame.to_series(-1).has_nulls():
            return False
        rows = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
        content, mark = self.content, self.separator
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            for _ in range(self.lines_above):
                stream.readline()
            blocks = iter(lambda: stream.read(2**22), b"")
            found = sum(np.count_nonzero(np.frombuffer(b, np.uint8) == ord(mark)) for b in blocks)
        texts = (column for column in frame if column.dtype == pl.String)
        quoted = sum(int(text.str.count_matches(mark, literal=True).sum()) for text in texts)
        return bool(found - quoted != rows * (frame.width - 1))

    def _text(self) -> str:
        return decoded(_whole(self.content), None, self.source)

    def _fault(self) -> InputError | None:
        """The first row that does not fit the header. Polars' errors name no line."""
        text, line = self._text(), 0
        try:
            for line, cells in split_rows(text, self.separator):
                fits = len(cells) == len(self.names) or not any(map(str.strip, cells))
                if line > self.lines_above and not fits:
                    return InputError(
                        f"{self.source}, line {line} has {len(cells)} "
                        f"cell{'s' * (len(cells) > 1)}, but the header has {len(self.names)}; "
                        f"give each column a cell, put quotes around text that holds "
                        f"{self.separator!r}, or set {option('separator')}"
                    )
        except csv.Error:
            return InputError(
                f"{self.source}, line {line + 1}: a cell is over 128 KB long; close its quotes"
            )
        return None

    def _unreadable(self, error: Exception) -> InputError:
        for line, text in enumerate(io.StringIO(self._text(), newline=None), 1):
            if text.count('"') % 2:
                return InputError(
                    f"{self.source}, line {line}: a quote is not closed; put quotes around "
                    "the whole cell, and double those inside it"
                )
        return InputError(f"cannot read {self.source} as CSV: {first_line(error)}")

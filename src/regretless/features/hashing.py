"""Text and tables as wide sparse rows, with no vocabulary to fit or to store."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import inline, kernel
from regretless.core.errors import InputError
from regretless.features.records import RecordHasher, is_records
from regretless.rows import as_matrix
from regretless.rows.hashing import START, WIDTH, checked_width, column_of, fold

if TYPE_CHECKING:
    import polars as pl

_SINGLE, _NESTED = (str, int, float, type(None)), (dict, list, tuple)
_MARKS = re.compile(r"[^\w\s]")
_SPACE, _EQUALS = b" ="
_FEW_ROWS = 500  # up to which a dict is done before Polars has planned its query
_IN_WORD = np.array([byte >= 128 or chr(byte).isalnum() or byte == ord("_") for byte in range(256)])


def hash_text(
    texts: Iterable[str] | str, *, width: int = WIDTH, pairs: bool = False
) -> sparse.csr_array:
    """A CSR row for each text, with a 1 in the column of each word that it has.

    A word is a run of letters and digits, in any case. `pairs` adds each two words in a row.

    >>> rows = hash_text(["Russia raises price of vodka", "VODKA, vodka!"])
    >>> rows.shape, (rows @ rows.T).toarray().tolist()
    ((2, 262144), [[5.0, 1.0], [1.0, 1.0]])
    """
    width = checked_width(width)
    pieces = [
        _plain(text, row) for row, text in enumerate([texts] if isinstance(texts, str) else texts)
    ]
    indices, indptr = _hash_words(*_joined(pieces), _IN_WORD, width, bool(pairs))
    rows = _matrix(np.ones(len(indices)), indices, indptr, width)
    rows.data[:] = 1
    return rows


def hash_table(table: object, *, width: int = WIDTH) -> sparse.csr_array:
    """A CSR row for each row of a Polars or pandas frame, a list of dicts, or one dict.

    A number keeps its value, in the column of its name. Any other cell, a missing one too, is a 1
    in the column of its name and text. Structs and lists are read as by `RecordHasher`.
    """
    width = checked_width(width)
    if isinstance(table, dict) and table and all(isinstance(v, _SINGLE) for v in table.values()):
        return as_matrix(RecordHasher(width).rows([table]))  # Polars may hang in a forked worker
    if is_records(table) and any(isinstance(v, _NESTED) for row in table for v in row.values()):
        return as_matrix(RecordHasher(width).rows(table))
    import polars as pl

    from regretless.logs import as_frame

    frame = as_frame(table)
    if any(dtype.is_nested() for dtype in frame.dtypes):
        return as_matrix(RecordHasher(width).rows(frame.to_dicts()))
    count, columns = len(frame), frame.get_columns()
    # A cell is a number, or the place of its text among its column's labels.
    cells, pieces, starts = np.empty((len(columns), count)), list[bytes](), []
    for place, series in enumerate(columns):
        starts.append(len(pieces))
        pieces.append(series.name.encode())
        kind = type(series.dtype)
        if kind is pl.Float64 or kind is pl.Int64:
            cells[place] = series.to_numpy()
        elif kind is not pl.String and kind.is_numeric():
            cells[place] = series.cast(float).to_numpy()
        else:
            cells[place], labels = _coded(series if kind is pl.String else series.cast(str))
            pieces += [label.encode() if label else b"" for label in labels]
    text, bounds = _joined(pieces)
    data, indices, bad = _hash_cells(cells, text, bounds, np.array([*starts, len(pieces)]), width)
    if bad >= 0:
        name, row = columns[bad].name, np.isinf(cells[bad]).argmax()
        raise InputError(f"column {name!r}, row {row}: it is infinite; fill or drop it")
    return _matrix(data, indices, np.arange(count + 1) * len(columns), width)


def _coded(texts: "pl.Series") -> tuple[np.ndarray | list[int], list[str | None]]:
    """Each row's place among the distinct texts, and those."""
    if len(texts) <= _FEW_ROWS:
        places: dict[str | None, int] = {}
        return [places.setdefault(text, len(places)) for text in texts.to_list()], list(places)
    import polars as pl

    texts = texts.fill_null("")
    labels = texts.unique()
    return texts.cast(pl.Enum(labels)).to_physical().to_numpy(), labels.to_list()


def _plain(text: object, row: int) -> bytes:
    if not isinstance(text, str):
        raise InputError(f"text {row} is {text!r}; give a string, which may be empty")
    if not text.isascii():
        text = " ".join(_MARKS.sub(_unless_accent, unicodedata.normalize("NFKC", text)).split())
    return text.casefold().encode()


def _unless_accent(mark: re.Match[str]) -> str:
    return mark[0] if unicodedata.category(mark[0]).startswith("M") else " "


def _joined(pieces: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.fromiter(accumulate(map(len, pieces), initial=0), np.int64, len(pieces) + 1)
    return np.frombuffer(b"".join(pieces), np.uint8), bounds


def _matrix(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int
) -> sparse.csr_array:
    index = np.int32 if len(data) < 2**31 else np.int64
    shape = len(indptr) - 1, width
    # For a few rows, SciPy's checks of the parts would take as long as all the hashing.
    rows = sparse.csr_array(_empty(shape) if shape[0] <= _FEW_ROWS else shape)
    rows.data, rows.indices, rows.indptr = data, indices.astype(index), indptr.astype(index)
    rows.sum_duplicates()
    if np.count_nonzero(rows.data) < len(rows.data):
        rows.eliminate_zeros()
    return rows


@lru_cache(maxsize=64)
def _empty(shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array(shape)


@inline
def _folded(state: np.uint64, text: np.ndarray, bounds: np.ndarray, piece: int) -> np.uint64:
    for place in range(bounds[piece], bounds[piece + 1]):
        state = fold(state, text[place])
    return state


@kernel
def _hash_cells(
    cells: np.ndarray, text: np.ndarray, bounds: np.ndarray, starts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The entries, row by row, and the first column with an infinite number, or −1.

    Column j's pieces of text begin at starts[j]: its name, then its labels if it has any.
    """
    size, count = cells.shape
    data, indices = np.empty(cells.size), np.empty(cells.size, np.int32)
    for j in range(size):
        name = _folded(START, text, bounds, starts[j])
        prefix, first = fold(name, _EQUALS), starts[j] + 1
        labels = np.empty(starts[j + 1] - first, np.int32)
        for label in range(len(labels)):
            labels[label] = column_of(_folded(prefix, text, bounds, first + label), width)
        present, missing = column_of(name, width), column_of(prefix, width)
        for i in range(count):
            cell, place = cells[j, i], i * size + j
            if len(labels):
                data[place], indices[place] = 1.0, labels[int(cell)]
            elif math.isinf(cell):
                return data, indices, j
            else:
                data[place], indices[place] = (
                    (1.0, missing) if math.isnan(cell) else (cell, present)
                )
    return data, indices, -1


@kernel
def _hash_words(
    text: np.ndarray, bounds: np.ndarray, in_word: np.ndarray, width: int, pairs: bool
) -> tuple[np.ndarray, np.ndarray]:
    indices, indptr = np.empty(len(text) + len(bounds), np.int32), np.zeros(len(bounds), np.int64)
    size = 0
    for i in range(len(bounds) - 1):
        word = pair = START
        for place in range(bounds[i], bounds[i + 1] + 1):
            if place < bounds[i + 1] and in_word[text[place]]:
                word, pair = fold(word, text[place]), fold(pair, text[place])
            elif word != START:
                indices[size] = column_of(word, width)
                size += 1
                if pairs and pair != word:
                    indices[size] = column_of(pair, width)
                    size += 1
                word, pair = START, fold(word, _SPACE)
        indptr[i + 1] = size
    return indices[:size], indptr

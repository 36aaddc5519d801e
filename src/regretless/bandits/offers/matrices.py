"""Checks of the numbers that users pass, quick enough to run at every decision.

A matrix comes out as a C-ordered float64 array, or as `Csr` rows of float64 with no stored zeros.
"""

from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.bandits.offers.limits import LARGEST
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.rows import Csr, as_rows
from regretless.rows.column_names import column_names
from regretless.rows.storages import as_csr, as_floats, first_beyond

Table: TypeAlias = Any  # an array, a SciPy sparse matrix, a frame, or lists of numbers
# A model's storage is chosen at run time, so these two cannot be narrowed statically.
Matrix: TypeAlias = Any  # an array, or `Csr` rows
Row: TypeAlias = Any  # a vector, or a `SparseRow`
SparseRow = tuple[np.ndarray, np.ndarray]  # its columns and their values
Index = int | np.integer
Names = tuple[str, ...] | None

FLOAT, NO_IDS = np.dtype(np.float64), np.empty(0, np.int64)
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_SPARSE = (sparse.sparray, sparse.spmatrix)
_FEW_ROWS = 4096  # beyond which the general checks cost little more than the quick one


def matrix(value: Table, name: str) -> Matrix:
    """The values of a dense matrix are left to `check_values`, or to a kernel."""
    if isinstance(value, _SPARSE):
        return _sparse(value, name)
    array = floats(value, name)
    if array.ndim != 2 and array.size:
        raise InputError(f"{name} has shape {array.shape}; give a matrix, with a row for each")
    return array if array.ndim == 2 else np.empty((0, 0))


def single_row(value: Table, name: str) -> Matrix:
    """As `matrix`, for a vector or a matrix of one row."""
    value = value if isinstance(value, _SPARSE) else floats(value, name)
    if value.shape[:-1] not in ((), (1,)) or not value.ndim:
        raise InputError(f"{name} has shape {value.shape}; give one row of numbers")
    return value.reshape(1, -1) if type(value) is np.ndarray else _sparse(value, name)


def checked_matrix(value: Table, name: str) -> Matrix:
    rows = matrix(value, name)
    check_values(rows, name)
    return rows


def floats(value: Table, name: str) -> np.ndarray:
    if hasattr(value, "to_numpy"):  # a frame or series, which NumPy is slow to recognise
        value = value.to_numpy()
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return np.asarray(value, FLOAT, "C")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; fill or drop them")
    return as_floats(value, name).astype(np.float64, copy=False)


def by_name(value: Table, known: Names, name: str, names: Names = None) -> tuple[Table, Names]:
    """Put a frame's columns in the `known` order. Also return the order to keep to from now on.

    A list of frames is put in order one by one. What has no `names`, given or its own, is taken by
    place.
    """
    if value is None or (type(value) is np.ndarray and names is None):
        return value, known
    if isinstance(value, list | tuple) and len(value) and column_names(value[0]):
        known = known or column_names(value[0])
        return [floats(by_name(part, known, name)[0], name) for part in value], known
    names = names or column_names(value)
    if names is None or known is None or names == known:
        return value, known or names
    if odd := [column for column in known if column not in names]:
        raise InputError(f"{name} has no column {odd[0]!r}, which this bandit expects; add it")
    if odd := [column for column in names if column not in known or names.count(column) > 1]:
        raise InputError(
            f"{name} has a column {odd[0]!r} that this bandit does not expect; drop it"
        )
    return floats(value, name)[..., [names.index(column) for column in known]], known


def check_values(rows: Matrix | None, name: str) -> None:
    """Refuse a value that is not finite or is too large. Sparse rows were checked when made."""
    if isinstance(rows, np.ndarray) and (first := first_beyond(rows, LARGEST)) is not None:
        *where, column = np.unravel_index(first, rows.shape)
        words = ("round", "row")[2 - len(where) :]
        place = "".join(f"{word} {index}, " for word, index in zip(words, where, strict=True))
        last = "column" if where else "entry"
        raise _unusable(f"{name}, {place}{last} {column}", rows.flat[first])


def checked_reward(reward: object) -> float:
    if isinstance(reward, np.ndarray | np.generic) and reward.size == 1:
        reward = reward.item()
    if not isinstance(reward, int | float | Real):
        raise InputError(f"reward is {reward!r:.80}; give one number")
    if not abs(reward) <= LARGEST:  # type: ignore[operator]
        raise _unusable("reward", reward)  # type: ignore[arg-type]
    return float(reward)


def within(values: Table, name: str, low: float, high: float, option: str) -> np.ndarray:
    """`values` as floats, if all of them lie in the range that `option` sets."""
    array = floats(values, name)
    if (first := _first_outside(array.reshape(-1), low, high)) >= 0:
        words = ("round", "entry") if array.ndim == 2 else ("entry",) * array.ndim
        place = zip(words, np.unravel_index(first, array.shape), strict=True)
        where = "".join(f", {word} {index}" for word, index in place)
        raise InputError(
            f"{name}{where}: {array.flat[first]} is outside [{low:g}, {high:g}]; "
            f"correct it, or create the learner with another `{option}`"
        )
    return array


def whole_numbers(value: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} is ragged; give each round as many as the others") from None
    if array.dtype.kind not in "iu" and array.size:
        raise InputError(f"{name} holds {array.dtype} values; give whole numbers")
    return np.asarray(array, np.int64, order="C")


@lru_cache(maxsize=64)
def blank(count: int, dense: bool) -> Matrix:
    """Rows with no columns."""
    if dense:
        return np.empty((count, 0))
    return Csr(np.empty(0), np.empty(0, np.uint32), np.zeros(count + 1, np.uint64), (count, 0))


def copied_row(rows: Matrix, i: Index) -> Row:
    if isinstance(rows, np.ndarray):
        return rows[i].copy()
    entries = slice(rows.indptr.item(i), rows.indptr.item(i + 1))
    return rows.indices[entries].copy(), rows.data[entries].copy()


@kernel(inline=True, allocates=False)
def row_of(rows: Csr, i: Index) -> SparseRow:
    """A view of row i, for kernels that count no references."""
    first, last = rows.indptr[np.uint64(i)], rows.indptr[np.uint64(i) + np.uint64(1)]
    return rows.indices[first:last], rows.data[first:last]


def stacked(row: SparseRow) -> Csr:
    """A matrix of this one row. Its width is left open."""
    return Csr(row[1], row[0], np.array([0, len(row[0])], np.uint64), (1, 0))


def longest_row(rows: Csr) -> int:
    return int(np.diff(rows.indptr[: rows.shape[0] + 1]).max(initial=0))


def by_arm(values: Table, arms: list, name: str) -> Table:
    """Put a frame or series in the arms' order, if it has their names."""
    names, known = column_names(values), tuple(map(str, arms))
    return by_name(values, known, name)[0] if names and set(names) & set(known) else values


def grown(array: np.ndarray, larger: np.ndarray) -> np.ndarray:
    """`larger`, with `array` copied into its first corner."""
    larger[tuple(map(slice, array.shape))] = array
    return larger


def _sparse(value: Table, name: str) -> Csr:
    shape = value.shape if value.ndim == 2 else (1, value.shape[0])
    if shape[0] <= _FEW_ROWS and shape[1] < 2**32 and (parts := _parts(value)):
        data, indices, indptr = parts
        if _is_canonical(data, indices, indptr, *shape):
            return Csr(data, indices.astype(np.uint32), indptr.astype(np.uint64), shape)
    return canonical_rows(value.reshape(shape), name)


def canonical_rows(value: Table, name: str) -> Csr:
    """Check any matrix, and return its non-zeros. Models know a row again by its entries."""
    rows = as_csr(as_rows(value, name, largest=LARGEST))
    indptr, entries = rows.indptr, slice(rows.indptr[-1])
    data, indices = rows.data[entries].astype(np.float64, copy=False), rows.indices[entries]
    if not (kept := data != 0).all():
        data, indices = data[kept], indices[kept]
        indptr = np.append(0, kept.cumsum()).astype(np.uint64)[indptr]
    return Csr(data, indices, indptr, rows.shape)


def _parts(value: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The data, indices and indptr of a CSR matrix, or of a row that was indexed out of one."""
    if value.format == "csr":
        data, indices, indptr = value.data, value.indices, value.indptr
    elif value.format == "coo" and value.ndim == 1:
        data, (indices,) = value.data, value.coords
        indptr = np.array([0, len(data)], indices.dtype)
    else:
        return None
    is_flat = data.ndim == indices.ndim == indptr.ndim == 1
    if is_flat and data.dtype.kind in "biuf" and indices.dtype is indptr.dtype in _INDICES:
        plain = np.ascontiguousarray
        return plain(data, FLOAT), plain(indices), plain(indptr)
    return None


def _unusable(place: str, value: float) -> InputError:
    if abs(value) < np.inf:
        return InputError(f"{place}: {value} is beyond ±{LARGEST:g}; use larger units")
    return InputError(f"{place}: {value} is not finite; fill or drop it")


@kernel(allocates=False)
def _first_outside(values: np.ndarray, low: float, high: float) -> int:
    for place in range(len(values)):
        if not low <= values[place] <= high:
            return place
    return -1


@kernel(allocates=False)
def _is_canonical(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, count: int, width: int
) -> bool:
    """Whether these are the parts of a matrix with rising columns and usable non-zeros."""
    if len(indptr) != count + 1 or indptr[0] != 0 or not indptr[-1] == len(data) == len(indices):
        return False
    sound = True
    for i in range(count):
        if not indptr[i] <= indptr[i + 1] <= len(data):
            return False
        before = -1
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            sound &= (before < indices[k]) & (data[k] != 0) & (abs(data[k]) <= LARGEST)
            before = indices[k]
        sound &= before < width
    return sound

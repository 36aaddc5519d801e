"""A batch of steps from a decision process, checked once so that kernels can trust it."""

from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.kernel import inline, kernel
from regretless.core.errors import InputError
from regretless.rows import Dense, Rows, as_rows
from regretless.rows.products import fingerprints
from regretless.rows.single import BareRow, Row, as_one_row, quick_row, single_row
from regretless.rows.storages import Matrix, as_csr, as_floats, first_beyond

_WORTH_JOINING = 1 << 14  # entries


class Transitions:
    """One row per step: the state's features, the reward, and the next state's features.

    Features are an array or a SciPy sparse matrix. Their values are not copied, so leave them
    unchanged while this is in use.

    actions: what was done; numbers or text.
    terminated: true where nothing follows the step. A step that was merely cut off is not
        terminated, and its next state counts.
    episodes: a label for each row's episode. Only traces need it, and without it they stop
        wherever a row's features are not the next features of the row before.
    ratios: importance ratios, target policy over logging policy, for off-policy state values.
    next_allowed: rows × actions, true for the actions on offer in the next state.
    action_labels: all the actions, in the order of those columns; by default, `actions` sorted.

    >>> Transitions(np.eye(2), [0.0, 1.0], np.eye(2)[::-1], actions=["wait", "go"])
    Transitions(2 rows, 2 dense features, 2 actions)
    """

    def __init__(
        self,
        features: Matrix,
        rewards: ArrayLike,
        next_features: Matrix,
        actions: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
        *,
        ratios: ArrayLike | None = None,
        next_allowed: ArrayLike | None = None,
        action_labels: ArrayLike | None = None,
    ) -> None:
        self.rows, self.next_rows = _paired_rows(features, next_features)
        count, self.width = self.rows.shape
        self.rewards = _numbers(rewards, "rewards", count)
        self.terminated = np.zeros(count, bool)
        if terminated is not None:
            self.terminated = as_flags(_column(terminated, "terminated", count), "terminated")
        self.episodes = None if episodes is None else _labels(episodes, "episodes", count).copy()
        self.ratios = None if ratios is None else _numbers(ratios, "ratios", count)
        if self.ratios is not None:
            _refuse(self.ratios < 0, self.ratios, "ratios", "is negative; divide two probabilities")

        self.action_labels: list[str | float] = []
        self.action_codes: np.ndarray | None = None
        self.next_allowed: np.ndarray | None = None
        if actions is not None:
            self.action_labels, self.action_codes = encode(actions, "actions", count, action_labels)
            if next_allowed is not None:
                shape = (count, len(self.action_labels))
                self.next_allowed = as_offers(next_allowed, "next_allowed", shape, self.terminated)
        elif next_allowed is not None or action_labels is not None:
            raise InputError("next_allowed and action_labels describe actions; give actions too")

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        storage = type(self.rows).__name__.lower()
        actions = f", {len(self.action_labels)} actions" if self.action_labels else ""
        return f"Transitions({len(self)} rows, {self.width} {storage} features{actions})"

    @cached_property
    def action_counts(self) -> np.ndarray:
        """How many rows took each action."""
        assert self.action_codes is not None
        return _tally(self.action_codes, len(self.action_labels))

    @cached_property
    def follows(self) -> np.ndarray:
        """Whether each row carries on from the row before it."""
        if self.episodes is not None:
            same = self.episodes[1:] == self.episodes[:-1]
        else:
            count = len(self)
            same = fingerprints(self.rows, 1, count) == fingerprints(self.next_rows, 0, count - 1)
        return np.concatenate([[False], same & ~self.terminated[:-1]])


class TransitionArrays(NamedTuple):
    """`Transitions` as a kernel takes them. Only kernels with traces are given `follows`."""

    rows: Rows
    rewards: np.ndarray
    next_rows: Rows
    terminated: np.ndarray
    ratios: np.ndarray
    follows: np.ndarray


Step = tuple[BareRow, float, BareRow, float, float]  # φ, r, φ′, whether it terminated, and ρ


def single_transition(
    features: Row, reward: float, next_features: Row, terminated: bool, ratio: float
) -> Transitions:
    """Check one step in full, and return it as a batch."""
    rows = as_one_row(features, "features"), as_one_row(next_features, "next_features")
    return Transitions(rows[0], [reward], rows[1], terminated=[terminated], ratios=[ratio])


def quick_step(
    features: Row, reward: float, next_features: Row, terminated: bool, ratio: float, width: int
) -> Step | None:
    """Return one step as `arrays_of_step` takes it, or None if it needs `single_transition`."""
    row, next_row = quick_row(features, width), quick_row(next_features, width)
    if row is None or next_row is None or type(row) is not type(next_row):
        return None
    try:
        return row, float(reward), next_row, float(terminated), float(ratio)
    except (TypeError, ValueError, OverflowError):
        return None


@inline
def arrays_of_step(step: Step, width: int) -> tuple[TransitionArrays, bool]:
    """Inside a kernel: one step as a batch, and whether it is fit for use."""
    features, reward, next_features, terminated, ratio = step
    rows, usable = single_row(features, width)
    next_rows, next_usable = single_row(next_features, width)
    usable &= next_usable & (abs(reward) < np.inf) & (ratio >= 0) & (ratio < np.inf)
    usable &= (terminated == 0) | (terminated == 1)
    columns: Any = (reward,), (terminated == 1,), (ratio,), (False,)  # these need no allocation
    return TransitionArrays(rows, columns[0], next_rows, columns[1], columns[2], columns[3]), usable


class Ending(NamedTuple):
    """Where a batch stopped: enough to tell whether the next one carries on from it."""

    fingerprint: float = -1.0
    episode: str | None = None

    @classmethod
    def of(cls, data: Transitions) -> "Ending":
        if data.terminated[-1]:
            return cls()
        episode = None if data.episodes is None else str(data.episodes[-1])
        return cls(float(fingerprints(data.next_rows, len(data) - 1, len(data))[0]), episode)

    def leads_to(self, data: Transitions) -> bool:
        same = data.episodes is None or self.episode in (None, str(data.episodes[0]))
        return same and bool(self.fingerprint == fingerprints(data.rows, 0, 1)[0])


def check_transitions(data: object, width: int | None = None) -> Transitions:
    """Return `data` if it is `Transitions`, and of `width` features if that is given."""
    if not isinstance(data, Transitions):
        raise InputError(
            f"data is a {type(data).__name__}; give Transitions(features, rewards, next_features)"
        )
    check_width(data.width, width)
    return data


def check_width(found: int, learned: int | None) -> None:
    if learned is not None and found != learned:
        raise InputError(
            f"features, row 0: {found} columns, but the model has {learned}; "
            "build the features as they were built for learning"
        )


def encode(
    actions: ArrayLike, name: str, count: int, labels: ArrayLike | None = None
) -> tuple[list[str | float], np.ndarray]:
    """Return the action labels, and each row's place among them."""
    column = _labels(actions, name, count)
    if column.dtype.kind in "iu" and (top := int(column.max())) < 4096 and column.min() >= 0:
        codes: np.ndarray = column.astype(np.int32)
        counts = _tally(codes, top + 1)  # much faster than a sort
        seen = counts.nonzero()[0]
        if len(seen) <= top:
            codes = (np.cumsum(counts > 0, dtype=np.int32) - 1)[column]
    else:
        try:
            seen, codes = np.unique(column, return_inverse=True)
        except TypeError as error:
            raise InputError(f"{name} mixes kinds of label ({error}); make them all text") from None
    if labels is None:
        return cast(list[str | float], seen.tolist()), codes.astype(np.int32, copy=False)
    listed = _labels(labels, "action_labels", np.size(labels)).tolist()
    places = {label: place for place, label in enumerate(listed)}
    if len(places) < len(listed):
        raise InputError(f"action_labels {listed} repeats a label; list each action once")
    codes = np.array([places.get(label, -1) for label in seen.tolist()], np.int32)[codes]
    _refuse(codes < 0, column, name, f"is not among the actions {listed}; correct it or list it")
    return listed, codes


def as_flags(values: ArrayLike, name: str) -> np.ndarray:
    """A fresh array of booleans, from booleans or from zeros and ones."""
    array = np.asarray(values)
    if array.dtype != bool:
        array = as_floats(array, name)
        _refuse((array != 0) & (array != 1), array, name, "is neither true nor false; give 1 or 0")
    return np.array(array, bool, order="C")


def as_offers(
    allowed: ArrayLike, name: str, shape: tuple[int, int], ended: np.ndarray | bool = False
) -> np.ndarray:
    """Check a table of the actions on offer: each row needs one, unless it has `ended`."""
    offers = as_flags(allowed, name)
    if offers.shape != shape:
        raise InputError(
            f"{name} has shape {offers.shape}; give {shape}, a row per state and a column per "
            "action (list actions that were never taken in action_labels)"
        )
    stuck = ~(offers.any(axis=1) | ended)
    if stuck.any():
        raise InputError(f"{name}, row {stuck.argmax()}: no action is allowed; allow at least one")
    return offers


def _paired_rows(features: Matrix, next_features: Matrix) -> tuple[Rows, Rows]:
    """Bring both matrices to one storage."""
    shifted = _joined(features, next_features)
    if shifted is not None:
        try:
            states = as_rows(shifted)[0]
            return Dense(states[:-1]), Dense(states[1:])
        except InputError:
            pass  # the separate checks below say which of the two holds the fault
    rows, next_rows = as_rows(features), as_rows(next_features, "next_features")
    if rows.shape != next_rows.shape:
        raise InputError(
            f"features has shape {rows.shape} and next_features {next_rows.shape}; "
            "give both a row per step and the same columns"
        )
    if 0 in rows.shape:
        raise InputError(f"features has shape {rows.shape}; give at least one row and one column")
    if type(rows) is not type(next_rows):
        rows, next_rows = as_csr(rows), as_csr(next_rows)
    return _detached(rows), _detached(next_rows)


def _joined(features: Matrix, next_features: Matrix) -> np.ndarray | None:
    """The array x, if the two are x[:-1] and x[1:]. It is then checked and converted once."""
    if not (type(features) is type(next_features) is np.ndarray and features.ndim == 2):
        return None
    if features.size < _WORTH_JOINING or features.base is None:
        return None
    if features.base is not next_features.base:
        return None
    layouts = [(part.shape, part.strides, part.dtype) for part in (features, next_features)]
    gap = next_features.ctypes.data - features.ctypes.data
    if layouts[0] != layouts[1] or gap != features.strides[0] or len(features) < 2:
        return None
    return np.lib.stride_tricks.as_strided(features, (len(features) + 1, features.shape[1]))


def _detached(rows: Rows) -> Rows:
    """Copy the indices, so that no later edit of the user's matrix sends a kernel astray."""
    return rows if isinstance(rows, Dense) else rows._replace(indices=rows.indices.copy())


def _column(values: ArrayLike, name: str, count: int) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a flat list ({error}); give one value a row") from None
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"{name} has shape {array.shape}; give one value for each of {count} rows")
    return array.reshape(count)


def _numbers(values: ArrayLike, name: str, count: int) -> np.ndarray:
    column = np.array(as_floats(_column(values, name, count), name), np.float64)
    if first_beyond(column) is not None:
        _refuse(~np.isfinite(column), column, name, "is not finite; fill or drop the row")
    return column


def _labels(values: ArrayLike, name: str, count: int) -> np.ndarray:
    column = _column(values, name, count)
    if column.dtype.kind in "fO":
        missing = np.array([_is_missing(v) for v in column]) if column.dtype == object else None
        missing = np.isnan(column) if missing is None else missing
        _refuse(missing, column, name, "is missing; fill or drop the row")
    return column


def _is_missing(label: object) -> bool:
    try:
        return label is None or bool(label != label)  # noqa: PLR0124
    except TypeError:  # pandas' NA has no truth value
        return True


def _refuse(wrong: np.ndarray, values: np.ndarray, name: str, complaint: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(f"{name}, row {place[0] if place else 0}: {values[place]} {complaint}")


@kernel
def _tally(codes: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(size, np.int64)
    for code in codes:
        counts[np.uint32(code)] += 1
    return counts


def check_horizon(discount: float, data: Transitions) -> None:
    """Refuse undiscounted rows that never end, as their values are infinite."""
    if discount == 1 and not data.terminated.any():
        raise InputError(
            "discount is 1 and no row is terminated, so values are infinite; "
            "mark the rows that end an episode, or lower the discount"
        )

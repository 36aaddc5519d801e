"""Turn a user's arrays into a sound model, or name the state and action at fault."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from regretless.compiled.kernel import lean_kernel
from regretless.core.errors import InputError
from regretless.mdp.dynamics import EPSILON, as_csr, entry_rows
from regretless.rows import Csr

ROUNDING = 1e-5  # of a sum of probabilities: single precision, or six typed decimals
MOST_PAIRS = 500_000_000
MOST_MOVES = 2**31 - 1
LARGEST_REWARD = 1e100
# A matrix with more entries shares its probabilities with the model, to spare memory.
_ALWAYS_COPIED = 10_000_000

Matrix = Any  # a SciPy sparse array, which has no static type, or whatever NumPy makes an array of


@dataclass(frozen=True)
class Names:
    """What the user calls the states and actions."""

    states: Sequence[Hashable]
    actions: Sequence[Hashable]

    def place(self, state: object, role: str = "state") -> int:
        """The place of a state, given by its label. If no label is a number, its place will do."""
        count = len(self.states)
        if isinstance(state, Hashable) and not isinstance(self.states, range):
            with suppress(KeyError, TypeError):  # a tuple may hold what cannot be hashed
                return self._places[state]
        if (
            isinstance(state, Real)
            and self._goes_by_place
            and 0 <= (k := float(state)) < count
            and k.is_integer()
        ):
            return int(k)
        raise InputError(
            f"{role} is {state!r:.60}, which is no state; give one such as {self.states[0]!r}"
        )

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {label: place for place, label in enumerate(self.states)}

    @cached_property
    def _goes_by_place(self) -> bool:
        states = self.states
        return isinstance(states, range) or not any(isinstance(s, Real) for s in states)

    def pair(self, pair: int) -> str:
        state, action = divmod(int(pair), len(self.actions))
        return f"state {self.states[state]!r}, action {self.actions[action]!r}"

    def move(self, matrix: sparse.csr_array, place: int) -> str:
        pair = int(np.searchsorted(matrix.indptr, place, side="right")) - 1
        return f"{self.pair(pair)}, next state {self.states[matrix.indices[place]]!r}"


def labels(
    given: Sequence[Hashable] | np.ndarray | None, count: int, kind: str
) -> Sequence[Hashable]:
    if given is None or (isinstance(given, range) and given == range(count)):
        return range(count)
    try:
        names = tuple(given.tolist() if isinstance(given, np.ndarray) else given)
        distinct = len(set(names))
    except TypeError as error:
        raise InputError(f"{kind} is {given!r:.60}; give a list of names") from error
    if not len(names) == distinct == count:
        raise InputError(
            f"{kind} has {distinct:,} different names in {len(names):,}; give one for each of "
            f"the {count:,} {kind}"
        )
    return names


def numbers(values: object, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cUS" or values is None:
            raise TypeError(f"it holds {array.dtype}")
        return np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of real numbers ({error}); correct it") from error


def check_size(states: int, actions: int, moves: int = 0) -> None:
    if states * actions > MOST_PAIRS or moves > MOST_MOVES:
        raise InputError(
            f"the model has {states:,} states × {actions:,} actions and {moves:,} transitions; the "
            f"limits are {MOST_PAIRS:,} pairs and {MOST_MOVES:,} transitions; merge some states"
        )


def pair_matrix(given: Matrix, name: str) -> sparse.csr_array:
    """(S, A, S) or (S·A, S) as a canonical matrix whose indices nobody else holds."""
    other_layouts = "for the layouts of pymdptoolbox and QuantEcon use MDP.from_arrays"
    if isinstance(given, list | tuple) and any(map(sparse.issparse, given)):
        raise InputError(f"{name} is a list of sparse matrices; {other_layouts}")
    if not sparse.issparse(given):
        given = numbers(given, name)
    shape = given.shape
    fits = len(shape) in (2, 3) and 0 not in shape and shape[0] % shape[-1] == 0
    if not fits or (len(shape) == 3 and shape[0] != shape[2]):
        raise InputError(f"{name} has shape {shape}; give (S, A, S) or (S·A, S); {other_layouts}")
    states, pairs = shape[-1], int(np.prod(shape[:-1]))
    check_size(states, pairs // states, given.nnz if sparse.issparse(given) else 0)
    if len(shape) == 3:
        given = given.reshape((pairs, states))
    try:
        source = sparse.csr_array(given)
        source.check_format()
        if (source.indptr[1:] < source.indptr[:-1]).any():  # SciPy looks only if the last is not 0
            raise ValueError("indptr falls")
    except ValueError as error:
        raise InputError(f"{name} is not a sound sparse matrix ({error}); rebuild it") from error
    check_size(states, pairs // states, source.nnz)
    data = np.ascontiguousarray(numbers(source.data, name))
    indices, indptr = source.indices.astype(np.int32), source.indptr.astype(np.int32)
    matrix = sparse.csr_array((data, indices, indptr), shape=source.shape)
    tidy = matrix.has_canonical_format and (data.min(initial=1) > 0 or data.all())
    if not tidy or len(data) <= _ALWAYS_COPIED or not data.flags.writeable:
        matrix.data = data.copy()
    elif sparse.issparse(given) and np.may_share_memory(data, given.data):
        # An edit of the shared array now raises, where it would silently change the model.
        matrix.data, given.data.flags.writeable = data.view(), False
    if not tidy:
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def allowed_pairs(given: object, names: Names) -> np.ndarray:
    shape = len(names.states), len(names.actions)
    if given is None:
        return np.ones(shape, bool)
    mask = numbers(given, "allowed")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"allowed has shape {mask.shape}; give {shape}, all true or false")
    return mask == 1


def stochastic(matrix: sparse.csr_array, allowed: np.ndarray, names: Names) -> sparse.csr_array:
    """Empty the rows that are not allowed, check the rest, and take out their rounding."""
    if len(stuck := np.flatnonzero(~allowed.any(axis=1))):
        raise InputError(
            f"state {names.states[stuck[0]]!r} has no action; check its spelling, or if nothing "
            "follows it, give it one that stays there and pays 0"
        )
    allowed, lengths = allowed.reshape(-1), np.diff(matrix.indptr)
    if lengths[~allowed].any():
        kept = np.repeat(allowed, lengths)
        lengths *= allowed
        indptr = np.concatenate([[0], lengths.cumsum()], dtype=np.int32)
        matrix = sparse.csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)
    pair, total, exact = _check_sums(as_csr(matrix), allowed)
    if pair >= 0 and matrix.nnz and not matrix.data.min() >= 0:
        place = int(np.argmin(matrix.data >= 0))
        raise InputError(
            f"{names.move(matrix, place)}: the probability is {matrix.data[place]:g}; "
            "give a number from 0 to 1"
        )
    if pair >= 0:
        remedy = "correct them" if total else "give some, or leave the action out with allowed="
        raise InputError(
            f"{names.pair(pair)}: the probabilities sum to {total:.9g}, not 1; {remedy}"
        )
    if not exact:
        matrix.data = matrix.data / np.repeat(matrix.sum(axis=1), lengths)
    return matrix


@lean_kernel
def _check_sums(moves: Csr, allowed: np.ndarray) -> tuple[int, float, bool]:
    """The first row that is no distribution (or −1), its sum, and whether all sums are exact."""
    exact = True
    for pair in range(len(allowed)):
        if allowed[pair]:
            begin, end, total = moves.indptr[pair], moves.indptr[pair + 1], 0.0
            for k in range(begin, end):
                total += moves.data[k] if moves.data[k] >= 0 else np.nan
            if not abs(total - 1) <= ROUNDING:
                return pair, total, False
            exact &= abs(total - 1) <= (2 + math.sqrt(end - begin)) * EPSILON
    return -1, 1.0, exact


def reward_table(given: Matrix, names: Names) -> np.ndarray | sparse.csr_array:
    """Rewards as S × A, or as an (S·A, S) matrix if they are by transition."""
    states, actions = len(names.states), len(names.actions)
    table: Matrix = given if sparse.issparse(given) else numbers(given, "R")
    if table.shape in ((), (states,), (states, 1), (states, actions), (states * actions,)):
        table = numbers(table.toarray() if sparse.issparse(table) else table, "R")
        rows = table.reshape(states, -1) if table.ndim else table
        return np.broadcast_to(rows, (states, actions))
    if table.shape in ((states, actions, states), (states * actions, states)):
        return pair_matrix(table, "R")
    raise InputError(
        f"R has shape {table.shape}; give {(states,)} by state, {(states, actions)} by action or "
        f"{(states, actions, states)} by transition"
    )


def checked_rewards(
    table: np.ndarray | sparse.csr_array,
    matrix: sparse.csr_array,
    allowed: np.ndarray,
    bounds: tuple[float, float] | None,
    names: Names,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Expected rewards, and the reward of each of the matrix's entries if they are by move."""
    low, high = bounds or (-LARGEST_REWARD, LARGEST_REWARD)
    by_move = not isinstance(table, np.ndarray)
    paid = table[entry_rows(matrix), matrix.indices] if by_move else np.where(allowed, table, 0.0)
    faulty = ~((paid >= low) & (paid <= high)) & (by_move or allowed)
    if faulty.any():
        place = int(faulty.argmax())
        raise InputError(
            f"{names.move(matrix, place) if by_move else names.pair(place)}: the reward "
            f"{paid.flat[place]:g} is not in [{low:g}, {high:g}]; correct it"
            + (" or widen reward_range" if bounds else "")
        )
    if not by_move:
        return np.ascontiguousarray(paid), None
    expected = np.bincount(entry_rows(matrix), paid * matrix.data, matrix.shape[0])
    return expected.clip(low, high).reshape(allowed.shape) * allowed, paid


def reward_bounds(given: object) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = numbers(given, "reward_range")
    if ends.shape != (2,) or not -LARGEST_REWARD <= ends[0] < ends[1] <= LARGEST_REWARD:
        raise InputError(f"reward_range is {given!r}; give finite (low, high), with low < high")
    return float(ends[0]), float(ends[1])


def start_distribution(given: object, names: Names) -> np.ndarray:
    """None is uniform; a single value is a state."""
    count = len(names.states)
    if given is None:
        return np.full(count, 1 / count)
    named = isinstance(given, tuple) and isinstance(names.states, tuple) and given in names.states
    if named or np.isscalar(given):
        start = np.zeros(count)
        start[names.place(given, "start")] = 1.0
        return start
    start = vector(given, count, "start")
    if start.min() < 0 or abs(start.sum() - 1) > ROUNDING:
        raise InputError(
            f"start sums to {start.sum():.9g} and its least entry is {start.min():g}; give "
            "probabilities that sum to 1, or one state"
        )
    return start / start.sum()


def goal_states(given: object, names: Names, role: str) -> np.ndarray:
    """A mask, from a state, a list of states or a mask."""
    goals = np.zeros(len(names.states), bool)
    if isinstance(given, np.ndarray):
        given = (np.flatnonzero(given) if given.dtype == bool else given.ravel()).tolist()
    for state in given if isinstance(given, list | set | range) else [given]:
        goals[names.place(state, role)] = True
    return goals


def vector(given: object, count: int, name: str) -> np.ndarray:
    values = numbers(given, name)
    if values.shape != (count,) or not np.isfinite(values).all():
        raise InputError(
            f"{name} has shape {values.shape}; give a finite number for each of {count:,} states"
        )
    return values.copy()


def checked_policy(given: object, allowed: np.ndarray, names: Names) -> np.ndarray:
    """An action's place for each state, or S × A probabilities."""
    policy, (states, actions) = numbers(given, "policy"), allowed.shape
    if policy.shape == (states,):
        known = (policy >= 0) & (policy < actions) & (policy == np.floor(policy))
        chosen = np.where(known, policy, 0).astype(np.int64)
        if len(faulty := np.flatnonzero(~known | ~allowed[np.arange(states), chosen])):
            raise InputError(
                f"policy, state {names.states[faulty[0]]!r}: {policy[faulty[0]]:g} is not an "
                f"action there; give one of {np.flatnonzero(allowed[faulty[0]])[:12].tolist()}"
            )
        return chosen
    if policy.shape != allowed.shape:
        raise InputError(
            f"policy has shape {policy.shape}; give {(states,)} actions or {allowed.shape} "
            "probabilities"
        )
    if (faulty := ~((policy == 0) | ((policy > 0) & allowed))).any():
        raise InputError(
            f"policy, {names.pair(int(faulty.argmax()))}: the probability is "
            f"{policy[faulty][0]:g}; give 0 to 1, and 0 for an action that is not allowed"
        )
    totals = policy.sum(axis=1)
    if len(faulty := np.flatnonzero(abs(totals - 1) > ROUNDING)):
        raise InputError(
            f"policy, state {names.states[faulty[0]]!r}: the probabilities sum to "
            f"{totals[faulty[0]]:.9g}, not 1; correct them"
        )
    return policy / totals[:, None]

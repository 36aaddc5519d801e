"""Other packages' arrays, rearranged as the keywords of `MDP`."""

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.mdp.checks import Matrix, check_size, numbers
from regretless.mdp.sources.outcomes import ModelKeywords

_ASK = (
    'say layout="sas" for P[state, action, next] as in QuantEcon, or layout="ass" for '
    "P[action, state, next] as in pymdptoolbox (--layout on the command line)"
)
_LAYOUTS = {"sas": "sas", "quantecon": "sas", "ass": "ass", "pymdptoolbox": "ass"}


def from_layout(P: Matrix, R: Matrix, layout: str | None) -> ModelKeywords:
    if layout is not None and layout not in _LAYOUTS:
        raise InputError(f"layout is {layout!r}; {_ASK}")
    if not (sparse.issparse(P) or _is_matrix_list(P)):
        P = numbers(P, "P")
    if _LAYOUTS[layout or _only_layout(P)] == "sas":
        return {"P": P, "R": R}
    matrix = _interleaved(P, "P")
    return {"P": matrix, "R": _toolbox_rewards(R, matrix.shape[1], matrix.shape[0])}


def from_pairs(P: Matrix, R: Matrix, s_indices: object, a_indices: object) -> ModelKeywords:
    """QuantEcon's state-action form: row i is for the pair (s_indices[i], a_indices[i])."""
    given, rewards = P if sparse.issparse(P) else numbers(P, "P"), numbers(R, "R")
    s, a = numbers(s_indices, "s_indices"), numbers(a_indices, "a_indices")
    if given.ndim != 2 or not (s.shape == a.shape == rewards.shape == given.shape[:1] != (0,)):
        raise InputError(
            f"P has shape {given.shape}, R {rewards.shape}, s_indices {s.shape} and a_indices "
            f"{a.shape}; give (L, S) and three of length L"
        )
    states = given.shape[1]
    sound = (s >= 0) & (s < states) & (a >= 0) & (a < 2**31) & (s == s.round()) & (a == a.round())
    if not sound.all():
        row = int(sound.argmin())
        raise InputError(
            f"row {row} is for state {s[row]:g}, action {a[row]:g}; give whole numbers from 0, "
            f"and states under {states}"
        )
    actions = int(a.max()) + 1
    check_size(states, actions)
    pairs = (s * actions + a).astype(np.int64)
    if (counts := np.bincount(pairs)).max() > 1:
        state, action = divmod(int(counts.argmax()), actions)
        raise InputError(f"state {state}, action {action} has several rows; give it one")
    entries = sparse.coo_array(given)
    table = np.full(states * actions, -np.inf)
    table[pairs] = rewards
    places = pairs[entries.row], entries.col
    return {"P": sparse.csr_array((entries.data, places), (len(table), states)), "R": table}


def _is_matrix_list(given: Matrix) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype == object and given.ndim == 1
    return isinstance(given, list | tuple) and any(map(sparse.issparse, given))


def _only_layout(P: Matrix) -> str:
    if _is_matrix_list(P):
        return "ass"
    if P.ndim == 3 and P.shape[0] == P.shape[1] == P.shape[2] > 1:
        raise InputError(f"P has shape {P.shape}, which fits two layouts; {_ASK}")
    return "ass" if P.ndim == 3 and P.shape[1] == P.shape[2] else "sas"


def _interleaved(given: Matrix, name: str) -> sparse.csr_array:
    """A matrices of S × S as one of (S·A, S)."""
    stacked = _is_matrix_list(given) or given.ndim == 3
    parts = [m if sparse.issparse(m) else numbers(m, name) for m in given] if stacked else []
    shapes = {part.shape for part in parts}
    if len(shapes) != 1 or parts[0].ndim != 2 or parts[0].shape[0] != parts[0].shape[1]:
        raise InputError(f"{name} is not an S × S matrix for each action; {_ASK}")
    whole = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return whole[np.arange(whole.shape[0]).reshape(len(parts), -1).T.reshape(-1)]


def _toolbox_rewards(R: Matrix, states: int, pairs: int) -> Matrix:
    if sparse.issparse(R):
        return R
    listed = isinstance(R, list | tuple) or _is_matrix_list(R)
    if listed and len(R) == pairs // states and all(_is_line(part, states) for part in R):
        table = np.array([sparse.coo_array(part).toarray().reshape(-1) for part in R])
        if len(R) == states > 1 and not _is_matrix_list(R):
            raise InputError(
                "R is a square list, whose rows could be states or actions; give an array of "
                "shape (S, A)"
            )
        return table.T
    table = R if _is_matrix_list(R) else numbers(R, "R")
    return _interleaved(table, "R") if _is_matrix_list(table) or table.ndim == 3 else table


def _is_line(part: Matrix, states: int) -> bool:
    shape = part.shape if sparse.issparse(part) else numbers(part, "R").shape
    return shape in ((states,), (states, 1), (1, states))

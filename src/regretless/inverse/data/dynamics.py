"""A model counted from demonstrations, with a guess for the choices that were never seen."""

from typing import Any

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.inverse.data.demonstrations import UNKNOWN, Demonstrations
from regretless.mdp import MDP
from regretless.mdp.checks import check_size

_MOST_OUTCOMES = 32  # of a guess


def estimate_dynamics(
    shown: Demonstrations,
    allowed: np.ndarray,
    *,
    positions: np.ndarray | None = None,
    end: int | None = None,
    **names: Any,
) -> tuple[MDP, np.ndarray]:
    """The model, and the number of moves that each state and action was counted from.

    Every action stays on offer where it was not taken, or a rare choice would look forced. It is
    then taken to do what it did elsewhere: lead to the same states (a renewal), or shift the state
    by the same amounts (wear, or a step on a grid), whichever the moves agree on more.
    `positions` are increasing whole numbers that measure shifts. State `end` is never left.
    """
    (count, actions), known = allowed.shape, (shown.after != UNKNOWN) & (shown.weights > 0)
    check_size(count, actions)
    if not known.any():
        raise InputError(
            "no move was seen, so the dynamics cannot be estimated; give a model, or say what "
            "followed each decision with episodes= or next_states="
        )
    positions = np.arange(count) if positions is None else positions
    state, action, after, times = (
        part[known] for part in (shown.states, shown.actions, shown.after, shown.weights)
    )
    seen = np.bincount(state * actions + action, times, allowed.size).reshape(allowed.shape)
    parts = [(state * actions + action, after, times / seen[state, action])]
    for a in range(actions):
        unseen, own = np.flatnonzero(allowed[:, a] & (seen[:, a] == 0)), action == a
        targets, chances = _guess(unseen, state[own], after[own], times[own], positions, end)
        pairs = np.repeat(unseen * actions + a, len(chances))
        parts.append((pairs, targets.reshape(-1), np.tile(chances, len(unseen))))
    pairs, targets, chances = map(np.concatenate, zip(*parts, strict=True))
    matrix = sparse.csr_array((chances, (pairs, targets)), shape=(allowed.size, count))
    return MDP(matrix, 0.0, allowed=allowed, **names), seen


def _guess(
    unseen: np.ndarray,
    state: np.ndarray,
    after: np.ndarray,
    times: np.ndarray,
    positions: np.ndarray,
    end: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Where one action leads from each of the states `unseen`, and with what chances."""
    here = unseen[:, None]
    if not len(state):
        return here, np.ones(1)
    ending = np.iinfo(np.int64).min // 2  # stands in for a shift where the episode ended
    shifts = np.where(after == end, ending, positions[after] - positions[state])
    if _agreement(shifts, state, times) > _agreement(after, state, times):
        steps, chances = _commonest(shifts, times)
        wanted = positions[here] + steps
        found = np.searchsorted(positions, wanted).clip(max=len(positions) - 1)
        targets = np.where((positions[found] == wanted) & (found != end), found, here)
        if end is not None:
            targets[:, steps == ending] = end
    else:
        places, chances = _commonest(after, times)
        targets = np.tile(places, (len(unseen), 1))
    return np.where(here == end, here, targets), chances


def _agreement(outcomes: np.ndarray, state: np.ndarray, times: np.ndarray) -> float:
    """The number of pairs of moves from different states that have the same outcome."""
    kind = np.unique(outcomes, return_inverse=True)[1]
    joint = np.unique(kind * (state.max() + 1) + state, return_inverse=True)[1]
    return float((np.bincount(kind, times) ** 2).sum() - (np.bincount(joint, times) ** 2).sum())


def _commonest(outcomes: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, kind = np.unique(outcomes, return_inverse=True)
    totals = np.bincount(kind, times)
    top = np.argsort(-totals, kind="stable")[:_MOST_OUTCOMES]
    return values[top], totals[top] / totals[top].sum()

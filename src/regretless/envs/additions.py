"""One more action for any world: a way back to the start, or a source of pure noise."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.mdp import MDP
from regretless.mdp.checks import Names, check_size


def with_reset(mdp: MDP) -> MDP:
    """Add a last action, "reset", that leads from anywhere to the start and pays nothing."""
    _check(mdp)
    check_size(*mdp.shape, mdp.shape[0] * len(np.flatnonzero(mdp.start)))
    back = sparse.kron(np.ones((mdp.shape[0], 1)), sparse.csr_array(mdp.start[None]))
    return _with_action(mdp.transitions, back, mdp.rewards, mdp.start, mdp, mdp.states, "reset")


def with_television(mdp: MDP, state: Hashable = None, channels: int = 10) -> MDP:
    """Add a last action, "watch", that leads from `state` to one of `channels` new states at
    random, and from each of those to another. Any other action switches off, back to `state`.

    The state is by default the likeliest start.
    """
    _check(mdp)
    (count, actions), names = mdp.shape, Names(mdp.states, mdp.actions)
    total = count + check_count("channels", channels, least=1)
    check_size(total, actions + 1, channels**2)
    seat = int(mdp.start.argmax()) if state is None else names.place(state)
    off = np.ones((channels * actions, 1)), sparse.eye_array(1, total, k=seat)
    kept = sparse.hstack([mdp.transitions, sparse.csr_array((count * actions, channels))])
    shown = np.arange(total) >= count
    watching = sparse.csr_array((shown | (np.arange(total) == seat))[:, None] * 1.0)
    return _with_action(
        sparse.vstack([kept, sparse.kron(*off)]),
        watching @ sparse.csr_array(shown[None] / channels),
        np.pad(mdp.rewards, ((0, channels), (0, 0))),
        np.pad(mdp.start, (0, channels)),
        mdp,
        [*mdp.states, *(f"channel {number}" for number in range(channels))],
        "watch",
    )


def _check(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        raise InputError(f"the model is {mdp!r:.60}; give an MDP")


def _with_action(
    old: sparse.sparray,
    new: sparse.sparray,
    rewards: np.ndarray,
    start: np.ndarray,
    mdp: MDP,
    states: Sequence[Hashable],
    name: str,
) -> MDP:
    count, actions = rewards.shape
    rows = np.arange(count * actions).reshape(count, actions), count * actions + np.arange(count)
    moves = sparse.csr_array(sparse.vstack([old, new]))[np.column_stack(rows).reshape(-1)]
    allowed, paid = (moves.sum(axis=1) > 0).reshape(count, -1), np.pad(rewards, ((0, 0), (0, 1)))
    return MDP(moves, paid, start, allowed=allowed, states=states, actions=[*mdp.actions, name])

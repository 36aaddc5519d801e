"""A list of outcomes, from any source, gathered into the keywords of `MDP`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from regretless.mdp.checks import Names, check_size, start_distribution

END = "(end)"
ModelKeywords = dict[str, Any]  # those of `MDP`


@dataclass(frozen=True)
class OutcomeTable:
    """Playing `action` in `state` leads to `after` with probability `chance`. All are arrays."""

    state: np.ndarray
    action: np.ndarray
    after: np.ndarray
    chance: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray


def shares(state: np.ndarray, action: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each count over the total of its state and action."""
    pair = np.unique(state.astype(np.int64) * (action.max() + 1) + action, return_inverse=True)[1]
    return counts / np.bincount(pair, counts)[pair].clip(np.finfo(float).tiny)


def gather(outcomes: OutcomeTable, names: Names, start: object, restart: bool) -> ModelKeywords:
    """Merge equal outcomes and give termination a place to go.

    With `restart` it goes to the start. Otherwise it goes to its own next state if that pays
    nothing and is never left, and else to an added last state. A state that is only ever
    entered by termination needs no outcomes of its own.
    """
    count, actions = len(names.states), len(names.actions)
    check_size(count + 1, actions, len(outcomes.state))
    s, a, after, chance, reward, ended = (np.array(part) for part in vars(outcomes).values())
    final = np.zeros(count, bool)
    final[after[ended]] = True
    final[s] = final[after[~ended & (chance > 0)]] = False
    if start is None and not final.all():
        start = ~final / (~final).sum()
    start = start_distribution(start, names)
    states: Sequence[Hashable] = names.states
    lively = np.zeros(count, bool)
    lively[s[(chance > 0) & ((after != s) | (reward != 0))]] = True
    if not restart and (lively[after] & ended).any():
        after[lively[after] & ended] = count
        states = range(count + 1) if isinstance(states, range) else (*states, END)
        start, final, count = np.append(start, 0.0), np.append(final, True), count + 1
    resting, resting_action = np.nonzero(np.broadcast_to(final[:, None], (count, actions)))
    pair = np.concatenate([s.astype(np.int64) * actions + a, resting * actions + resting_action])
    after, chance = np.append(after, resting), np.append(chance, np.ones(len(resting)))
    reward, ended = np.append(reward, 0 * resting), np.append(ended, np.ones(len(resting), bool))
    if restart:
        firsts, again = np.flatnonzero(start), np.flatnonzero(ended)
        check_size(count, actions, len(pair) + len(again) * len(firsts))
        rows = np.concatenate([np.flatnonzero(~ended), np.repeat(again, len(firsts))])
        after = np.concatenate([after[~ended], np.tile(firsts, len(again))])
        pair, reward = pair[rows], reward[rows]
        chance = chance[rows] * np.where(ended[rows], start[after], 1.0)
    allowed = np.zeros((count, actions), bool)
    allowed.flat[pair] = True
    keys, first, slot = np.unique(pair * count + after, return_index=True, return_inverse=True)
    total = np.bincount(slot, chance)
    # A mean of differences leaves equal rewards exactly as they were.
    spread = np.bincount(slot, chance * (reward - reward[first][slot]))
    mean = reward[first] + spread / np.where(total > 0, total, 1)
    places, shape = np.divmod(keys, count), (count * actions, count)
    paid = sparse.coo_array((mean, places), shape)
    return {
        "P": sparse.csr_array((total, places), shape),
        "R": paid.tocsr() if count > 1 else paid.toarray().reshape(1, actions),
        "start": start,
        "allowed": allowed,
        "states": states,
        "actions": names.actions,
    }

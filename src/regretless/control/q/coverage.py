"""Which actions a batch has tried in which states, so that an untried one does not pass for good.

A weight that no row touches stays 0, which is a fine value where rewards are negative. With
features that are never negative, such as one-hot ones or tiles, those weights get the value of
being paid the least reward for ever.
"""

import copy

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.rows import Rows, as_matrix, entry, length
from regretless.rows.transitions import Transitions


def cautious(data: Transitions, discount: float) -> tuple[Transitions, np.ndarray | float]:
    """The batch to learn from in place of `data`, and what to add to the weights learned from it.

    In each next state, only the actions whose weights cover most of its features stay on offer.
    The value of the share that even these leave out goes into the row's reward.
    """
    if not (least := data.rewards.min()) < 0:
        return data, 0.0
    tried = np.zeros((len(data.action_labels), data.width), bool)
    if _mark_tried(data.rows, np.asarray(data.action_codes), tried):
        return data, 0.0
    rows, ahead = as_matrix(data.rows), as_matrix(data.next_rows)
    if min(rows.min(), ahead.min()) < 0 or not (mass := rows.sum() / len(data)) > 0:
        return data, 0.0
    worst = least / (1 - discount) if discount < 1 else data.rewards.clip(max=0).sum()
    fill = np.where(tried, 0.0, worst / mass)
    missing = ahead @ fill.T  # rows × actions, at most 0
    if data.next_allowed is not None:
        missing[~data.next_allowed & ~data.terminated[:, None]] = -np.inf
    best, data = missing.max(axis=1), copy.copy(data)
    data.next_allowed = missing >= best[:, None] * (1 + 1e-9)
    data.rewards = data.rewards + discount * best * ~data.terminated
    return data, fill


@kernel
def _mark_tried(rows: Rows, actions: np.ndarray, tried: np.ndarray) -> bool:
    """Mark each feature of each row under its action; stop and return True once all are marked."""
    left = tried.size
    for i in range(len(actions)):
        for k in range(length(rows, i)):
            j, value = entry(rows, i, k)
            if value != 0 and not tried[actions[i], j]:
                tried[actions[i], j], left = True, left - 1
        if left == 0:
            return True
    return False

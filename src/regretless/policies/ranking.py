"""Draw a ranked list in which each slot's probability is known exactly."""

import numpy as np


def slot_probabilities(chances: np.ndarray, slots: int, exploration: float) -> np.ndarray:
    """Return slots × actions, for actions that come best first and have these `chances`.

    A list is that order with at most one pair swapped. The first slot is swapped so as to follow
    the `chances`, and each later one explores the actions below it that have any chance.
    """
    count = len(chances)
    rate = min(exploration / count, chances[0] / (2 * slots * count))
    swaps = rate * np.triu(np.tile(chances > 0, (slots, 1)), 1)
    swaps[0, 1:] = chances[1:]
    swaps[:, :slots] += swaps[:, :slots].T
    np.fill_diagonal(swaps, 1 - swaps.sum(axis=1))
    return swaps


def draw_list(probabilities: np.ndarray, uniform: float) -> list[int]:
    """The action in each slot, given `slot_probabilities` and a uniform draw from [0, 1)."""
    slots, count = probabilities.shape
    order = list(range(count))
    swap = int(np.triu(probabilities, 1).cumsum().searchsorted(uniform, side="right"))
    if swap < probabilities.size:
        slot, other = divmod(swap, count)
        order[slot], order[other] = other, slot
    return order[:slots]

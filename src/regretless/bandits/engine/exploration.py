"""From scores to a choice or a ranked list, and to the exact probability of each.

A model may give several columns of scores, such as draws from a posterior. One of these voters is
followed at random, and its ties are broken at random. With the chance ε, `exploration`, the choice
is uniform instead.

A list starts as the voter's order. Then each slot s in turn, with the chance ε, swaps its item with
a uniform one of the n − s that stand there or lower. So exploring costs one slot, and never a whole
list. Let S_m = Π (1 − ε / (n − i)) over i < m be the chance that an item is left alone until slot
m. An item that is swapped down may stand anywhere below alike, so the one of rank r ends in slot s
with the probability

    P(r, s) = S_m − S_(m+1) + [r = s] (1 − ε) S_s,        m = min(r, s),

which is at least ε / n.
"""

import numpy as np

from regretless.bandits.engine.model import Sheet
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.rows.ops import draw


@kernel(inline=True)
def uniform(state: Struct) -> float:
    """The next of a learner's random numbers, in [0, 1)."""
    state.draws += 1
    return draw(state.seed, state.draws, 2**53) * 2.0**-53


@kernel
def drawn(chances: np.ndarray, count: int, point: float) -> int:
    """The place, of the first `count`, at which the sum of the chances passes `point`."""
    last = 0
    for place in range(count):
        if chances[place] > 0:
            last, point = place, point - chances[place]
            if point < 0:
                break
    return last


def share_among_best(model: object, sheet: Sheet, count: int, exploration: float) -> None:
    """Fill in the chances for one voter. If all its scores are NaN, it prefers no place."""
    scores, best, ties = sheet.scores, -np.inf, 0
    for place in range(np.uint64(count)):
        if scores[place, 0] >= best:
            best, ties = scores[place, 0], 1 + ties * (scores[place, 0] == best)
    floor, share = exploration / count, (1 - exploration) / (ties or count)
    for place in range(np.uint64(count)):
        sheet.chances[place] = floor + share * ((ties == 0) | (scores[place, 0] == best))


def share_by_vote(model: object, sheet: Sheet, count: int, exploration: float) -> None:
    """As `share_among_best`, for a model whose `ballots` has room for two numbers a voter.

    The inner loops run along the voters without a branch, so that they take vector instructions.
    """
    scores, best, shares = sheet.scores, model.ballots[0], model.ballots[1]  # type: ignore[attr-defined]
    voters, abstained = np.uint64(len(best)), 0.0
    for voter in range(voters):
        best[voter], shares[voter] = -np.inf, 0.0
    for place in range(count):
        for voter in range(voters):
            score, held = scores[place, voter], best[voter]
            shares[voter] = 1.0 if score > held else shares[voter] + (score == held)
            best[voter] = max(held, score)
    for voter in range(voters):
        abstained += shares[voter] == 0
        shares[voter] = 1 / (shares[voter] + (shares[voter] == 0))
    for place in range(count):
        votes = abstained / count
        for voter in range(voters):
            votes += shares[voter] * (scores[place, voter] == best[voter])
        sheet.chances[place] = exploration / count + (1 - exploration) * votes / voters


@kernel
def chance_in_slot(
    scores: np.ndarray, count: int, exploration: float, place: int, slot: int
) -> float:
    """The mean of P(r, slot) over the voters, and over the ranks r that `place` ties for."""
    left_alone, total = _left_alone(count, exploration, slot), 0.0
    swapped_in = left_alone * exploration / (count - slot)
    for voter in range(scores.shape[1]):
        own, above, below = scores[place, voter], 0, 0
        for other in range(count):
            above += scores[other, voter] > own
            below += scores[other, voter] < own
        end = count - below  # it ties for the ranks from `above` up to this
        chance = swapped_in * max(end - max(above, slot), 0)
        if above < slot:
            chance += _left_alone(count, exploration, above)
            chance -= _left_alone(count, exploration, min(end, slot))
        chance += (1 - exploration) * left_alone * (above <= slot < end)
        total += chance / (end - above)
    return min(total / scores.shape[1], 1.0)


@kernel(inline=True)
def _left_alone(count: int, exploration: float, slot: int) -> float:
    chance = 1.0
    for earlier in range(slot):
        chance *= 1 - exploration / (count - earlier)
    return chance


@kernel(allocates=False)
def order_nan_last(scores: np.ndarray, count: int) -> None:
    for place in range(count):
        for voter in range(scores.shape[1]):
            if np.isnan(scores[place, voter]):
                scores[place, voter] = -np.inf


@kernel(allocates=False)
def draw_list(
    record: np.ndarray, scores: np.ndarray, order: np.ndarray, chances: np.ndarray
) -> None:
    """Rearrange the places in `order` to start with a list. `chances` gets one for each slot."""
    state, count = record[0], len(order)
    order_nan_last(scores, count)
    voter = int(uniform(state) * scores.shape[1])
    for slot in range(len(chances)):
        best, ties = slot, 1
        for other in range(slot + 1, count):
            score, held = scores[order[other], voter], scores[order[best], voter]
            if score >= held:
                ties = 1 + ties * (score == held)
                if ties == 1 or uniform(state) * ties < 1:
                    best = other
        order[slot], order[best] = order[best], order[slot]
    for slot in range(len(chances)):
        if uniform(state) < state.exploration:
            other = slot + int(uniform(state) * (count - slot))
            order[slot], order[other] = order[other], order[slot]
        chances[slot] = chance_in_slot(scores, count, state.exploration, order[slot], slot)

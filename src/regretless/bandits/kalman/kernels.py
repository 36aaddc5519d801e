"""A diagonal Kalman filter, run under five priors at once, with a memory of repeated rows.

Weight j has variance vⱼ = 1 / (ridge × scaleⱼ² + hⱼ), and a row x has the doubt q = Σvⱼxⱼ². Such a
filter cannot tell that it has played one row often, as each word's variance hardly falls. So a
row's n plays are pooled in a site, and its variance is q / (1 + nq). `learning` has the updates.

Decisions follow the leader: the prior that has lately predicted best.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.bandits.compiling import inlined, nested
from regretless.bandits.model import DONE, LOOK, RETRY, Offer, optimism
from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import add_in_order
from regretless.rows import Csr
from regretless.rows.ops import scramble

PRIORS = 5
SITES = 2**14
UNSEEN = 1e200  # the variance of a weight whose column has no scale yet; see `doubt_of`

Row = tuple[np.ndarray, np.ndarray]


class Kalman(NamedTuple):
    """A cell holds one weight. The intercepts follow the cells of the features and contexts."""

    state: np.ndarray
    cells: np.ndarray  # each prior's w, then each prior's h
    leading: np.ndarray  # the leader's w and v
    scales: np.ndarray  # the largest x² that a cell has met
    offsets: np.ndarray  # where each slot's cells start among those of the contexts
    keys: np.ndarray  # which row holds each site
    plays: np.ndarray  # a site's n, and the leader's ȳ − a/n
    sites: np.ndarray  # ȳ, each prior's a, the precision that each has had from it, the slot
    live: np.ndarray  # whether each row is in the catalogue
    prints: np.ndarray  # the key of each row of the catalogue
    sums: np.ndarray  # the leader's wᵀx and q for rows of the catalogue, over their rarer cells
    holders: Csr  # for each of those cells, the rows that have it
    unsummed: Csr  # the rows' other entries


@inlined
def row_of(rows: Csr, i: Any) -> Row:
    first, last = rows.indptr[np.uint64(i)], rows.indptr[np.uint64(i + 1)]
    return rows.indices[first:last], rows.data[first:last]


@inlined
def key_of(row: Row) -> np.uint64:
    key, bits = np.uint64(0), row[1].view(np.uint64)
    for k in range(len(bits)):
        key += scramble(bits[k] + np.uint64(row[0][k]))
    return key


@kernel
def row_keys(rows: Csr, first: int, out: np.ndarray) -> None:
    for i in range(first, rows.shape[0]):
        out[i] = key_of(row_of(rows, i))


@inlined
def site_key(row_key: np.uint64, context_key: np.uint64, slot: int) -> np.uint64:
    return row_key + scramble(context_key + np.uint64(slot + 1))


@inlined
def doubt_of(value: float, variance: float, most: float) -> float:
    """A value beyond its column's scale would set that scale, so it is no more in doubt for it."""
    return min(value * value * variance, most)


@inlined
def _sums(model: Kalman, row: Row, start: int, offset: int, mask: int) -> tuple[float, float]:
    """The leader's wᵀx and q, where column j has cell start + ((offset + j) & mask)."""
    leading, most = model.leading[start:], model.state[0].most
    mean = doubt = 0.0
    for k in range(len(row[0])):
        cell, value = (np.uint64(offset) + row[0][k]) & np.uint64(mask), row[1][k]
        mean = add_in_order(mean, value * leading[cell, 0])
        doubt += doubt_of(value, leading[cell, 1], most)
    return mean, doubt


@nested
def score_kalman(
    model: Kalman, offer: Offer, t: int, first: int, count: int, purpose: int
) -> tuple[int, np.ndarray]:
    """Upper confidence bounds."""
    model, offer = unowned((model, offer))
    state, scores = model.state[0], np.empty((count, 2))
    features, rows, contexts, slots = offer
    for place in range(first, first + count * (len(rows) > 0)):
        if np.uint64(rows[place]) >= np.uint64(len(model.live)) or not model.live[rows[place]]:
            return RETRY, scores
    if len(rows) and purpose != LOOK:
        if state.scored >= state.review:
            return RETRY, scores
        state.scored += count
    context = row_of(contexts, t)
    context_key, levels = key_of(context), state.shared + state.own
    weight, common = optimism(state, count), model.leading[levels, 0]
    for arm in range(count):
        i = rows[first + arm] if len(rows) else first + arm
        if len(rows) and i < len(model.sums):
            mean, doubt = model.sums[np.uint64(i), 0], model.sums[np.uint64(i), 1]
            if len(model.unsummed.data):
                rest = _sums(model, row_of(model.unsummed, i), 0, 0, state.shared - 1)
                mean, doubt = mean + rest[0], doubt + rest[1]
        else:
            mean, doubt = _sums(model, row_of(features, i), 0, 0, state.shared - 1)
        slot = slots[first + arm] if len(slots) else 0
        if len(slots):
            own = _sums(model, context, state.shared, model.offsets[slot], state.own - 1)
            mean += own[0] + model.leading[levels + 1 + slot, 0]
            doubt += own[1] + model.leading[levels + 1 + slot, 1]
        mean, doubt = mean + common, max(doubt, 0.0)
        row_key = model.prints[np.uint64(i)] if len(rows) else key_of(row_of(features, i))
        key = site_key(row_key, context_key, slot)
        site = key % np.uint64(SITES)
        if model.keys[site] == key:
            trust = model.plays[site, 0] * doubt
            mean += (model.plays[site, 1] - mean) * trust / (1 + trust)
            doubt /= 1 + trust
        scores[arm, 0], scores[arm, 1] = mean, mean + weight * math.sqrt(doubt)
    return DONE, scores

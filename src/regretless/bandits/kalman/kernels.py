"""A diagonal Kalman filter, run under four priors at once, with a memory of repeated rows.

Weight j has variance vⱼ = 1 / (ridge × scaleⱼ² + hⱼ). For a row x that is new, with q = Σvⱼxⱼ²,

    wⱼ += vⱼxⱼ(y − wᵀx) / (1 + q)        hⱼ += xⱼ² / (1 + q − vⱼxⱼ²)

Such a filter cannot tell that it has played one row often, as each word's variance hardly falls. So
a row's n plays are pooled, as a site in expectation propagation: one observation ȳ of noise 1/n,
with a dual a that records how far the row has already moved the weights. Then the step is
(ȳ − a/n − wᵀx) / (1/n + q), and the row's variance is q / (1 + nq).

Decisions follow the leader: the prior that has lately predicted best.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regretless.bandits.model import DONE, LOOK, RETRY, Offer, optimism, recency
from regretless.kernel import inline, kernel
from regretless.rows import Csr
from regretless.rows.hints import unowned
from regretless.rows.ops import scramble
from regretless.rows.vectors import add_in_order

PRIORS = 4
SITES = 2**14
UNSEEN = 1e200  # the variance of a weight whose column has no scale yet; see `_doubt`
FLAT = 1e-4  # the ridge of the common intercept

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


@inline
def row_of(rows: Csr, i: Any) -> Row:
    first, last = rows.indptr[np.uint64(i)], rows.indptr[np.uint64(i + 1)]
    return rows.indices[first:last], rows.data[first:last]


@inline
def _key(row: Row) -> np.uint64:
    key, bits = np.uint64(0), row[1].view(np.uint64)
    for k in range(len(bits)):
        key += scramble(bits[k] + np.uint64(row[0][k]))
    return key


@kernel
def row_keys(rows: Csr, first: int, out: np.ndarray) -> None:
    for i in range(first, rows.shape[0]):
        out[i] = _key(row_of(rows, i))


@inline
def _site_key(row_key: np.uint64, context_key: np.uint64, slot: int) -> np.uint64:
    return row_key + scramble(context_key + np.uint64(slot + 1))


@inline
def _doubt(value: float, variance: float, most: float) -> float:
    """A value beyond its column's scale would set that scale, so it is no more in doubt for it."""
    return min(value * value * variance, most)


@inline
def _sums(model: Kalman, row: Row, start: int, offset: int, mask: int) -> tuple[float, float]:
    """The leader's wᵀx and q, where column j has cell start + ((offset + j) & mask)."""
    leading, most = model.leading[start:], model.state[0].most
    mean = doubt = 0.0
    for k in range(len(row[0])):
        cell, value = (np.uint64(offset) + row[0][k]) & np.uint64(mask), row[1][k]
        mean = add_in_order(mean, value * leading[cell, 0])
        doubt += _doubt(value, leading[cell, 1], most)
    return mean, doubt


@kernel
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
    context_key, levels = _key(context), state.shared + state.own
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
        row_key = model.prints[np.uint64(i)] if len(rows) else _key(row_of(features, i))
        key = _site_key(row_key, context_key, slot)
        site = key % np.uint64(SITES)
        if model.keys[site] == key:
            trust = model.plays[site, 0] * doubt
            mean += (model.plays[site, 1] - mean) * trust / (1 + trust)
            doubt /= 1 + trust
        scores[arm, 0], scores[arm, 1] = mean, mean + weight * math.sqrt(doubt)
    return DONE, scores


@inline
def _list_cells(model: Kalman, row: Row, context: Row, slot: int) -> Row:
    """The cells of a decision and their values: features, context, and last the two intercepts."""
    state, shared = model.state[0], len(row[0])
    size = shared + len(context[0])
    cells, values = np.empty(size + 2, np.uint64), np.empty(size + 2)
    for k in range(shared):
        cells[k], values[k] = row[0][k] & (state.shared - 1), row[1][k]
    for k in range(size - shared):
        cells[shared + k] = state.shared + ((model.offsets[slot] + context[0][k]) & (state.own - 1))
        values[shared + k] = context[1][k]
    cells[size], values[size] = state.shared + state.own + 1 + slot, state.arms * state.adaptive
    cells[size + 1], values[size + 1] = state.shared + state.own, state.adaptive
    return cells, values


@inline
def _rescale(model: Kalman, cell: int, square: float) -> None:
    """A larger scale is a tighter prior, which pulls the weight in."""
    ridges, before = model.state[0].ridges, model.scales[cell]
    model.scales[cell] = square
    for prior in range(PRIORS):
        held = model.cells[cell, PRIORS + prior]
        model.cells[cell, prior] *= (ridges[prior] * before + held) / (
            ridges[prior] * square + held
        )


@inline
def _move_sums(model: Kalman, cell: Any, weight: float, variance: float) -> None:
    """Bring the sums of the rows that hold a cell from these values of it to the leader's."""
    change, now = model.leading[cell, 0] - weight, model.leading[cell, 1]
    (rows, values), sums, most = row_of(model.holders, cell), model.sums, model.state[0].most
    for k in range(len(rows)):
        sums[rows[k], 0] += change * values[k]
        sums[rows[k], 1] += _doubt(values[k], now, most) - _doubt(values[k], variance, most)


@kernel
def sum_afresh(model: Kalman) -> None:
    model = unowned(model)
    for i in range(len(model.sums)):
        model.sums[i, 0] = model.sums[i, 1] = 0.0
    for cell in range(model.holders.shape[0]):
        _move_sums(model, cell, 0.0, 0.0)


@kernel
def update_kalman(
    model: Kalman, row: Row, context: Row, slot: int, reward: float, note: int
) -> int:
    model, row, context = unowned((model, row, context))
    state, table = model.state[0], model.cells
    cells, values = _list_cells(model, row, context, slot)
    size, share = len(cells) - 2, recency(state)
    variances, work = np.empty((size + 2, PRIORS)), np.zeros((4, PRIORS))
    means, doubts, steps, gains = work[0], work[1], work[2], work[3]
    norm = 0.0
    for k in range(size + 2):
        cell, value = cells[k], values[k]
        if k < size:
            square = max(value * value, 1e-100) if state.adaptive else 1.0
            if square > model.scales[cell]:
                _rescale(model, cell, square)
            norm += value * value / model.scales[cell]
        for prior in range(PRIORS):
            ridge = (
                state.ridges[prior] * model.scales[cell] if k < size else state.level_ridges[prior]
            )
            variances[k, prior] = 1 / ((FLAT if k > size else ridge) + table[cell, PRIORS + prior])
            means[prior] += value * table[cell, prior]
            doubts[prior] += value * value * variances[k, prior]
    state.norm += (norm - state.norm) / (state.weight + 1)

    key = _site_key(_key(row), _key(context), slot)
    site = key % np.uint64(SITES)
    kept = model.sites[site]
    if model.keys[site] != key:
        model.keys[site], model.plays[site, 0], kept[:] = key, 0.0, 0.0
        kept[-1] = slot
    before, mean_before = model.plays[site, 0], kept[0]
    plays = before + 1
    kept[0] += (reward - mean_before) / plays
    for prior in range(PRIORS):
        dual, held, doubt = kept[1 + prior], kept[1 + PRIORS + prior], doubts[prior]
        error = reward - means[prior]
        error -= (before * (mean_before - means[prior]) - dual) * doubt / (1 + before * doubt)
        state.losses[prior] += share * (error * error - state.losses[prior])
        surprise = error * error / (1 + doubt / (1 + before * doubt))
        state.noises[prior] += share * (surprise - state.noises[prior])
        precision = 1 / (1 / plays + doubt)
        steps[prior] = (kept[0] - dual / plays - means[prior]) * precision
        gains[prior] = max(precision - held, 0.0)
        kept[1 + prior], kept[1 + PRIORS + prior] = dual + steps[prior], held + gains[prior]
    leader = state.leader
    model.plays[site, 0], model.plays[site, 1] = plays, kept[0] - kept[1 + leader] / plays
    state.noise = state.noises[leader]

    for k in range(size + 2):
        cell, value = cells[k], values[k]
        held = table[cell, PRIORS + leader]
        for prior in range(PRIORS):
            gained = gains[prior] * value * value
            table[cell, prior] += variances[k, prior] * value * steps[prior]
            table[cell, PRIORS + prior] += gained / max(1 - gained * variances[k, prior], 1e-9)
        if value != 0:
            precision = 1 / variances[k, leader] + (table[cell, PRIORS + leader] - held)
            weight, variance = model.leading[cell, 0], model.leading[cell, 1]
            model.leading[cell, 0], model.leading[cell, 1] = table[cell, leader], 1 / precision
            if np.int64(cell) < model.holders.shape[0]:
                _move_sums(model, np.int64(cell), weight, variance)
    return DONE


@kernel
def republish(model: Kalman, keep: float) -> None:
    """Scale the evidence by `keep`, and set out the leader's cells anew."""
    state, table = model.state[0], model.cells
    levels, leader = state.shared + state.own, state.leader
    for cell in range(len(table)):
        if cell < levels and model.scales[cell] == 0:
            continue
        for prior in range(PRIORS):
            ridge = (
                state.ridges[prior] * model.scales[cell]
                if cell < levels
                else state.level_ridges[prior]
            )
            ridge = FLAT if cell == levels else ridge
            held = table[cell, PRIORS + prior]
            if keep < 1:
                table[cell, prior] *= keep * (ridge + held) / (ridge + keep * held)
                table[cell, PRIORS + prior] = keep * held
            if prior == leader:
                variance = 1 / (ridge + keep * held) if cell < levels or state.adaptive else 0.0
                model.leading[cell, 0], model.leading[cell, 1] = table[cell, prior], variance
    for site in range(SITES):
        plays = model.plays[site, 0]
        if plays > 0:
            model.plays[site, 1] = model.sites[site, 0] - model.sites[site, 1 + leader] / plays
            model.plays[site, 0] = keep * plays
            for place in range(1, 1 + 2 * PRIORS):
                model.sites[site, place] *= keep

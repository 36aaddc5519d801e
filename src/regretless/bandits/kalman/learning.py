"""How the Kalman model learns. For a row x that is new, with error e = y − wᵀx,

    wⱼ += vⱼxⱼe / (1 + q)        hⱼ += xⱼ² / (1 + q − vⱼxⱼ²)

A row's n plays count as one observation ȳ of noise 1/n, as a site does in expectation propagation.
Its dual a records how far it has already moved the weights, and the step is
(ȳ − a/n − wᵀx) / (1/n + q).

Two things help where rewards are not linear in the features, as with topics of text. A prediction
beyond the range of all rewards is not corrected by a reward at that end. And under one prior, each
surprise first adds to the h of its columns, as in AdaGrad (Duchi, Hazan and Singer 2011).
"""

import numpy as np

from regretless.bandits.engine.model import recency
from regretless.bandits.kalman.kernels import (
    PRIORS,
    SITES,
    Filter,
    V,
    W,
    key_of,
    site_key,
    variance_term,
)
from regretless.bandits.offers.matrices import Index, SparseRow
from regretless.compiled.hints import prefetch
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.rows import Csr

FLAT = 1e-4  # the ridge of the common intercept
H = PRIORS  # where a cell's h start
DUALS, PRECISIONS = 1, 1 + PRIORS  # where a site's start
MEANS, VARIANCES, STEPS, GAINS, CELLS = range(5)  # the rows of `work`, by prior
_X = PRIORS  # the column of `work` that has a cell's value
_WARY = 3  # the prior that heeds surprises
_WARINESS = 5.0  # the rows that a surprise of the usual size counts for


def update(
    model: Filter,
    state: Struct,
    row: SparseRow,
    context: SparseRow,
    slot: int,
    reward: float,
    note: int,
) -> bool:
    numbers, cells, used, work = model.numbers[0], model.cells, model.used, model.work
    size, levels = len(row[0]) + len(context[0]), numbers.shared + numbers.own
    if size + 2 > len(used):
        return False
    # List the cells in use, with their values: the features', the context's and two intercepts'.
    for k in range(size):
        c = k - len(row[0])
        if c < 0:
            cell, value = row[0][k] & (numbers.shared - 1), row[1][k]
        else:
            cell = numbers.shared + ((model.offsets[slot] + context[0][c]) & (numbers.own - 1))
            value = context[1][c]
        used[k], work[CELLS + k, _X] = cell, value
        # Cells lie far apart in a large table, so ask for all before waiting for any.
        prefetch(cells, 2 * PRIORS * cell)
        prefetch(cells, 2 * PRIORS * (cell + 1) - 1)
        prefetch(model.scales, cell)
        prefetch(model.leading, 2 * cell)
        prefetch(model.holders.indptr, cell)
    used[size], work[CELLS + size, _X] = levels + 1 + slot, numbers.arms * state.adaptive
    used[size + 1], work[CELLS + size + 1, _X] = levels, state.adaptive
    # Find the row's site, or take it over from the row that had it.
    key = site_key(key_of(row), key_of(context), slot)
    site = key % np.uint64(SITES)
    if model.keys[site] != key:
        model.keys[site], model.plays[site, 0] = key, 0.0
        for place in range(model.sites.shape[1]):
            model.sites[site, place] = slot * (place == PRECISIONS + PRIORS)
    _predict(state, numbers, cells, model.scales, used, size, work)
    surprise = _judge(state, numbers, model.sites[site], model.plays[site, 0], reward, work)
    # The wary prior adds the surprise to its h before it takes a step.
    added = _WARINESS * surprise
    for k in range(size):
        square, v = work[CELLS + k, _X] * work[CELLS + k, _X], work[CELLS + k, _WARY]
        cells[used[k], H + _WARY] += added * square
        work[CELLS + k, _WARY] = v / (1 + added * square * v)
        work[VARIANCES, _WARY] += square * (work[CELLS + k, _WARY] - v)
    _pool(state, numbers.leader, model.sites[site], model.plays[site], reward, work)
    # wⱼ += vⱼxⱼ × step, and hⱼ += xⱼ² / (1 / gain − vⱼxⱼ²). Then the leader's copies follow.
    for k in range(size + 2):
        cell, x, v, leader = used[k], work[CELLS + k, _X], work[CELLS + k], numbers.leader
        h = cells[cell, H + leader]
        for prior in range(PRIORS):
            gain = work[GAINS, prior] * x * x
            rest = 1 - gain * v[prior]
            cells[cell, prior] += v[prior] * x * work[STEPS, prior]
            cells[cell, H + prior] += gain / max(1e-9, rest)
        if x != 0:
            w_before, v_before = model.leading[cell, W], model.leading[cell, V]
            model.leading[cell, W] = cells[cell, leader]
            model.leading[cell, V] = v[leader] / (1 + (cells[cell, H + leader] - h) * v[leader])
            if cell < np.uint64(model.holders.shape[0]):
                after = model.leading[cell]
                _move_sums(model.sums, model.holders, cell, w_before, v_before, after, numbers.most)
    return True


@kernel(inline=True)
def _predict(
    state: Struct,
    numbers: Struct,
    cells: np.ndarray,
    scales: np.ndarray,
    used: np.ndarray,
    size: int,
    work: np.ndarray,
) -> None:
    """Find each cell's v, and the row's wᵀx and q, under every prior."""
    norm = 0.0
    for prior in range(PRIORS):
        work[MEANS, prior] = work[VARIANCES, prior] = 0.0
    for k in range(size + 2):
        cell, x, before = used[k], work[CELLS + k, _X], scales[used[k]]
        if k < size:
            square = max(1e-100, x * x) if state.adaptive else 1.0
            if square > before:  # a larger scale is a tighter prior, which pulls the weight in
                scales[cell] = square
                for prior in range(PRIORS):
                    ridge, h = numbers.ridges[prior], cells[cell, H + prior]
                    cells[cell, prior] *= (ridge * before + h) / (ridge * square + h)
            norm += x * x / scales[cell]
        for prior in range(PRIORS):
            if k < size:
                ridge = numbers.ridges[prior] * scales[cell]
            else:  # the arm's intercept, and then the common one
                ridge = numbers.level_ridges[prior] if k == size else FLAT
            v = work[CELLS + k, prior] = 1 / (ridge + cells[cell, H + prior])
            work[MEANS, prior] += x * cells[cell, prior]
            work[VARIANCES, prior] += x * x * v
    numbers.norm += (norm - numbers.norm) / (state.weight + 1)


@kernel(inline=True)
def _judge(
    state: Struct, numbers: Struct, site: np.ndarray, n: float, y: float, work: np.ndarray
) -> float:
    """Score each prior's prediction. Return the wary one's surprise, relative to its usual."""
    share, surprise = recency(state), 0.0
    for prior in range(PRIORS):
        mean, q = work[MEANS, prior], work[VARIANCES, prior] / (1 + n * work[VARIANCES, prior])
        mean += (n * (site[0] - mean) - site[DUALS + prior]) * q
        clipped = max(mean, state.lowest)
        clipped = min(clipped, state.highest)
        square = (y - clipped) * (y - clipped)
        numbers.losses[prior] += share * ((y - mean) * (y - mean) - numbers.losses[prior])
        numbers.noises[prior] += share * (square / (1 + q) - numbers.noises[prior])
        if prior == numbers.leader:
            state.predicted, state.variance = clipped, 1 + abs(q)
            state.noise = numbers.noises[prior]
        if prior == _WARY and numbers.losses[prior] > 0:
            surprise = square / numbers.losses[prior]
    return surprise


@kernel(inline=True)
def _pool(
    state: Struct, leader: int, site: np.ndarray, plays: np.ndarray, y: float, work: np.ndarray
) -> None:
    """Add the reward to its site, and find each prior's step and gain in precision."""
    n = plays[0] + 1
    site[0] += (y - site[0]) / n
    for prior in range(PRIORS):
        mean, q, ybar = work[MEANS, prior], work[VARIANCES, prior], site[0]
        precision = 1 / (1 / n + q) if q > 0 else n
        step = (ybar - site[DUALS + prior] / n - mean) * precision
        beyond = (mean > ybar) & (ybar >= state.highest) | (mean < ybar) & (ybar <= state.lowest)
        gain = precision - site[PRECISIONS + prior]
        work[STEPS, prior], work[GAINS, prior] = 0.0 if beyond else step, gain * (gain > 0)
        site[DUALS + prior] += work[STEPS, prior]
        site[PRECISIONS + prior] += work[GAINS, prior]
    plays[0], plays[1] = n, site[0] - site[DUALS + leader] / n


@kernel(inline=True)
def _move_sums(
    sums: np.ndarray,
    holders: Csr,
    cell: Index,
    w: float,
    v: float,
    now: np.ndarray,
    most: float,
) -> None:
    """Bring the sums of the rows that hold a cell from its old w and v to those that it has now."""
    change, new = now[W] - w, now[V]
    for k in range(holders.indptr[cell], holders.indptr[cell + np.uint64(1)]):
        i, x = holders.indices[k], holders.data[k]
        sums[i, W] += change * x
        sums[i, V] += variance_term(x, new, most) - variance_term(x, v, most)


@kernel(allocates=False)
def add_to_sums(sums: np.ndarray, holders: Csr, leading: np.ndarray, most: float) -> None:
    """Add the terms of every cell."""
    for cell in range(np.uint64(holders.shape[0])):
        _move_sums(sums, holders, cell, 0.0, 0.0, leading[cell], most)

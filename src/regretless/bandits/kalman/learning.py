"""How the Kalman model learns. For a row x that is new, with error e = y − wᵀx,

    wⱼ += vⱼxⱼe / (1 + q)        hⱼ += xⱼ² / (1 + q − vⱼxⱼ²)

A row's n plays count as one observation ȳ of noise 1/n, as a site does in expectation propagation.
Its dual a records how far it has already moved the weights, and the step is
(ȳ − a/n − wᵀx) / (1/n + q).

Two things help where rewards are not linear in the features, as with topics of text. A prediction
beyond the range of all rewards is not corrected by a reward at that end. And under one prior, each
surprise first adds to the h of its columns, as in AdaGrad (Duchi, Hazan and Singer 2011).
"""

from typing import Any

import numpy as np

from regretless.bandits.changes import watch
from regretless.bandits.compiling import inlined, nested
from regretless.bandits.kalman.kernels import (
    PRIORS,
    SITES,
    Kalman,
    Row,
    doubt_of,
    key_of,
    row_of,
    site_key,
)
from regretless.bandits.model import DONE, recency
from regretless.compiled.hints import prefetch, unowned
from regretless.compiled.kernel import kernel

_WARY = 3  # the prior that heeds surprises
_WARINESS = 5.0  # the rows that a surprise of the usual size counts for
_FLAT = 1e-4  # the ridge of the common intercept
_MEANS, _DOUBTS, _STEPS, _GAINS = range(4)


@inlined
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
    for k in range(size):  # far apart in large tables, so ask for all before waiting for any
        cell = np.int64(cells[k])
        prefetch(model.cells, 2 * PRIORS * cell)
        prefetch(model.cells, 2 * PRIORS * (cell + 1) - 1)
        prefetch(model.scales, cell)
        prefetch(model.leading, 2 * cell)
        prefetch(model.holders.indptr, cell)
    return cells, values


@inlined
def _rescale(model: Kalman, cell: int, square: float) -> None:
    """A larger scale is a tighter prior, which pulls the weight in."""
    ridges, before = model.state[0].ridges, model.scales[cell]
    model.scales[cell] = square
    for prior in range(PRIORS):
        held = model.cells[cell, PRIORS + prior]
        model.cells[cell, prior] *= (ridges[prior] * before + held) / (
            ridges[prior] * square + held
        )


@inlined
def _move_sums(model: Kalman, cell: Any, weight: float, variance: float) -> None:
    """Bring the sums of the rows that hold a cell from these values of it to the leader's."""
    change, now = model.leading[cell, 0] - weight, model.leading[cell, 1]
    (rows, values), sums, most = row_of(model.holders, cell), model.sums, model.state[0].most
    for k in range(len(rows)):
        sums[rows[k], 0] += change * values[k]
        sums[rows[k], 1] += doubt_of(values[k], now, most) - doubt_of(values[k], variance, most)


@kernel
def sum_afresh(model: Kalman) -> None:
    model = unowned(model)
    for i in range(len(model.sums)):
        model.sums[i, 0] = model.sums[i, 1] = 0.0
    for cell in range(model.holders.shape[0]):
        _move_sums(model, cell, 0.0, 0.0)


@inlined
def _read_cells(model: Kalman, decision: Row, variances: np.ndarray, work: np.ndarray) -> None:
    """Find each cell's variance, and the row's mean and doubt, under every prior."""
    state, table, (cells, values) = model.state[0], model.cells, decision
    size, norm = len(cells) - 2, 0.0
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
            variances[k, prior] = 1 / ((_FLAT if k > size else ridge) + table[cell, PRIORS + prior])
            work[_MEANS, prior] += value * table[cell, prior]
            work[_DOUBTS, prior] += value * value * variances[k, prior]
    state.norm += (norm - state.norm) / (state.weight + 1)


@inlined
def _judge(model: Kalman, site: Any, reward: float, work: np.ndarray) -> float:
    """Score each prior's prediction. Return the wary one's surprise, relative to its usual."""
    state, kept, plays = model.state[0], model.sites[site], model.plays[site, 0]
    share, surprise = recency(state), 0.0
    for prior in range(PRIORS):
        mean, doubt = work[_MEANS, prior], work[_DOUBTS, prior] / (1 + plays * work[_DOUBTS, prior])
        mean += (plays * (kept[0] - mean) - kept[1 + prior]) * doubt
        prediction = min(max(mean, state.lowest), state.highest)
        square = (reward - prediction) ** 2
        if prior == state.leader:
            watch(state, prediction, reward, 1 + max(doubt, 0.0))
        state.losses[prior] += share * ((reward - mean) ** 2 - state.losses[prior])
        state.noises[prior] += share * (square / (1 + doubt) - state.noises[prior])
        if prior == _WARY and state.losses[prior] > 0:
            surprise = square / state.losses[prior]
    state.noise = state.noises[state.leader]
    return surprise


@inlined
def _heed(
    model: Kalman, decision: Row, added: float, variances: np.ndarray, work: np.ndarray
) -> None:
    cells, values = decision
    for k in range(len(cells) - 2):
        square, before = values[k] * values[k], variances[k, _WARY]
        model.cells[cells[k], PRIORS + _WARY] += added * square
        variances[k, _WARY] = before / (1 + added * square * before)
        work[_DOUBTS, _WARY] += square * (variances[k, _WARY] - before)


@inlined
def _pool(model: Kalman, site: Any, reward: float, work: np.ndarray) -> None:
    """Add the reward to its site, and find each prior's step and gain in precision."""
    state, kept, plays = model.state[0], model.sites[site], model.plays[site, 0] + 1
    kept[0] += (reward - kept[0]) / plays
    for prior in range(PRIORS):
        mean, dual, held = work[_MEANS, prior], kept[1 + prior], kept[1 + PRIORS + prior]
        precision = 1 / (1 / plays + max(work[_DOUBTS, prior], 0.0))
        beyond = mean > kept[0] >= state.highest or mean < kept[0] <= state.lowest
        step = 0.0 if beyond else (kept[0] - dual / plays - mean) * precision
        work[_STEPS, prior], work[_GAINS, prior] = step, max(precision - held, 0.0)
        kept[1 + prior], kept[1 + PRIORS + prior] = dual + step, max(precision, held)
    model.plays[site, 0], model.plays[site, 1] = plays, kept[0] - kept[1 + state.leader] / plays


@inlined
def _write_cells(model: Kalman, decision: Row, variances: np.ndarray, work: np.ndarray) -> None:
    table, leader, (cells, values) = model.cells, model.state[0].leader, decision
    for k in range(len(cells)):
        cell, value = cells[k], values[k]
        held = table[cell, PRIORS + leader]
        for prior in range(PRIORS):
            gained = work[_GAINS, prior] * value * value
            table[cell, prior] += variances[k, prior] * value * work[_STEPS, prior]
            table[cell, PRIORS + prior] += gained / max(1 - gained * variances[k, prior], 1e-9)
        if value != 0:
            gained, variance = table[cell, PRIORS + leader] - held, variances[k, leader]
            before = model.leading[cell, 0], model.leading[cell, 1]
            model.leading[cell, 0] = table[cell, leader]
            model.leading[cell, 1] = variance / (1 + gained * variance)
            if np.int64(cell) < model.holders.shape[0]:
                _move_sums(model, np.int64(cell), before[0], before[1])


@nested
def update_kalman(
    model: Kalman, row: Row, context: Row, slot: int, reward: float, note: int
) -> int:
    model, row, context = unowned((model, row, context))
    state, key = model.state[0], site_key(key_of(row), key_of(context), slot)
    state.lowest, state.highest = min(state.lowest, reward), max(state.highest, reward)
    site = key % np.uint64(SITES)
    if model.keys[site] != key:
        model.keys[site], model.plays[site, 0], model.sites[site, :] = key, 0.0, 0.0
        model.sites[site, -1] = slot
    decision = _list_cells(model, row, context, slot)
    variances, work = np.empty((len(decision[0]), PRIORS)), np.zeros((4, PRIORS))
    _read_cells(model, decision, variances, work)
    _heed(model, decision, _WARINESS * _judge(model, site, reward, work), variances, work)
    _pool(model, site, reward, work)
    _write_cells(model, decision, variances, work)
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
            ridge = _FLAT if cell == levels else ridge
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

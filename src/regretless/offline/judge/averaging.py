"""Critics that only ever average, for policies on which LSTD is unstable.

Far from the logged policy, LSTD's equations can amplify their own errors without bound. Here each
state is shared among a few cells with weights h ≥ 0 that sum to 1, and a cell's value is the mean
of its rows' backups (Gordon 1995; Ormoneit and Sen 2002):

    (diag(Σ ρ h) − γ Σ ρ h h′ᵀ) v = Σ ρ r h,    V = hᵀv.

So V stays within what the rewards allow, and W ≥ 0. The price is that V is blurred.
"""

import numpy as np
from scipy import sparse

from regretless.features.table.design import Design, SparseBlock, Term
from regretless.features.table.landmarks import spread_out, squared_distances
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.critics import Critic
from regretless.offline.judge.lstd import Following, ValueFunction
from regretless.parallel.shards import others

_MOST_CELLS, _ROWS_PER_CELL, _SAMPLE = 256, 100, 8_000
_MOST_AXES = 24  # with more, each state is about as near to most cells
_WIDTH = 0.4  # times the squared distance between neighbouring cells
_SLIGHT = 0.02  # of the nearest cell's weight
_PRIOR_ROWS = 0.01


def soft_cells(pilot: Folds, features: Column[Design]) -> Column[Design] | None:
    """The weights h, around typical states of a resident pilot; None if no numbers suit."""
    parts = pilot.each(features)
    axes = np.flatnonzero(parts[0].layout.terms == Term.MAIN)
    count = min(_MOST_CELLS, pilot.total.rows // _ROWS_PER_CELL)
    if not 0 < len(axes) <= _MOST_AXES or count < 2:
        return None
    points = np.concatenate([part.dense[:, axes] for part in parts])[
        :: 1 + pilot.total.rows // _SAMPLE
    ]
    centres = np.unique(spread_out(points, count, np.random.default_rng(0)), axis=0)
    nearest = np.sort(squared_distances(centres, centres), axis=1)[:, :2].max(axis=1)
    return Column(_weights, features, axes, centres, _WIDTH * float(np.median(nearest)) + 1e-9)


def averaging_critics(data: Folds, following: Following) -> dict[int, Critic]:
    """For a `following` on `soft_cells`, with the one anchor of zero."""
    sums, critics = data.sum_by_group(_sums, following), {}
    for fold in sums:
        values, visits, _ = _solve(others(sums, fold))
        value = ValueFunction(np.append(0, values), following.total)
        critics[fold] = Critic(value, np.append(0, visits)[None], np.zeros(1), np.ones(len(values)))
    return critics


def averaged_value(data: Folds, cells: Column[Design], ratios: Column[np.ndarray] | None) -> float:
    """The mean of V over the starts, with no correction."""
    values, _, starts = _solve(data.sum(_sums, Following(cells, ratios, data.total)))
    return data.total.level + float(values @ starts / starts.sum())


def drift_sums(
    batch: Batch,
    following: Following,
    critics: dict[int, Critic],
    design: Column[Design],
    logged: dict[int, Critic],
) -> np.ndarray:
    """Σ start × V + Σ W ρ (γV′ − V) by group, with the W of `critics` and the V of the `logged`.

    It is 0 for the true W, whatever V is. But cells hold a policy's states back where these move
    on past those of the log, and then it has the sign of what the cells leave out.
    """
    steps, cells = batch.steps, batch[following.design]
    visits = cells.times(critics[batch.fold].balancing[0]) * following.weights(batch)
    values = logged[batch.fold].value(batch[design]) - following.total.level
    return steps.by_group(steps.start * values + visits * (steps.ahead(values) - values))


def _solve(sums: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights of V and of W, and the starts in each cell."""
    matrix, rewards, starts = sums
    matrix = matrix + _PRIOR_ROWS * np.eye(len(matrix))
    return np.linalg.solve(matrix, rewards), np.linalg.solve(matrix.T, starts), starts


def _weights(
    batch: Batch, features: Column[Design], axes: np.ndarray, centres: np.ndarray, width: float
) -> Design:
    points, shape = batch[features].dense[:, axes], (len(batch), len(centres))
    # A row's own length is the same in all its distances, so it is left out of them.
    nearness = points @ (2 / width * centres.T).astype(np.float32)
    nearness -= (centres**2).sum(axis=1) / width
    nearness -= nearness.max(axis=1, keepdims=True)
    near = np.flatnonzero(nearness > np.float32(np.log(_SLIGHT)))
    bounds = np.searchsorted(near, np.arange(len(batch) + 1) * len(centres))
    weights = np.exp(nearness.take(near)).astype(float)
    weights /= np.repeat(np.add.reduceat(weights, bounds[:-1]), np.diff(bounds))
    matrix = sparse.csr_array((weights, near % len(centres), bounds), shape)
    return Design.constant(len(batch), SparseBlock(matrix))


def _sums(batch: Batch, following: Following) -> list[np.ndarray]:
    steps, cells, weights = batch.steps, batch[following.design].wide, following.weights(batch)
    onward = sparse.diags_array((weights * steps.carry)[:-1], offsets=1, shape=(len(steps),) * 2)
    matrix = np.diag(weights @ cells) - (cells.T @ (onward @ cells)).toarray()
    rewards = (weights * steps.bellman_errors(following.total.level)) @ cells
    return [matrix, rewards, steps.start @ cells]

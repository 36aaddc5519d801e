"""Ridge regression on one sparse block, with the ridge of greatest marginal likelihood."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from regretless.core.linear_system import solve
from regretless.parallel.shards import PerShard, Shards

_RIDGES = np.append(np.geomspace(1e-3, 1e4, 22), 1e7)
# Where a row or two outweigh the prior, cells are laws to themselves (walls, say), and a Gaussian
# prior says little about a task that a cell has never seen.
_DECISIVE = 3.0
_PRIOR_ROWS = 20  # a cell's noise is drawn toward the common noise with this weight


class BlockFit(NamedTuple):
    """`effects` and their posterior `variances` are features × tasks."""

    effects: np.ndarray
    variances: np.ndarray
    ridge: float
    seen: np.ndarray | None = None  # the pairs that have rows, if cells are laws to themselves


def fit_block(
    block: PerShard, weights: PerShard, target: PerShard, tasks: int, rows: Shards
) -> BlockFit:
    """`block` has `tasks` adjacent columns for each feature."""
    sums = rows.sum(_sums, block, weights, target, tasks)
    mass, moments, cell_squares, squares, total, overlapping, scaled = sums
    squares, total, disjoint = squares + 1e-300, total + 1e-12, not overlapping
    if disjoint and tasks > 1 and not scaled:
        return _fit_contrasts(*(part.reshape(-1, tasks) for part in (mass, moments, cell_squares)))

    def gram_times(vector: np.ndarray) -> np.ndarray:
        return rows.sum(lambda b, w: (w * (b @ vector)) @ b, block, weights)

    seen = mass > 0
    inverse = 1 / (mass[seen] + _RIDGES[:, None])
    explained = inverse @ moments[seen] ** 2
    cost = -np.log(inverse * _RIDGES[:, None]).sum(axis=1)
    if disjoint:
        left = np.maximum(squares - explained, 1e-12 * squares)
        ridge = _RIDGES[np.argmin(cost + total * np.log(left))]
        effects = moments / (mass + ridge)
    else:
        # Taken one at a time, columns claim their neighbours' signal too: ‖Gram‖² / ‖diagonal‖²
        # times too much, which one random probe measures.
        probe = np.random.default_rng(0).choice([-1.0, 1.0], len(mass))
        overlap = (gram_times(probe) ** 2).sum() / (mass @ mass + 1e-300)
        ridge = _RIDGES[np.argmin(cost - explained * total / squares)] * max(overlap, 1)
        effects = solve(
            lambda w: gram_times(w) + ridge * w,
            moments,
            precondition=lambda w: w / (mass + ridge),
            tol=1e-3,
            max_products=50,
        ).x
    variances = abs(squares - effects @ moments) / total / (mass + ridge)
    return BlockFit(effects.reshape(-1, tasks), variances.reshape(-1, tasks), ridge)


def _sums(block: sparse.csr_array, weights: np.ndarray, target: np.ndarray, tasks: int) -> tuple:
    weighted = weights * target
    return (
        weights @ block.power(2),
        weighted @ block,
        (weighted * target) @ block if tasks > 1 else 0.0,
        weighted @ target,
        weights.sum(),
        int(np.diff(block.indptr).max(initial=0) > 1),
        int((block.data != 1).any()),
    )


def _fit_contrasts(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> BlockFit:
    """How the tasks differ within each cell, from cells × tasks statistics.

    Each cell has a free mean and a noise of its own, and both are integrated out. Otherwise the
    commonest task, which is nearly the cell's mean, would hide the differences, and noisy cells
    would drown the quiet ones.
    """
    cell, task = np.nonzero(counts)
    count, size = counts[cell, task], len(counts)
    mean = sums[cell, task] / count
    rows = counts.sum(axis=1)
    freedom, used = np.maximum(rows - 1, 0), rows > 0
    within = np.maximum(squares.sum(axis=1) - np.bincount(cell, count * mean**2, size), 0)
    floor = 1e-12 * squares.sum() + 1e-300

    def posterior(ridge: float) -> tuple[float, np.ndarray, np.ndarray]:
        precision = count * ridge / (count + ridge)
        mass = np.bincount(cell, precision, size) + ~used
        centre = np.bincount(cell, precision * mean, size) / mass
        left = within + np.bincount(cell, precision * (mean - centre[cell]) ** 2, size)
        common = (left.sum() + floor) / max(freedom.sum(), 1)
        cost = np.log1p(count / ridge).sum() + np.log(mass).sum() + freedom.sum() * np.log(common)
        cost += (freedom + _PRIOR_ROWS) @ np.log1p(left / (_PRIOR_ROWS * common))
        return cost, centre, (left + _PRIOR_ROWS * common) / (freedom + _PRIOR_ROWS)

    ridge = min(_RIDGES[::-1], key=lambda ridge: posterior(ridge)[0])
    _, centre, noise = posterior(ridge)
    effects = (sums + ridge * centre[:, None]) / (counts + ridge)
    # The cell's own mean is kept only as far as single rows are to be believed.
    effects -= ridge / (ridge + 1) * (sums.sum(axis=1) / (rows + ~used))[:, None]
    variances = noise[:, None] / (counts + ridge)
    return BlockFit(effects, variances, ridge, counts > 0 if ridge < _DECISIVE else None)

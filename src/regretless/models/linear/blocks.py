"""Ridge regression on one sparse block, with the ridge of greatest marginal likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regretless.core.linear_system import solve

_RIDGES = np.append(np.geomspace(1e-3, 1e4, 22), 1e7)
# Where a row or two outweigh the prior, cells are laws to themselves (walls, say), and a Gaussian
# prior says little about an action that a cell has never seen.
_DECISIVE = 3.0
_PRIOR_ROWS = 20  # a cell's noise is drawn toward the common noise with this weight


class BlockSums(NamedTuple):
    """Sums over rows. The arrays have an entry for each pair of a feature and an action."""

    mass: np.ndarray  # Σ w x²
    moments: np.ndarray  # Σ w x y
    cell_squares: np.ndarray  # Σ w x y²
    squares: float  # Σ w y²
    total: float  # Σ w
    overlapping: int  # above 0 if some row has several entries
    scaled: int  # above 0 if some entry is not 1


class BlockFit(NamedTuple):
    """`effects` and their posterior `variances` are features × actions."""

    effects: np.ndarray
    variances: np.ndarray
    ridge: float
    explained: float  # the fall in Σ w y²
    seen: np.ndarray | None = None  # the pairs that have rows, if cells are laws to themselves


def block_sums(
    block: sparse.csr_array, weights: np.ndarray, targets: np.ndarray
) -> list[BlockSums]:
    """For each row of `targets`. `block` has a column for each pair of a feature and an action."""
    flags = int(np.diff(block.indptr).max(initial=0) > 1), int((block.data != 1).any())
    mass, columns = weights @ (block.power(2) if flags[1] else block), block.T
    return [
        BlockSums(mass, columns @ wy, columns @ (wy * y), wy @ y, weights.sum(), *flags)
        for y, wy in zip(targets, weights * targets, strict=True)
    ]


def fit_block(
    sums: BlockSums, actions: int, gram_times: Callable[[np.ndarray], np.ndarray]
) -> BlockFit:
    """`gram_times` multiplies by the block's Gram matrix; only overlapping features need it."""
    mass, moments, cell_squares, squares, total, overlapping, scaled = sums
    squares, total, disjoint = squares + 1e-300, total + 1e-12, not overlapping
    if disjoint and actions > 1 and not scaled:
        return _fit_contrasts(
            *(part.reshape(-1, actions) for part in (mass, moments, cell_squares))
        )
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
    shaped = effects.reshape(-1, actions), variances.reshape(-1, actions)
    return BlockFit(*shaped, ridge, float(effects @ (moments + ridge * effects)))


def _fit_contrasts(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> BlockFit:
    """How the actions differ within each cell, from cells × actions statistics.

    Each cell has a free mean and a noise of its own, and both are integrated out. Otherwise the
    commonest action, which is nearly the cell's mean, would hide the differences, and noisy cells
    would drown the quiet ones.
    """
    cell, action = np.nonzero(counts)
    count, size = counts[cell, action], len(counts)
    mean = sums[cell, action] / count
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
    explained = float((effects * (2 * sums - counts * effects)).sum())
    # The cell's own mean is kept only as far as single rows are to be believed.
    effects -= ridge / (ridge + 1) * (sums.sum(axis=1) / (rows + ~used))[:, None]
    variances = noise[:, None] / (counts + ridge)
    return BlockFit(effects, variances, ridge, explained, counts > 0 if ridge < _DECISIVE else None)

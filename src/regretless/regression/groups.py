"""Choose a ridge for each group of dense columns, by the marginal likelihood."""

import numpy as np
from scipy.linalg import lapack

from regretless.features.table.design import Design

_ROUNDS = 12
_LEAST = 2e-6  # per row: above the rounding of a Gram matrix summed in float32
_OFF = 1e12  # times the least ridge
_SCEPTICISM = 1.3  # a group must explain this many times what noise would
_NEGLIGIBLE = 0.05  # degrees of freedom


def switched_on(grams: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The columns whose weight can differ from zero, which include the constant."""
    on = ridge < 1e4 * np.diagonal(grams, axis1=1, axis2=2).max(axis=0)
    on[0] = True
    return np.flatnonzero(on)


def posterior(
    grams: np.ndarray, moments: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's weights, and each column's degrees of freedom, summed over the tasks.

    `grams` has a matrix for each task, or one for all.
    """
    on = switched_on(grams, ridge)
    weights, freedom = np.zeros_like(moments), np.zeros(len(ridge))
    sharing = len(moments) // len(grams)
    for task, gram in enumerate(grams):
        root = _inverse_root(gram.take(on, axis=0).take(on, axis=1), ridge[on])
        rows = slice(task * sharing, (task + 1) * sharing)
        weights[rows, on] = moments[rows, on] @ root.T @ root
        freedom[on] += sharing * (1 - ridge[on] * np.einsum("ij,ij->j", root, root))
    return weights, freedom.clip(0)


def _inverse_root(gram: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """R with RᵀR = (gram + ridge)⁻¹. Overwrites `gram`."""
    gram.flat[:: len(gram) + 1] += ridge
    factor, failed = lapack.dpotrf(gram.T, lower=True)
    if not failed:
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    # Rounding left collinear columns slightly indefinite.
    values, axes = np.linalg.eigh(gram)
    return axes.T / np.sqrt(np.maximum(abs(values), _LEAST))[:, None]


def choose_ridge(
    design: Design,
    grams: np.ndarray,
    moments: np.ndarray,
    squares: float,
    total: float,
    free_constant: bool,
) -> np.ndarray:
    """MacKay's (1992) fixed point: λ = noise × degrees of freedom / Σ w², for each group.

    `squares` is the targets' sum of squares over `total` rows.
    """
    groups, scales = design.groups, design.scales
    rows = max(grams[:, 0, 0].max(), 1.0)
    least, off = _LEAST * rows, _OFF * _LEAST * rows

    def spread_out(strengths: np.ndarray) -> np.ndarray:
        ridge = strengths[groups] / scales
        ridge[0] = 1e-12 * least if free_constant else ridge[0]
        return ridge

    strengths = np.full(groups[-1] + 1, max(1.0, least))
    for _ in range(_ROUNDS):
        ridge = spread_out(strengths)
        weights, freedom = posterior(grams, moments, ridge)
        sizes = (weights**2).sum(axis=0)
        left = max(squares - (weights * moments).sum() - ridge @ sizes, 1e-9 * squares)
        noise = left / max(total - freedom.sum(), 1.0)
        freedom, found = np.bincount(groups, freedom), np.bincount(groups, sizes / scales)
        wanted, before = _SCEPTICISM * noise * freedom, strengths
        strengths = np.divide(
            wanted, found, out=np.full_like(found, off), where=found * off > wanted
        )
        strengths = strengths.clip(least)
        strengths[(strengths > before) & (freedom < _NEGLIGIBLE * np.sqrt(len(moments)))] = off
        if (freedom * abs(np.log(strengths / before))).max() < _NEGLIGIBLE * len(moments):
            break
    return spread_out(strengths)

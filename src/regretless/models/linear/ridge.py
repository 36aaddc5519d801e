"""Ridge regression on the dense columns, with each group's ridge set by marginal likelihood."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from regretless.features.table.design import DenseLayout

_ROUNDS = 12
_LEAST = 2e-6  # per row: above the rounding of a Gram matrix summed in float32
_OFF = 1e12  # times the least ridge
_SCEPTICISM = 1.3  # a group must explain this many times what noise would
_NEGLIGIBLE = 0.05  # degrees of freedom
_FEW_ACTIONS, _LIGHTEST = 5, 0.25


class DenseSums(NamedTuple):
    """For each action, Σ w x xᵀ and Σ w x y over its rows; and Σ w y² over all rows."""

    layout: DenseLayout
    grams: np.ndarray
    moments: np.ndarray
    squares: float

    @property
    def total(self) -> float:
        """Σ w."""
        return float(self.grams[:, 0, 0].sum()) + 1e-12

    def pooled(self) -> Self:
        """As if all rows had one action."""
        grams, moments = (part.sum(axis=0, keepdims=True) for part in (self.grams, self.moments))
        return self._replace(grams=grams, moments=moments)

    def less(self, weights: np.ndarray) -> Self:
        """The sums of what these weights, one row or one for each action, leave of the target."""
        moments = self.moments - (self.grams @ weights[..., None])[..., 0]
        squares = self.squares - (weights * (self.moments + moments)).sum()
        return self._replace(moments=moments, squares=max(squares, 1e-9 * self.squares))


class DenseFit(NamedTuple):
    """The prediction for an action is x · (`shared` + its row of `weights`)."""

    weights: np.ndarray
    shared: np.ndarray
    ridge: np.ndarray  # of `weights`
    shared_ridge: np.ndarray | None = None


def fit_ridge(sums: DenseSums, earlier: DenseFit | None = None) -> DenseFit:
    """Fit what all actions share, and shrink each action's own part toward nothing.

    An `earlier` fit of a like target lends its ridges, which saves most of the time.
    """
    shared, shared_ridge = np.zeros(sums.moments.shape[1]), None
    if len(sums.grams) > 1:
        pooled = sums.pooled()
        shared_ridge = earlier.shared_ridge if earlier else None
        if shared_ridge is None:
            shared_ridge = choose_ridge(pooled, pooled.total, True)
        shared = posterior(pooled.grams, pooled.moments, shared_ridge)[0][0]
        sums = sums.less(shared)
    ridge = earlier.ridge if earlier else choose_ridge(sums, sums.total, len(sums.grams) == 1)
    return DenseFit(posterior(sums.grams, sums.moments, ridge)[0], shared, ridge, shared_ridge)


def fit_hierarchical_ridge(sums: DenseSums) -> DenseFit:
    """As `fit_ridge`, but shrink toward the typical action, and not toward the commonest.

    With w ~ N(μ, Λ⁻¹) for each action, and μ ~ N(0, Λ⁻¹) too, the posterior mean of μ solves

        (Λ + Σₐ (Λ − Λ (Gₐ + Λ)⁻¹ Λ)) μ = Λ Σₐ wₐ,    where wₐ is the fit with μ = 0.
    """
    fit = fit_ridge(sums)
    # The best of many actions tend to have the largest effects, which one prior shrinks too far.
    fit = fit._replace(ridge=fit.ridge * min(1.0, max(_FEW_ACTIONS / len(sums.grams), _LIGHTEST)))
    on = switched_on(sums.grams, fit.ridge)
    ridge, centre = fit.ridge[on], np.zeros_like(fit.shared)
    precision = np.diag((1 + len(sums.grams)) * ridge)
    for gram in sums.grams:
        root = _inverse_root(gram.take(on, axis=0).take(on, axis=1), ridge) * ridge
        precision -= root.T @ root
    centre[on] = np.linalg.solve(precision, ridge * fit.weights[:, on].sum(axis=0))
    left = sums.less(fit.shared + centre)
    weights = posterior(left.grams, left.moments, fit.ridge)[0]
    return fit._replace(weights=weights, shared=fit.shared + centre)


class FirstRidge:
    """A solver that keeps the ridges of its first fit, for models that only take out noise."""

    def __init__(self) -> None:
        self.first: DenseFit | None = None

    def __call__(self, sums: DenseSums) -> DenseFit:
        fit = fit_ridge(sums, self.first)
        self.first = self.first or fit
        return fit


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


def choose_ridge(sums: DenseSums, total: float, free_constant: bool) -> np.ndarray:
    """MacKay's (1992) fixed point: λ = noise × degrees of freedom / Σ w², for each group.

    `total` is the number of observations in the sum of squares.
    """
    layout, grams, moments, squares = sums
    groups, scales = layout.groups, layout.scales
    rows = max(grams[:, 0, 0].max(), 1.0)
    least, off = _LEAST * rows, _OFF * _LEAST * rows

    def spread_out(strengths: np.ndarray) -> np.ndarray:
        ridge = strengths[groups] / scales
        ridge[0] = 1e-12 * least if free_constant else ridge[0]
        return ridge

    if layout.ridge is not None:
        return spread_out(np.full(groups[-1] + 1, max(layout.ridge, least)))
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

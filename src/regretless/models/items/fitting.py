"""Fit a linear or logistic model whose terms are products of two sets of features.

A term with the rows X and Ψ adds xᵢᵀ W ψᵢ to row i's score. The products themselves are never
formed. Each group of weights has a normal prior, whose variance is chosen by marginal likelihood
and may be 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

Matrix: TypeAlias = np.ndarray | sparse.csr_array

_ROUNDS, _MOST_STEPS = 3, 40
_SIGNALS = np.geomspace(1e-3, 1e4, 22)  # prior variances, over a weight's typical sampling variance
_EVIDENCE = 1.5  # nats that a group must gain to be kept
_SETTLED = 0.05  # nats that a step must gain


@dataclass(frozen=True, eq=False)
class Product:
    """`right` is Ψ, or None for a plain linear term. `groups` has the shape of W."""

    left: Matrix
    right: np.ndarray | None
    groups: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Product":
        right = None if self.right is None else self.right[rows]
        return Product(self.left[rows], right, self.groups)

    def narrowed(self, is_on: np.ndarray) -> tuple["Product", np.ndarray]:
        """Without the features whose weights are all off; and the places of the weights left."""
        places = np.arange(is_on.size).reshape(self.groups.shape)
        if self.right is None:
            return self, places
        lefts, rights = (np.flatnonzero(is_on.reshape(places.shape).any(axis=k)) for k in (1, 0))
        kept = places[lefts][:, rights]
        left = self.left[:, lefts] if sparse.issparse(self.left) else self.left.take(lefts, axis=1)
        return Product(left, self.right.take(rights, axis=1), kept), kept.ravel()

    def squared(self) -> "Product":
        return Product(self.left**2, None if self.right is None else self.right**2, self.groups)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Each row's score."""
        mapped = self.left @ weights.astype(np.float32).reshape(self.groups.shape)
        return mapped if self.right is None else np.einsum("iq,iq->i", mapped, self.right)

    def summed(self, scales: np.ndarray) -> np.ndarray:
        """Σᵢ scalesᵢ xᵢ ψᵢᵀ, flattened."""
        scaled = scales if self.right is None else scales[:, None] * self.right
        return (self.left.T @ scaled).ravel()


def fit_products(
    terms: Sequence[Product], target: np.ndarray, weights: np.ndarray, *, is_binary: bool
) -> tuple[float, list[np.ndarray]]:
    """Return the intercept and each term's W. A target that is not binary has a variance near 1."""
    target, weights = target.astype(np.float32), weights.astype(np.float32)
    mean = (weights @ target + 0.5 * is_binary) / (weights.sum() + 1)
    intercept = float(np.log(mean / (1 - mean)) if is_binary else mean)
    squares, found = [term.squared() for term in terms], [np.zeros(t.groups.size) for t in terms]
    scores, freedom = np.full(len(target), intercept, np.float32), 0.0
    for _ in range(_ROUNDS):
        predictions = expit(scores) if is_binary else scores
        noise = weights @ (target - predictions) ** 2 / max(weights.sum() - freedom, 1) + 1e-6
        precisions = weights if is_binary else weights / np.float32(noise)
        curvatures = precisions * predictions * (1 - predictions) if is_binary else precisions
        errors = precisions * (target - predictions)
        diagonals = [square.summed(curvatures).astype(float) for square in squares]
        variances = [
            prior_variances(term.summed(errors) + h * w, h, term.groups.ravel())
            for term, h, w in zip(terms, diagonals, found, strict=True)
        ]
        freedom = sum(
            (h * v / (1 + h * v)).sum() for h, v in zip(diagonals, variances, strict=True)
        )
        mode = _Mode(terms, variances, diagonals, target, precisions, is_binary)
        intercept, found, scores = mode.find(intercept, found, float(curvatures.sum()))
    return intercept, [w.reshape(term.groups.shape) for term, w in zip(terms, found, strict=True)]


def prior_variances(scores: np.ndarray, curvatures: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each weight's prior variance v, the same within a group.

    With h its curvature, a weight's score, given all other weights, is N(0, h + h² v).
    """
    out, seen = np.zeros(len(scores)), curvatures > 1e-9
    if not seen.any():
        return out
    z, h, groups = scores[seen], curvatures[seen], groups[seen]
    typical = np.bincount(groups, h) / np.bincount(groups).clip(1)
    variances = np.append(0, _SIGNALS)[:, None] / typical.clip(1e-9)
    evidence = np.zeros(variances.shape)
    for gains, tried in zip(evidence[1:], variances[1:], strict=True):
        v = tried[groups]
        gains += np.bincount(groups, z**2 * v / (1 + h * v) - np.log1p(h * v)) / 2 - _EVIDENCE
    out[seen] = variances[evidence.argmax(axis=0), np.arange(len(typical))][groups]
    return out


@dataclass(frozen=True, eq=False)
class _Mode:
    """The search for the posterior's mode, by L-BFGS in units of each weight's own spread."""

    terms: Sequence[Product]
    variances: list[np.ndarray]
    diagonals: list[np.ndarray]
    target: np.ndarray
    precisions: np.ndarray
    is_binary: bool

    def find(
        self, intercept: float, weights: list[np.ndarray], curvature: float
    ) -> tuple[float, list[np.ndarray], np.ndarray]:
        """From these values, return the intercept, the weights and the rows' scores at the mode."""
        from scipy import optimize  # slow to load

        variances = np.concatenate([[np.inf], *self.variances])
        on = np.flatnonzero(variances)
        ridges = 1 / variances[on]
        spreads = (np.concatenate([[curvature + 1e-6], *self.diagonals])[on] + ridges) ** -0.5
        ends = np.cumsum([1, *map(len, weights)])
        parts = zip(self.terms, self.variances, ends, strict=False)
        used = [(*term.narrowed(own > 0), first) for term, own, first in parts if own.any()]

        def unpacked(point: np.ndarray) -> tuple[float, list[np.ndarray], np.ndarray]:
            every = np.zeros(len(variances))
            every[on] = point * spreads
            scores = np.full(len(self.target), every[0], np.float32)
            for term, places, first in used:
                scores += term.times(every[first + places])
            return every[0], np.split(every, ends[:-1])[1:], scores

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            misfit, errors = self._misfit(unpacked(point)[2])
            slopes, values = np.zeros(len(variances)), point * spreads
            slopes[0] = errors.sum(dtype=float)
            for term, places, first in used:
                slopes[first + places] = term.summed(errors)
            return misfit + ridges @ values**2 / 2, (slopes[on] + ridges * values) * spreads

        start = np.concatenate([[intercept], *weights])[on] / spreads
        options = {"maxiter": _MOST_STEPS, "ftol": _SETTLED / max(loss(start)[0], 1), "gtol": 0.02}
        return unpacked(
            optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        )

    def _misfit(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """−ln likelihood, and its slope in each score."""
        if self.is_binary:
            small = np.exp(-abs(scores))
            losses = np.log1p(small) + scores.clip(0) - self.target * scores
            errors = np.where(scores > 0, 1, small) / (1 + small) - self.target
        else:
            errors = scores - self.target
            losses = errors**2 / 2
        return float((self.precisions * losses).sum(dtype=float)), self.precisions * errors

"""Models that vary smoothly across actions that lie on a line, such as bands of a price.

Each action has a place in [0, 1]. The fitted models are of the usual kind, with weights for each
action, so nothing that uses them needs to know.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from regretless.features.table.design import DenseLayout, Design, Term
from regretless.features.table.landmarks import Landmarks
from regretless.models.blend import Blend
from regretless.models.flexible import Examples, KernelRidge
from regretless.models.linear.effects import Effects
from regretless.models.linear.ridge import DenseFit, DenseSums, choose_ridge, posterior

# The highest degree of the polynomial in the place by which each kind of feature is multiplied.
_DEGREES = {Term.CONSTANT: 9, Term.MAIN: 5, Term.CURVE: 3, Term.FINE_CURVE: 0, Term.INTERACTION: 2}
_MOST_TERMS = 700
_SINGLE_DEGREES = 3  # each has ridges of its own; higher degrees share those of the last
# One model has the rows of all actions, enough to find the few axes that matter and drop the rest.
_KERNEL: dict[str, Any] = {
    "stretches": (1.0, 1.0),
    "most_landmarks": 300,
    "ridges": (0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
}


def fit_smooth(places: np.ndarray, sums: DenseSums, earlier: DenseFit | None = None) -> DenseFit:
    """Ridge regression on each feature xⱼ times polynomials Pₘ of the action's place:

        prediction(x, a) = Σⱼₘ wⱼₘ xⱼ Pₘ(place of a)

    The products' Gram matrix follows from the actions' own, as Σₐ Pₘ(a) Pₙ(a) Gₐ. Marginal
    likelihood sets a ridge for each group of features and degree, and so chooses how smooth each
    curve is. Degree 0 is what all actions share. An `earlier` fit lends its ridges.
    """
    polynomials = _polynomials(places, sums.grams[:, 0, 0])
    features, degrees, layout = _products(sums.layout, polynomials.shape[1] - 1)
    factors = polynomials[:, degrees]
    gram = np.zeros((len(features), len(features)))
    for own, factor in zip(sums.grams, factors, strict=True):
        gram += own[features].take(features, axis=1) * factor * factor[:, None]
    moments = (sums.moments[:, features] * factors).sum(axis=0, keepdims=True)
    ridge = earlier.shared_ridge if earlier else None
    if ridge is None:
        ridge = choose_ridge(DenseSums(layout, gram[None], moments, sums.squares), sums.total, True)
    weights, variances = np.zeros((2, polynomials.shape[1], sums.moments.shape[1]))
    weights[degrees, features] = posterior(gram[None], moments, ridge)[0][0]
    variances[degrees, features] = 1 / ridge
    own_ridge = 1 / variances[1:].sum(axis=0).clip(1e-30)
    return DenseFit(polynomials[:, 1:] @ weights[1:], weights[0], own_ridge, ridge)


def _polynomials(places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Actions × degrees, orthonormal over a mixture of the logged shares and even ones."""
    degree = min(len(places) - 1, _DEGREES[Term.CONSTANT])
    roots = np.sqrt(0.9 * counts / max(counts.sum(), 1e-12) + 0.1 / len(counts))[:, None]
    axes, triangle = np.linalg.qr(roots * np.polynomial.legendre.legvander(2 * places - 1, degree))
    return axes * np.sign(triangle.diagonal()) / roots


def _products(layout: DenseLayout, most: int) -> tuple[np.ndarray, np.ndarray, DenseLayout]:
    """The feature and the degree of each product, lowest degrees first, and their groups."""
    limits = np.array([min(_DEGREES[term], most) for term in Term])[layout.terms]
    degrees, features = np.nonzero(np.arange(most + 1)[:, None] <= limits)
    kept = (np.arange(len(degrees)) < _MOST_TERMS) | (degrees == 0) | (features == 0)
    degrees, features = degrees[kept], features[kept]
    keys = degrees.clip(max=_SINGLE_DEGREES) * (layout.groups[-1] + 1) + layout.groups[features]
    order = np.argsort(keys, kind="stable")
    degrees, features, groups = (
        degrees[order],
        features[order],
        np.unique(keys, return_inverse=True),
    )
    scales = layout.scales[features] * (degrees / _SINGLE_DEGREES).clip(1) ** -4
    none = np.zeros(0, int)
    return features, degrees, DenseLayout(groups[1][order], scales, layout.terms[features], none)


@dataclass
class SmoothKernelRidge:
    """A `Family`: one kernel ridge regression for all actions, with the place as one more axis.

    A Gaussian kernel is the product of the state's and the place's, so each action's model is a
    kernel model of the state alone.
    """

    places: np.ndarray
    pooled: KernelRidge = field(default_factory=partial(KernelRidge, **_KERNEL))

    def fit(self, train: Examples, check: Examples) -> Blend:
        model = self.pooled.fit(self._with_place(train), self._with_place(check))
        assert model.kernel is not None
        joint, weights = model.kernel
        nearness = np.exp(-((joint.scales[-1] * self.places[:, None] - joint.centres[-1]) ** 2))
        landmarks = Landmarks(train.axes, joint.scales[:-1], joint.centres[:-1])
        return Blend(train.nothing, (landmarks, Effects(nearness * weights.dense)))

    def _with_place(self, rows: Examples) -> Examples:
        points = np.column_stack([np.ones(len(rows)), rows.points, self.places[rows.actions]])
        design = Design(points.astype(np.float32), DenseLayout.plain(len(rows.axes) + 1))
        return Examples(design, np.zeros_like(rows.actions), rows.target, rows.weights, 1)

"""Polynomials, in a basis that stays well conditioned at high degree."""

from dataclasses import KW_ONLY, dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from regretless.core.checks import check_count
from regretless.core.storage import stored
from regretless.features.bases.box import (
    BoxBasis,
    basis_from_format_1,
    check_width,
    compiled,
    recipe_for,
)


@stored("features.Polynomial", upgrades=[basis_from_format_1])
@dataclass(eq=False)
class Polynomial(BoxBasis):
    """Products of Legendre polynomials that span all polynomials up to a total `degree`.

    >>> Polynomial([-1], [1], degree=2)([0.5])
    array([ 1.   ,  0.5  , -0.125])
    """

    _: KW_ONLY
    degree: int = 2

    _OPTIONS = {"degree": check_count}

    def _lay_out(self, dimensions: int) -> None:
        self.width_ = check_width(comb(dimensions + self.degree, dimensions), "lower degree")
        terms = combinations_with_replacement(range(dimensions + 1), self.degree)
        counts = [np.bincount(np.array(term, int), minlength=dimensions + 1) for term in terms]
        self._recipe = recipe_for(np.array(counts)[:, 1:])

    def _expand(self, unit: np.ndarray) -> np.ndarray:
        out = np.empty((len(unit), len(self._recipe) + 1))
        compiled("products").legendre(unit, self._recipe, out)
        return out

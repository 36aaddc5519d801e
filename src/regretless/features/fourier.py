"""The Fourier basis (Konidaris, Osentoski and Thomas 2011)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from regretless.core.checks import check_count, optional
from regretless.core.storage import stored
from regretless.features.bases.box import (
    BoxBasis,
    basis_from_format_1,
    compiled,
    recipe_for,
    whole_vectors,
)


@stored("features.Fourier", upgrades=[basis_from_format_1])
@dataclass(eq=False)
class Fourier(BoxBasis):
    """cos(π c·x) for each c in {0 ... order}ᵏ, with x scaled and clipped to the unit cube.

    `interactions` limits how many coordinates one feature may mix.

    >>> Fourier([0], [10], order=2)([10])
    array([ 1., -1.,  1.])
    """

    _: KW_ONLY
    order: int = 3
    interactions: int | None = None

    _OPTIONS = {"order": check_count, "interactions": optional(partial(check_count, least=1))}

    def _lay_out(self, dimensions: int) -> None:
        waves = whole_vectors(dimensions, self.order, self.interactions or dimensions)
        self._recipe, self.width_ = recipe_for(waves), len(waves)

    def _expand(self, unit: np.ndarray) -> np.ndarray:
        out = np.empty((len(unit), len(self._recipe) + 1))
        compiled("products").cosines(unit, self._recipe, out)
        return out

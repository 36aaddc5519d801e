"""Gaussian radial basis functions on a grid."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from regretless.core.checks import check_count, check_flag, check_number
from regretless.core.storage import stored
from regretless.features.bases.box import BoxBasis, basis_from_format_1, check_width, compiled


@stored("features.Radial", upgrades=[basis_from_format_1])
@dataclass(eq=False)
class Radial(BoxBasis):
    """A bell at each point of a grid with `centres` a side, of deviation `spread` grid steps.

    If `normalised`, each row sums to 1, so that the features hold constants and never all vanish.

    >>> Radial([0], [1], centres=2)([0.5])
    array([0.5, 0.5])
    """

    _: KW_ONLY
    centres: int = 5
    spread: float = 0.6
    normalised: bool = True

    _OPTIONS = {
        "centres": partial(check_count, least=2),
        "spread": partial(check_number, least=1e-100, most=1e100),
        "normalised": check_flag,
    }

    def _lay_out(self, dimensions: int) -> None:
        self.width_ = check_width(self.centres**dimensions, "lower centres, or use Tiles")

    def _expand(self, unit: np.ndarray) -> np.ndarray:
        out = np.empty((len(unit), self.width_))
        compiled("products").bells(unit, self.centres, self.spread, self.normalised, out)
        return out

"""Gaussian radial basis functions on a grid."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.features.box import BoxBasis, check_width, compiled


@stored("features.Radial")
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

    def _check_options(self) -> None:
        self.centres = check_count("centres", self.centres, least=2)
        if not (isinstance(self.spread, Real) and 1e-100 < float(self.spread) < 1e100):
            raise InputError(f"spread is {self.spread!r}; give a number above 0")
        self.normalised = bool(self.normalised)

    def _lay_out(self, dimensions: int) -> None:
        self.width_ = check_width(self.centres**dimensions, "lower centres, or use Tiles")

    def _expand(self, unit: np.ndarray) -> np.ndarray:
        if self.centres < 2 or int(self.centres) ** unit.shape[1] != self.width_:
            raise InputError("this Radial has been altered; make it afresh")
        options = (int(self.centres), float(self.spread), bool(self.normalised))
        out = np.empty((len(unit), self.width_))
        compiled("products").bells(unit, *options, out)
        return out

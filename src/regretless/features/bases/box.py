"""What the bases over a box of continuous states share: its bounds, and the checks of input."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import combinations, product
from math import comb
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import optional
from regretless.core.errors import InputError
from regretless.core.options import Configurable
from regretless.core.schema import Array, Field, State, expect, once_fitted
from regretless.core.storage import Saveable

MOST_DENSE = 100_000
FeatureRows = Any  # an array; or for tiles a sparse matrix, or one state's `value.Ones`


def _check_bound(name: str, bound: object) -> np.ndarray:
    return _matrix(bound, name).reshape(-1).copy()


def basis_from_format_1(old: State) -> State:
    """Those files also held all that follows from the options and the bounds."""
    options = {name: part for name, part in old.items() if "_" not in (name[0], name[-1])}
    return options | ({"lowest": old["low_"], "highest": old["high_"]} if "low_" in old else {})


@dataclass(eq=False)
class BoxBasis(Saveable, Configurable):
    """Features of states between `low` and `high`, which `fit` finds if they are left out."""

    low: ArrayLike | None = None
    high: ArrayLike | None = None

    _OPTIONS = {"low": optional(_check_bound), "high": optional(_check_bound)}
    _SCHEMA = once_fitted(
        lowest=Field("low_", Array(float, "dimensions", empty=False)),
        highest=Field("high_", Array(float, "dimensions")),
    )

    def __post_init__(self) -> None:
        if (self.low is None) != (self.high is None):
            raise InputError("give both low and high, or neither and then call fit")
        if self.low is not None:
            self._span(np.asarray(self.low), np.asarray(self.high))

    def fit(self, states: ArrayLike, targets: object = None) -> Self:
        """Take the bounds from `states`, a row each, unless they were given."""
        if self.low is None:
            matrix = _matrix(states, "states")
            if matrix.ndim != 2 or not matrix.size:
                raise InputError(f"states has shape {matrix.shape}; give a row per state")
            self._span(matrix.min(axis=0), matrix.max(axis=0))
        return self

    def transform(self, states: ArrayLike) -> FeatureRows:
        """A row of features for each row of `states`; or for one state, its own."""
        if not hasattr(self, "low_"):
            raise InputError(f"{type(self).__name__} has no bounds; give low and high, or call fit")
        matrix = _matrix(states, "states")
        if matrix.ndim not in (1, 2) or matrix.shape[-1] != len(self.low_):
            raise InputError(
                f"states has shape {matrix.shape}; give rows of {len(self.low_)} numbers"
            )
        unit = np.subtract(matrix, self.low_, order="C")
        unit *= self._shrink
        return self._expand(unit) if matrix.ndim == 2 else self._expand_one(unit)

    __call__ = transform

    def _span(self, low: np.ndarray, high: np.ndarray) -> None:
        if low.shape != high.shape or (low > high).any():
            raise InputError(f"low is {low} and high {high}; give pairs that rise")
        self._lay_out(len(low))
        self.low_, self.high_ = low, high
        self._shrink = np.divide(1, high - low, out=np.zeros(len(low)), where=high > low)

    def _apply_option(self, name: str) -> None:
        """Once there are bounds, a learner may have weights for these very features."""
        if hasattr(self, "low_") or name in ("low", "high"):
            super()._apply_option(name)

    def _restore(self, state: State) -> None:
        """All else follows from the options and the bounds, so it is worked out again."""
        super()._restore(state)
        expect("lowest" in state or self.low is None, "a bound")
        if "lowest" in state:
            self._span(self.low_, self.high_)

    def _lay_out(self, dimensions: int) -> None:
        """Set `width_`, and whatever `_expand` needs."""
        self.width_: int
        raise NotImplementedError

    def _expand(self, unit: np.ndarray) -> FeatureRows:
        """The features of rows that have been scaled to the unit cube."""
        raise NotImplementedError

    def _expand_one(self, unit: np.ndarray) -> FeatureRows:
        return self._expand(unit[None])[0]


def check_width(width: int, remedy: str) -> int:
    if width > MOST_DENSE:
        raise InputError(f"that makes {width:,} dense features, over {MOST_DENSE:,}; {remedy}")
    return width


def whole_vectors(dimensions: int, largest: int, most_active: int) -> np.ndarray:
    """Every vector of numbers in 0..largest with at most `most_active` that are not zero."""
    sizes = range(min(most_active, dimensions) + 1)
    width = sum(comb(dimensions, size) * largest**size for size in sizes)
    vectors = np.zeros((check_width(width, "lower order or interactions"), dimensions), np.int64)
    rows = iter(vectors)
    for size in sizes:
        for active in combinations(range(dimensions), size):
            for numbers in product(range(1, largest + 1), repeat=size):
                next(rows)[list(active)] = numbers
    return vectors


def recipe_for(vectors: np.ndarray) -> np.ndarray:
    """What `products` needs. Each vector must follow itself with its last non-zero cleared."""
    recipe = np.zeros((len(vectors) - 1, 3), np.uint32)
    places: dict[tuple, int] = {(): 0}
    for place, vector in enumerate(vectors[1:], 1):
        factors = tuple((axis, vector[axis]) for axis in vector.nonzero()[0].tolist())
        recipe[place - 1], places[factors] = (places[factors[:-1]], *factors[-1]), place
    return recipe


@cache
def compiled(module: str) -> ModuleType:
    """Numba loads on first use, so that importing the features stays cheap."""
    return import_module(f"regretless.features.bases.{module}")


def _matrix(values: object, name: str) -> np.ndarray:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error}); encode it") from None
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(np.atleast_2d(array)))[0][:2]
        raise InputError(f"{name}, row {row}, column {column}: not finite; fill or limit it")
    return array

"""A bounded box of states or actions with its points in the unit cube, or a count of actions."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.mdp.checks import numbers

Space = Any  # (low, high), an object with those attributes, or for actions a count

MOST_AXES = 64
MOST_ACTIONS = 10_000
_HUGE = 1e30  # Gymnasium's older environments write the largest float32 for "unbounded"
_ROUNDING = 1e-6  # of a bound: single precision


class ScaledBox:
    """A box from `low` to `high`, whose points are scaled to the unit cube and back."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self.low, self.high, self.size = low, high, low.size
        slack = _ROUNDING * np.maximum(abs(low), abs(high))
        width = np.where(high > low, high - low, 1.0)
        self._frame = np.reshape([low, width, low - slack, high + slack], (4, -1))

    @classmethod
    def of(cls, given: Space, name: str) -> Self:
        """From (low, high), or from anything with those attributes."""
        ends = (given.low, given.high) if hasattr(given, "low") else given
        if not (isinstance(ends, tuple | list) and len(ends) == 2):
            raise InputError(f"{name} is {given!r:.60}; give (low, high), or a Gymnasium Box")
        low, high = (np.array(numbers(end, name)) for end in ends)
        if low.shape != high.shape or not 0 < low.size <= MOST_AXES:
            raise InputError(
                f"the bounds of {name} have shapes {low.shape} and {high.shape}; give two of one "
                f"shape, with 1 to {MOST_AXES} numbers each"
            )
        if not (bounded := (abs(low) < _HUGE) & (abs(high) < _HUGE)).all():
            remedy = ", clip=True" if name == "states" else ""
            raise InputError(
                f"axis {bounded.argmin()} of the {name} is unbounded; give the range that matters, "
                f"as AdaptiveUCRL({name}=(low, high){remedy})"
            )
        if (low > high).any():
            raise InputError(
                f"axis {(low > high).argmax()} of the {name} has low > high; swap them"
            )
        return cls(low, high)

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    def lies_in(self, other: object) -> bool:
        if not isinstance(other, ScaledBox) or other.size != self.size:
            return False
        return all(
            _scale(np.ravel(end), other._frame, False, np.empty(self.size)) < 0 for end in self.ends
        )

    def scaled(self, point: ArrayLike, name: str, clip: bool) -> np.ndarray:
        values, unit = np.array(numbers(point, name)).reshape(-1), np.empty(self.size)
        if len(values) != self.size:
            raise InputError(f"{name} has {len(values)} numbers; give {self.size}")
        if (axis := _scale(values, self._frame, clip, unit)) >= 0:
            remedy = "" if name == "action" else ", or give clip=True"
            raise InputError(
                f"{name}, axis {axis}: {values[axis]:g} is not in [{self.low.flat[axis]:g}, "
                f"{self.high.flat[axis]:g}]; correct it or widen the box{remedy}"
            )
        return unit

    def unscaled(self, unit: np.ndarray) -> np.ndarray:
        return np.minimum(
            self.low + (self.high - self.low) * unit.reshape(self.low.shape), self.high
        )


@kernel
def _scale(values: np.ndarray, frame: np.ndarray, clip: bool, unit: np.ndarray) -> int:
    """Fill in `unit`. Returns the first axis at fault, or −1."""
    for j in range(len(values)):
        if not (frame[2, j] <= values[j] <= frame[3, j] or (clip and np.isfinite(values[j]))):
            return j
        unit[j] = min(max((values[j] - frame[0, j]) / frame[1, j], 0.0), 1.0)
    return -1


def action_space(given: Space) -> ScaledBox | int:
    if not isinstance(given, Integral):
        return ScaledBox.of(given, "actions")
    return check_count("actions", given, least=1, most=MOST_ACTIONS)


def action_shape(actions: ScaledBox | int) -> tuple[int, int]:
    """How many discrete actions there are, and how many numbers an action has."""
    return (actions, 1) if isinstance(actions, int) else (0, actions.size)


def numbered(action: object, count: int) -> int:
    if isinstance(action, Integral) and 0 <= (number := int(action)) < count:
        return number
    raise InputError(f"action is {action!r}; give a whole number from 0 to {count - 1}")

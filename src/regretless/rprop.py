"""Resilient propagation: descend by the gradient's signs, with a step size for each coordinate."""

import math

import numpy as np


def rprop_step(
    gradient: np.ndarray,
    previous: np.ndarray,
    sizes: np.ndarray,
    *,
    least: float | np.ndarray = 0.0,
    most: float | np.ndarray = math.inf,
    grow: float = 1.2,
    shrink: float = 0.5,
) -> np.ndarray:
    """The move that descends `gradient`; `previous` (zeros at first) and `sizes` change in place.

    RPROP without backtracking (Riedmiller and Braun 1993). A coordinate's size grows while its
    slope keeps its sign. Where the sign flips, the size shrinks and the coordinate rests a step.

    >>> previous, sizes = np.zeros(2), np.ones(2)
    >>> rprop_step(np.array([3.0, -0.1]), previous, sizes)
    array([-1.,  1.])
    >>> rprop_step(np.array([2.0, 0.1]), previous, sizes), sizes
    (array([-1.2,  0. ]), array([1.2, 0.5]))
    """
    agreement = np.sign(gradient) * np.sign(previous)
    factors = np.where(agreement > 0, grow, np.where(agreement < 0, shrink, 1.0))
    np.clip(sizes * factors, least, most, out=sizes)
    previous[:] = np.where(agreement < 0, 0.0, gradient)
    return np.sign(-previous) * sizes + 0.0

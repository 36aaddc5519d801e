"""Draw a point of the unit cube from a cell."""

import numpy as np

from regretless.bandits.engine.exploration import uniform
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct


@kernel
def draw_point(state: Struct, cell: np.ndarray, point: np.ndarray) -> float:
    """Uniform in the cell or, for the share of exploration, anywhere. Return the density there."""
    anywhere, density = uniform(state) < state.exploration, 1 - state.exploration
    for axis in range(len(point)):
        low, high, share = cell[0, axis], cell[1, axis], uniform(state)
        point[axis] = share if anywhere else low + share * (high - low)
        density *= (low <= point[axis] <= high) / (high - low)
    return density + state.exploration

"""One step added in place to LSTD's sums, without traces."""

from typing import Any

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.rows import add_scaled, entry, length
from regretless.value.pace import one_step


@kernel
def add_step(
    row: Any,
    reward: float,
    next_row: Any,
    terminated: float,
    ratio: float,
    discount: float,
    sums: np.ndarray,
    target: np.ndarray,
    squares: np.ndarray,
) -> bool:
    """A += ρφ (φ − γφ′)ᵀ and b += ρφr; or, if the step is unfit for use, False and no change."""
    steps, fit = one_step((row, reward, next_row, terminated, ratio), len(target))
    fit &= sums.shape[0] == sums.shape[1] == len(target) == len(squares)
    for k in range(length(steps.rows, 0) if fit else 0):
        j, value = entry(steps.rows, 0, k)
        if value != 0:
            add_scaled(steps.rows, 0, ratio * value, sums[j])
            if not terminated:
                add_scaled(steps.next_rows, 0, -discount * ratio * value, sums[j])
            target[j] += ratio * value * reward
            squares[j] += value * value
    return fit

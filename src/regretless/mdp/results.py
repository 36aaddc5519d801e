"""What the solvers return."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Optimal values and a policy. Both are within `error` of the optimum in every state.

    `converged` says that `error` is within the tolerance, which floating point may not allow.
    With a horizon H, row t of `values` (H + 1 rows) and of `policy` (H rows) is for step t.
    """

    values: np.ndarray
    policy: np.ndarray
    error: float
    converged: bool
    iterations: int

    def __repr__(self) -> str:
        return f"Solution(values={_range(self.values)}, {_quality(self)})"


@dataclass(frozen=True, eq=False, repr=False)
class AverageSolution:
    """The best reward per step from each state, within `error`, and a policy that earns it.

    `bias` is that policy's, with a long-run mean of 0. `gaps[s, a]` is what playing a once costs
    in total reward, gain + bias(s) − r − p·bias; it is ∞ if a is not allowed or lowers the gain.
    """

    gain: np.ndarray
    bias: np.ndarray
    policy: np.ndarray
    gaps: np.ndarray
    error: float
    converged: bool
    iterations: int

    @property
    def span(self) -> float:
        """Of the bias: the most that one start is worth over another."""
        return float(np.ptp(self.bias))

    def __repr__(self) -> str:
        return f"AverageSolution(gain={_range(self.gain)}, span={self.span:.6g}, {_quality(self)})"


def _range(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))


def _quality(solution: Solution | AverageSolution) -> str:
    return f"error={solution.error:.1e}, converged={solution.converged}"

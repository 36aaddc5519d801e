"""What the solvers return."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.mdp.checks import Names


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Optimal values and a policy. Both are within `error` of the optimum in every state.

    `converged` says that `error` is within the tolerance, which floating point may not allow.
    With a horizon H, row t of `values` (H + 1 rows) and of `policy` (H rows) is for step t.
    The arrays go by place; `action` and `value` go by the model's labels.
    """

    values: np.ndarray
    policy: np.ndarray
    error: float
    converged: bool
    iterations: int
    names: Names | None = None

    def action(self, state: Hashable, step: int = 0) -> Hashable:
        """The label of the best action in a state. `step` matters only with a horizon."""
        names = _known(self.names)
        return names.actions[_at_step(self.policy, step)[names.place(state)]]

    def value(self, state: Hashable, step: int = 0) -> float:
        """The best value from a state. `step` matters only with a horizon."""
        return float(_at_step(self.values, step)[_known(self.names).place(state)])

    def __repr__(self) -> str:
        return f"Solution(values={_range(self.values)}, {_quality(self)})"


@dataclass(frozen=True, eq=False, repr=False)
class AverageSolution:
    """The best reward per step from each state, within `error`, and a policy that earns it.

    `bias` is that policy's, with a long-run mean of 0. `gaps[s, a]` is what playing a once costs
    in total reward, gain + bias(s) − r − p·bias; it is ∞ if a is not allowed or lowers the gain.
    The arrays go by place; `action` and `value` go by the model's labels.
    """

    gain: np.ndarray
    bias: np.ndarray
    policy: np.ndarray
    gaps: np.ndarray
    error: float
    converged: bool
    iterations: int
    names: Names | None = None

    def action(self, state: Hashable) -> Hashable:
        """The label of the best action in a state."""
        names = _known(self.names)
        return names.actions[self.policy[names.place(state)]]

    def value(self, state: Hashable) -> float:
        """The best reward per step from a state."""
        return float(self.gain[_known(self.names).place(state)])

    @property
    def span(self) -> float:
        """The span of the bias, which is the most that one start is worth over another."""
        return float(np.ptp(self.bias))

    def __repr__(self) -> str:
        return f"AverageSolution(gain={_range(self.gain)}, span={self.span:.6g}, {_quality(self)})"


def _known(names: Names | None) -> Names:
    if names is None:
        raise InputError("this solution has no labels; get it from a method of MDP")
    return names


def _at_step(table: np.ndarray, step: int) -> np.ndarray:
    return table if table.ndim == 1 else table[check_count("step", step, most=len(table) - 1)]


def _range(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))


def _quality(solution: Solution | AverageSolution) -> str:
    return f"error={solution.error:.1e}, converged={solution.converged}"

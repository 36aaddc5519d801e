"""What theory promises for rewards in [0, 1] (Jaksch, Ortner and Auer 2010).

D is the diameter, S and A count states and actions, and T steps. The upper bounds are proved
for `UCRL(confidence="l1")`.
"""

import math
from dataclasses import dataclass
from numbers import Real

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError

_CONSTANT = 34


@dataclass(frozen=True)
class Bound:
    """`vacuous`: it exceeds T, which no regret can. `proved`: its theorem's conditions hold."""

    value: float
    vacuous: bool
    proved: bool

    def __float__(self) -> float:
        return self.value


def upper_bound(
    diameter: float, states: int, actions: int, steps: int, *, delta: float = 0.05
) -> Bound:
    """Regret is at most 34 D S √(A T ln(T/δ)) with probability 1 − δ.

    >>> bound = upper_bound(106045 / 7203, 6, 2, 100_000)
    >>> f"{bound.value:.2g}", bound.vacuous
    ('5.1e+06', True)
    """
    scale = _scale(diameter, states, actions)
    odds = check_count("steps", steps, least=1) / _chance(delta)
    value = scale * math.sqrt(steps * math.log(odds))
    return Bound(value, value >= steps, steps > 1 and value < math.inf)


def lower_bound(diameter: float, states: int, actions: int, steps: int) -> Bound:
    """Some MDP of this size forces an expected regret of 0.015 √(D S A T) on any learner.

    It says nothing of one given MDP, which may be far easier.
    """
    _scale(diameter, states, actions)
    size = diameter * states * actions
    value = 0.015 * math.sqrt(size * check_count("steps", steps, least=1))
    large = min(states, actions) >= 10 and diameter >= 20 * math.log(states, actions)
    return Bound(value, value >= steps, large and steps >= size)


def gap_bound(diameter: float, states: int, actions: int, steps: int, *, gap: float) -> Bound:
    """The term 34² D² S² A ln(T)/g of the expected regret, which a constant is added to.

    g is the gain of the best policy less that of the second best.
    """
    scale, gap = _scale(diameter, states, actions), check_fraction("gap", gap, zero=False)
    value = scale * scale * math.log(check_count("steps", steps, least=2)) / gap
    return Bound(value, value >= steps, value < math.inf)


def steps_to_epsilon(
    diameter: float, states: int, actions: int, *, epsilon: float, delta: float = 0.05
) -> float:
    """From T = 4 · 34² D² S² A/ε² · ln(34 D S A/(δ ε)) on, regret per step is at most ε.

    This is the talk's Õ(D² S² A/ε²) bound on the number of ε-bad actions.
    """
    ratio = _scale(diameter, states, actions) / check_fraction("epsilon", epsilon, zero=False)
    return 4 * ratio * ratio * math.log(ratio * math.sqrt(actions) / _chance(delta))


def _scale(diameter: float, states: int, actions: int) -> float:
    """34 D S √A. One state has diameter 0, yet a step is still needed to learn anything."""
    if not (isinstance(diameter, Real) and float(diameter) >= 0):
        raise InputError(f"diameter is {diameter!r}; give a number of steps, 0 or more")
    size = check_count("states", states, least=1) * check_count("actions", actions, least=1) ** 0.5
    return _CONSTANT * max(float(diameter), 1.0) * size


def _chance(delta: float) -> float:
    return check_fraction("delta", delta, zero=False, one=False)

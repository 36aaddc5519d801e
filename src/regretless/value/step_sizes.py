"""Step sizes that shrink on a fixed schedule, among them those of Prashanth's 2015 talk."""

from dataclasses import dataclass

from regretless.core.checks import check_fraction, check_positive
from regretless.core.schema import State
from regretless.core.storage import Stored, stored


@stored("value.Decay")
@dataclass(frozen=True)
class Decay(Stored):
    """αₙ = first × (c / (c + n)) ** power, for n = 0, 1, 2, ...

    The named schedules assume features no longer than 1. Their μ is the least eigenvalue of E[φφᵀ].

    >>> Decay(0.5, c=10)(30)
    0.125
    """

    first: float
    c: float
    power: float = 1.0

    _SCHEMA = {"first": float, "c": float, "power": float}

    def __post_init__(self) -> None:
        check_positive("first", self.first)
        check_positive("c", self.c)
        check_fraction("power", self.power)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.__post_init__()

    def __call__(self, n: int) -> float:
        return self.first * (self.c / (self.c + n)) ** self.power

    @classmethod
    def for_td(cls, discount: float, mu: float) -> "Decay":
        """c / (2 (c + n)), with (1 − γ)² μ c = 1. The talk asks for more than ½."""
        return cls(0.5, 1 / _contraction(discount, mu))

    @classmethod
    def for_fast_lstd(cls, discount: float, mu: float) -> "Decay":
        """(1 − γ) c / (2 (c + n)), with (1 − γ)² μ c = 5/3. The talk asks for 1.33 to 2."""
        return cls((1 - discount) / 2, 5 / 3 / _contraction(discount, mu))

    @classmethod
    def for_averaging(cls, discount: float, c: float = 1000.0, power: float = 0.75) -> "Decay":
        """(1 − γ)/2 × (c / (c + n)) ** power, which needs no μ. Use it with average="all"."""
        return cls((1 - check_fraction("discount", discount, one=False)) / 2, c, power)


def check_step_size(name: str, step_size: object) -> float | Decay | None:
    """Return `step_size` if it is a number above 0, a `Decay` or None."""
    if step_size is None or isinstance(step_size, Decay):
        return step_size
    return check_positive(name, step_size)


def _contraction(discount: float, mu: float) -> float:
    return (1 - check_fraction("discount", discount, one=False)) ** 2 * check_positive("mu", mu)

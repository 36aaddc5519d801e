"""The learners that UCRL is compared with: R-max, E³ and ε-greedy Q-learning."""

from typing import Any

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.storage import stored
from regretless.explore.learner import Learner
from regretless.explore.memory import EXPLICIT, Q_LEARNING, RMAX


@stored("explore.RMax")
class RMax(Learner):
    """R-max (Brafman and Tennenholtz 2002): a pair tried fewer than `known` times is taken to pay
    the most for ever. It plans again whenever a pair becomes known. Other keywords are `Learner`'s.
    """

    def __init__(self, *, known: int = 20, **world: Any) -> None:
        super().__init__(RMAX, {"known": _bounded("known", known, 1)}, **world)


@stored("explore.E3")
class E3(Learner):
    """Explicit explore or exploit (Kearns and Singh 2002).

    A state is known once each action was tried `known` times; until then it plays the least tried.
    From a known state it heads for an unknown one if the chance of arriving within about `horizon`
    steps (by default 10 for each state) is above `threshold`, and otherwise exploits.
    """

    def __init__(
        self, *, known: int = 20, horizon: int | None = None, threshold: float = 0.05, **world: Any
    ) -> None:
        options = {
            "known": _bounded("known", known, 1),
            "horizon": 0 if horizon is None else _bounded("horizon", horizon, 2),
            "threshold": check_fraction("threshold", threshold, one=False),
        }
        super().__init__(EXPLICIT, options, **world)


@stored("explore.QLearning")
class QLearning(Learner):
    """Q-learning (Watkins 1989) that plays at random a share `epsilon` of the time.

    A pair's nth step size is (H + 1)/(H + n), with H = 1/(1 − discount). Q starts as if every
    reward were the least of the range, or with `optimistic`, the greatest.
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.1,
        discount: float = 0.99,
        optimistic: bool = False,
        **world: Any,
    ) -> None:
        options = {
            "epsilon": check_fraction("epsilon", epsilon),
            "discount": check_fraction("discount", discount, one=False),
            "initial": float(bool(optimistic)),
        }
        super().__init__(Q_LEARNING, options, **world)

    @property
    def q_values_(self) -> np.ndarray:
        """S × A, with −∞ for actions that are not allowed."""
        rest = 1 - self._options["discount"]
        values = self._unscaled(self._column("pay") * rest + self._options["initial"]) / rest
        return np.where(self._column("allowed"), values, -np.inf)


def _bounded(name: str, value: int, least: int) -> int:
    """No run is longer than this cap, which keeps the kernels' arithmetic from overflowing."""
    return min(check_count(name, value, least=least), 10**15)

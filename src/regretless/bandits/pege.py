"""Phased exploration and greedy exploitation."""

from typing import Any

import numpy as np

from regretless.bandits.bandit import Bandit
from regretless.bandits.encoding import Encoding
from regretless.bandits.model import Model, Settings, check_bytes
from regretless.bandits.phases import PhasedModel
from regretless.core.checks import check_count
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.storage import stored


@stored("bandits.PEGE")
class PEGE(Bandit):
    """Cycle m plays each arm of a basis once, then the greedy arm m times.

    Rusmevichientong and Tsitsiklis (2010). Only the basis pulls teach θ. The basis is picked from
    the offer, each arm as far as can be from the span of those before it. Regret grows as d√T.

    method: "exact" solves the least squares; "gd" takes one step of fast GD at each basis pull.
    ball: the arms are all unit vectors with this many entries. Then `choose` takes no offer, and
        `choice.arm` is the vector.
    exploration: 0 by default, as a constant floor would make the regret linear.

    >>> bandit, theta = PEGE(ball=2, seed=0), np.array([3.0, 4.0])
    >>> for _ in range(3):
    ...     choice = bandit.choose()
    ...     bandit.learn(choice, choice.arm @ theta)
    >>> choice.arm.round(6)
    array([0.6, 0.8])
    """

    def __init__(
        self,
        *,
        method: str = "exact",
        ball: int | None = None,
        catalogue: Any = None,
        exploration: float = 0.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(catalogue=catalogue, exploration=exploration, seed=seed)
        self._method = self._checked_method(method=method, ball=ball)
        if ball is not None and catalogue is not None:
            raise InputError("the arms are a ball or a catalogue; give one of the two")

    def _checked_method(self, **method: Any) -> dict[str, Any]:
        if method["method"] not in ("exact", "gd"):
            raise InputError(f"method is {method['method']!r}; give exact or gd")
        if method["ball"] is not None:
            width = check_count("ball", method["ball"], least=1)
            check_bytes(32 * width**2, f"a ball of {width:,} dimensions", "use fewer")
        return method

    def _new_model(self, encoding: Encoding, settings: Settings, slots: int) -> Model:
        return PhasedModel(encoding.layout(dense=True), settings, self._method["method"] == "gd")

    def choose(
        self, features: Any = None, *, context: Any = None, rows: Any = None, arms: Any = None
    ) -> Choice:
        if (width := self._method["ball"]) is None:
            return super().choose(features, context=context, rows=rows, arms=arms)
        if any(part is not None for part in (features, context, rows, arms)):
            raise InputError("this bandit's arms are the unit ball; call `choose()` with no offer")
        # The axes, and the one other point of the ball that can be the greedy arm.
        points = np.eye(width + 1, width)
        theta = points[0] if self._form is None else self.weights_
        points[-1] = theta / (np.linalg.norm(theta) or 1.0)
        choice = super().choose(points)
        choice.arm = points[choice.index]
        return choice

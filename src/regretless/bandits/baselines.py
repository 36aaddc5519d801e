"""Bandits that ignore features and context, against which to measure those that use them.

They take named `arms`, try each once, and otherwise work as `LinUCB` does. Made without `arms`,
they take each place in the offer for an arm, or with `by_features` each distinct row.
"""

from typing import Any, ClassVar

from regretless.bandits import counting
from regretless.bandits.arms import names_of
from regretless.bandits.bandit import Bandit
from regretless.bandits.core import FLOOR
from regretless.bandits.encoding import Encoding
from regretless.bandits.inputs import checked_matrix
from regretless.bandits.model import Model, Offer, Settings
from regretless.bandits.normals import SAMPLES
from regretless.core.storage import stored


class _Baseline(Bandit):
    _sees_features = False
    _rule: ClassVar[int]
    _floor: ClassVar[float] = FLOOR

    def __init__(
        self,
        *,
        arms: Any = None,
        exploration: float | None = None,
        half_life: float | None = None,
        changes: str | None = None,
        by_features: bool = False,
        seed: int | None = None,
    ) -> None:
        share = self._floor if exploration is None else exploration
        super().__init__(
            arms=arms, exploration=share, half_life=half_life, changes=changes, seed=seed
        )
        self._method = {"unnamed": arms is None, "by_features": bool(by_features)}

    def _checked_method(self, **method: Any) -> dict[str, Any]:
        return {name: bool(method[name]) for name in ("unnamed", "by_features")}

    def _offer(self, features: Any, context: Any, rows: Any, arms: Any) -> tuple[Offer, int, Any]:
        if self._method["unnamed"] and features is not None and arms is None and rows is None:
            table = checked_matrix(features, "features")
            arms = names_of(table) if self._method["by_features"] else range(table.shape[0])
            if arms:
                self._take_on(list(dict.fromkeys(arms)), 0, 0)
        return super()._offer(features, context, rows, arms)

    def _new_model(self, encoding: Encoding, settings: Settings, slots: int) -> Model:
        samples = SAMPLES if self._rule == counting.SAMPLED else 1
        return counting.CountingModel(encoding.layout(dense=True), settings, self._rule, samples)


@stored("bandits.UCB1")
class UCB1(_Baseline):
    """Plays the largest mean + r√(2 ln t / plays), where r is the range of the rewards so far.

    Auer, Cesa-Bianchi and Fischer (2002).
    """

    _rule = counting.UPPER_BOUND


@stored("bandits.EpsilonGreedy")
class EpsilonGreedy(_Baseline):
    """Plays the best mean, but for a share `exploration` of uniform choices: by default 0.1."""

    _rule, _floor = counting.GREEDY, 0.1


@stored("bandits.Thompson")
class Thompson(_Baseline):
    """Plays the best draw from N(mean, variance of all rewards / plays), voting as `LinTS` does."""

    _rule = counting.SAMPLED

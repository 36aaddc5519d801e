"""What the bandits that ignore features share: each arm's plays and mean reward."""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits.base.bandit import Bandit
from regretless.bandits.base.core import EXPLORATION
from regretless.bandits.engine.model import NEVER, Model, Settings
from regretless.bandits.engine.runner import CheckedOffer
from regretless.bandits.offers.arms import ArmsLike, names_by_hash
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.matrices import Row, Table, checked_matrix, grown
from regretless.compiled.records import Struct
from regretless.core.checks import check_flag
from regretless.core.schema import Array, Field


class Tallies(NamedTuple):
    plays: np.ndarray  # for each slot
    means: np.ndarray
    overall: np.ndarray  # the mean of all rewards


def count_reward(
    model: Tallies, state: Struct, row: Row, context: Row, slot: int, reward: float, note: int
) -> bool:
    """The noise is the variance of all rewards, which is wide while arms are new."""
    surprise, plays = reward - model.overall[0], model.plays[slot]
    model.overall[0] += surprise / (state.weight + 1)
    state.noise += (surprise * (reward - model.overall[0]) - state.noise) / (state.weight + 1)
    state.predicted, state.variance = model.means[slot], 1 + 1 / plays if plays >= 1 else 0.0
    model.plays[slot] = plays + 1
    model.means[slot] += (reward - model.means[slot]) / (plays + 1)
    return True


class TallyModel(Model):
    _BY_SLOT: ClassVar[tuple[str, ...]] = ("plays", "means")
    _SCHEMA = {
        "plays": Array(float, None, least=0),
        "means": Array(float, None),
        "overall": Array(float, 1),
    }

    def __init__(self, layout: ModelColumns, settings: Settings) -> None:
        super().__init__(layout, settings)
        self.plays, self.means, self.overall = np.zeros(0), np.zeros(0), np.zeros(1)
        self._bind()

    def reserve(self, slots: int) -> None:
        if slots > len(self.plays):
            for name in self._BY_SLOT:
                setattr(self, name, grown(getattr(self, name), np.zeros(2 * slots)))
            self._bind()
        super().reserve(slots)

    def release(self, slot: int) -> None:
        for name in self._BY_SLOT:
            getattr(self, name)[slot] = 0

    def _tend(self, keep: float) -> int:
        self.plays *= keep
        return NEVER


class TallyBandit(Bandit):
    """It takes named `arms`, tries each once, and otherwise works as `LinUCB` does.

    Made without `arms`, it takes each place in the offer for an arm, or with `by_features` each
    distinct row.
    """

    _MODEL: ClassVar[type[TallyModel]]
    _EXPLORATION: ClassVar[float] = EXPLORATION
    _OPTIONS = {"by_features": check_flag}
    _SCHEMA = {"unnamed": Field("_unnamed", bool)}

    def __init__(
        self,
        *,
        arms: ArmsLike | None = None,
        exploration: float | None = None,
        half_life: float | None = None,
        changes: str | None = None,
        by_features: bool = False,
        seed: int | None = None,
    ) -> None:
        share = self._EXPLORATION if exploration is None else exploration
        super().__init__(
            arms=arms, exploration=share, half_life=half_life, changes=changes, seed=seed
        )
        self.by_features, self._unnamed = by_features, arms is None

    def _uses_features(self, named: bool) -> bool:
        return False

    def _new_model(
        self, layout: ModelColumns, settings: Settings, slots: int, sparse: bool
    ) -> Model:
        return self._MODEL(layout, settings)

    def _offer(
        self, features: Table, context: Table, rows: ArrayLike | None, arms: ArmsLike | None
    ) -> CheckedOffer:
        if self._unnamed and features is not None and arms is None and rows is None:
            table = checked_matrix(features, "features")
            arms = names_by_hash(table) if self.by_features else list(range(table.shape[0]))
            if arms:
                self._admit((0, 0), False, list(dict.fromkeys(arms)))
        return super()._offer(features, context, rows, arms)

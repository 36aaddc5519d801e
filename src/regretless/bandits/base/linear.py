"""The options that the linear bandits share. `LinUCB` describes them."""

from functools import partial
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits.base.bandit import Bandit
from regretless.bandits.base.core import EXPLORATION
from regretless.bandits.base.learner import check_scale
from regretless.bandits.engine.model import Settings
from regretless.bandits.offers.arms import ArmsLike
from regretless.bandits.offers.encoding import Encoding
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import Table, whole_numbers
from regretless.core.checks import check_flag, check_positive, optional
from regretless.core.errors import InputError


class LinearOptions(TypedDict, total=False):
    arms: ArmsLike | None
    catalogue: Table
    alpha: float | None
    ridge: float | None
    exploration: float
    half_life: float | None
    changes: str | None
    interactions: bool
    feature_columns: ArrayLike | None
    context_columns: ArrayLike | None
    seed: int | None


def _check_columns(name: str, columns: Table) -> np.ndarray:
    kept = np.unique(whole_numbers(columns, name))
    if len(kept) and kept[0] < 0:
        raise InputError(f"{name} holds {kept[0]}; count columns from 0")
    return kept


class LinearBandit(Bandit):
    """A bandit whose model is linear in the features, the context and their products."""

    _OPTIONS = {
        "alpha": optional(partial(check_positive, zero=True, most=LARGEST)),
        "ridge": check_scale,
        "interactions": check_flag,
        "feature_columns": optional(_check_columns),
        "context_columns": optional(_check_columns),
    }
    _LIVE_OPTIONS = ("exploration", "alpha")

    def __init__(
        self,
        *,
        arms: ArmsLike | None = None,
        catalogue: Table = None,
        alpha: float | None = None,
        ridge: float | None = None,
        exploration: float = EXPLORATION,
        half_life: float | None = None,
        changes: str | None = None,
        interactions: bool = False,
        feature_columns: ArrayLike | None = None,
        context_columns: ArrayLike | None = None,
        seed: int | None = None,
    ) -> None:
        self.alpha, self.ridge, self.interactions = alpha, ridge, interactions
        self.feature_columns: Table = feature_columns
        self.context_columns: Table = context_columns
        super().__init__(
            arms=arms,
            catalogue=catalogue,
            exploration=exploration,
            half_life=half_life,
            changes=changes,
            seed=seed,
        )

    def _new_encoding(self, widths: tuple[int, int], named: bool) -> Encoding:
        kept = [
            None if c is None else c.copy() for c in (self.feature_columns, self.context_columns)
        ]
        return Encoding(widths, kept, named, self.interactions, main_effects=self.ridge is None)

    def _settings(self) -> Settings:
        return Settings(self.ridge, self.half_life, self._key)

    def _configure(self, state: np.void) -> None:
        super()._configure(state)
        state["alpha"] = -1 if self.alpha is None else self.alpha

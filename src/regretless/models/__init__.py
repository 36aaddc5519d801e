"""Models of outcomes and of the logged policy: linear, kernel and tree, behind two interfaces."""

from typing import Protocol

import numpy as np

from regretless.features.table.design import Design


class OutcomeModel(Protocol):
    """Predicts a number, such as the reward or an advantage, for each action."""

    def __call__(self, design: Design) -> np.ndarray:
        """Return a new float32 array of rows × actions."""


class BehaviourModel(Protocol):
    """Gives the probability that the logged policy takes each action."""

    def __call__(
        self, values: np.ndarray, design: Design, allowed: np.ndarray | None
    ) -> np.ndarray:
        """Return rows × actions, from the coded state columns, their features and the offers."""

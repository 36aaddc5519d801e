"""What each action adds to a state's value, shrunk toward nothing, and how doubtful that is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.features.design import Design
from regretless.regression.evidence import Effects, Fit, Regression
from regretless.storage import stored


def fit_advantages(
    regression: Regression, residuals: np.ndarray, ridge: np.ndarray | None = None
) -> tuple[Fit, Fit]:
    """Split Bellman residuals into a part that all actions share, and each action's own."""
    shared = regression.pooled().fit(residuals)
    return shared, regression.fit(shared.residuals, ridge)


@stored("offline.Doubt")
@dataclass(frozen=True, eq=False)
class Doubt:
    """The posterior variance of each action's own advantage.

    The exact variance of the dense part costs features² for each row and action. Its mean over
    the states, scaled by how rare the action is here, costs nothing.
    """

    dense: np.ndarray  # for each action: mean variance × the action's overall rate
    prior: float  # no variance of the dense part exceeds this
    blocks: tuple[np.ndarray, ...]  # each features × actions

    @classmethod
    def of(cls, regression: Regression, fit: Fit) -> Self:
        grams = regression.grams
        total = grams[:, 0, 0].sum() + 1e-12
        spread = grams.sum(axis=0) * fit.noise / total
        means = np.einsum("aij,ji->a", np.linalg.inv(grams + np.diag(fit.dense_ridge)), spread)
        blocks = [
            fit.noise / (mass.reshape(-1, regression.count) + ridge)
            for mass, ridge in zip(regression.masses, fit.block_ridges, strict=True)
        ]
        prior = float(spread.diagonal() @ (1 / fit.dense_ridge))
        return cls(means * (grams[:, 0, 0] + 1) / total, prior, tuple(blocks))

    def __call__(self, design: Design, chances: np.ndarray) -> np.ndarray:
        """Actions × rows, given the logged policy's `chances`."""
        variance = self.dense.astype(np.float32)[:, None] / (chances + np.float32(1e-12))
        np.minimum(variance, np.float32(self.prior), out=variance)
        for block, weights in zip(design.blocks, self.blocks, strict=True):
            variance += (block.power(2, np.float32) @ weights.astype(np.float32)).T
        return variance


@stored("offline.Tilt")
@dataclass(frozen=True, eq=False)
class Tilt:
    """Moves the logged policy b toward better actions, as far as the evidence goes:

        π ∝ b × exp((advantage − pessimism × its standard error) / temperature).

    The temperature is a share of the state's usual standard error, so π stays near b where
    nothing is known and turns greedy where much is.
    """

    advantages: Effects  # in units of `scale`, so that float32 holds any reward
    scale: float
    doubt: Doubt
    floors: np.ndarray  # for each action, the least b at which it counts as tried
    pessimism: float
    temperature: float
    exploration: float

    def __call__(self, design: Design, chances: np.ndarray) -> np.ndarray:
        """Actions × rows."""
        tried = chances * (chances >= np.minimum(self.floors[:, None], chances.max(axis=0)))
        tried /= tried.sum(axis=0)
        variance = self.doubt(design, chances)
        temperature = self.temperature * np.sqrt((tried * variance).sum(axis=0)) + 1e-12
        scores = self.advantages(design)
        scores -= self.pessimism * np.sqrt(variance, out=variance)
        np.copyto(scores, -np.inf, where=tried == 0)
        scores -= scores.max(axis=0)
        scores /= temperature
        # Smaller chances would be denormal, which is slow.
        tilted = np.exp(scores.clip(-30, out=scores), out=scores) * tried
        tilted *= (1 - self.exploration) / tilted.sum(axis=0)
        tilted += self.exploration * tried
        return tilted

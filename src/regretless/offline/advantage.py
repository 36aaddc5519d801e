"""What each action adds to a state's value, shrunk toward nothing, and how doubtful that is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.core.storage import stored
from regretless.features.table.design import Design
from regretless.parallel.shards import PerShard
from regretless.regression.evidence import Fit, Regression
from regretless.regression.groups import switched_on


def fit_advantages(
    regression: Regression, residuals: PerShard, ridge: np.ndarray | None = None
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
    decisive: dict[int, np.ndarray]  # block -> its `BlockFit.seen`, where it has one

    @classmethod
    def of(cls, regression: Regression, fit: Fit, noise: float) -> Self:
        on = switched_on(regression.grams, fit.dense_ridge)
        grams, ridge = regression.grams[:, on][:, :, on], fit.dense_ridge[on]
        total = grams[:, 0, 0].sum() + 1e-12
        spread = grams.sum(axis=0) * noise / total
        means = np.einsum("aij,ji->a", np.linalg.inv(grams + np.diag(ridge)), spread)
        blocks = [block.variances for block in fit.blocks]
        prior = float(spread.diagonal() @ (1 / ridge))
        return cls(
            means * (grams[:, 0, 0] + 1) / total,
            prior,
            tuple(blocks),
            {k: block.seen for k, block in enumerate(fit.blocks) if block.seen is not None},
        )

    def __call__(self, design: Design, chances: np.ndarray) -> np.ndarray:
        """Actions × rows, given the logged policy's `chances`."""
        variance = self.dense.astype(np.float32)[:, None] / (chances + np.float32(1e-12))
        np.minimum(variance, np.float32(self.prior), out=variance)
        for block, weights in zip(design.blocks, self.blocks, strict=True):
            variance += (block.power(2, np.float32) @ weights.astype(np.float32)).T
        return variance

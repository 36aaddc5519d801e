"""Weight the rows to undo a cause that the logged policy saw and that the state lacks."""

import numpy as np
from scipy.special import chdtrc

from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.logged import LoggedPolicy

_MOST_WEIGHT = 20.0
_SIGNIFICANT = 1e-4


def deconfounding_weights(
    pilot: Folds, logged: LoggedPolicy, residuals: Column[np.ndarray]
) -> Column[np.ndarray] | None:
    """Return b(a | state) / propensity, if the `residuals` of a fit by action depend on it.

    The weights add noise, so without that evidence return None.
    """
    weights = Column(_weights, logged)
    sums, rows = pilot.sum(_means, weights, logged.actions)
    scores, variances = pilot.sum(_scores, weights, sums / rows.clip(1e-12), residuals)
    surprise = (scores**2 / variances.clip(1e-12)).sum()
    return weights if chdtrc(max(np.count_nonzero(rows), 1), surprise) < _SIGNIFICANT else None


def _weights(batch: Batch, logged: LoggedPolicy) -> np.ndarray:
    return logged.ratios(batch, batch[logged.probabilities]).clip(max=_MOST_WEIGHT)


def _means(batch: Batch, weights: Column[np.ndarray], count: int) -> list[np.ndarray]:
    steps = batch.steps
    return [np.bincount(steps.actions, steps.weights * w, count) for w in (batch[weights], 1.0)]


def _scores(
    batch: Batch, weights: Column[np.ndarray], means: np.ndarray, residuals: Column[np.ndarray]
) -> list[np.ndarray]:
    steps = batch.steps
    scores = (batch[weights] - means[steps.actions]) * batch[residuals]
    return [np.bincount(steps.actions, steps.weights * s, len(means)) for s in (scores, scores**2)]

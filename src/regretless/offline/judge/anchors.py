"""Three first guesses at the weights W, which assume less and less.

The first trusts the state to hold all that matters. The second follows each decision to its
observed returns, which is right to first order in the change of policy. The third multiplies the
ratios along the episode, which is exact but often too noisy to use.
"""

import numpy as np

from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import accumulate

# For each of a policy's anchors, the place of the logged policy's that it reduces to.
LOGGED_PLACES = (0, 1, 1)


def logged_anchors(batch: Batch, is_run: bool) -> list[np.ndarray]:
    """Zero; the weights of the returns within each unit; and in a run, those of all its returns."""
    steps = batch.steps
    anchors = [np.zeros(len(steps)), accumulate(steps.start, steps.carry)]
    return [*anchors, steps.reach] if is_run else anchors


def policy_anchors(batch: Batch, ratios: Column[np.ndarray], count: int) -> list[np.ndarray]:
    """The first `count` of the three."""
    steps, rho = batch.steps, batch[ratios]
    changes = steps.carry * accumulate(steps.start, steps.carry) * (rho - 1)
    anchors = [np.zeros(len(steps)), accumulate(steps.start + np.roll(changes, 1), steps.carry)]
    return [*anchors, accumulate(steps.start, steps.carry * rho)] if count > 2 else anchors[:count]


def product_inflation(pilot: Folds, ratios: Column[np.ndarray]) -> float:
    """How much multiplying the ratios along episodes raises Σ weight².

    A sample of such products hides their variance, so it is worked out from single ratios.
    """
    squares, rows = pilot.sum(_squared_ratios, ratios)
    raised, plain = pilot.sum(_squared_weights, squares / rows)
    return raised / plain


def _squared_ratios(batch: Batch, ratios: Column[np.ndarray]) -> tuple[float, int]:
    return batch[ratios] @ batch[ratios], len(batch)


def _squared_weights(batch: Batch, mean_square: float) -> list[float]:
    steps = batch.steps
    sums = (accumulate(steps.start, steps.carry**2 * k) for k in (mean_square, 1))
    return [float(squares.clip(max=1e100).sum()) for squares in sums]

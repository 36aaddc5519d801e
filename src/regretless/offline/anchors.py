"""The anchors of the critics' weights, in ways that assume less and less.

The first trusts the state to hold all that matters. The second follows each decision to its
observed returns, which is right to first order in the change of policy. The third multiplies the
ratios along the episode, which is exact but often too noisy to use.
"""

import numpy as np

from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import Steps, accumulate
from regretless.parallel.shards import PerShard, lazy


def logged_anchors(steps: PerShard, is_run: bool) -> list[PerShard]:
    """None at all, that of the returns within units, and, in a run, that of all returns."""
    anchors = [0.0 * steps.start, lazy(accumulate, steps.start, steps.carry)]
    return [*anchors, steps.reach] if is_run else anchors


def policy_anchors(
    steps: PerShard, ratios: PerShard, logged: list[PerShard], ways: int
) -> tuple[list[PerShard], list[int]]:
    """Also, for each, the place among the `logged` of the one that it reduces to."""
    if ways == 1:  # there is no future
        return [steps.start], [1]
    products = lazy(_products, steps, ratios)
    return [logged[0], lazy(_traces, steps, ratios, logged[1]), products][:ways], [0, 1, 1][:ways]


def inflation(folds: Folds, steps: PerShard, ratios: PerShard) -> float:
    """How much multiplying the ratios along episodes raises Σ weight².

    A sample of such products hides their variance, so it is worked out from single ratios.
    """
    squares, rows = folds.sum(lambda ratios: (ratios @ ratios, len(ratios)), ratios)
    raised, plain = folds.sum(_squared_weights, steps, squares / rows)
    return float(raised / plain)


def _traces(steps: Steps, ratios: np.ndarray, plain: np.ndarray) -> np.ndarray:
    return accumulate(steps.start + np.roll(steps.carry * plain * (ratios - 1), 1), steps.carry)


def _products(steps: Steps, ratios: np.ndarray) -> np.ndarray:
    return accumulate(steps.start, steps.carry * ratios)


def _squared_weights(steps: Steps, mean_square: float) -> list[float]:
    sums = (accumulate(steps.start, steps.carry**2 * k) for k in (mean_square, 1))
    return [float(squares.clip(max=1e100).sum()) for squares in sums]

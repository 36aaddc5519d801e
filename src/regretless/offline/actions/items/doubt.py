"""How far each item's own effect is still unknown.

A policy may rest on a handful of items, each of which the log showed a few times. Their groups
cannot tell how those very items do, so the doubt about them is part of the interval.
"""

import numpy as np

_SPREADS = np.linspace(0.01, 1.0, 34)  # of the own effects: in log odds, or the reward's own spread
_TYPICAL = 0.3  # the scale of a half-normal prior on that spread


def own_variances(scores: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The posterior variance of each item's own effect, given the other terms of the model.

    With h its curvature, and v the variance of all own effects, an item's score is N(0, h + h² v).
    A log with few rows for each item says little of v, so that is averaged over, and not chosen.
    """
    z, h = scores[curvatures > 0], curvatures[curvatures > 0]
    evidence = np.array([(z**2 * v / (1 + h * v) - np.log1p(h * v)).sum() for v in _SPREADS**2])
    evidence = (evidence - (_SPREADS / _TYPICAL) ** 2) / 2
    variance = np.average(_SPREADS**2, weights=np.exp(evidence - evidence.max()))
    return variance / (1 + curvatures * variance)

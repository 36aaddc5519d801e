"""How far a policy is from the expert's, as a function of ℓ = ln π in the states that were seen.

Both losses are totals over the decisions. `counts` is seen states × actions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Loss(NamedTuple):
    total: float
    slope: np.ndarray  # ∂ total / ∂ℓ
    curvature: np.ndarray  # ∂² total / ∂ℓ², which has no cross terms
    metric: np.ndarray  # w of the natural gradient's metric Σ w ∂ℓ ∂ℓᵀ


LossFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], Loss]


def squared_error(counts: np.ndarray, log_policy: np.ndarray, policy: np.ndarray) -> Loss:
    """n J, with J = Σₛ μ_E(s) Σₐ (π − π_E)² and the metric 2 n Σ μ_E ∂π ∂πᵀ."""
    visits = counts.sum(axis=1, keepdims=True)
    error, weight = policy - counts / visits, 2 * visits * policy
    total = float((visits * error**2).sum())
    return Loss(total, weight * error, weight * (error + policy), weight * policy)


def negative_log_likelihood(counts: np.ndarray, log_policy: np.ndarray, policy: np.ndarray) -> Loss:
    """−Σ ln π(aᵢ | sᵢ), whose metric is Fisher's information."""
    chosen = counts > 0
    total = -float(counts[chosen] @ log_policy[chosen])
    return Loss(total, -counts, np.zeros(counts.shape), counts.sum(axis=1, keepdims=True) * policy)

"""Planning for a fixed number of steps, by backward induction."""

from functools import partial

import numpy as np

from regretless.core.errors import InputError
from regretless.mdp.algorithms import sweeps
from regretless.mdp.dynamics import Dynamics
from regretless.mdp.results import Solution
from regretless.parallel.threads import spread

MOST_HORIZON_ENTRIES = 500_000_000


def solve_horizon(model: Dynamics, horizon: int, discount: float, final: np.ndarray) -> Solution:
    """vₜ = max (r + γ P vₜ₊₁), from v_H = `final` down. The only error is rounding."""
    count = len(final)
    if (horizon + 1) * count > MOST_HORIZON_ENTRIES:
        raise InputError(
            f"{horizon:,} steps × {count:,} states is over the limit of "
            f"{MOST_HORIZON_ENTRIES:,} values; solve with a discount or for the average reward"
        )
    values, policy = np.empty((horizon + 1, count)), np.empty((horizon, count), np.int64)
    values[horizon] = final
    step = partial(sweeps.backup, model.moves, model.rewards, discount)
    for t in reversed(range(horizon)):
        task = partial(step, values[t + 1], values[t], policy[t])
        spread(task, count, cost=len(model.moves.data) / count)
    return Solution(values, policy, horizon * model.rounding(values), True, horizon)

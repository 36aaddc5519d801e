"""Posterior sampling (Strens 2000; Osband, Russo and Van Roy 2013)."""

from numbers import Real
from typing import Any

from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.explore.learner import Learner
from regretless.explore.memory import POSTERIOR


@stored("explore.PSRL")
class PSRL(Learner):
    """Play the best policy of a model drawn from the posterior, round by round.

    Transitions are Dirichlet(counts + `prior`/S). A mean reward weighs the rewards seen, with a 0
    and a 1 added, by a flat Dirichlet: that is Beta(1 + won, 1 + missed) for rewards of 0 and 1,
    and narrower for steadier ones, which stand in by two values of the same mean and variance.

    With `sparse_rewards`, a tried pair that has never paid may be one that never does. The prior
    odds of that are those among the tried pairs, times twice the reward per step so far: while
    little is being earned, little is lost by doubting it. A round ends when a pair's visits have
    doubled or the run has grown by 4%. Other keywords are `Learner`'s.
    """

    _JUMPS = 4

    def __init__(self, *, prior: float = 0.5, sparse_rewards: bool = True, **world: Any) -> None:
        if not (isinstance(prior, Real) and 1e-3 <= float(prior) <= 10):
            raise InputError(f"prior is {prior!r}; give a number of steps from 0.001 to 10")
        options = {"prior": float(prior), "sparse_rewards": float(bool(sparse_rewards))}
        super().__init__(POSTERIOR, options, **world)

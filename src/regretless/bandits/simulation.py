"""Play a bandit on rounds whose every reward is known, as with labelled data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits.base.learner import BanditLearner, check_rounds
from regretless.bandits.offers.arms import ArmsLike
from regretless.bandits.offers.matrices import Table
from regretless.core.choice import Choice
from regretless.core.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """For each round: the place chosen, the chance it had, and what it paid."""

    indices: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray

    def __repr__(self) -> str:
        mean = self.rewards.mean() if len(self.rewards) else np.nan
        return f"Run({len(self.rewards):,} rounds, mean reward {mean:.6g})"


def simulate(
    bandit: BanditLearner,
    rewards: Table | Callable[[Choice], float],
    *,
    features: Table = None,
    contexts: Table = None,
    rows: ArrayLike | None = None,
    arms: ArmsLike | None = None,
    rounds: int | None = None,
) -> Run:
    """Let `bandit` choose and learn in each round, as `choose` and `learn` would, in one call.

    `rewards` is rounds × places, and the bandit sees only the one it chooses. `features` is
    rounds × places × columns, or a matrix with a row for each reward. `contexts` has a row a
    round. `rows` and `arms` are rounds × places. An offer that never changes can be given once.

    Or `rewards` is a function of the `Choice`, called for `rounds` rounds of one such offer.

    >>> from regretless.bandits import LinUCB
    >>> run = simulate(LinUCB(seed=0), np.tile([0.0, 1.0], (200, 1)), features=np.eye(2))
    >>> bool(run.rewards[20:].mean() > 0.95)
    True
    """
    if not callable(rewards):
        if rounds is not None:
            raise InputError(
                "`rounds` goes with a function; give a table only the rows to be played"
            )
        return Run(*bandit._simulate(rewards, features, contexts, rows, arms))
    count = check_rounds("rounds", rounds)
    given = {"features": features, "context": contexts, "rows": rows, "arms": arms}
    offer = {name: part for name, part in given.items() if part is not None}
    run = Run(np.empty(count, np.int64), np.empty(count), np.empty(count))
    for t in range(count):
        choice = bandit.choose(**offer)  # type: ignore[attr-defined]
        bandit.learn(choice, reward := rewards(choice))  # type: ignore[attr-defined]
        run.indices[t], run.probabilities[t] = choice.index, choice.probability
        run.rewards[t] = reward
    return run

"""Play a bandit on rounds whose every reward is known, as with labelled data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.bandits.inputs import floats
from regretless.bandits.loops import INDEX, PROBABILITY
from regretless.core.checks import check_count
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
    bandit: Any,
    rewards: Any,
    *,
    features: Any = None,
    contexts: Any = None,
    rows: Any = None,
    arms: Any = None,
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
    if callable(rewards):
        given = {"features": features, "context": contexts, "rows": rows, "arms": arms}
        offer = {name: part for name, part in given.items() if part is not None}
        return _step_by_step(bandit, rewards, check_count("rounds", rounds), offer)
    table = floats(rewards, "rewards")
    if rounds is not None:
        raise InputError("`rounds` goes with a function; give a table only the rows to be played")
    trace = bandit.simulation_trace(table, features, contexts, rows, arms)
    indices = trace[:, INDEX].astype(np.int64)
    return Run(indices, trace[:, PROBABILITY].copy(), table[np.arange(len(table)), indices])


def _step_by_step(
    bandit: Any, pay: Callable[..., float], rounds: int, offer: dict[str, Any]
) -> Run:
    run = Run(np.empty(rounds, np.int64), np.empty(rounds), np.empty(rounds))
    for t in range(rounds):
        choice = bandit.choose(**offer)
        bandit.learn(choice, reward := pay(choice))
        run.indices[t], run.probabilities[t], run.rewards[t] = (
            choice.index,
            choice.probability,
            reward,
        )
    return run

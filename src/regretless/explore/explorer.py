"""A learner that rewards itself for extending and consolidating what it knows."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.explore import skills
from regretless.explore.learner import Learner
from regretless.explore.memory import CURIOUS
from regretless.mdp import MDP

_LARGEST_WEIGHT = 1e12


@stored("explore.Explorer")
class Explorer(Learner):
    """Learn the way around with no outside reward (after Lim and Auer 2012).

    It heads for the pair with the best internal reward for its distance. That is `discovery` for
    an untried pair, which may reach a new state; and after n tries,

        `novelty`/n + `progress` × the recent fall in prediction error + `surprise` × that error.

    Noise keeps the error high but lets it fall no further, so `surprise` is drawn to it for ever,
    and is there for comparison. With `radius`, only states that may be within that many expected
    steps of `start` are of interest; the start is by default the first state it sees. `reset`
    names an action that is known to lead there. Other keywords are `Learner`'s.

    >>> from regretless.envs import grid
    >>> from regretless.explore import simulate
    >>> maze = grid(["S#G", "..."], slip=0)
    >>> explorer = simulate(Explorer(), maze, steps=50).learner
    >>> float(maze.hitting_times(1, explorer.route(1))[0])
    4.0
    """

    def __init__(
        self,
        *,
        radius: float | None = None,
        start: int | None = None,
        reset: int | None = None,
        discovery: float = 10.0,
        novelty: float = 1.0,
        progress: float = 1.0,
        surprise: float = 0.0,
        **world: Any,
    ) -> None:
        weights = {"discovery": discovery, "novelty": novelty}
        weights |= {"progress": progress, "surprise": surprise}
        for name, weight in weights.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) <= _LARGEST_WEIGHT):
                raise InputError(f"{name} is {weight!r}; give a number from 0 to 10¹²")
        if not discovery:
            raise InputError("discovery is 0, so no action would be tried; give a positive number")
        if radius is not None and not (isinstance(radius, Real) and float(radius) >= 1):
            raise InputError(f"radius is {radius!r}; give a number of steps, 1 or more")
        options = {name: float(weight) for name, weight in weights.items()} | {
            "radius": min(float(radius or math.inf), 1e300),
            "home": -1 if start is None else check_count("start", start),
            "reset": -1 if reset is None else check_count("reset", reset),
        }
        super().__init__(CURIOUS, options, **world)

    @property
    def start_(self) -> int | None:
        home = int(self._known.head["home"][0])
        return home if home >= 0 else None

    @property
    def progress_(self) -> np.ndarray:
        """S × A: how far the squared error of predicting the next state has lately fallen."""
        return self._column("multiplier")

    @property
    def internal_rewards_(self) -> np.ndarray:
        """S × A, before the radius is applied; 0 for the reset and for actions not allowed."""
        rewards = np.where(self.visits_ > 0, self._column("pay"), self._options["discovery"])
        wanted = np.arange(self._actions) != self._options["reset"]
        return rewards * self._column("allowed") * wanted

    def distances(self) -> np.ndarray:
        """The expected steps from the start to each state by `route`, in the model seen so far.

        They are ∞ where it knows no sure way. This takes a solve for each state seen.
        """
        model, times = self.estimated_mdp(), np.full(self._states, np.inf)
        if (home := self.start_) is not None:
            for state in {home, *self.counts_.indices.tolist()}:
                times[state] = model.hitting_times(state)[home]
        return times

    def estimated_mdp(self) -> MDP:
        """As for any learner, with its start, and with the reset wherever that is allowed."""
        if (home := self.start_) is None:
            return super().estimated_mdp()
        resets = np.flatnonzero(self._resets() & (self.visits_ == 0))
        places = resets, np.full(len(resets), home)
        assumed = sparse.csr_array((np.ones(len(resets)), places), self.counts_.shape)
        return self._model_of(self.counts_ + assumed, home)

    def _resets(self) -> np.ndarray:
        return (np.arange(self._actions) == self._options["reset"]) & (self._column("allowed") != 0)

    def _fallback(self) -> skills.Fallback:
        """Where it is lost, it starts again if it can."""
        (policy, seen), resets = super()._fallback(), self._resets()
        if self.start_ is not None:
            resets[self.start_] = False
        return skills.Fallback(np.where(resets.any(axis=1, keepdims=True), resets, policy), seen)

    def _begin(self, allowed: np.ndarray, rewards: tuple[float, float]) -> None:
        home, reset = int(self._options["home"]), int(self._options["reset"])
        if home >= len(allowed) or (home >= 0 and not allowed[home].any()):
            raise InputError(f"start is {home}, which is no state that occurs; correct it")
        if reset >= allowed.shape[1]:
            raise InputError(f"reset is {reset}; give an action from 0 to {allowed.shape[1] - 1}")
        super()._begin(allowed, rewards)

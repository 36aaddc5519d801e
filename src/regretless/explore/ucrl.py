"""UCRL: optimism in the face of uncertainty (Jaksch, Ortner and Auer 2010)."""

import math
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.special import rel_entr

from regretless.errors import InputError, check_fraction
from regretless.explore.confidence import all_bounds
from regretless.explore.learner import Learner
from regretless.explore.memory import UCRL_KL, UCRL_L1
from regretless.mdp import MDP
from regretless.mdp.dynamics import entry_rows
from regretless.storage import stored


@stored("explore.UCRL")
class UCRL(Learner):
    """Play the best policy of the best plausible model, round by round.

    The true model is plausible at every step with probability 1 − `delta`. `confidence` is "kl"
    for sets that adapt to the variance and to the successors seen, or "l1" for UCRL2's.
    A round ends when some pair's visits have grown by the factor `growth`: by default 2 for "l1",
    as in UCRL2, and 1.2 for "kl", which plans more often and so loses about a quarter less.
    `span` bounds the bias, in units of the reward range, if you know a bound. Without one, a
    state that can never be reached is sought for ever. Other keywords are `Learner`'s.

    >>> agent = UCRL(states=2, actions=2)
    >>> agent.observe(0, agent.act(0), 0.0, 1)
    >>> agent.act(0), agent.steps_
    (1, 1)
    """

    def __init__(
        self,
        *,
        delta: float = 0.05,
        confidence: Literal["kl", "l1"] = "kl",
        growth: float | None = None,
        span: float | None = None,
        **world: Any,
    ) -> None:
        if confidence not in ("kl", "l1"):
            raise InputError(f"confidence is {confidence!r}; give 'kl' or 'l1'")
        if span is not None and not (isinstance(span, Real) and 0 < float(span) < math.inf):
            raise InputError(f"span is {span!r}; give a positive number, or leave it out")
        growth = {"kl": 1.2, "l1": 2.0}[confidence] if growth is None else growth
        if not (isinstance(growth, Real) and 1 < float(growth) <= 2):
            raise InputError(f"growth is {growth!r}; give a number above 1 and at most 2")
        delta = check_fraction("delta", delta, zero=False, one=False)
        options = {"delta": delta, "growth": float(growth), "span": float(span or 0)}
        super().__init__(UCRL_KL if confidence == "kl" else UCRL_L1, options, **world)

    @property
    def optimistic_gain_(self) -> float:
        """Of the current round: above the best gain whenever the true model is plausible."""
        return float(self._unscaled(self._known.head["gain"][0] if self.rounds_ else 1.0))

    def plausible(self, mdp: MDP) -> bool:
        """Whether `mdp` lies in the confidence sets of all that was seen so far."""
        if mdp.shape != self.visits_.shape:
            raise InputError(f"the model has shape {mdp.shape}; give {self.visits_.shape}")
        highest, radius = all_bounds(self._memory)
        counts, moves = self.counts_, mdp.transitions
        rows, tried = entry_rows(counts), self.visits_.reshape(-1) > 0
        if not tried.any():
            return True
        chances = moves[rows, counts.indices]
        weights = counts.data - (self._method == UCRL_KL)
        shares = weights / np.bincount(rows, weights).clip(1)[rows]
        if self._method == UCRL_KL:
            distance = np.bincount(rows, rel_entr(shares, chances), len(tried))
        else:
            distance = 2 * np.bincount(rows, (shares - chances).clip(0), len(tried))
        modest = mdp.rewards.reshape(-1) <= self._unscaled(highest + 1e-12)
        return bool((modest & (distance <= radius))[tried].all())

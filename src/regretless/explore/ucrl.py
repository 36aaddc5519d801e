"""UCRL: optimism in the face of uncertainty (Jaksch, Ortner and Auer 2010)."""

import math
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.special import rel_entr

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.storage import stored
from regretless.explore.confidence import all_bounds
from regretless.explore.learner import Learner
from regretless.explore.memory import DETECT, RESTART, STEADY, UCRL_KL, UCRL_L1, WINDOW
from regretless.mdp import MDP
from regretless.mdp.dynamics import entry_rows

_CHANGES = {None: STEADY, "restart": RESTART, "window": WINDOW, "detect": DETECT}
_PROBING, _SWITCHES = 0.02, 5


@stored("explore.UCRL")
class UCRL(Learner):
    """Play the best policy of the best plausible model, round by round.

    The true model is plausible at every step with probability 1 − `delta`. `confidence` is "kl"
    for sets that adapt to the variance and to the successors seen, or "l1" for UCRL2's.
    A round ends when some pair's visits have grown by the factor `growth`: by default 2 for "l1",
    as in UCRL2, and 1.2 for "kl", which plans more often and so loses about a quarter less.
    `span` bounds the bias, in units of the reward range, if you know a bound. Without one, a
    state that can never be reached is sought for ever. Other keywords are `Learner`'s.

    In a world that changes, `changes` says how to forget. "detect" starts afresh when a pair's
    rewards or moves have changed, falsely with chance `delta` at most. It tries each idle pair
    again every √(SAt/(1 + changes found))/`probing` steps. "restart" starts afresh on a schedule,
    and "window" counts only the latest steps (Gajane, Ortner and Auer 2018). These two keep up to
    `window` steps, by default 3 and 2 times (SAt/(1 + `switches`))^⅔, for that many changes.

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
        changes: Literal["detect", "restart", "window"] | None = None,
        switches: int | None = None,
        window: int | None = None,
        probing: float | None = None,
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
        options |= _forgetting(changes, switches, window, probing)
        super().__init__(UCRL_KL if confidence == "kl" else UCRL_L1, options, **world)

    @property
    def optimistic_gain_(self) -> float:
        """Of the current round: above the best gain whenever the true model is plausible."""
        return float(self._unscaled(self._known.head["gain"][0] if self.rounds_ else 1.0))

    @property
    def restarts_(self) -> np.ndarray:
        """The steps at which it started afresh: with "detect", the changes it found."""
        count = self._known.head["restarted"][0]
        return self._notes.restarts["time"][:count].copy()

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


def _forgetting(changes: Any, switches: Any, window: Any, probing: Any) -> dict[str, float]:
    if not isinstance(changes, str | None) or changes not in _CHANGES:
        raise InputError(f"changes is {changes!r}; give 'detect', 'restart' or 'window'")
    timed = changes in ("restart", "window")
    for name, value in {"switches": switches, "window": window}.items():
        if value is not None and not timed:
            raise InputError(f"{name} needs changes='restart' or 'window'; give one, or omit it")
    if switches is not None and window is not None:
        raise InputError("switches only serves to choose the window; give one or the other")
    if probing is not None and changes != "detect":
        raise InputError("probing needs changes='detect'; give that, or omit it")
    return {
        "changes": _CHANGES[changes],
        "switches": _SWITCHES
        if switches is None
        else min(check_count("switches", switches), 10**15),
        "window": 0 if window is None else min(check_count("window", window, least=1), 10**15),
        "probing": _PROBING if probing is None else check_fraction("probing", probing),
    }

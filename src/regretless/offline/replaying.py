"""Replay a bandit on a log: what would it have earned?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.bandits import Bandit, loops
from regretless.bandits.logged import as_bandit_log
from regretless.errors import InputError, check_fraction
from regretless.intervals import Estimate
from regretless.logs.bandit import BanditLog
from regretless.offline.weighting import Sums, Values, check_propensities

LEARNING = {"all": loops.ALL, "matched": loops.MATCHED, "none": loops.NONE}
_POINTS = 512


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Values):
    """The values of the policies that the bandit went through, each on a round it had not seen."""

    matched: Estimate  # the mean reward where it chose as the log did (Li et al. 2011)
    matched_rounds: int
    curve: np.ndarray  # rows of: rounds so far, their doubly robust mean, their logged mean


def replay(bandit: Bandit, log: Any, *, learn: str = "all", level: float = 0.95) -> Replay:
    """Let `bandit` decide each round of `log`, in order, and then learn. It is left trained.

    log: a `BanditLog`, a `Log`, or the parts that `stream_bandit_log` gives.
    learn: "all" learns from every logged round, as a warm start does. "matched" learns only where
        it chose the logged arm, thinned to make the log uniform, and so meets what it would have
        met live, in a shorter run. "none" judges it as it stands.

    The bandit's own predictions are the model of the doubly robust value.
    """
    level = check_fraction("level", level, zero=False, one=False)
    replayer = Replayer(bandit, learn)
    for part in parts_of(log):
        replayer.add(part)
    return replayer.result(level)


def parts_of(log: Any) -> Iterator[BanditLog]:
    several = isinstance(log, Iterable) and not isinstance(log, str | bytes)
    return map(as_bandit_log, log if several else [log])


class Replayer:
    """One bandit's replay, fed a part at a time."""

    def __init__(self, bandit: Bandit, learn: str) -> None:
        if not isinstance(bandit, Bandit):
            raise InputError(f"cannot replay a {type(bandit).__name__}; give one of `rl.bandits`")
        if learn not in LEARNING:
            raise InputError(f"learn is {learn!r}; give one of {', '.join(LEARNING)}")
        self.bandit, self.mode, self.sums, self.matches = bandit, LEARNING[learn], Sums(), 0
        self.rarest = 1.0
        self.stretch, self.stretches = 1, np.zeros((3, _POINTS))

    def add(self, log: BanditLog) -> None:
        check_propensities(log)
        if not len(log):
            return
        sums, first = self.sums, self.sums.rounds
        rarest = np.minimum.accumulate(np.append(self.rarest, log.propensities))[1:]
        # Predictions are held within the earlier rewards, as a wild one adds only noise.
        ends = (sums.lowest, sums.highest) if first else (log.rewards[0],) * 2
        lowest = np.minimum.accumulate(np.append(ends[0], log.rewards[:-1]))
        highest = np.maximum.accumulate(np.append(ends[1], log.rewards[:-1]))
        limits = np.column_stack([rarest / log.propensities, lowest, highest])
        trace = self.bandit.replay_trace(log, self.mode, limits)
        columns = loops.TARGET, loops.EXPECTED, loops.PREDICTED, loops.ACCEPTED
        robust = sums.add(log, *trace[:, columns].T)
        self.rarest, self.matches = rarest[-1], self.matches + int(trace[:, loops.ACCEPTED].sum())
        while sums.rounds > _POINTS * self.stretch:
            merged = self.stretches.reshape(3, -1, 2).sum(axis=2)
            self.stretch, self.stretches = 2 * self.stretch, np.hstack([merged, 0 * merged])
        places = np.arange(first, sums.rounds) // self.stretch
        weights = np.ones(len(log)) if log.weights is None else log.weights
        for row, term in zip(self.stretches, (1.0, robust, log.rewards), strict=True):
            row += np.bincount(places, weights * term, _POINTS)

    def result(self, level: float) -> Replay:
        values = self.sums.values(level)
        totals = np.cumsum(self.stretches[:, self.stretches[0] > 0], axis=1)
        rounds = np.minimum(self.stretch * np.arange(1, totals.shape[1] + 1), values.rounds)
        curve = np.column_stack([rounds, *(totals[1:] / totals[0])])
        matched = self.sums.matched(level)
        return Replay(**vars(values), matched=matched, matched_rounds=self.matches, curve=curve)

"""Feed a log to bandits a part at a time, and keep the sums that judge them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from regretless.bandits import Bandit, ContextualContinuum
from regretless.bandits.engine.rounds import ALL, MATCHED, NONE
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate
from regretless.logs.bandit import BanditLog
from regretless.parallel.threads import spread
from regretless.replaying.survey import Past
from regretless.replaying.weighting import Sums, Values

Replayable = Bandit | ContextualContinuum

LEARNING = {"all": ALL, "matched": MATCHED, "none": NONE}
_POINTS = 512
_VALUES = "logged", "ips", "snips", "doubly_robust", "matched"
_COSTS = (
    "Lower is better, and a positive gain is a saving. The bandit learned minus the cost, and must "
    "be given that when it is live."
)
_LISTS = (
    "Each slot of a list counts as a round. This assumes that a slot's reward depends on its item "
    "and its position, and not on the list's other items."
)


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Values):
    """The values of the policies that the bandit went through, each on a round it had not seen."""

    matched: Estimate  # the mean reward where it chose as the log did (Li et al. 2011)
    matched_rounds: int
    curve: np.ndarray  # rows of: rounds so far, their doubly robust mean, their logged mean


class ReplaySums:
    """Sums over the rounds from `first` on. Those of consecutive stretches add up."""

    def __init__(self, first: int) -> None:
        self.sums, self.matches, self.has_lists = Sums(first), 0, False
        self.minimize = False
        self.stretch, self.stretches = 1, np.zeros((3, _POINTS))

    def add(self, log: BanditLog, trace: np.ndarray, fresh: np.ndarray | bool) -> None:
        rounds = self.sums.first + self.sums.rounds + np.arange(len(log))
        parts = trace["target"], trace["expected"], trace["predicted"], trace["accepted"]
        robust = np.where(fresh, self.sums.add(log, *parts, fresh), log.rewards)
        self.has_lists, self.minimize = self.has_lists or log.slots is not None, log.minimize
        self.matches += int((trace["accepted"] * fresh).sum())
        self._coarsen(int(rounds[-1]) + 1)
        weights = np.ones(len(log)) if log.weights is None else log.weights
        terms = weights, weights * robust, weights * log.rewards
        for row, term in zip(self.stretches, terms, strict=True):
            row += np.bincount(rounds // self.stretch, term, _POINTS)

    def extend(self, later: "ReplaySums") -> None:
        self.sums.extend(later.sums)
        self.matches += later.matches
        self.has_lists |= later.has_lists
        self.minimize |= later.minimize
        for tally in (self, later):
            tally._coarsen(self.sums.first + self.sums.rounds)
        self.stretches += later.stretches

    def result(self, level: float) -> Replay:
        values = self.sums.values(level)
        values = replace(values, notes=values.notes + (_LISTS,) * self.has_lists)
        totals = np.cumsum(self.stretches[:, self.stretches[0] > 0], axis=1)
        rounds = np.minimum(self.stretch * np.arange(1, totals.shape[1] + 1), values.rounds)
        curve = np.column_stack([rounds, *(totals[1:] / totals[0])])
        matched = self.sums.matched(level)
        result = Replay(**vars(values), matched=matched, matched_rounds=self.matches, curve=curve)
        return _as_costs(result) if self.minimize else result

    def _coarsen(self, rounds: int) -> None:
        while rounds > _POINTS * self.stretch:
            merged = self.stretches.reshape(3, -1, 2).sum(axis=2)
            self.stretch, self.stretches = 2 * self.stretch, np.hstack([merged, 0 * merged])


def _as_costs(result: Replay) -> Replay:
    """The values in the log's own units. A positive gain is still good."""
    estimates = {name: getattr(result, name) for name in _VALUES}
    costs = {name: Estimate(-e.value, -e.high, -e.low) for name, e in estimates.items()}
    curve, notes = result.curve * [1, -1, -1], (*result.notes, _COSTS)
    return replace(result, **costs, curve=curve, notes=notes)  # type: ignore[arg-type]


class Replayer:
    """One bandit's replay."""

    def __init__(self, bandit: Replayable, learn: str) -> None:
        if not isinstance(bandit, Replayable):
            raise InputError(
                f"cannot replay a {type(bandit).__name__}; give a bandit with arms, "
                "or a `ContextualContinuum`"
            )
        if learn not in LEARNING:
            raise InputError(f"learn is {learn!r}; give one of {', '.join(LEARNING)}")
        self.bandit, self.mode = bandit, LEARNING[learn]
        self.provenance = bandit.provenance  # of the rounds that must not judge it
        self.overlaps = False
        self.start_after(Past())

    @property
    def is_frozen(self) -> bool:
        return self.mode == NONE

    def start_after(self, past: Past) -> None:
        self.past, self.tally = past, ReplaySums(past.rounds)

    def evidence(self, log: BanditLog) -> np.ndarray:
        """Counts that add up over the parts of a log, and show if the bandit has learned it."""
        if self.provenance is None:
            return np.zeros(0)
        return self.provenance.evidence_of_rounds(self.bandit._round_keys(log), log.rewards)

    def weigh(self, evidence: np.ndarray) -> None:
        """Let every round judge, unless the evidence shows that the bandit has learned some."""
        self.overlaps = self.provenance is not None and self.provenance.overlaps(evidence)

    def add(self, log: BanditLog) -> None:
        past, later = self.past, Past.of(log)
        if not len(log):
            return
        fresh: np.ndarray | bool = True
        if self.overlaps and self.provenance is not None:
            fresh = self.provenance.fresh_rounds(self.bandit._round_keys(log), log.rewards)
        rarest = np.minimum.accumulate(np.append(past.rarest, log.propensities))[1:]
        # Predictions are held within the earlier rewards, as a wild one adds only noise.
        ends = (past.lowest, past.highest) if past.rounds else (log.rewards[0],) * 2
        lowest = np.minimum.accumulate(np.append(ends[0], log.rewards[:-1]))
        highest = np.maximum.accumulate(np.append(ends[1], log.rewards[:-1]))
        thinning = rarest / log.propensities
        limits = np.column_stack([thinning, lowest[log.first_rounds], highest[log.first_rounds]])
        trace = self.bandit._replay(log, self.mode, limits)
        if self.is_frozen:  # a round's draw follows from its number, whoever replays it
            draws = np.random.Generator(np.random.PCG64(0x5EED).advance(past.rounds))
            trace["accepted"] = draws.random(len(log)) < thinning * trace["target"]
        self.tally.add(self.bandit._weighable(log), trace, fresh)
        self.past = past.then(later)


def feed(replayers: Sequence[Replayer], part: BanditLog) -> None:
    for name in ("features", "contexts"):  # sorted once here, and not by each learner
        if sparse.issparse(rows := getattr(part, name)) and not rows.tocsr().has_canonical_format:
            setattr(part, name, rows := rows.tocsr(copy=True))
            rows.sum_duplicates()
    # Dealt out in turn, as the costly learners stand together.
    order = [*replayers[::2], *replayers[1::2]]

    def add(first: int, last: int) -> None:
        for replayer in order[first:last]:
            replayer.add(part)

    spread(add, len(order), cost=100 * len(part))

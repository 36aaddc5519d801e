"""A log's shards by fold, and what their tallies say of the log without another pass."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regretless.offline.data.steps import Steps
from regretless.parallel.shards import Shards


@dataclass(frozen=True)
class Tally:
    """Of one shard."""

    fold: int
    rows: int
    units: int
    ended: int
    starts: float
    followed: int  # rows whose next state is in the log
    cut: int
    cut_reach: float
    earned: float  # on transitions
    leak: float  # Σ (1 − carry) on transitions
    lowest: float  # of the rewards, as are the next three
    highest: float
    mean: float
    variance: float

    @classmethod
    def of(cls, steps: Steps, ended: int) -> Self:
        rewards, cut = steps.rewards[steps.own], steps.cut
        return cls(
            fold=steps.fold,
            rows=len(rewards),
            units=int(np.count_nonzero(steps.position == 0)),
            ended=ended,
            starts=float(steps.start.sum()),
            followed=int(np.count_nonzero(steps.follows)),
            cut=int(np.count_nonzero(cut)),
            cut_reach=float(steps.reach[cut].sum()),
            earned=float(steps.weights @ steps.rewards),
            leak=float(steps.weights @ (1 - steps.carry)),
            lowest=float(rewards.min()),
            highest=float(rewards.max()),
            mean=float(rewards.mean()),
            variance=float(rewards.var()),
        )


class Folds(Shards):
    """Shards whose labels are their `Tally`."""

    discount: float

    def among(self, folds: Any) -> Self:
        return self.select(k for k, tally in enumerate(self.labels) if tally.fold in folds)

    def without(self, fold: int) -> Self:
        return self.among(set(self.numbers) - {fold})

    def by_fold(self, function: Any, *arguments: Any) -> dict[int, Any]:
        """As `sum`, for each fold."""
        return self.sums([tally.fold for tally in self.labels], function, *arguments)

    def total(self, name: str) -> Any:
        return sum(getattr(tally, name) for tally in self.labels)

    @property
    def numbers(self) -> list[int]:
        """The folds that have rows."""
        return sorted({tally.fold for tally in self.labels})

    @property
    def has_tail(self) -> bool:
        """Whether some episode was cut off."""
        return self.total("cut") > 0

    @property
    def has_future(self) -> bool:
        """Whether anything comes after any decision, seen or not."""
        return self.total("followed") > 0 or self.has_tail

    @property
    def level(self) -> float:
        """The best constant value. Solving for the difference from it keeps float32 accurate."""
        leak = self.total("leak")
        return self.total("earned") / leak if leak > 0 else 0.0

    @property
    def reward_range(self) -> tuple[float, float]:
        return min(t.lowest for t in self.labels), max(t.highest for t in self.labels)

    @property
    def reward_mean(self) -> float:
        return sum(tally.rows * tally.mean for tally in self.labels) / self.total("rows")

    @property
    def reward_spread(self) -> float:
        """The standard deviation; failing that, any positive measure of the rewards' size."""
        (lowest, highest), mean = self.reward_range, self.reward_mean
        squares = sum(t.rows * (t.variance + (t.mean - mean) ** 2) for t in self.labels)
        spread = (squares / self.total("rows")) ** 0.5 if lowest < highest else 0.0
        return spread or max(-lowest, highest) or 1.0

    @property
    def value_range(self) -> tuple[float, float]:
        """What rewards in the logged range can add up to."""
        longest = 1 / (1 - self.discount) if self.discount < 1 else 1e12
        ends = np.outer(self.reward_range, [1, longest if self.has_future else 1])
        return float(ends.min()), float(ends.max())

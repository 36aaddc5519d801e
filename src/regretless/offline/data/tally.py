"""What is known of a batch, or of a whole log, without another pass over it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.offline.data.steps import DEADLINE_SHARE, Steps

_SUMMED = (
    "rows",
    "units",
    "episodes",
    "ended",
    "starts",
    "followed",
    "cut",
    "cut_reach",
    "earned",
    "leak",
)


@dataclass(frozen=True)
class Tally:
    discount: float
    rows: int
    units: int
    episodes: int  # units that start one
    ended: int
    starts: float
    followed: int  # rows whose next state is in the log
    cut: int
    cut_reach: float
    earned: float  # on transitions
    leak: float  # Σ (1 − carry) on transitions
    reward_mean: float
    reward_variance: float
    reward_range: tuple[float, float]
    ongoing_range: tuple[float, float]  # of the rewards of rows that end no episode
    longest: int  # rows in a unit
    ended_longest: int  # episodes that end at that length

    @classmethod
    def of(cls, steps: Steps) -> Self:
        rewards, cut, ending = steps.rewards[steps.own], steps.cut, steps.ending
        ongoing, last = steps.rewards[steps.own & ~ending], steps.position.max()
        return cls(
            discount=steps.discount,
            rows=len(rewards),
            units=int(np.count_nonzero(steps.position == 0)),
            episodes=int(np.count_nonzero(steps.start[steps.position == 0])),
            ended=int(np.count_nonzero(steps.terminated)),
            starts=float(steps.start.sum()),
            followed=int(np.count_nonzero(steps.follows)),
            cut=int(np.count_nonzero(cut)),
            cut_reach=float(steps.reach[cut].sum()),
            earned=float(steps.weights @ steps.rewards),
            leak=float(steps.weights @ (1 - steps.carry)),
            reward_mean=float(rewards.mean()),
            reward_variance=float(rewards.var()),
            reward_range=(float(rewards.min()), float(rewards.max())),
            ongoing_range=(ongoing.min(initial=math.inf), ongoing.max(initial=-math.inf)),
            longest=int(last) + 1,
            ended_longest=int(np.count_nonzero(ending & (steps.position == last))),
        )

    @classmethod
    def combined(cls, parts: Sequence[Self]) -> Self:
        sums = {name: sum(getattr(part, name) for part in parts) for name in _SUMMED}
        mean = sum(part.rows * part.reward_mean for part in parts) / sums["rows"]
        squares = sum(p.rows * (p.reward_variance + (p.reward_mean - mean) ** 2) for p in parts)
        longest = max(part.longest for part in parts)
        return cls(
            discount=parts[0].discount,
            **sums,
            reward_mean=mean,
            reward_variance=squares / sums["rows"],
            reward_range=_spanning([part.reward_range for part in parts]),
            ongoing_range=_spanning([part.ongoing_range for part in parts]),
            longest=longest,
            ended_longest=sum(part.ended_longest for part in parts if part.longest == longest),
        )

    @property
    def has_tail(self) -> bool:
        """Whether some episode was cut off."""
        return self.cut > 0

    @property
    def has_future(self) -> bool:
        """Whether anything comes after any decision, seen or not."""
        return self.followed > 0 or self.has_tail

    @property
    def level(self) -> float:
        """The best constant value. Solving for the difference from it keeps float32 accurate."""
        return self.earned / self.leak if self.leak > 0 else 0.0

    @property
    def reward_spread(self) -> float:
        """The standard deviation; failing that, any positive measure of the rewards' size."""
        lowest, highest = self.reward_range
        spread = self.reward_variance**0.5 if lowest < highest else 0.0
        return spread or max(-lowest, highest) or 1.0

    @property
    def value_range(self) -> tuple[float, float]:
        """What rewards like the logged ones can add up to. Rewards that are all 0 set no limit."""
        if self.reward_range == (0, 0):
            return -math.inf, math.inf
        # Where only endings pay, as in a trial's outcome, the other steps add nothing.
        is_fixed = self.ongoing_range[0] == self.ongoing_range[1]
        ongoing = self.ongoing_range if is_fixed else self.reward_range
        has_deadline = not self.has_tail and self.ended_longest >= DEADLINE_SHARE * self.units
        steps = (self.longest - 1 if has_deadline else math.inf) if self.has_future else 0
        fading = self.discount**steps
        before = steps if self.discount == 1 else (1 - fading) / (1 - self.discount)
        ends = [*self.reward_range]
        for each, last in zip(ongoing, self.reward_range, strict=True):
            ends.append((each and each * before) + fading * last)
        if min(ends) == max(ends):  # a reward that never failed yet may fail
            ends.append(0.0)
        return float(min(ends)), float(max(ends))


def _spanning(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)

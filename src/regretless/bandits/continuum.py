"""A bandit whose arms are the points of an interval or a box. Its two methods are in `cells`."""

import math
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits import migrations
from regretless.bandits.base.learner import (
    SimpleLearner,
    check_rounds,
    check_scale,
    foreign_choice,
)
from regretless.bandits.cells.bins import MOST_BINS, Bins
from regretless.bandits.offers.fields import check_one_amount
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import Table, checked_reward, floats, within
from regretless.core.checks import check_choice, check_count, check_fraction, optional
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.schema import COUNT, Array, Number, State
from regretless.core.storage import stored
from regretless.features.records import Record

if TYPE_CHECKING:
    from regretless.logs import Log
    from regretless.logs.bandit import BanditLog

MOST_AXES = 32

# `size` counts the tree's nodes or the bins along an axis; the last three are for the bins alone.
_FIELDS = [
    ("exploration", "f8"),
    *((name, "i8") for name in ("size", "due", "visits")),
    ("lowest", "f8"),
    ("highest", "f8"),
]
_NO_CELLS = {
    "tallies": np.empty((0, 3)),
    "links": np.empty((0, 7), np.int64),
    "sums": np.empty((0, 3)),
}


def _check_corner(name: str, corner: Table) -> float | list[float]:
    return floats(corner, name).tolist()


def _from_format_1(old: State) -> State:
    return _NO_CELLS | migrations.simple_learner(old, "size", "due", "visits", "lowest", "highest")


@stored("bandits.Continuum", upgrades=[_from_format_1])
class Continuum(SimpleLearner):
    """Plays points from `low` to `high`: two numbers, or two corners of a box.

    `choice.arm` is the point, and `choice.probability` the density that it was drawn with.
    Rewards may be in any units.

    method: "tree" cuts the range finer where it pays, and needs no horizon. "ucbc" is UCB1 on
        equal bins (Auer, Ortner and Szepesvári 2007).
    horizon, smoothness, bins: for "ucbc". The bins along each axis follow from the number of
        rounds and the mean's Hölder exponent. Default: guessed rounds, and a quadratic peak.
    exploration: the share of points drawn from the whole range, so that the log can be evaluated.
        It is 0 by default, as a constant floor would make the regret linear.

    >>> bandit = Continuum(0.0, 10.0, seed=0)
    >>> for _ in range(500):
    ...     price = bandit.choose()
    ...     bandit.learn(price, price.arm * (8 - price.arm))
    >>> round(bandit.best_)
    4
    """

    _OPTIONS = {
        "low": _check_corner,
        "high": _check_corner,
        "method": partial(check_choice, choices=("tree", "ucbc")),
        "horizon": optional(partial(check_rounds, least=1)),
        "smoothness": check_scale,
        "bins": optional(partial(check_count, least=1)),
        "exploration": check_fraction,
    }
    _SCHEMA = {
        "size": Number(int, 1, 2**62),
        "due": Number(int, 1, 2**62),
        "visits": COUNT,
        "lowest": Number(),
        "highest": Number(),
        "tallies": Array(float, None, 3),
        "links": Array(np.int64, "nodes", 7, least=0),
        "sums": Array(float, "nodes", 3),
    }

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        method: str = "tree",
        horizon: int | None = None,
        smoothness: float | None = None,
        bins: int | None = None,
        exploration: float = 0.0,
        seed: int | None = None,
    ) -> None:
        low, high = self.low, self.high = _checked_box(low, high)
        self.method, self.horizon, self.exploration = method, horizon, exploration
        self.smoothness, self.bins, self._point = smoothness, bins, np.empty(low.size)
        if method == "tree" and (bins is not None or smoothness is not None):
            raise InputError('bins and smoothness are for method="ucbc"; give it or leave them out')
        if (self.bins or 1) ** low.size > MOST_BINS:
            raise InputError(f"bins is {bins:,} an axis; give fewer, for {MOST_BINS:,} in all")
        # Plain numbers are several times as quick as arrays of one.
        self._scalar = low.ndim == 0
        self._low: Table = float(low) if self._scalar else low
        self._high: Table = float(high) if self._scalar else high
        self._span: Table = self._high - self._low
        self._volume = math.prod((high - low).ravel().tolist())
        if not 1e-250 < self._volume < 1e250:
            raise InputError(f"the box has a volume of {self._volume:g}; use other units")
        self._start(_FIELDS, seed)
        if method == "tree":
            from regretless.bandits.cells.tree import ZoomingTree  # loads the tuner

            self._cells: Bins | ZoomingTree = ZoomingTree(self._record, low.size)
        else:
            self._cells = Bins(self._record, low.size, self.horizon, self.smoothness, self.bins)
        self._state["exploration"] = self.exploration

    def _apply_option(self, name: str) -> None:
        if name != "exploration":
            super()._apply_option(name)
        self._state["exploration"] = self.exploration

    @property
    def best_(self) -> Table:
        """The best point so far: the middle of a cell that pays well and has been played often."""
        with self._lock:
            return self._arm(self._cells.best())

    def choose(self) -> Choice:
        """Pick a point. Until its reward comes it counts as a visit, which spreads the next."""
        with self._lock:
            cell, density, mean = self._cells.choose(self._point)
            return Choice(cell, self._arm(self._point), density / self._volume, mean)

    def learn(self, choice: Choice, reward: float) -> None:
        """Learn the reward of a choice, at any later time and in any order. Higher is better."""
        if not (isinstance(reward, float) and -LARGEST <= reward <= LARGEST):
            reward = checked_reward(reward)
        if not isinstance(choice, Choice) or choice._evidence is not None:
            raise foreign_choice()
        arm: Table = choice.arm
        if not (self._scalar and isinstance(arm, float) and self._low <= arm <= self._high):
            arm = floats(arm, "the choice's arm")
            inside = arm.shape == np.shape(self._low) and (self._low <= arm) & (arm <= self._high)
            if not np.all(inside):
                raise InputError(
                    f"the choice's arm, {choice.arm}, is not a point from {self._low} to "
                    f"{self._high}; pass what this bandit's `choose` gave"
                )
        with self._lock:
            self._point[:] = (arm - self._low) / self._span
            self._cells.learn(self._point, reward)

    def decide(
        self, context: Record | None = None, allowed: None = None, *, k: None = None
    ) -> Choice:
        """As `choose`. The context is ignored; `ContextualContinuum` uses it."""
        check_one_amount(context, allowed, k)
        return self.choose()

    def learn_decision(
        self,
        context: Record | None,
        action: ArrayLike,
        reward: float,
        *,
        allowed: None = None,
        probability: float | None = None,
    ) -> None:
        """Learn a stored decision, whoever made it."""
        self.learn(Choice(0, action, 1.0), reward)

    def partial_fit(self, log: "Log | BanditLog") -> Self:
        """Learn from a log whose actions are numbers, in its order."""
        from regretless.bandits.offers.logs import with_amounts

        rounds = with_amounts(log)
        if not self._scalar:
            raise InputError("a log has one amount a round; give `low` and `high` as numbers")
        amounts = within(rounds.amounts, "action", self._low, self._high, "low` or `high")
        with self._lock:
            for amount, reward in zip(amounts.tolist(), rounds.rewards.tolist(), strict=True):
                self.learn_decision(None, amount, reward)
        return self

    def fit(self, log: "Log | BanditLog") -> Self:
        """As `partial_fit`, from a clean slate."""
        return self._become(self._untrained().partial_fit(log))

    def _simulate(
        self, rewards: Table, *offers: Table
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise InputError("a continuum has no table of rewards; give a function and `rounds`")

    def __repr__(self) -> str:
        return f"<Continuum: {self._low} to {self._high}, {self.learned_:,} rewards>"

    def _arm(self, point: np.ndarray) -> Table:
        if self._scalar:
            return min(self._low + point.item(0) * self._span, self._high)
        return np.minimum(self._low + point * self._span, self._high)

    def _learned_arrays(self, restoring: bool = False) -> dict[str, np.ndarray]:
        if restoring:
            self._cells.make_room()
        return _NO_CELLS | self._cells.arrays()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._cells.check()


def _checked_box(low: ArrayLike, high: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    low, high = floats(low, "low"), floats(high, "high")
    shapes = {low.shape, high.shape} - {()}
    if len(shapes) > 1 or any(len(s) > 1 or not 1 <= s[0] <= MOST_AXES for s in shapes):
        raise InputError(
            f"low and high have shapes {low.shape} and {high.shape}; give two numbers, "
            f"or two lists of one length, up to {MOST_AXES}"
        )
    low, high = (part.copy() for part in np.broadcast_arrays(low, high))
    for axis, (least, most) in enumerate(zip(low.flat, high.flat, strict=True)):
        if not -LARGEST <= least < most <= LARGEST:
            raise InputError(
                f"{f'axis {axis}' if low.ndim else 'the range'} runs from {least} to {most}; "
                "give finite ends, with low below high"
            )
    return low, high

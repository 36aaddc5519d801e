"""The public face of the continuum-armed bandit."""

import math
from typing import Any

import numpy as np

from regretless.bandits.continuum.bins import MOST_BINS, Bins
from regretless.bandits.continuum.points import FIELDS
from regretless.bandits.inputs import checked_reward, floats, positive
from regretless.bandits.model import LARGEST, require
from regretless.bandits.standalone import Standalone, checked_rounds, foreign, one_of
from regretless.core.checks import check_count, check_fraction
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.storage import stored

MOST_AXES = 32


@stored("bandits.Continuum")
class Continuum(Standalone):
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

    def __init__(
        self,
        low: Any,
        high: Any,
        *,
        method: str = "tree",
        horizon: int | None = None,
        smoothness: float | None = None,
        bins: int | None = None,
        exploration: float = 0.0,
        seed: int | None = None,
    ) -> None:
        low, high = _checked_box(low, high)
        options: dict[str, Any] = {
            "low": low.tolist(),
            "high": high.tolist(),
            "method": one_of("method", method, ("tree", "ucbc")),
            "horizon": None if horizon is None else checked_rounds("horizon", horizon, 1),
            "smoothness": positive("smoothness", smoothness),
            "bins": None if bins is None else check_count("bins", bins, least=1),
            "exploration": check_fraction("exploration", exploration),
        }
        if method == "tree" and (bins is not None or smoothness is not None):
            raise InputError('bins and smoothness are for method="ucbc"; give it or leave them out')
        if (options["bins"] or 1) ** low.size > MOST_BINS:
            raise InputError(f"bins is {bins:,} an axis; give fewer, for {MOST_BINS:,} in all")
        super().__init__(options, seed, FIELDS)
        self._state["exploration"], self._point = options["exploration"], np.empty(low.size)
        # Plain numbers are several times as quick as arrays of one.
        self._scalar = low.ndim == 0
        self._low: Any = float(low) if self._scalar else low
        self._high: Any = float(high) if self._scalar else high
        self._span: Any = self._high - self._low
        self._volume = math.prod((high - low).ravel().tolist())
        if not 1e-250 < self._volume < 1e250:
            raise InputError(f"the box has a volume of {self._volume:g}; use other units")
        self._cells: Any = Bins
        if method == "tree":
            from regretless.bandits.continuum.zoom import Zoom  # loads the tuner

            self._cells = Zoom
        self._cells = self._cells(self._record, low.size, options)

    @property
    def best_(self) -> Any:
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
            raise foreign()
        arm: Any = choice.arm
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

    def simulation_trace(self, *given: Any) -> np.ndarray:
        raise InputError("a continuum has no table of rewards; give a function and `rounds`")

    def __repr__(self) -> str:
        return f"<Continuum: {self._low} to {self._high}, {self.learned_:,} rewards>"

    def _arm(self, point: np.ndarray) -> Any:
        if self._scalar:
            return min(self._low + point.item(0) * self._span, self._high)
        return np.minimum(self._low + point * self._span, self._high)

    def _make_room(self) -> None:
        require(self._state["exploration"] == self._options["exploration"])
        self._cells.make_room()

    def _tensors(self) -> dict[str, np.ndarray]:
        return self._cells.tensors()

    def _check_tensors(self) -> None:
        self._cells.check()


def _checked_box(low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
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

"""Which directions of the weights the choices pin down, and which they do not."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from regretless.inverse.data.features import Whitening, by_action, mixed, whiten
from regretless.inverse.fitting.losses import LossFunction
from regretless.inverse.fitting.soft import SoftPlanner
from regretless.inverse.fitting.surface import ROUGH, Point, Surface

_SHAPING = 1e-12  # a mean squared effect on the log odds, beside the largest or 1, that is none
_FLAT = 1e-11  # information, beside the largest, that is none
_HELD = 100.0  # with information under this many times the penalty, that may be what holds θ


def starting_point(
    planner: SoftPlanner, features: np.ndarray, counts: np.ndarray, loss: LossFunction
) -> tuple[Point, Whitening]:
    """θ = 0, in coordinates that do not depend on how the features are scaled or mixed.

    They are white, and lie along the principal axes of the rewards' effect on the policy.
    Directions without effect in any state (constants, shaping) move from `basis` to `null`.
    """
    allowed = planner.mdp.allowed
    basis, null, scales = whiten(features, allowed)
    surface = Surface(planner, mixed(by_action(features), basis), counts, loss)
    point = surface.at(np.zeros(basis.shape[1]))
    shares = allowed / allowed.sum()
    effects, axes = point.axes(np.arange(len(allowed)), shares, 1.0)
    kept = effects > _SHAPING * effects.max(initial=1.0)
    point.slopes = point.refine(ROUGH) @ axes[:, kept]
    surface.features, point.weights = mixed(surface.features, axes[:, kept]), point.weights[kept]
    null = np.hstack([null, basis @ axes[:, ~kept]])
    return point, Whitening(basis @ axes[:, kept], null, scales)


@dataclass(frozen=True, eq=False)
class Identification:
    """The axes of the information at a fit. Columns of `axes` are in the fit's coordinates."""

    frame: Whitening
    information: np.ndarray
    axes: np.ndarray
    flat: np.ndarray  # axes along which the choices in the states seen do not change
    running: np.ndarray  # axes along which the fit would improve for ever

    @classmethod
    def at(cls, point: Point, frame: Whitening, penalty: float) -> "Identification":
        """A run-off is an axis of little information on which the penalty holds back a step
        that would still change some log odds: without end, each step changes them by about 1."""
        information, axes = point.axes(point.surface.seen, point.loss.metric)
        weak = information < _HELD * penalty
        flat = information < _FLAT * information.max(initial=1.0)
        running = np.zeros(len(weak), bool)
        if weak.any():
            seen = point.surface.seen
            scores = point.scores(seen)[point.surface.planner.mdp.allowed[seen]]
            reach = np.abs(scores @ axes[:, weak]).max(axis=0)
            step = penalty * (point.weights @ axes[:, weak]) / (information[weak] + penalty)
            if np.abs(scores @ (axes[:, weak] @ step)).max() > 0.3:
                running[weak] = reach > 1e-4
        return cls(frame, information, axes, flat & ~running, running)

    @property
    def firm(self) -> np.ndarray:
        return self.axes[:, ~(self.flat | self.running)]

    def unidentified(self) -> np.ndarray:
        """A row for each direction of θ that changes no choice, as sparse as elimination gets."""
        basis, null, scales = self.frame
        rows = np.hstack([null, basis @ self.axes[:, self.flat]]).T * scales
        if len(rows):
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            pivots = np.sort(linalg.qr(rows, mode="r", pivoting=True)[1][: len(rows)])
            rows = np.linalg.lstsq(rows[:, pivots], rows)[0]
            rows[np.abs(rows) < 1e-5] = 0.0
            rows *= scales[pivots, None]
        return rows / scales

    def unbounded(self) -> np.ndarray:
        """A mask of the weights that owe most of their uncertainty to a run-off."""
        loads = (self.frame.basis @ self.axes) ** 2 / self.information.clip(min=1e-12)
        return loads[:, self.running].sum(axis=1) > loads[:, ~(self.running | self.flat)].sum(
            axis=1
        )

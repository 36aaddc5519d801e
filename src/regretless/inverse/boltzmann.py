"""Fit linear rewards so that their Boltzmann policy resembles the expert's."""

import math
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import Fits
from regretless.core.text import printable
from regretless.inverse.apprentice import RewardLearner
from regretless.inverse.demonstrations import Demonstrations
from regretless.inverse.descent import LEASH, Descent
from regretless.inverse.features import by_action
from regretless.inverse.identification import Identification, starting_point
from regretless.inverse.losses import LossFunction
from regretless.inverse.notes import notes
from regretless.inverse.restarts import descend_with_restarts
from regretless.inverse.soft import SoftPlanner
from regretless.inverse.surface import Point, Surface
from regretless.mdp import MDP
from regretless.mdp.checks import labels, numbers
from regretless.parallel.threads import serial_blas

_MOST_PENALTIES = 20
_ITERATIONS = {"natural": 200, "plain": 2000, "rprop": 2000}


class FitWarning(UserWarning):
    """The weights ran off, or the search stopped early."""


class BoltzmannIRL(RewardLearner):
    """The machinery of `GradientIRL` and `LikelihoodIRL`, which differ in their loss."""

    _loss: ClassVar[LossFunction]

    counts_: np.ndarray
    unidentified_: np.ndarray
    separated_: bool
    converged_: bool
    iterations_: int
    history_: np.ndarray
    loss_: float
    penalty_: float
    notes_: tuple[str, ...]

    def __init__(
        self,
        mdp: MDP | None,
        features: Any,
        *,
        discount: float = 0.99,
        method: str = "natural",
        penalty: float | Literal["auto"] = 0.0,
        tol: float = 1e-9,
        max_iterations: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(mdp, features, discount)
        if not isinstance(method, str) or method not in _ITERATIONS:
            raise InputError(f"method is {method!r}; give 'natural', 'plain' or 'rprop'")
        for name, value in {"penalty": 0 if penalty == "auto" else penalty, "tol": tol}.items():
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                other = ", or 'auto'" * (name == "penalty")
                raise InputError(f"{name} is {value!r}; give a number, 0 or more{other}")
        self.method, self.penalty, self.tol = method, penalty, float(tol)
        limit = _ITERATIONS[method] if max_iterations is None else max_iterations
        self.max_iterations = check_count("max_iterations", limit, least=1)
        named = labels(names, self.features.shape[-1], "features")
        self.names = tuple(f"θ{name}" if names is None else str(name) for name in named)

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        names = "discount", "method", "penalty", "tol", "max_iterations", "names"
        options = {name: getattr(self, name) for name in names}
        BoltzmannIRL.__init__(self, self.mdp, self.features, **options)

    def fit(self, states: Any, actions: Any, **rows: Any) -> Self:
        super().fit(states, actions, **rows)
        if self.separated_ or not self.converged_:
            warnings.warn(printable(self.notes_[0]), FitWarning, stacklevel=2)
        return self

    fit.__doc__ = RewardLearner.fit.__doc__

    @serial_blas()
    def loss(self, weights: Any) -> float:
        """The loss per decision of the demonstrations that were fitted, at any weights."""
        return self._at(weights).loss.total / float(self.counts_.sum())

    @serial_blas()
    def gradient(self, weights: Any) -> np.ndarray:
        """The exact gradient of `loss`."""
        return self._at(weights).gradient / self.counts_.sum()

    def _at(self, weights: Any) -> Point:
        self._check_fitted()
        features = by_action(self._features_in(self.mdp_))
        theta = numbers(weights, "weights")
        if theta.shape != features.shape[2:] or not np.isfinite(theta).all():
            raise InputError(f"weights is {weights!r:.60}; give {features.shape[2]} finite numbers")
        planner = SoftPlanner(self.mdp_, self.discount)
        counts = self.counts_.reshape(self.mdp_.shape)
        return Surface(planner, features, counts, type(self)._loss).at(theta)

    def _learn(
        self, mdp: MDP, features: Any, shown: Demonstrations, moves: np.ndarray | None
    ) -> dict[str, Any]:
        counts = shown.counts(mdp.shape)
        # Weights that sum to less than a decision a row must not tighten the leash.
        unit = min(1.0, float(shown.weights.max()))
        leash = LEASH * unit
        penalty = unit if self.penalty == "auto" else float(self.penalty)
        planner = SoftPlanner(mdp, self.discount)
        point, frame = starting_point(planner, features, counts, type(self)._loss)
        history: list[float] = []
        for last in (*[False] * _MOST_PENALTIES, True):
            descent = Descent(penalty or leash, self.tol, self.max_iterations)
            point, converged, losses = descend_with_restarts(descent, self.method, point)
            history = history[:-1] + losses
            if last or self.penalty != "auto":
                break
            better = max(_by_evidence(point, penalty), leash)
            if abs(better - penalty) <= 0.05 * penalty:
                break
            penalty = better
        found = Identification.at(point, frame, 0.0 if self.penalty else leash)
        separated = bool(found.running.any())
        if converged and not (separated or self.penalty):
            point = _unleashed(point, found)
        weights = frame.basis @ point.weights
        learned = {
            "weights_": weights,
            "rewards_": features @ weights,
            "policy_": point.plan.policy,
            "log_policy_": point.plan.log_policy,
            "counts_": counts,
            "penalty_": penalty,
            "unidentified_": found.unidentified(),
            "separated_": separated,
            "converged_": bool(converged),
            "iterations_": len(history) - 1,
            "history_": np.array(history) / counts.sum(),
            "loss_": point.loss.total / float(counts.sum()),
        }
        learned["notes_"] = notes(self.names, learned, found.unbounded())
        return learned | self._inference(point, found, penalty, shown, moves)

    def _inference(
        self,
        point: Point,
        found: Identification,
        penalty: float,
        shown: Demonstrations,
        moves: np.ndarray | None,
    ) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        if not hasattr(self, "weights_"):
            return f"{type(self).__name__}(discount={self.discount}, method={self.method!r})"
        weights = np.array2string(self.weights_, precision=4, threshold=10, max_line_width=200)
        flags = f"converged={self.converged_}, separated={self.separated_}"
        return f"{type(self).__name__}(weights={weights}, {flags})"


def _by_evidence(point: Point, penalty: float) -> float:
    """MacKay's (1992) update: the number of weights that the data determine, over |θ|²."""
    information = np.linalg.eigvalsh(point.metric()).clip(min=0)
    size = float(point.weights @ point.weights)
    return float((information / (information + penalty)).sum()) / size if size > 1e-12 else penalty


def _unleashed(point: Point, found: Identification) -> Point:
    """One natural step without the leash, which takes out its small bias."""
    information = found.information[~found.flat]
    step = found.firm @ (point.gradient @ found.firm / information)
    after = point.surface.at(point.weights - step, point)
    return after if after.loss.total <= point.loss.total * (1 + 1e-13) else point

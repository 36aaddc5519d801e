"""Fit linear rewards so that their Boltzmann policy resembles the expert's."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import check_choice, check_count, check_positive
from regretless.core.errors import InputError
from regretless.core.schema import Array, ListOf, State
from regretless.core.text import printable
from regretless.inverse.data.demonstrations import Demonstrations
from regretless.inverse.data.features import by_action
from regretless.inverse.fitting.apprentice import RewardLearner, learned
from regretless.inverse.fitting.descent import WEAK_PENALTY, Minimiser
from regretless.inverse.fitting.identification import Identification, starting_point
from regretless.inverse.fitting.losses import LossFunction
from regretless.inverse.fitting.notes import notes
from regretless.inverse.fitting.restarts import descend_with_restarts
from regretless.inverse.fitting.soft import SoftPlanner
from regretless.inverse.fitting.surface import Point, Surface
from regretless.mdp import MDP
from regretless.mdp.checks import labels, numbers
from regretless.parallel.threads import serial_blas
from regretless.rows.storages import Matrix

_MOST_PENALTIES = 20
_ITERATIONS = {"natural": 200, "plain": 2000, "rprop": 2000}


class FitWarning(UserWarning):
    """The weights ran off, or the search stopped early."""


def _check_penalty(name: str, value: object) -> float | str:
    if not isinstance(value, str):
        return check_positive(name, value, zero=True)
    if value != "auto":
        raise InputError(f"{name} is {value!r}; give a number, 0 or more, or 'auto'")
    return value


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

    _OPTIONS = {
        "method": partial(check_choice, choices=_ITERATIONS),
        "penalty": _check_penalty,
        "tol": partial(check_positive, zero=True),
        "max_iterations": partial(check_count, least=1),
        "names": lambda _, names: names,
    }
    _SCHEMA = {
        "names": ListOf(str, "features", tuple),
        **learned(
            counts_=Array(float, "states", "actions", least=0),
            unidentified_=Array(float, None, "features"),
            history_=Array(float, None, finite=False),
            notes_=tuple[str, ...],
            separated_=bool,
            converged_=bool,
            iterations_=int,
            loss_=float,
            penalty_=float,
        ),
    }

    def __init__(
        self,
        mdp: MDP | None,
        features: Matrix,
        *,
        discount: float = 0.99,
        method: str = "natural",
        penalty: float | Literal["auto"] = 0.0,
        tol: float = 1e-9,
        max_iterations: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(mdp, features, discount)
        self.method, self.penalty, self.tol = method, penalty, tol
        self.max_iterations = _ITERATIONS[self.method] if max_iterations is None else max_iterations
        named = labels(names, self.features.shape[-1], "features")
        self.names = tuple(f"θ{name}" if names is None else str(name) for name in named)

    def fit(self, states: ArrayLike, actions: ArrayLike, **rows: ArrayLike | None) -> Self:
        super().fit(states, actions, **rows)
        if self.separated_ or not self.converged_:
            warnings.warn(printable(self.notes_[0]), FitWarning, stacklevel=2)
        return self

    fit.__doc__ = RewardLearner.fit.__doc__

    @serial_blas()
    def loss(self, weights: ArrayLike) -> float:
        """The loss per decision of the demonstrations that were fitted, at any weights."""
        return self._at(weights).loss.total / float(self.counts_.sum())

    @serial_blas()
    def gradient(self, weights: ArrayLike) -> np.ndarray:
        """The exact gradient of `loss`."""
        return self._at(weights).gradient / self.counts_.sum()

    def _at(self, weights: ArrayLike) -> Point:
        self._check_fitted()
        features = by_action(self._features_in(self.mdp_))
        theta = numbers(weights, "weights")
        if theta.shape != features.shape[2:] or not np.isfinite(theta).all():
            raise InputError(f"weights is {weights!r:.60}; give {features.shape[2]} finite numbers")
        planner = SoftPlanner(self.mdp_, self.discount)
        counts = self.counts_.reshape(self.mdp_.shape)
        return Surface(planner, features, counts, type(self)._loss).at(theta)

    def _learn(
        self, mdp: MDP, features: np.ndarray, shown: Demonstrations, moves: np.ndarray | None
    ) -> State:
        counts = shown.counts(mdp.shape)
        # Weights that sum to less than a decision a row must not tighten the weak penalty.
        unit = min(1.0, float(shown.weights.max()))
        weak = WEAK_PENALTY * unit
        penalty = unit if self.penalty == "auto" else float(self.penalty)
        planner = SoftPlanner(mdp, self.discount)
        point, frame = starting_point(planner, features, counts, type(self)._loss)
        history: list[float] = []
        for last in (*[False] * _MOST_PENALTIES, True):
            descent = Minimiser(penalty or weak, self.tol, self.max_iterations)
            point, converged, losses = descend_with_restarts(descent, self.method, point)
            history = history[:-1] + losses
            if last or self.penalty != "auto":
                break
            better = max(_by_evidence(point, penalty), weak)
            if abs(better - penalty) <= 0.05 * penalty:
                break
            penalty = better
        found = Identification.at(point, frame, 0.0 if self.penalty else weak)
        separated = bool(found.running.any())
        if converged and not (separated or self.penalty):
            point = _without_weak_penalty(point, found)
        weights = frame.basis @ point.weights
        fitted: State = {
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
        fitted["notes_"] = notes(self.names, fitted, found.unbounded())
        return fitted | self._inference(point, found, penalty, shown, moves)

    def _inference(
        self,
        point: Point,
        found: Identification,
        penalty: float,
        shown: Demonstrations,
        moves: np.ndarray | None,
    ) -> State:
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


def _without_weak_penalty(point: Point, found: Identification) -> Point:
    """One natural step without the weak penalty, which takes out its small bias."""
    information = found.information[~found.flat]
    step = found.firm @ (point.gradient @ found.firm / information)
    after = point.surface.at(point.weights - step, point)
    return after if after.loss.total <= point.loss.total * (1 + 1e-13) else point

"""Families of models that can fit any shape: boosted trees, random trees and kernel ridge."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy import linalg

from regretless.core.errors import InputError
from regretless.features.table.design import Design
from regretless.features.table.landmarks import Landmarks, squared_distances
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.models.trees import Trees
from regretless.parallel.threads import serial_openmp

BOOSTING = {"learning_rate": 0.15, "max_leaf_nodes": 8, "l2_regularization": 1.0, "random_state": 0}
MOST_ROUNDS, PATIENCE = 300, 8

_FEWEST_ROWS, _MOST_ACTIONS = 40, 40  # other actions are left to the linear models
_MOST_FOREST_ROWS, _TREES_PER_FOLD, _LEAF_ROWS = 40_000, 16, 3
_MOST_KERNEL_ROWS, _MOST_LANDMARKS, _KERNEL_WIDTH = 40_000, 500, 0.6
_KERNEL_RIDGES = (0.3, 1.0, 3.0, 10.0, 30.0)


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to learn from or to check on, in random order. Only the design's `axes` are used."""

    design: Design
    actions: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    count: int  # of the actions

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        design = Design.joined([replace(part.design, blocks=()) for part in parts])
        arrays = zip(*((part.actions, part.target, part.weights) for part in parts), strict=True)
        actions, target, weights = map(np.concatenate, arrays)
        return cls(design, actions, target, weights, parts[0].count)

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        arrays = self.actions[rows], self.target[rows], self.weights[rows]
        return Examples(self.design[rows], *arrays, self.count)

    @property
    def axes(self) -> np.ndarray:
        return self.design.layout.axes

    @property
    def points(self) -> np.ndarray:
        return self.design.dense[:, self.axes]

    @property
    def nothing(self) -> Effects:
        """A linear model that predicts 0."""
        return Effects.constant(np.zeros(self.count), self.design.dense.shape[1])

    def by_action(self) -> Iterator[tuple[int, "Examples"]]:
        """The commonest actions that have enough rows, each with those rows."""
        counts = np.bincount(self.actions)
        for action in np.argsort(-counts, kind="stable")[:_MOST_ACTIONS]:
            if counts[action] >= _FEWEST_ROWS:
                yield int(action), self[np.flatnonzero(self.actions == action)]

    def blend(self, trees: list[Trees]) -> Blend:
        return Blend(self.nothing, trees=Trees.joined(trees) if trees else None)


class Family(Protocol):
    """A way to fit a model for each action. Its first fit settles its settings for the later."""

    def fit(self, train: Examples, check: Examples) -> Blend:
        """Fit on `train`. The first call may use `check` to choose among a few settings."""


@dataclass
class Boosting:
    """Gradient boosting, for as many rounds as help on the first fold that is held out."""

    rounds: dict[int, int] = field(default_factory=dict)

    def fit(self, train: Examples, check: Examples) -> Blend:
        trees = []
        for action, rows in train.by_action():
            if action not in self.rounds:
                held = check[np.flatnonzero(check.actions == action)]
                model, self.rounds[action] = _boost_until_worse(rows, held)
            elif self.rounds[action]:
                model = _boost(rows, self.rounds[action])
            if self.rounds[action]:
                trees.append(Trees.of_boosting(model, train.axes, [action]))
        return train.blend(trees)


def _boost(rows: Examples, rounds: int, **held: np.ndarray) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to load

    stopping = {"early_stopping": bool(held), "n_iter_no_change": PATIENCE}
    model = HistGradientBoostingRegressor(max_iter=rounds, min_samples_leaf=10, **stopping)
    weights = rows.weights if np.ptp(rows.weights) else None  # equal ones only cost time
    with serial_openmp():
        return model.set_params(**BOOSTING).fit(rows.points, rows.target, weights, **held)


def _boost_until_worse(rows: Examples, held: Examples) -> tuple[Any, int]:
    """Return a model and the best number of rounds, which is 0 if none helps."""
    if not len(held):
        return None, 0
    checked = {"X_val": held.points, "y_val": held.target, "sample_weight_val": held.weights}
    model = _boost(rows, MOST_ROUNDS, **checked)
    return model, int(model.validation_score_.argmax())


class RandomTrees:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), for strong, local effects."""

    def fit(self, train: Examples, check: Examples) -> Blend:
        from sklearn.ensemble import ExtraTreesRegressor

        trees = []
        for action, rows in train[:_MOST_FOREST_ROWS].by_action():
            model = ExtraTreesRegressor(
                _TREES_PER_FOLD,
                min_samples_leaf=max(_LEAF_ROWS, len(rows) // 1000),
                max_features=0.5,
                random_state=len(rows),  # so that each fold grows other trees
            )
            model.fit(rows.points, rows.target, rows.weights)
            trees.append(Trees.of_forest(model, train.axes, action))
        return train.blend(trees)


@dataclass
class KernelRidge:
    """Ridge regression with a Gaussian kernel, on some landmarks (the Nyström method).

    The distance is learned on the first call. For each of the `stretches`, every axis is stretched
    by that power of the last fit's typical slope along it, as in Radhakrishnan and others'
    recursive feature machines.
    """

    stretches: tuple[float, ...] = (0.5,)
    most_landmarks: int = _MOST_LANDMARKS
    ridges: tuple[float, ...] = _KERNEL_RIDGES
    landmarks: Landmarks | None = None
    ridge: float = 1.0

    def fit(self, train: Examples, check: Examples) -> Blend:
        train = train[:_MOST_KERNEL_ROWS]
        if self.landmarks is None:
            some = train[: self.most_landmarks]
            self.landmarks = _place_landmarks(some, 1 / (train.points.std(axis=0) + 1e-3))
            weights = self._choose_ridge(self.landmarks, train, check)
            for power in self.stretches:
                slopes = _slopes(self.landmarks, weights, check[:1000])
                self.landmarks = _place_landmarks(some, self.landmarks.scales * slopes**power)
                weights = self._choose_ridge(self.landmarks, train, check)
        else:
            (weights,) = _kernel_weights(self.landmarks, train, [self.ridge])
        return Blend(train.nothing, (self.landmarks, Effects(weights)))

    def _choose_ridge(self, landmarks: Landmarks, train: Examples, check: Examples) -> np.ndarray:
        tried = _kernel_weights(landmarks, train, self.ridges)
        features = landmarks(check.design.dense)
        predictions = np.array([(features * w[check.actions]).sum(axis=1) for w in tried])
        best = int(((predictions - check.target) ** 2 @ check.weights).argmin())
        self.ridge = self.ridges[best]
        return tried[best]


def _place_landmarks(train: Examples, scales: np.ndarray) -> Landmarks:
    centres = train.points * (scales / max(scales.max(), 1e-30))
    width = _KERNEL_WIDTH * max(float(squared_distances(centres, centres).mean()), 1e-6)
    return Landmarks.of(train.axes, scales / max(scales.max(), 1e-30), centres, width)


def _kernel_weights(landmarks: Landmarks, train: Examples, ridges: Any) -> np.ndarray:
    """For each ridge λ and action, solve (Kᵀ K + λ M) w = Kᵀ y, with M the landmarks' kernel."""
    centres = landmarks.centres.T.astype(float)
    among = np.exp(-squared_distances(centres, centres))
    weights = np.zeros((len(ridges), train.count, len(landmarks)), np.float32)
    for action, rows in train.by_action():
        roots = np.sqrt(rows.weights)
        features = landmarks(rows.design.dense) * roots[:, None]
        gram, moments = features.T @ features, features.T @ (roots * rows.target)
        gram += 1e-3 * np.eye(len(gram))  # landmarks may coincide
        for k, ridge in enumerate(ridges):
            weights[k, action] = linalg.cho_solve(linalg.cho_factor(gram + ridge * among), moments)
    return weights


def _slopes(landmarks: Landmarks, weights: np.ndarray, rows: Examples) -> np.ndarray:
    """The root mean square of the predictions' slope along each scaled axis."""
    features, points = landmarks(rows.design.dense), rows.points * landmarks.scales
    squares = np.zeros(len(rows.axes))
    for own in weights[weights.any(axis=1)]:
        pulls = features * own
        squares += ((pulls @ landmarks.centres.T - pulls.sum(axis=1)[:, None] * points) ** 2).sum(0)
    return np.sqrt(squares)


@dataclass
class UserRegressor:
    """A user's scikit-learn regressor. Files hold no code, so boosted trees learn to mimic it."""

    estimator: Any

    def fit(self, train: Examples, check: Examples) -> Blend:
        trees = []
        for action, rows in train.by_action():
            fitted = cloned(self.estimator, "outcome_model", "predict").fit(
                rows.points, rows.target
            )
            some = train[:_MOST_FOREST_ROWS]
            mimic = _boost(replace(some, target=fitted.predict(some.points)), MOST_ROUNDS // 2)
            trees.append(Trees.of_boosting(mimic, train.axes, [action]))
        return train.blend(trees)


def cloned(estimator: Any, option: str, method: str) -> Any:
    """An unfitted copy of a user's estimator, which must have `fit` and this method."""
    from sklearn.base import clone

    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", method)):
        raise InputError(
            f"{option} is {estimator!r:.80}; give a scikit-learn estimator with fit and {method}"
        )
    return clone(estimator, safe=False)

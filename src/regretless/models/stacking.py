"""Choose among models, and weight them, by how they predict rows that they were not fitted on."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add

import numpy as np

from regretless.models.blend import Blend
from regretless.models.flexible import Examples, Family

ByFold = dict[int, Blend]  # for each fold, a model that was fitted without it

_WORTH_TRYING, _WORTH_KEEPING = 1.3, 2.5  # z-scores, on the first fold and on all


@dataclass
class Stack:
    """A stacked regression (Breiman 1996). Its first member stands unless another is shown to help.

    With `logged`, each fold's probabilities of the actions, models are compared only on how they
    tell the actions apart.
    """

    folds: dict[int, Examples]
    logged: dict[int, np.ndarray] | None = None
    members: list[ByFold] = field(default_factory=list)
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    _predictions: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._roots = np.sqrt(np.concatenate([rows.weights for rows in self.folds.values()]))
        self._target = self._roots * np.concatenate([rows.target for rows in self.folds.values()])

    @property
    def explained(self) -> float:
        """The share of the target's sum of squares that the stack predicts."""
        return float(1 - (self._residuals() ** 2).sum() / (self._target @ self._target + 1e-300))

    def start(self, models: ByFold) -> None:
        self.members, self._predictions = [models], [self._predict(models)]
        self.weights = np.ones(1)

    def offer(self, models: ByFold) -> None:
        """Add these models if they help."""
        from scipy.optimize import nnls  # slow to load

        predictions = self._predict(models)
        if self._merit(predictions) > _WORTH_KEEPING:
            self.members.append(models)
            self._predictions.append(predictions)
            self.weights = nnls(np.column_stack(self._predictions), self._target)[0]

    def try_family(
        self, family: Family, folds: dict[int, Examples] | None = None, less: ByFold | None = None
    ) -> None:
        """Fit it without the first fold, and only if that shows promise without each other.

        A family may learn from other `folds`: the same rows, with `less` still in the target.
        """
        models: ByFold = {}
        folds = folds or self.folds
        for fold, check in folds.items():
            if not len(check.axes):
                return
            train = Examples.joined([rows for k, rows in folds.items() if k != fold])
            order = np.random.default_rng(fold).permutation(len(train))
            models[fold] = family.fit(train[order], check)
            if less is not None:
                models[fold] += less[fold] * -1
            if len(models) == 1 and self._merit(self._predict(models)) < _WORTH_TRYING:
                return
        self.offer(models)

    def models(self, first: int = 0) -> ByFold:
        """The weighted sum of the members from the `first` on."""
        used = [pair for pair in zip(self.members, self.weights, strict=True)][first:]
        return {
            fold: reduce(add, (m[fold] * w for m, w in used if w), Blend(rows.nothing))
            for fold, rows in self.folds.items()
        }

    def _predict(self, models: ByFold) -> np.ndarray:
        parts = []
        for fold, model in models.items():
            rows = self.folds[fold]
            predicted = model(rows.design)
            usual = 0 if self.logged is None else (predicted * self.logged[fold]).sum(axis=1)
            parts.append(predicted[np.arange(len(rows)), rows.actions] - usual)
        joined = np.concatenate(parts)
        return joined * self._roots[: len(joined)]

    def _residuals(self) -> np.ndarray:
        return self._target - self.weights @ np.array(self._predictions)

    def _merit(self, predictions: np.ndarray) -> float:
        """A robust z-score for what predictions of the first folds, or all, add to the stack."""
        known = np.array(self._predictions).T[: len(predictions)]
        news = predictions - known @ np.linalg.lstsq(known, predictions)[0]
        products = news * self._residuals()[: len(predictions)]
        return float(products.sum() / np.sqrt(products @ products + 1e-300))

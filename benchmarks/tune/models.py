"""Real models to tune, on the data that comes with scikit-learn.

Each is a generator of its held-out loss as it trains. `seed` draws the split and the model's own
random numbers, so a run that fixes it has no noise.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC

from regretless.tune import Choice, Integer, Real

warnings.filterwarnings("ignore", module="sklearn")


class Model(NamedTuple):
    space: dict[str, Real | Integer | Choice]
    losses: Callable[..., Iterator[float]]
    steps: int = 1

    def loss(self, seed: int, **params: Any) -> float:
        return list(self.losses(seed, **params))[-1]

    def truth(self, params: dict[str, Any], *, noisy: bool) -> float:
        """The mean over six splits, or the loss on the one that a run without noise uses."""
        return float(np.mean([self.loss(seed, **params) for seed in range(6 if noisy else 1)]))


@cache
def _data(name: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    y = (y - y.mean()) / y.std() if name == "diabetes" else y
    return (x - x.mean(0)) / (x.std(0) + 1e-9 + 2 * (name == "digits")), y


def _split(name: str, seed: int) -> tuple[np.ndarray, ...]:
    x, y = _data(name)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [min(len(y) // 2, 300)])
    return x[train], y[train], x[test[:500]], y[test[:500]]


def _loss(predicted: np.ndarray, y: np.ndarray) -> float:
    """The squared error of numbers, or the log loss of probabilities."""
    if predicted.ndim == 1:
        return float(np.mean((predicted - y) ** 2))
    return float(-np.log(predicted[np.arange(len(y)), y] + 1e-9).mean())


def _svm(seed: int, **params: Any) -> Iterator[float]:
    x, y, new_x, new_y = _split("digits", seed)
    yield float(np.mean(SVC(**params).fit(x, y).predict(new_x) != new_y))


def _kernel_ridge(seed: int, **params: Any) -> Iterator[float]:
    x, y, new_x, new_y = _split("diabetes", seed)
    yield _loss(KernelRidge(**params).fit(x, y).predict(new_x), new_y)


def _boosting(name: str, seed: int, **params: Any) -> Iterator[float]:
    x, y, new_x, new_y = _split(name, seed)
    kind = GradientBoostingRegressor if name == "diabetes" else GradientBoostingClassifier
    model = kind(n_estimators=40, random_state=seed, **params).fit(x, y)
    for predicted in getattr(model, "staged_predict_proba", model.staged_predict)(new_x):
        yield _loss(predicted, new_y)


def _network(name: str, seed: int, width: int, **params: Any) -> Iterator[float]:
    x, y, new_x, new_y = _split(name, seed)
    kind = MLPRegressor if name == "diabetes" else MLPClassifier
    model = kind(hidden_layer_sizes=(width,), random_state=np.random.RandomState(seed), **params)
    for epoch in range(20):
        model.partial_fit(
            x, y, **({} if epoch or name == "diabetes" else {"classes": np.unique(y)})
        )
        yield _loss(getattr(model, "predict_proba", model.predict)(new_x), new_y)


_TREES = {
    "learning_rate": Real(1e-3, 1, log=True),
    "max_depth": Integer(1, 8),
    "min_samples_leaf": Integer(1, 64, log=True),
    "subsample": Real(0.2, 1),
    "max_features": Real(0.1, 1),
}
_LAYERS = {
    "learning_rate_init": Real(1e-5, 1, log=True),
    "alpha": Real(1e-6, 10, log=True),
    "width": Integer(4, 64, log=True),
    "batch_size": Integer(50, 200, log=True),
    "activation": Choice("relu", "tanh", "logistic"),
}
_KERNELS = {
    "alpha": Real(1e-5, 1e3, log=True),
    "gamma": Real(1e-5, 10, log=True),
    "kernel": Choice("rbf", "laplacian"),
}
MODELS = {
    "svm-digits": Model({"C": Real(1e-2, 1e4, log=True), "gamma": Real(1e-6, 1, log=True)}, _svm),
    "kernel-diabetes": Model(_KERNELS, _kernel_ridge),
    "boosting-diabetes": Model(_TREES, partial(_boosting, "diabetes"), 40),
    "network-digits": Model(_LAYERS, partial(_network, "digits"), 20),
    "boosting-cancer": Model(_TREES, partial(_boosting, "breast_cancer"), 40),
    "network-diabetes": Model(_LAYERS, partial(_network, "diabetes"), 20),
}

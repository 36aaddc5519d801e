"""A kernel model for rewards where each state has one action that pays more than the others.

Routing and triage are like that. A reward for one action then speaks against every other, which
models that are fitted action by action cannot use. With rewards of variance 1,

    E[r | x, a] = level + span × softmax(f(x))ₐ,    and each fₐ is a kernel regression.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import softmax

from regretless.features.table.landmarks import Landmarks, squared_distances
from regretless.models.blend import Blend
from regretless.models.flexible import Examples
from regretless.models.linear.effects import Effects

_SPAN, _NOISE = 2.0, 0.6  # those of a yes/no reward that the right action usually earns
_LOW = 0.1  # a wrong action earns a low quantile of the rewards, and this share of the span
_RIDGE, _COPY_RIDGE = 0.1, 0.01
_ROUNDS, _CURVATURE = 30, 0.03
_MOST_ROWS, _MOST_CELLS = 20_000, 600_000  # rows × actions


@dataclass
class OneBestAction:
    """A `Family` that is fitted on the rewards themselves, and returns the actions' contrasts."""

    landmarks: Landmarks

    def fit(self, train: Examples, check: Examples) -> Blend:
        train = train[: min(_MOST_ROWS, _MOST_CELLS // train.count)]
        centres = self.landmarks.centres.T.astype(float)
        among = np.exp(-squared_distances(centres, centres)) + 1e-3 * np.eye(len(centres))
        kernel = self.landmarks(train.design.dense)
        # Along these axes the features are orthogonal, and the kernel's penalty is a plain ridge.
        sizes, axes = linalg.eigh((kernel.T @ kernel).astype(float), among)
        features, sizes = kernel @ axes.astype(np.float32), sizes.clip(0)[:, None]
        means = _SPAN * softmax(features @ _fit_logits(features, sizes, train), axis=1)

        # A blend has no softmax, so a ridge regression copies the contrasts that it gives.
        contrasts = means - means[np.arange(len(train)), train.actions, None]
        weights = axes @ (features.T @ contrasts / (sizes + _COPY_RIDGE))
        return Blend(train.nothing, (self.landmarks, Effects(weights.T.astype(np.float32))))


def _fit_logits(features: np.ndarray, sizes: np.ndarray, train: Examples) -> np.ndarray:
    """The weights of f, features × actions, by ridge regression. `sizes` is each Σ feature²."""
    from scipy.optimize import minimize  # slow to load

    shape, taken = (features.shape[1], train.count), (np.arange(len(train)), train.actions)
    level = np.quantile(train.target, _LOW) + _LOW * _SPAN
    # The search is far shorter in units in which the loss curves alike in all directions.
    units = (_CURVATURE / train.count * sizes + _RIDGE) ** -0.5

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = units * flat.reshape(shape)
        shares = softmax(features @ weights.astype(np.float32), axis=1)
        errors = level + _SPAN * shares[taken] - train.target
        pulls = (train.weights * errors / _NOISE * _SPAN * shares[taken]).astype(np.float32)
        slopes = -shares * pulls[:, None]
        slopes[taken] += pulls
        total = train.weights @ errors**2 / _NOISE + _RIDGE * (weights**2).sum()
        return total / 2, (units * (features.T @ slopes + _RIDGE * weights)).ravel()

    start, options = np.zeros(shape).ravel(), {"maxiter": _ROUNDS}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return (units * found.x.reshape(shape)).astype(np.float32)

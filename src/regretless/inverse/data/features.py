"""Check reward features, and put them in coordinates that no rescaling or mixing changes."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from regretless.core.errors import InputError
from regretless.mdp import MDP
from regretless.mdp.checks import Matrix, numbers

MOST_FEATURES = 5000
MOST_ENTRIES = 500_000_000
_COLLINEAR = 1e-11
_CHUNK = 8192


def check_size(rows: int, width: int) -> None:
    if width > MOST_FEATURES or rows * width > MOST_ENTRIES:
        raise InputError(
            f"there are {width:,} features in {rows:,} rows, and the limits are "
            f"{MOST_FEATURES:,} features and {MOST_ENTRIES:,} entries; use fewer or merge states"
        )


def checked_features(given: Matrix, mdp: MDP | None) -> np.ndarray:
    """A copy, (S, k) or (S, A, k). Features of actions that are not allowed may be NaN."""
    if sparse.issparse(given):
        check_size(int(np.prod(given.shape[:-1])), given.shape[-1])
        given = given.toarray()
    features = numbers(given, "features")
    states, actions = ("S", "A") if mdp is None else mdp.shape
    if mdp is not None and features.ndim == 2 and mdp.shape[0] < len(features) == mdp.allowed.size:
        features = features.reshape(*mdp.shape, -1)
    leading = features.shape[:-1]
    fits = mdp is None or leading == mdp.shape[: len(leading)]
    if not (fits and len(leading) in (1, 2) and features.size):
        raise InputError(
            f"features has shape {features.shape}; give ({states}, k) by state or "
            f"({states}, {actions}, k) by state and action"
        )
    check_size(int(np.prod(leading)) if mdp is None else mdp.allowed.size, features.shape[-1])
    features = np.array(features, order="C")
    faulty = ~(np.abs(features) <= 1e100)
    if mdp is not None and features.ndim == 3:
        features[faulty & ~mdp.allowed[..., None]] = 0.0
        faulty[~mdp.allowed] = False
    if faulty.any():
        place = np.argwhere(faulty)[0].tolist()
        raise InputError(f"features{place} is {features[tuple(place)]:g}; give a finite number")
    return features


def by_action(features: np.ndarray) -> np.ndarray:
    """(S, A, k), or (S, 1, k) where all actions share their state's features."""
    return features.reshape(len(features), -1, features.shape[-1])


class Whitening(NamedTuple):
    """`features @ basis` has orthogonal columns of mean square 1, and `features @ null` is 0."""

    basis: np.ndarray
    null: np.ndarray
    scales: np.ndarray  # each feature's root mean square, or 1 if that is 0


def whiten(features: np.ndarray, allowed: np.ndarray) -> Whitening:
    """By QR, as a Gram matrix would lose half the digits of features that are nearly alike."""
    width = features.shape[-1]
    rows = features[allowed] if features.ndim == 3 and not allowed.all() else features
    rows = rows.reshape(-1, width)
    triangle = np.zeros((width, width))
    for first in range(0, len(rows), _CHUNK):
        triangle = np.asarray(
            np.linalg.qr(np.vstack([triangle, rows[first : first + _CHUNK]]), "r")
        )
    triangle /= np.sqrt(len(rows))
    scales = np.hypot.reduce(triangle, axis=0, initial=0.0)
    scales[scales == 0] = 1.0
    _, sizes, directions = linalg.svd(triangle / scales, lapack_driver="gesvd")
    kept, directions = sizes > _COLLINEAR * sizes[0], directions.T / scales[:, None]
    return Whitening(directions[:, kept] / sizes[kept], directions[:, ~kept], scales)


def mixed(features: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """`features @ basis` in one product."""
    rows = features.reshape(len(features) * features.shape[1], len(basis)) @ basis
    return rows.reshape(*features.shape[:2], *basis.shape[1:])

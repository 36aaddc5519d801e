"""A long batch may be condensed by Cholesky, which must cost no accuracy that matters."""

import numpy as np
import pytest
from scipy import sparse

from regretless.regression import LeastSquares
from regretless.regression.kernels.condensing import condensed
from regretless.rows import as_rows

RNG = np.random.default_rng(11)
PLAIN = RNG.normal(size=(5000, 12))
BATCHES = {
    "plain": PLAIN,
    "float32": PLAIN.astype(np.float32),
    "unlike units": PLAIN * np.logspace(-6, 6, 12),
    "an empty column": PLAIN * (np.arange(12) != 4),
    "a column whose squares underflow": PLAIN * np.where(np.arange(12) == 4, 1e-170, 1),
    "nearly collinear": PLAIN[:, :1] + 1e-6 * PLAIN,
    "sparse": sparse.csr_array(PLAIN * (RNG.random(PLAIN.shape) < 0.1)),
}


@pytest.mark.parametrize("name", BATCHES)
def test_exact_targets_give_back_their_weights(name):
    features = BATCHES[name]
    dense = features.toarray() if sparse.issparse(features) else features.astype(float)
    sizes = np.abs(dense).max(axis=0)
    weights = np.divide(np.arange(1.0, 13), sizes, out=np.zeros(12), where=sizes > 0)
    model = LeastSquares(ridge=0).fit(features, dense @ weights)
    np.testing.assert_allclose(model.weights_, weights, rtol=1e-7, atol=1e-12)
    assert model.count_ == 5000


def test_long_batches_add_up_with_a_ridge():
    targets = RNG.normal(size=5000)
    model = LeastSquares(ridge=30).partial_fit(PLAIN[:2000], targets[:2000])
    model.partial_fit(PLAIN[2000:], targets[2000:])
    inverse = np.linalg.inv(PLAIN.T @ PLAIN + 30 * np.eye(12))
    np.testing.assert_allclose(model.weights_, inverse @ PLAIN.T @ targets)
    np.testing.assert_allclose(model.leverages(np.eye(12)), inverse.diagonal())


def with_outlier(row):
    features = np.column_stack([PLAIN, PLAIN[:, 0]])
    features[row, 0] = 1e4
    return features


POINTS, LEVELS = RNG.random((5000, 1)), np.minimum(RNG.geometric(0.5, 5000), 11) - 1
WIDE = RNG.normal(size=(8400, 520))
COLLINEAR = {
    "a sum": np.column_stack([PLAIN, PLAIN[:, 0] + PLAIN[:, 1]]),
    "nearly a sum": np.column_stack([PLAIN[:, 1:], PLAIN[:, 1:3].sum(1) + 1e-5 * PLAIN[:, 0]]),
    "copies and zeros": np.column_stack([PLAIN, PLAIN[:, :5], np.zeros(5000)]),
    "rank 3": PLAIN[:, :3] @ RNG.normal(size=(3, 16)),
    "rare levels and a constant": np.column_stack([np.eye(11)[LEVELS], np.ones(5000)]),
    "two sparse factors": sparse.csr_array(np.hstack(np.eye(15)[RNG.integers(15, size=(2, 5000))])),
    "powers": POINTS ** np.arange(12),
    "an outlier that the sample misses": with_outlier(1),
    "an outlier in the sample": with_outlier(0),
    "wide": np.column_stack([WIDE, WIDE[:, 0] - WIDE[:, 7]]),
}


@pytest.mark.parametrize("name", COLLINEAR)
def test_collinear_batches_are_condensed_and_match_the_svd(name):
    features = COLLINEAR[name]
    dense = features.toarray() if sparse.issparse(features) else features
    rng, (count, width) = np.random.default_rng(0), dense.shape
    targets = dense @ rng.normal(size=width) + 0.01 * rng.normal(size=count)
    assert len(condensed(as_rows(features), targets)[1]) == width
    left, sizes, right = np.linalg.svd(dense, full_matrices=False)
    sizes[sizes < 1e-12 * sizes[0]] = 0
    for ridge, tolerance in [(1.0, 1e-10), (0.0, 1e-6)]:
        gains = np.divide(sizes, sizes**2 + ridge, out=np.zeros(width), where=sizes > 0)
        exact = (gains * (targets @ left)) @ right
        weights = LeastSquares(ridge=ridge).fit(features, targets).weights_
        assert np.linalg.norm(weights - exact) < tolerance * np.linalg.norm(exact)


@pytest.mark.parametrize("count", [300, 5000])
@pytest.mark.parametrize("degree", [20, 25])
def test_a_rank_that_no_pivot_shows_still_gives_a_short_solution(count, degree):
    features = POINTS[:count] ** np.arange(degree)
    targets = np.random.default_rng(1).normal(size=count)
    exact = np.linalg.lstsq(features, targets, rcond=1e-12)[0]
    weights = LeastSquares(ridge=0).fit(features, targets).weights_
    assert np.linalg.norm(weights - exact) < 0.01 * np.linalg.norm(exact)

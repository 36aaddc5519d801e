import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.regression import LeastSquares


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@given(
    seed=st.integers(0, 99), width=st.integers(1, 20), cuts=st.lists(st.integers(0, 60), max_size=8)
)
def test_it_is_the_ridge_solution_however_the_rows_are_cut(storage, seed, width, cuts):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(60, width)) * (rng.random((60, width)) < 0.5), rng.normal(size=60)
    model, gram = LeastSquares(ridge=0.5), x.T @ x + 0.5 * np.eye(width)
    for part in np.split(np.arange(60), sorted(cuts)):
        model.partial_fit(storage(x[part]), y[part])
    np.testing.assert_allclose(
        model.predict(storage(x)), x @ np.linalg.solve(gram, x.T @ y), atol=1e-10
    )
    np.testing.assert_allclose(
        model.leverages(x), np.diag(x @ np.linalg.solve(gram, x.T)), atol=1e-10
    )


def test_it_is_accurate_where_the_normal_equations_are_not():
    x = np.vander(np.linspace(0, 1, 400), 13)
    assert np.linalg.cond(x) > 1e8
    model = LeastSquares(ridge=0)
    for row in x:
        model.partial_fit(row, row.sum())
    np.testing.assert_allclose(model.weights_, 1, atol=1e-5)


@pytest.mark.slow
def test_a_hundred_million_rows_leave_only_rounding():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10**6, 1)) + 1e-5 * rng.normal(size=(10**6, 2))
    y, model = x @ [3.0, -2.0], LeastSquares(ridge=0)
    for _ in range(100):
        model.partial_fit(x, y)
    assert model.count_ == 10**8
    np.testing.assert_allclose(model.weights_, [3, -2], atol=1e-8)


def test_without_a_ridge_too_few_rows_give_the_shortest_solution():
    x = np.random.default_rng(0).normal(size=(3, 6))
    np.testing.assert_allclose(
        LeastSquares(ridge=0).fit(x, [1, 2, 3]).weights_, np.linalg.pinv(x) @ [1, 2, 3]
    )


def test_it_resumes_exactly_and_refuses_bad_rows(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    model = LeastSquares().fit(x[:20], y[:20])
    model.save(tmp_path / "model.rl")
    for row, target in (
        ([1, 2], 0),
        ([1, 2, np.nan], 0),
        ([1, 2, 3], np.inf),
        ([1, 2, 1e200], 0),
        (x, y[1:]),
    ):
        with pytest.raises(rl.InputError):
            model.partial_fit(row, target)
    loaded = rl.load(tmp_path / "model.rl").partial_fit(x[20:], y[20:])
    np.testing.assert_array_equal(loaded.weights_, model.partial_fit(x[20:], y[20:]).weights_)
    with pytest.raises(rl.InputError, match="use SAG"):
        LeastSquares().fit(sparse.eye_array(1, 80_000), [1])


def test_more_columns_than_the_limit_are_refused():
    with pytest.raises(rl.InputError, match="up to 20,000"):
        LeastSquares().fit(np.ones((1, 20_001)), [1.0])

import numpy as np
import pytest
from scipy import sparse

import regretless as rl
from regretless.regression import SAG, SVRG, FastGD


def problem(count, width=6, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, width)) * (rng.random((count, width)) < 0.6)
    return x, x @ rng.normal(size=width) + rng.normal(size=count)


@pytest.mark.parametrize("make", [SVRG, SAG])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ridge", [0, 3.0, 1e4])
def test_on_fixed_rows_they_reach_the_ridge_solution(make, storage, ridge):
    x, y = problem(300)
    model = make(ridge=ridge).fit(storage(x), y, passes=150)
    exact = np.linalg.solve(x.T @ x + ridge * np.eye(6), x.T @ y)
    np.testing.assert_allclose(model.weights_, exact, atol=1e-10)
    np.testing.assert_allclose(model.exact_weights(), exact, atol=1e-10)


@pytest.mark.parametrize("make", [FastGD, SVRG, SAG])
def test_the_penalty_is_half_the_ridge_times_the_square(make):
    assert make(ridge=1).fit([[1.0]], [1.0], passes=5000).weights_ == pytest.approx(0.5)


@pytest.mark.parametrize("make", [FastGD, SVRG, SAG])
@pytest.mark.parametrize("adaptive", [False, True])
def test_the_tracking_error_falls_as_rows_arrive(make, adaptive):
    (x, y), model, errors = problem(64_000), make(adaptive=adaptive), []
    for part in np.split(np.arange(64_000), [250]):
        errors.append(model.partial_fit(x[part], y[part]).tracking_error())
    ridge = 64_000**0.6 if adaptive else 1
    exact = np.linalg.solve(x.T @ x + ridge * np.eye(6), x.T @ y)
    assert errors[1] == pytest.approx(np.linalg.norm(model.weights_ - exact))
    assert errors[1] < errors[0] / 3


def test_fast_gd_takes_the_talks_step():
    model = FastGD(ridge=0, decay=1, step_size=0.25, patience=4)
    theta, row = np.zeros(2), np.array([0.6, 0.8])
    for n in range(20):
        theta += 4 / (4 * (4 + n)) * (1 - theta @ row) * row
        np.testing.assert_allclose(model.partial_fit(row, 1).weights_, theta)


def test_wide_rows_have_a_tracking_error_too():
    x = sparse.random_array((200, 80_000), density=2e-4, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=200)
    model = SAG().fit(x, y, passes=300)
    exact = x.T @ np.linalg.solve((x @ x.T).toarray() + np.eye(200), y)
    np.testing.assert_allclose(model.weights_, exact, atol=1e-8)
    assert model.tracking_error() < 1e-7


@pytest.mark.parametrize("make", [FastGD, SVRG, SAG])
def test_they_resume_exactly_and_refuse_bad_rows(make, tmp_path):
    x, y = problem(200)
    model = make(seed=3).partial_fit(x[:77], y[:77])
    model.save(tmp_path / "model.rl")
    for row, target in ((x[0, 1:], 0), (x[0] * np.nan, 0), (x[0], np.nan)):
        with pytest.raises(rl.InputError):
            model.partial_fit(row, target)
    loaded = rl.load(tmp_path / "model.rl")
    for row, target in zip(x[77:], y[77:], strict=True):
        loaded.partial_fit(row, target)
    np.testing.assert_array_equal(loaded.weights_, model.partial_fit(x[77:], y[77:]).weights_)


def test_a_new_ridge_takes_effect_and_unseeded_draws_are_fresh_after_a_load(tmp_path):
    x, y = problem(100)
    model = SVRG(steps=500, seed=None).partial_fit(x[:99], y[:99])
    model.ridge, model.steps = 50.0, 20_000
    exact = np.linalg.solve(x.T @ x + 50 * np.eye(6), x.T @ y)
    np.testing.assert_allclose(model.partial_fit(x[99], y[99]).weights_, exact, atol=1e-8)
    FastGD(seed=None).partial_fit(x, y).save(tmp_path / "model.rl")
    first, second = (rl.load(tmp_path / "model.rl").partial_fit(x, y).weights_ for _ in "ab")
    assert (first != second).any()

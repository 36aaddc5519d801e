import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.value import LSTD, ConvergenceWarning


def relative(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def on_one_path(x, rewards):
    return rl.Transitions(x[:-1], rewards, x[1:])


@given(
    width=st.integers(1, 30),
    seed=st.integers(0, 99),
    trace_decay=st.sampled_from([0, 0.6, 1]),
    ridge=st.sampled_from([0, 0.3]),
    solver=st.sampled_from(["direct", "iterative"]),
    off_policy=st.booleans(),
)
def test_it_solves_the_textbook_equations(
    walk, width, seed, trace_decay, ridge, solver, off_policy
):
    log = walk(400, width, seed, off_policy=off_policy)
    a, b = log.equations(0.9, trace_decay)
    model = LSTD(discount=0.9, trace_decay=trace_decay, ridge=ridge, solver=solver, tol=1e-7)
    model.fit(log.data())
    exact = log.x @ np.linalg.solve(a + ridge * np.eye(width), b)
    assert model.converged_
    assert relative(model.predict(log.features), exact) < 1e-7


def test_termination_stops_the_future_and_a_cut_does_not():
    states = np.eye(2)[[0, 1]], np.eye(2)[[1, 0]]
    ended = rl.Transitions(states[0], [1, 1], states[1], terminated=[False, True])
    cut = rl.Transitions(states[0], [1, 1], states[1], episodes=[0, 1])
    np.testing.assert_allclose(LSTD(discount=0.9).fit(ended).weights_, [1.9, 1])
    np.testing.assert_allclose(LSTD(discount=1).fit(ended).weights_, [2, 1])
    np.testing.assert_allclose(LSTD(discount=0.9, trace_decay=0.5).fit(cut).weights_, [10, 10])
    with pytest.raises(rl.InputError, match="no row is terminated"):
        LSTD(discount=1).fit(cut)


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_collinear_empty_and_badly_scaled_columns_change_no_value(solver, convert):
    rng = np.random.default_rng(0)
    x, rewards = rng.normal(size=(301, 4)), rng.normal(size=300)
    messy = np.column_stack([x, x[:, 0], x[:, 1] - x[:, 2], np.zeros(301)])
    messy *= [1e-9, 1, 1e9, 1e20, 1e-9, 3, 1]
    model = LSTD(solver=solver, tol=1e-6).fit(on_one_path(convert(messy), rewards))
    assert relative(model.predict(messy), LSTD().fit(on_one_path(x, rewards)).predict(x)) < 1e-6
    assert model.converged_ and model.weights_[6] == 0
    np.testing.assert_allclose(model.weights_[0], model.weights_[4], rtol=5e-2)


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_contradictory_equations_are_reported(solver):
    loop_and_end = rl.Transitions(np.eye(2), [1, 1], np.eye(2), terminated=[False, True])
    with pytest.warns(ConvergenceWarning, match="add a ridge"):
        assert not LSTD(discount=1, solver=solver).fit(loop_and_end).converged_


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-8])
def test_wide_dense_rows_are_sampled_and_the_error_is_no_understatement(tol):
    rng = np.random.default_rng(0)
    x = np.cumsum(rng.normal(size=(6001, 300)), axis=1) + 1
    x[:, 7] = np.arange(6001) == 4321
    data = on_one_path(x, rng.normal(size=6000))
    model = LSTD(tol=tol).fit(data)
    exact = np.linalg.solve(x[:-1].T @ (x[:-1] - 0.99 * x[1:]), data.rewards @ x[:-1])
    assert model.route_ == "sampled"
    assert relative(model.predict(x), x @ exact) <= model.error_ <= tol


def test_a_million_sparse_columns_need_no_square_matrix():
    rng = np.random.default_rng(0)
    table = sparse.random_array((300, 10**6), density=1e-5, rng=rng, format="csr")
    table += sparse.eye_array(300, 10**6)
    path, rewards = rng.integers(300, size=5001), rng.normal(size=5000)
    data = on_one_path(table[path], rewards)
    LSTD().fit(data)
    tracemalloc.start()
    model = LSTD().fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tabular = LSTD().fit(on_one_path(np.eye(300)[path], rewards))
    assert model.route_ == "sparse" and peak < 100e6
    assert relative(model.predict(table), tabular.weights_) <= model.error_ <= 1e-3


def test_a_long_corridor_is_factored():
    states = sparse.eye_array(5001, format="csr")
    data = rl.Transitions(states[:-1], -np.ones(5000), states[1:], None, np.arange(5000) == 4999)
    model = LSTD(discount=1).fit(data)
    assert model.route_ == "factored"
    np.testing.assert_allclose(model.weights_, np.arange(-5000, 1), rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "iterative"])
def test_batches_add_up_across_a_save(walk, solver, tmp_path):
    log, options = walk(off_policy=True), {"trace_decay": 0.7, "solver": solver, "tol": 1e-9}
    LSTD(**options).partial_fit(log.data(slice(71))).save(tmp_path / "half")
    resumed = rl.load(tmp_path / "half").partial_fit(log.data(slice(71, None)))
    np.testing.assert_allclose(resumed.weights_, LSTD(**options).fit(log.data()).weights_, 1e-7)


def test_a_direct_fit_can_be_added_to_and_an_iterated_one_says_why_not(walk):
    log = walk()
    model = LSTD(trace_decay=0.5).fit(log.data(slice(90))).partial_fit(log.data(slice(90, None)))
    np.testing.assert_allclose(model.weights_, np.linalg.solve(*log.equations(0.99, 0.5)))
    with pytest.raises(rl.InputError, match="give every batch to partial_fit"):
        LSTD(solver="iterative").fit(log.data()).partial_fit(log.data())


@pytest.mark.parametrize(
    "option", [{"discount": 1.1}, {"trace_decay": -1}, {"ridge": np.nan}, {"solver": "lu"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(rl.InputError, match=next(iter(option))):
        LSTD(**option)


@pytest.mark.parametrize("width", [1, 6, 7, 8, 9, 25, 128, 129, 513])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_rows_of_any_width_match_numpy(width, dtype):
    rng, count = np.random.default_rng(width), 3 * width + 50_131 // width
    x, ahead = rng.normal(size=(2, count, width)).astype(dtype)
    rewards, ended = rng.normal(size=count), rng.random(count) < 0.2
    model = LSTD(discount=0.9, ridge=0.5).fit(rl.Transitions(x, rewards, ahead, terminated=ended))
    sums = x.T @ (x - 0.9 * ~ended[:, None] * ahead) + 0.5 * np.eye(width)
    np.testing.assert_allclose(model.weights_, np.linalg.solve(sums, rewards @ x), atol=1e-11)
    assert model.error_ < 1e-11


def test_a_zero_on_the_diagonal_is_pivoted_away():
    data = rl.Transitions(np.eye(2), [1.0, 2.0], [[2.0, -2.0], [-2.0, 2.0]])  # A swaps the two
    np.testing.assert_allclose(LSTD(discount=0.5).fit(data).weights_, [2, 1])


def test_a_new_ridge_solves_the_same_sums_again(walk):
    log = walk()
    model = LSTD().fit(log.data())
    model.ridge = 5.0
    np.testing.assert_allclose(model.weights_, LSTD(ridge=5).fit(log.data()).weights_)

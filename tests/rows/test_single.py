"""The short ways for one row give what the general ways give, and refuse what they refuse."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import regretless as rl

RNG = np.random.default_rng(5)
X = (RNG.integers(-8, 9, (61, 5)) / 4) * (RNG.random((61, 5)) < 0.7)  # exact in float32
Y = RNG.normal(size=60)
DATA = rl.Transitions(X[:-1], Y, X[1:], np.arange(60) % 3)
VECTORS = {
    "array": np.array,
    "strided": lambda row: np.repeat(row, 2)[::2],
    "float32": np.float32,
    "list": np.ndarray.tolist,
    "pandas": pd.Series,
    "polars": pl.Series,
}
FORMS = VECTORS | {"csr": lambda row: sparse.csr_array(row[None])}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
FAULTY = [np.ones(4), np.ones(6), np.array([1, 2, np.nan, 4, 5]), pd.Series([1.0, None, 0, 0, 0])]
REGRESSIONS = [rl.regression.LeastSquares, rl.regression.SVRG, rl.regression.SAG]


@every_form
@pytest.mark.parametrize(
    "make",
    [
        lambda: rl.value.LSTD(discount=0.9).fit(DATA),
        lambda: rl.value.TD(discount=0.9, trace_decay=0.5).partial_fit(DATA),
        lambda: rl.value.TD(discount=0.9, initial_weights=np.ones(5)).partial_fit(DATA),
    ],
)
def test_one_value_is_the_product_with_the_weights(make, form):
    model = make()
    value = model.predict(form(X[3]))
    assert np.shape(value) == (() if form in VECTORS.values() else (1,))
    np.testing.assert_allclose(value, X[3] @ model.weights_)
    for row in FAULTY:
        with pytest.raises(rl.InputError):
            model.predict(row)


@every_form
def test_one_state_gets_the_batchs_action(form):
    agent = rl.control.LSTDQ(discount=0.5).fit(DATA, np.zeros(60, int))
    assert np.ravel([agent.predict(form(row)) for row in X]).tolist() == agent.predict(X).tolist()
    np.testing.assert_allclose(np.ravel(agent.q_values(form(X[3]))), agent.weights_ @ X[3])


@every_form
def test_lstd_step_by_step_solves_its_equations(form):
    ended, ratios = np.arange(60) % 7 == 6, np.linspace(0, 2, 60)
    model = rl.value.LSTD(discount=0.9, ridge=0.1)
    for t in range(60):
        model.update(form(X[t]), Y[t], form(X[t + 1]), ended[t], ratios[t])
        if t == 30:
            assert np.isfinite(model.weights_).all()  # an answer that must not be kept
    traces = X[:-1] * ratios[:, None]
    sums = traces.T @ (X[:-1] - 0.9 * ~ended[:, None] * X[1:]) + 0.1 * np.eye(5)
    np.testing.assert_allclose(model.weights_, np.linalg.solve(sums, traces.T @ Y))


def test_a_refused_step_leaves_lstd_unchanged():
    model = rl.value.LSTD(discount=0.9).fit(DATA)
    before = pickle.dumps(model)
    steps = [(row, 1.0, X[0]) for row in FAULTY] + [(X[0], 1.0, row) for row in FAULTY]
    steps += [(X[0], np.inf, X[1]), (X[0], "a", X[1]), (X[0], 1, X[1], 2), (X[0], 1, X[1], 0, -1)]
    for step in steps:
        with pytest.raises(rl.InputError):
            model.update(*step)
    assert pickle.dumps(model) == before


@every_form
@pytest.mark.parametrize("kind", REGRESSIONS)
def test_a_regression_learns_the_same_row_by_row(kind, form):
    model, whole = kind(), kind().partial_fit(X[:-1], Y)
    for row, target in zip(X[:-1], Y, strict=True):
        model.partial_fit(form(row), target).predict(form(row))
    assert model.count_ == 60
    np.testing.assert_allclose(model.weights_, whole.weights_)
    np.testing.assert_allclose(model.predict(form(X[3])), [X[3] @ whole.weights_])


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_a_refused_row_leaves_a_regression_unchanged(kind):
    model = kind().partial_fit(X[:-1], Y)
    before = pickle.dumps(model)
    samples = [(row, 1.0) for row in (*FAULTY, np.full(5, 1e150))] + [(X[0], np.nan), (X[0], 1e150)]
    for sample in samples:
        with pytest.raises(rl.InputError):
            model.partial_fit(*sample)
    assert pickle.dumps(model) == before


def test_a_regression_takes_a_tile_coded_state():
    model = rl.regression.LeastSquares(ridge=0)
    for columns, target in [([0], 1.0), ([0, 1], 3.0)]:
        model.partial_fit(rl.value.Ones(columns, 2), target)
    np.testing.assert_allclose(model.predict(rl.value.Ones([1], 2)), [2.0])

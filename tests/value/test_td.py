from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.value import LSTD, TD, Decay, DivergenceError, FastLSTD


@given(
    width=st.sampled_from([1, 5, 40, 150]),
    seed=st.integers(0, 99),
    trace_decay=st.sampled_from([0, 0.05, 0.6, 1]),
    average=st.sampled_from([None, "all", "recent"]),
    power=st.sampled_from([0, 0.75, 1]),
    off_policy=st.booleans(),
)
def test_it_takes_the_textbook_steps(walk, width, seed, trace_decay, average, power, off_policy):
    log, step_size = walk(150, width, seed, off_policy=off_policy), Decay(0.05 / width, 30, power)
    iterates, trace = [np.random.default_rng(seed).normal(size=width)], 0
    for n, (x, reward, onward, ratio, starts) in enumerate(log.steps(0.9)):
        trace = ratio * (x + (0 if starts else 0.9 * trace_decay * trace))
        iterates.append(
            iterates[-1] + step_size(n) * (reward + (onward - x) @ iterates[-1]) * trace
        )
    shares = {None: np.eye(150)[-1], "all": None, "recent": np.arange(1, 300, 2)}[average]
    options = {"trace_decay": trace_decay, "average": average, "initial_weights": iterates[0]}
    td = TD(discount=0.9, step_size=step_size, passes=1, **options).fit(log.data())
    np.testing.assert_allclose(td.weights_, np.average(iterates[1:], 0, shares), atol=1e-8)


@pytest.mark.slow
def test_long_traces_on_sparse_rows_drop_nothing_that_matters(store):
    states = np.random.default_rng(0).integers(400, size=3001)
    matrix, x = store(np.eye(400)[states])
    weights, trace = np.zeros((2, 400))
    for here, there in pairwise(x):
        trace = 0.45 * trace + here
        weights += 0.1 * (1 + (0.9 * there - here) @ weights) * trace
    td = TD(discount=0.9, trace_decay=0.5, step_size=0.1, average=None)
    td.partial_fit(rl.Transitions(matrix[:-1], np.ones(3000), matrix[1:]))
    np.testing.assert_allclose(td.weights_, weights, atol=1e-8)


def test_the_averaged_error_has_its_known_variance():
    def error(seed):
        rewards = np.random.default_rng(seed).choice([-1, 1], 2000)
        data = rl.Transitions(np.ones((2000, 1)), rewards, np.ones((2000, 1)))
        return TD(discount=0.5, average="all").partial_fit(data).weights_[0]

    assert 2000 * np.mean([error(seed) ** 2 for seed in range(400)]) == pytest.approx(4, rel=0.2)


def test_the_talks_steps_are_as_printed():
    assert Decay.for_td(0.5, mu=1)(6) == pytest.approx(4 / (2 * (4 + 6)))
    fast = Decay.for_fast_lstd(0.9, mu=0.2)
    assert fast.first == pytest.approx(0.05) and 1.33 < 0.1**2 * 0.2 * fast.c < 2
    assert Decay.for_averaging(0.5, c=1, power=0.75)(15) == pytest.approx(0.25 / 8)


def test_fast_lstd_diverges_on_a_row_that_lstd_solves():
    data = rl.Transitions([[0.5]], [1], [[1.0]])
    np.testing.assert_allclose(LSTD(discount=0.9).fit(data).weights_, -2.5)
    early = FastLSTD(discount=0.9, step_size=0.25, steps=20, average=None).fit(data)
    np.testing.assert_allclose(early.weights_, 2.5 * (1.05**20 - 1))
    with pytest.raises(DivergenceError):
        FastLSTD(discount=0.9).fit(data)


def test_fast_lstd_draws_rows_evenly_and_by_its_seed():
    data = rl.Transitions(np.eye(5), np.ones(5), np.zeros((5, 5)))
    options = {"step_size": 1e-9, "steps": 50_000, "average": None}
    visits = [FastLSTD(seed=seed, **options).fit(data).weights_ / 1e-9 for seed in (1, 1, 2)]
    np.testing.assert_allclose(visits, 10_000, rtol=0.04)
    assert (visits[0] == visits[1]).all() and (visits[0] != visits[2]).any()


@pytest.mark.parametrize("learner", [TD(passes=2), LSTD()])
def test_sparse_rows_in_single_precision_give_the_dense_answer(learner):
    x = np.random.default_rng(0).random((200, 4), np.float32).round(1)
    dense, single = (
        learner.fit(rl.Transitions(rows[:-1], x[1:, 0], rows[1:])).weights_
        for rows in (x.astype(float), sparse.csr_array(x))
    )
    np.testing.assert_allclose(single, dense, rtol=1e-6)

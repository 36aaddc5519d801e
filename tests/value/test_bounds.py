from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.value import LSTD, TD, Decay, FastLSTD, MarkovChain, bounds


def test_exact_errors_match_every_path_of_six_steps():
    chain, step = rl.envs.random_chain(3, 2, noise=0, seed=2), Decay(0.5, 3)
    x, total = chain.features, 0.0
    for states in product(range(3), repeat=7):
        theta, chance = np.zeros(2), chain.start[states[0]]
        for n, (s, after) in enumerate(pairwise(states)):
            theta += step(n) * (chain.rewards[s] + (0.9 * x[after] - x[s]) @ theta) * x[s]
            chance *= chain.P[s, after]
        total += chance * ((theta - chain.fixed_point(0.9)) ** 2).sum()
    assert bounds.exact_errors(chain, 0.9, step, 6)[-1] ** 2 == pytest.approx(total)


@pytest.mark.slow
def test_exact_errors_match_runs_with_noise_endings_and_ratios():
    target, logged = [[0.2, 0.5], [0.6, 0.1]], [[0.4, 0.4], [0.3, 0.3]]
    chain = MarkovChain(target, [1, -1], noise=1, behaviour=logged)
    options = {"discount": 0.9, "step_size": 0.1, "average": None}
    runs = np.array([TD(**options).partial_fit(chain.sample(30, s)).weights_ for s in range(1500)])
    measured = np.sqrt(((runs - chain.fixed_point(0.9)) ** 2).sum(axis=1).mean())
    assert measured == pytest.approx(bounds.exact_errors(chain, 0.9, 0.1, 30)[-1], rel=0.05)


def test_the_talks_bound_fails_on_one_state():
    chain, step = MarkovChain([[1]], [0]), Decay(0.5, 4)
    errors = bounds.exact_errors(chain, 0.5, step, 100, initial_weights=[1])
    np.testing.assert_allclose(errors, 3 / (np.arange(101) + 3))
    assert errors[100] > 70 * 4 / 104**2
    assert bounds.exact_steps_for(chain, 0.5, step, 0.0101, initial_weights=[1]) == 295
    assert bounds.exact_steps_for(chain, 0.5, step, 1e-9, initial_weights=[1], most=10) is None


@given(seed=st.integers(0, 99), share=st.floats(0.01, 1), discount=st.floats(0, 0.95))
def test_the_bounds_hold(seed, share, discount):
    base = rl.envs.random_chain(5, 3, seed=seed)
    shares = base.P.mean(axis=0)  # equal rows make the states independent
    chain = MarkovChain([shares] * 5, base.rewards, base.features, start=shares, noise=0.5)
    problem = bounds.constants(chain, discount)
    step = share / (4 * problem.radius**2)
    errors = bounds.exact_errors(chain, discount, step, 100)
    for n in (1, 10, 100):
        assert errors[n] <= bounds.error_bound(problem, bounds.Plan(n, step))
    missed = base.features @ base.fixed_point(discount) - base.values(discount)
    assert (
        np.sqrt(base.stationary() @ missed**2) <= bounds.approximation_bound(base, discount) + 1e-9
    )


@pytest.mark.parametrize("averaged", [False, True])
def test_the_planned_steps_are_enough(averaged):
    chain = rl.envs.random_chain(6, 3)
    problem = bounds.constants(chain, 0.5)
    plan = bounds.steps_for(problem, 0.2, averaged=averaged)
    assert 0.1 < bounds.error_bound(problem, plan, averaged=averaged) <= 0.2
    assert bounds.steps_for(problem, 0.2, averaged=averaged, failure=0.1).steps > plan.steps
    td = TD(discount=0.5, step_size=plan.step_size, average="all" if averaged else None)
    missed = td.partial_fit(
        chain.sample(plan.steps, independent=True)
    ).weights_ - chain.fixed_point(0.5)
    assert np.linalg.norm(chain.features @ missed if averaged else missed) < 0.2


def test_a_bound_is_refused_where_it_does_not_hold():
    with pytest.raises(rl.InputError, match="on-policy"):
        bounds.constants(rl.envs.baird(), 0.9)
    with pytest.raises(rl.InputError, match="needs at most"):
        bounds.error_bound(bounds.Constants(0.9, 0.1, 1, 1, 1), bounds.Plan(10, 0.5))
    with pytest.raises(rl.InputError, match="averaged=True"):
        bounds.steps_for(bounds.Constants(0.9, 0, 1, 1, 1), 0.1)


@pytest.mark.slow
def test_wide_rows_are_certified_by_counting_states():
    rng = np.random.default_rng(0)
    table = sparse.eye_array(30, 5000, format="csr") + sparse.eye_array(30, 5000, k=1) / 3
    x, rewards = table[rng.integers(30, size=3001)], rng.normal(1, 1, 3000)
    data = rl.Transitions(x[:-1], rewards, x[1:])
    rough, exact = FastLSTD(discount=0.9, steps=5000).fit(data), LSTD(discount=0.9).fit(data)
    values = rough.predict(x[:-1])
    error = np.linalg.norm(values - exact.predict(x[:-1])) / np.linalg.norm(values)
    assert error <= rough.certify(data) < 20 * error and exact.certify(data) < exact.tol
    assert rough.certify(rl.Transitions(table[:2], [1, 1], table[2:4])) == np.inf

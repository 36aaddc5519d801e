import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from regretless.core.linear_system import solve


def bellman_system(size, seed, discount=0.95):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(size, 0.1), size)
    return np.eye(size) - discount * chances, rng.normal(size=size)


@given(st.integers(1, 60), st.integers(0, 99), st.booleans())
def test_both_forms_match_numpy(size, seed, warm):
    matrix, target = bellman_system(size, seed)
    exact = np.linalg.solve(matrix, target)
    iterated = solve(
        lambda v: matrix @ v,
        target,
        precondition=lambda v: v / np.diag(matrix),
        start=exact + 1 if warm else None,
        tol=1e-11,
    )
    for found in (solve(matrix, target), iterated):
        assert found.converged
        np.testing.assert_allclose(found.x, exact, atol=1e-8)


def test_a_singular_array_gives_the_least_norm_answer():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(8, 3)) @ rng.normal(size=(3, 8))
    for target, consistent in ((matrix @ np.ones(8), True), (np.ones(8), False)):
        found = solve(matrix, target)
        assert found.converged == consistent
        np.testing.assert_allclose(found.x, np.linalg.pinv(matrix, 1e-10) @ target, atol=1e-10)


def test_restarts_reach_the_answer_of_a_long_ring():
    target = np.random.default_rng(0).normal(size=2000)
    found = solve(lambda v: v - 0.98 * np.roll(v, 1), target, max_products=2000)
    assert found.converged and found.products > 300
    np.testing.assert_allclose(found.x - 0.98 * np.roll(found.x, 1), target, atol=1e-6)


def test_too_few_products_are_reported_with_the_true_residual():
    matrix, target = bellman_system(50, 0)
    found = solve(lambda v: matrix @ v, target, max_products=4)
    assert not found.converged and found.products <= 4
    left = np.linalg.norm(target - matrix @ found.x) / np.linalg.norm(target)
    np.testing.assert_allclose(found.residual, left)


def test_contradictory_equations_end_early():
    found = solve(lambda v: v * [1.0, 0.0], np.ones(2))
    assert not found.converged and found.products < 10
    np.testing.assert_allclose(found.x[0], 1)

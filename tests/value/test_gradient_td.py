import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.value import GTD, GTD2, TDC, DivergenceError


@pytest.mark.parametrize("kind", [GTD, GTD2, TDC])
@given(width=st.integers(1, 40), seed=st.integers(0, 99), eta=st.sampled_from([0.5, 4]))
def test_they_take_the_textbook_steps(walk, kind, width, seed, eta):
    log, step = walk(150, width, seed, off_policy=True), 0.2 / width
    theta, w, iterates = np.zeros(width), np.zeros(width), []
    for x, reward, onward, ratio, _ in log.steps(0.9):
        error, expected = reward + (onward - x) @ theta, x @ w
        theta = theta + step * ratio * (
            (error if kind is TDC else expected) * x - expected * onward
        )
        w = w + eta * step * (ratio * error * x - (w if kind is GTD else expected * x))
        iterates.append(theta)
    model = kind(discount=0.9, step_size=step, step_ratio=eta, average="all")
    np.testing.assert_allclose(
        model.partial_fit(log.data()).weights_, np.mean(iterates, 0), atol=1e-9
    )


def test_they_solve_the_row_on_which_td_diverges():
    data = rl.Transitions([[0.5]], [1], [[1.0]])
    options = {"discount": 0.9, "step_size": 0.1, "passes": 20_000, "average": None}
    for kind in (GTD, GTD2, TDC):
        np.testing.assert_allclose(kind(step_ratio=1, **options).fit(data).weights_, -2.5)
    with pytest.raises(DivergenceError):
        TDC(step_ratio=0.5, **options).fit(data)


@pytest.mark.parametrize("kind", [GTD2, TDC])
def test_they_converge_on_bairds_star(kind):
    star, start = rl.envs.baird(), [1, 1, 1, 1, 1, 1, 10, 1]
    data = star.sample(200_000)
    values = kind(discount=0.99, initial_weights=start).partial_fit(data).predict(star.features)
    assert abs(0.99 * values[6] - values).max() < 0.03  # the Bellman error, which began at 8.9
    # What is left is an offset, so slow to fade that it takes a constant step and a lower discount.
    steady = kind(discount=0.9, initial_weights=start, step_size=0.005, passes=40, average=None)
    assert abs(steady.fit(data).predict(star.features)).max() < 0.05


@pytest.mark.slow
def test_a_fit_that_only_crawls_is_not_called_converged():
    learner = GTD(initial_weights=[1, 1, 1, 1, 1, 1, 10, 1])
    with pytest.warns(rl.value.ConvergenceWarning):
        assert not learner.fit(rl.envs.baird().sample(2000)).converged_

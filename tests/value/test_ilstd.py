import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.value import ILSTD, LSTD


@given(width=st.sampled_from([2, 9, 300]), seed=st.integers(0, 99), moves=st.integers(1, 3))
def test_it_takes_the_textbook_steps(walk, width, seed, moves):
    log, step = walk(40, width, seed, off_policy=True), 0.5 / width
    a, b, theta = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    for count, (x, reward, onward, ratio, _) in enumerate(log.steps(0.9), 1):
        a, b = a + ratio * np.outer(x, x - onward), b + ratio * reward * x
        for _ in range(moves):
            residual = b - a @ theta
            j = abs(residual).round(11).argmax()
            theta[j] += step * residual[j] / count
    model = ILSTD(discount=0.9, step_size=step, moves=moves).partial_fit(log.data())
    if not sparse.issparse(log.features) or log.features.data.std():
        np.testing.assert_allclose(model.weights_, theta, atol=1e-10)
    else:  # ones tie, so either may move another weight, but by as much
        assert np.linalg.norm(model.weights_ - theta) < 0.5 * np.linalg.norm(theta)


def test_a_wide_matrix_grows_is_saved_and_gives_lstds_values(tmp_path):
    rng = np.random.default_rng(0)
    table = sparse.random_array((40, 10**5), density=8e-5, rng=rng, format="csr")
    x, rewards = table[rng.integers(40, size=1001)], rng.normal(1, 1, 1000)
    data = rl.Transitions(x[:-1], rewards, x[1:])
    model = ILSTD(discount=0.8, tol=1e-4).fit(data)
    np.testing.assert_allclose(
        model.predict(x), LSTD(discount=0.8, tol=1e-6).fit(data).predict(x), 1e-3
    )
    model.save(tmp_path / "model")
    resumed = rl.load(tmp_path / "model").partial_fit(data)
    np.testing.assert_array_equal(resumed.weights_, model.partial_fit(data).weights_)

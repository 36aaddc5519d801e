import numpy as np

import regretless as rl
from regretless.value import CenteredTD


def test_it_takes_the_centered_steps(walk):
    log = walk(200, off_policy=True)
    theta, anchor, mean, next_anchor = np.zeros((4, 5))
    gathered, epoch = [], 10
    for x, reward, onward, ratio, _ in log.steps(0.9):
        gathered.append(ratio * (reward + (onward - x) @ next_anchor) * x)
        theta = theta + 0.1 * (ratio * ((onward - x) @ (theta - anchor)) * x + mean)
        if len(gathered) == epoch:
            anchor, mean, next_anchor = next_anchor, np.mean(gathered, axis=0), theta
            gathered, epoch = [], 2 * epoch
    model = CenteredTD(discount=0.9, step_size=0.1, epoch_length=10, growth=2)
    np.testing.assert_allclose(model.partial_fit(log.data()).weights_, theta)


def test_on_a_batch_it_reaches_lstd_to_rounding(walk):
    log = walk(500)
    model = CenteredTD(discount=0.9, passes=60).fit(log.data())
    np.testing.assert_allclose(model.weights_, np.linalg.solve(*log.equations(0.9)), atol=1e-10)


def test_on_a_stream_only_growing_epochs_keep_improving():
    def square_error(growth, seed):
        rewards = np.random.default_rng(seed).choice([-1, 1], 20_000)
        data = rl.Transitions(np.ones((20_000, 1)), rewards, np.ones((20_000, 1)))
        model = CenteredTD(discount=0.5, step_size=0.5, epoch_length=100, growth=growth)
        return model.partial_fit(data).weights_[0] ** 2

    fixed, growing = (np.mean([square_error(g, seed) for seed in range(200)]) for g in (1, 2))
    assert 0.03 < fixed < 0.05 and growing < 0.001


def test_one_huge_value_in_a_batch_is_not_taken_for_divergence():
    data = rl.envs.random_chain(20, 5).sample(2000)
    x = data.rows.data.copy()
    x[1500, 0] *= 1e4
    data = rl.Transitions(x, data.rewards, data.next_rows.data, terminated=np.arange(2000) == 1500)
    exact = rl.value.LSTD(discount=0.9).fit(data).predict(x)
    found = CenteredTD(discount=0.9, passes=40).fit(data).predict(x)
    assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)

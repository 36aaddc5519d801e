import numpy as np
import pytest

from regretless.bandits import PEGE, simulate


def test_cycle_m_plays_the_basis_and_then_the_greedy_arm_m_times():
    rng = np.random.default_rng(0)
    arms, theta = rng.normal(size=(12, 3)), rng.normal(size=3)
    bandit = PEGE(seed=0)
    chosen = simulate(
        bandit, np.tile(arms @ theta, (4 * 3 + 10, 1)), features=arms
    ).indices.tolist()
    basis, best = chosen[:3], (arms @ theta).argmax()
    assert np.linalg.matrix_rank(arms[basis]) == 3
    assert chosen == [arm for m in range(1, 5) for arm in basis + [best] * m]
    np.testing.assert_allclose(bandit.weights_, theta)


def test_only_the_basis_pulls_teach_and_the_arms_need_not_span_the_space():
    rng = np.random.default_rng(0)
    arms = rng.normal(size=(6, 2)) @ rng.normal(size=(2, 5))
    rewards, bandit = rng.normal(size=(5 * 2 + 15, 6)), PEGE(seed=0)
    chosen = simulate(bandit, rewards, features=arms).indices
    pulls = np.flatnonzero([pull for m in range(1, 6) for pull in [1, 1] + [0] * m])
    theta = np.linalg.lstsq(arms[chosen[pulls]], rewards[pulls, chosen[pulls]])[0]
    np.testing.assert_allclose(arms @ bandit.weights_, arms @ theta, atol=1e-8)


@pytest.mark.parametrize("method", ["exact", "gd"])
@pytest.mark.slow
def test_regret_grows_as_the_root_of_time(method):
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    arms, horizons = np.column_stack([np.cos(angles), np.sin(angles)]), 10 ** np.arange(3, 6)
    regrets = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        means = arms @ arms[rng.integers(48)]
        rewards = means + rng.normal(size=(horizons[-1], 1))
        chosen = simulate(PEGE(method=method, seed=seed), rewards, features=arms).indices
        regrets += np.cumsum(1 - means[chosen])[horizons - 1]
    assert np.polyfit(np.log(horizons), np.log(regrets), 1)[0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("method", ["exact", "gd"])
def test_on_the_ball_it_finds_the_direction(method):
    rng, theta = np.random.default_rng(0), np.array([1.0, -2.0, 2.0])
    bandit = PEGE(ball=3, method=method, seed=0)
    run = simulate(bandit, lambda choice: choice.arm @ theta + 0.3 * rng.normal(), rounds=3000)
    assert run.rewards[-1000:].mean() > 2.7
    np.testing.assert_allclose(bandit.weights_, theta, atol=0.25)

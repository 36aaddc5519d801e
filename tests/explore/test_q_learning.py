import numpy as np
import pytest

from regretless import envs
from regretless.explore import QLearning, simulate


def test_q_learning_finds_the_action_values():
    mdp = envs.random_mdp(5, 2, 3).with_rewards(np.arange(10.0).reshape(5, 2) - 3)
    for optimistic in (False, True):
        learner = QLearning(epsilon=1, discount=0.5, optimistic=optimistic)
        found = simulate(learner, mdp, 300_000).learner.q_values_
        np.testing.assert_allclose(found, mdp.q_values(mdp.solve(0.5).values, 0.5), atol=0.1)


def test_q_learning_explores_a_share_epsilon():
    mdp = envs.random_mdp(1, 4, 1)
    run = simulate(QLearning(epsilon=0.2, discount=0), mdp)
    assert run.bad_actions() == pytest.approx(100_000 * 0.2 * 3 / 4, rel=0.03)


def test_setting_epsilon_takes_effect_at_once():
    agent = QLearning(epsilon=0, states=1, actions=2, seed=0)
    agent.observe(0, 1, 1.0, 0)
    for epsilon in (1, 0, 0.4):
        actions = []
        for step in range(2000):
            if step % 5 == 0:
                agent.epsilon = epsilon
            agent.observe(0, action := agent.act(0), float(action), 0)
            actions.append(action)
        assert 1 - np.mean(actions) == pytest.approx(epsilon / 2, abs=0.04)

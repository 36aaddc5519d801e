import numpy as np
import pytest

from regretless import envs
from regretless.explore import E3, QLearning, RMax, simulate


@pytest.mark.parametrize("learner", [RMax(known=1), E3(known=1)])
@pytest.mark.parametrize("seed", range(15))
def test_a_deterministic_world_ends_optimal(learner, seed):
    mdp = envs.random_mdp(12, 3, 1, seed=seed) if seed else envs.grid(4, slip=0)
    agent = simulate(learner, mdp, 2000).learner
    np.testing.assert_allclose(mdp.chain(agent.policy_).gain, mdp.solve_average().gain, atol=1e-6)


@pytest.mark.parametrize("learner", [RMax(known=30), E3(known=30)])
def test_each_bad_action_is_tried_just_until_it_is_known(learner):
    run = simulate(learner, envs.riverswim(), 20_000)
    assert run.learner.visits_[:, 0].tolist() == [30] * 6 and run.bad_actions(0.01) == 180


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

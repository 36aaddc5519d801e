import numpy as np
import pytest

from regretless import envs
from regretless.explore import E3, RMax, simulate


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

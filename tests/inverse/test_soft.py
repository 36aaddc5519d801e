import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.inverse.fitting.soft import SoftPlanner


@given(st.integers(1, 30), st.integers(1, 4), st.sampled_from([0, 0.5, 0.9]), st.integers(0, 99))
def test_soft_policy_is_that_of_value_iteration(log_policy, states, actions, discount, seed):
    rng, base = np.random.default_rng(seed), rl.envs.random_mdp(states, actions, 2, seed=seed)
    allowed = rng.random(base.shape) < 0.7
    allowed[:, 0] = True
    rewards = rng.normal(size=base.shape) * rng.choice([1, 100])
    mdp = rl.mdp.MDP(base.transitions, rewards, allowed=allowed)
    expected = np.exp(log_policy(mdp, rewards, discount))
    np.testing.assert_allclose(rl.inverse.soft_policy(mdp, discount=discount), expected, atol=1e-8)


def test_a_long_corridor_is_solved_at_a_discount_near_one():
    mdp = rl.envs.grid((1, 5000), at_goal="stay")
    plan = SoftPlanner(mdp, 0.9999).solve(mdp.rewards)
    change = np.logaddexp.reduce(mdp.q_values(plan.values, 0.9999), axis=1) - plan.values
    assert plan.converged and np.ptp(change) < 1e-6


def test_demonstrations_follow_the_policy_and_the_model(world):
    states, actions, _ = rl.inverse.demonstrate(world.mdp, world.expert, episodes=10**5, steps=2)
    expected = world.expert[..., None] * world.mdp.transitions.toarray().reshape(25, 3, 25) / 25
    seen = np.zeros(expected.shape)
    np.add.at(seen, (states[::2], actions[::2], states[1::2]), 1e-5)
    assert (np.abs(seen - expected) <= 5 * np.sqrt(expected * 1e-5)).all()

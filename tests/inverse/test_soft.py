import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

import regretless as rl
from regretless.inverse.soft import SoftPlanner


@given(st.integers(1, 30), st.integers(1, 4), st.sampled_from([0, 0.5, 0.9]), st.integers(0, 99))
def test_soft_policy_is_that_of_value_iteration(log_policy, states, actions, discount, seed):
    rng, base = np.random.default_rng(seed), rl.envs.random_mdp(states, actions, 2, seed=seed)
    allowed = rng.random(base.shape) < 0.7
    allowed[:, 0] = True
    rewards = rng.normal(size=base.shape) * rng.choice([1, 100])
    mdp = rl.mdp.MDP(base.transitions, rewards, allowed=allowed)
    expected = np.exp(log_policy(mdp, rewards, discount))
    np.testing.assert_allclose(rl.inverse.soft_policy(mdp, discount=discount), expected, atol=1e-8)


@pytest.mark.parametrize("route", ["dense", "band", "sparse", "iterate"])
@pytest.mark.parametrize("sharp", [False, True])
def test_every_route_solves_the_system_and_its_transpose(route, sharp):
    rng, mdp = np.random.default_rng(0), rl.envs.grid(60 if route == "iterate" else 12)
    policy = rng.dirichlet(np.ones(4), mdp.shape[0])
    policy = np.eye(4)[policy.argmax(axis=1)] if sharp else policy
    system = SoftPlanner(mdp, 0.95).system(policy)
    system.pattern.factoring = (np.inf, "sparse") if route == "iterate" else (0, route)
    matrix = sparse.eye_array(len(policy)) - 0.95 * mdp.chain(policy).transitions
    for shape in ((len(policy),), (len(policy), 3)):
        target, start = rng.normal(size=(2, *shape))
        for transposed in (False, True):
            answer = system.solve(target, tol=1e-11, start=start, transposed=transposed)
            expected = spsolve((matrix.T if transposed else matrix).tocsc(), target)
            np.testing.assert_allclose(answer, expected, atol=1e-7)
    assert system.factorised == (route != "iterate")


def test_a_long_corridor_is_solved_at_a_discount_near_one():
    mdp = rl.envs.grid((1, 5000), at_goal="stay")
    plan = SoftPlanner(mdp, 0.9999).solve(mdp.rewards)
    change = np.logaddexp.reduce(mdp.q_values(plan.values, 0.9999), axis=1) - plan.values
    assert plan.converged and np.ptp(change) < 1e-6


def test_long_cycles_are_solved_without_a_full_factorisation():
    mdp = rl.envs.random_mdp(6000, 2, 1)
    policy = np.tile([0.999, 0.001], (6000, 1))
    system, target = SoftPlanner(mdp, 0.999).system(policy), np.cos(np.arange(6000))
    matrix = sparse.eye_array(6000) - 0.999 * mdp.chain(policy).transitions
    for transposed in (False, True):
        answer = system.solve(target, tol=1e-11, transposed=transposed)
        np.testing.assert_allclose((matrix.T if transposed else matrix) @ answer, target, atol=1e-7)
    assert not system.factorised


def test_demonstrations_follow_the_policy_and_the_model(world):
    states, actions, _ = rl.inverse.demonstrate(world.mdp, world.expert, episodes=10**5, steps=2)
    expected = world.expert[..., None] * world.mdp.transitions.toarray().reshape(25, 3, 25) / 25
    seen = np.zeros(expected.shape)
    np.add.at(seen, (states[::2], actions[::2], states[1::2]), 1e-5)
    assert (np.abs(seen - expected) <= 5 * np.sqrt(expected * 1e-5)).all()

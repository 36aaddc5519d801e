"""What GradientIRL and LikelihoodIRL share."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inverse.worlds import featured, share
from scipy import sparse
from scipy.optimize import minimize

import regretless as rl
from regretless.inverse import FitWarning, GradientIRL, LikelihoodIRL

both = pytest.mark.parametrize("learner", [GradientIRL, LikelihoodIRL])


def oracle_loss(learner, logs, counts):
    visits = counts.sum(axis=1, keepdims=True)
    if learner is LikelihoodIRL:
        return -(counts * logs).sum() / counts.sum()
    return (visits * (np.exp(logs) - counts / visits.clip(1)) ** 2).sum() / counts.sum()


@both
@pytest.mark.parametrize("states", [20, 4000])
@pytest.mark.parametrize("by_state", [False, True])
def test_gradients_agree_with_finite_differences(learner, states, by_state, log_policy):
    mdp, features, weights = featured(rl.envs.random_mdp(states, 3, 3), 3, 0)
    features, rng = features[:, 0] if by_state else features, np.random.default_rng(0)
    rows = rng.integers(states, size=300), rng.integers(3, size=300)
    irl = learner(mdp, features, discount=0.8).fit(*rows)

    def loss(theta):
        return oracle_loss(learner, log_policy(mdp, features @ theta, 0.8), irl.counts_)

    slopes = [(loss(weights + step) - loss(weights - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    assert irl.loss(weights) == pytest.approx(loss(weights), abs=1e-9)
    np.testing.assert_allclose(irl.gradient(weights), slopes, atol=1e-8)
    assert irl.converged_ and np.abs(irl.gradient(irl.weights_)).max() < 1e-6


@both
def test_all_methods_find_the_minimum_that_scipy_finds(learner, world, log_policy):
    fits = [
        learner(world.mdp, world.features, discount=0.9, method=method).fit(*world.rows)
        for method in ("natural", "plain", "rprop")
    ]
    best = minimize(
        lambda w: oracle_loss(
            learner, log_policy(world.mdp, world.features @ w, 0.9), fits[0].counts_
        ),
        world.weights,
        tol=1e-7,
    )
    for irl in fits:
        assert irl.converged_ and not irl.notes_
        np.testing.assert_allclose(irl.weights_, best.x, atol=1e-4)
    assert fits[0].iterations_ < fits[2].iterations_


@both
@pytest.mark.filterwarnings("ignore::regretless.inverse.FitWarning")
@given(st.integers(0, 999), st.booleans(), st.sampled_from([0, 2.0, "auto"]))
def test_rescaled_and_mixed_features_change_nothing(learner, world, seed, perfect, penalty):
    rng = np.random.default_rng(seed)
    features = np.dstack([world.features, np.ones((25, 3))])  # the last is not identified
    mixing = rng.normal(size=(5, 5)) * 10 ** rng.uniform(-6, 6, 5)
    states, actions = world.rows
    actions = world.mdp.solve(0.9).policy[states] if perfect else actions
    plain, mixed = (
        learner(world.mdp, table, discount=0.9, penalty=penalty).fit(states, actions)
        for table in (features, features @ mixing)
    )
    np.testing.assert_allclose(mixed.policy_, plain.policy_, atol=1e-6)
    np.testing.assert_allclose(mixed.rewards_, plain.rewards_, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(mixing @ mixed.weights_, plain.weights_, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("method", ["plain", "rprop"])
def test_the_other_methods_ignore_mixing_too(method, world):
    mixing = np.random.default_rng(0).normal(size=(4, 4)) * [1e-4, 1, 10, 1e5]
    with pytest.warns(FitWarning, match="had not converged"):
        plain, mixed = (
            GradientIRL(world.mdp, table, method=method, max_iterations=5).fit(*world.rows)
            for table in (world.features, world.features @ mixing)
        )
    np.testing.assert_allclose(mixed.policy_, plain.policy_, atol=1e-8)


@both
@pytest.mark.parametrize("method", ["natural", "plain", "rprop"])
def test_a_perfect_expert_gets_a_finite_answer_that_says_so(learner, method, world):
    best, states = world.mdp.solve(0.9).policy, world.shown.states
    irl = learner(world.mdp, world.features, discount=0.9, method=method)
    with pytest.warns(FitWarning, match="perfectly predictable"):
        irl.fit(states, best[states])
    assert irl.separated_ and np.isfinite(irl.weights_).all()
    assert share(world.mdp, irl.policy_, 0.9) > 0.999


def test_a_run_off_in_one_weight_leaves_the_others_their_errors():
    mdp = rl.mdp.MDP(np.ones((2, 2, 2)) / 2, 0)
    features = np.eye(2)[:, None] * np.array([0, 1])[:, None]
    irl = LikelihoodIRL(mdp, features, names=["often", "never"])
    with pytest.warns(FitWarning, match=r"infinity \(never\)"):
        irl.fit([0, 0, 1], [0, 1, 0], weights=[25, 75, 50])
    assert irl.weights_[0] == pytest.approx(np.log(3), abs=1e-5) and -30 < irl.weights_[1] < -8
    assert irl.stderr_.tolist() == [pytest.approx(np.sqrt(1 / 25 + 1 / 75), rel=1e-4), np.inf]


@both
@pytest.mark.slow
def test_a_poor_local_minimum_is_left(learner):
    """From 0, the search settles where small rewards keep the apprentice in the wrong corner."""
    for seed in range(60):
        mdp, features, weights = featured(rl.envs.grid(8, at_goal="stay"), 1, seed)
        features = features[:, 0]
        states, best = np.arange(64).repeat(5), mdp.with_rewards(features @ weights).solve().policy
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            irl = learner(mdp, features).fit(states, best[states])
        assert irl.loss_ <= irl.loss(10 * np.sign(weights))


@pytest.mark.slow
def test_distant_goals_that_nearly_tie_do_not_stop_the_search():
    mdp, features, weights = featured(rl.envs.grid(40, at_goal="stay"), 5, 0)
    expert, anywhere = rl.inverse.soft_policy(mdp, discount=0.9999), np.full(1600, 1 / 1600)
    rows = rl.inverse.demonstrate(mdp, expert, episodes=500, steps=5, start=anywhere)[:2]
    irl = LikelihoodIRL(mdp, features, discount=0.9999).fit(*rows)
    assert irl.converged_ and irl.loss_ <= irl.loss(weights)
    with pytest.warns(FitWarning, match="perfectly predictable"):
        irl.fit(rows[0], mdp.solve(0.9999).policy[rows[0]])
    assert irl.loss_ < 0.01


def test_the_evidence_finds_a_penalty_that_predicts_better():
    mdp = rl.envs.grid(8, rewards=np.random.default_rng(0).normal(size=(8, 8)) / 2)
    expert, anywhere = rl.inverse.soft_policy(mdp, discount=0.9), np.full(64, 1 / 64)
    few, many = (
        rl.inverse.demonstrate(mdp, expert, episodes=n, steps=1, start=anywhere, seed=n)[:2]
        for n in (200, 9000)
    )
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        free, held = (
            LikelihoodIRL(mdp, sparse.eye_array(64), discount=0.9, penalty=penalty).fit(*few)
            for penalty in (0, "auto")
        )
    assert held.score(*many) > free.score(*many) + 0.05
    assert 64 / 0.25 / 3 < held.penalty_ < 64 / 0.25 * 3  # the true prior's is 64 / 0.25


@both
def test_learned_rewards_are_planned_with_in_another_world(learner, world, log_policy):
    irl = learner(world.mdp, world.features, discount=0.9).fit(*world.rows)
    other, features, _ = featured(rl.envs.random_mdp(12, 2, 2, seed=5), 4, 5)
    rewards = features @ irl.weights_
    np.testing.assert_allclose(irl.plan(), irl.policy_, atol=1e-9)
    np.testing.assert_allclose(irl.plan(other, features), np.exp(log_policy(other, rewards, 0.9)))
    greedy = irl.plan(other, features, greedy=True)
    assert share(other.with_rewards(rewards), greedy, 0.9) == pytest.approx(1)
    with pytest.raises(rl.InputError, match="other states"):
        irl.plan(other)
    with pytest.raises(rl.InputError, match="give the 4"):
        irl.plan(other, features[..., :2])


@pytest.mark.slow
def test_the_talks_picture(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/apprentice_grid.py"))
    trial = example["run"](0)
    assert trial.coverage < 0.2 and (trial.walls[0] != trial.walls[1]).any()
    for moved in (0, 1):
        assert min(trial.share(name, moved) for name in ("GradientIRL", "LikelihoodIRL")) >= 0.95
        assert trial.share("Imitation", moved) < 0.6
    example["draw"](trial).savefig(tmp_path / "picture.png")
    assert (tmp_path / "picture.png").stat().st_size > 10_000

import runpy
from pathlib import Path

import numpy as np
import pytest
from inverse.worlds import covered
from sklearn.linear_model import LogisticRegression

import regretless as rl
from regretless.inverse import LikelihoodIRL


def test_rusts_table(public_data):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/rust_bus.py"))
    path = public_data / "rust_bus/bus_group4.csv"
    irl, mileage = example["estimate"](path)
    figures = [*irl.weights_, *irl.stderr_, irl.log_likelihood_, irl.log_likelihood_ + mileage]
    published = [10.0750, 2.2930, 1.582, 0.639, -163.584, -3304.155]
    np.testing.assert_allclose(figures, published, rtol=0, atol=1e-3)


def test_without_a_future_it_is_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    chose = rng.random(300) < 1 / (1 + np.exp(-x @ [1, -2, 0]))
    mdp = rl.envs.random_mdp(300, 2)
    irl = LikelihoodIRL(mdp, np.stack([0 * x, x], axis=1), discount=0).fit(np.arange(300), chose)
    peer = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10).fit(x, chose)
    np.testing.assert_allclose(irl.weights_, peer.coef_[0], atol=1e-5)


def test_the_three_covariances_are_those_of_finite_differences(world, log_policy):
    fits = {
        kind: LikelihoodIRL(world.mdp, world.features, discount=0.9, covariance=kind).fit(
            *world.rows, episodes=world.shown.episodes
        )
        for kind in ("outer", "hessian", "sandwich")
    }

    def scores(theta):
        steps = [theta + sign * step for step in 1e-4 * np.eye(4) for sign in (1, -1)]
        logs = np.array([log_policy(world.mdp, world.features @ w, 0.9)[world.rows] for w in steps])
        return (logs[::2] - logs[1::2]).T / 2e-4

    theta = fits["outer"].weights_
    z, steps = scores(theta), 1e-3 * np.eye(4)
    bread = np.linalg.inv([(scores(theta - h) - scores(theta + h)).sum(0) / 2e-3 for h in steps])
    totals = z.reshape(50, 40, 4).sum(axis=1)
    sandwich = bread @ totals.T @ totals @ bread * 50 / 49
    for irl, expected in zip(fits.values(), (np.linalg.inv(z.T @ z), bread, sandwich), strict=True):
        np.testing.assert_allclose(irl.covariance_, expected, atol=1e-7)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.slow
def test_intervals_cover_the_true_weights(known):
    assert 0.9 <= np.mean([covered(seed, known=known) for seed in range(1000, 1150)]) <= 0.98


def test_shaping_constants_and_copies_are_named_as_not_identified(world):
    potential = np.random.default_rng(0).normal(size=25)
    shaping = 0.9 * (world.mdp.transitions @ potential).reshape(25, 3) - potential[:, None]
    features = np.dstack([world.features, shaping, np.ones((25, 3)), 2 * world.features[..., 0]])
    names = [*"abcd", "shaping", "one", "copy"]
    irl = LikelihoodIRL(world.mdp, features, discount=0.9, names=names).fit(*world.rows)
    lean = LikelihoodIRL(world.mdp, world.features, discount=0.9).fit(*world.rows)
    assert np.isinf(irl.stderr_).tolist() == [True, False, False, False, True, True, True]
    np.testing.assert_allclose(irl.stderr_[1:4], lean.stderr_[1:], rtol=1e-6)
    np.testing.assert_allclose(irl.policy_, lean.policy_, atol=1e-7)
    assert np.linalg.matrix_rank(irl.unidentified_) == 3 and not irl.separated_
    for direction in irl.unidentified_:
        assert irl.loss(irl.weights_ + direction) == pytest.approx(irl.loss_, abs=1e-9)
    assert all(name in irl.notes_[0] for name in ("shaping", "one", "copy"))


def test_a_reward_that_the_expert_can_never_reach_is_not_identified():
    mdp = rl.mdp.MDP(np.eye(2)[[[0, 0], [1, 1]]], 0)
    irl = LikelihoodIRL(mdp, np.eye(2)[:, None] * np.array([0, 1])[:, None]).fit([0] * 3, [0, 1, 1])
    np.testing.assert_allclose(irl.unidentified_, [[0, 1]])
    np.testing.assert_allclose(irl.weights_, [np.log(2), 0], atol=1e-7)
    assert np.isinf(irl.intervals()[1]).all() and not irl.separated_


@pytest.mark.parametrize("covariance", ["outer", "hessian", "sandwich"])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_features_without_any_effect_give_the_random_policy(world, value, covariance):
    irl = LikelihoodIRL(None, np.full((25, 1), value), covariance=covariance)
    irl.fit(*world.rows, episodes=world.shown.episodes)
    assert irl.weights_.tolist() == [0] and irl.stderr_.tolist() == [np.inf]
    np.testing.assert_allclose(irl.policy_, 1 / 3)

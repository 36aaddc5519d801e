"""The Gaussian process against the textbook's formulas."""

import numpy as np
import pytest
from scipy import stats

from regretless.tune.model import posterior
from regretless.tune.model.acquisition import improvement
from regretless.tune.model.process import INFORMED, NEUTRAL, GaussianProcess, likelihood_gradient
from regretless.tune.model.surrogate import Surrogate
from regretless.tune.model.warp import WarpFamily
from regretless.tune.search import cube

GRID = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [3, 1, 0, 0]], float)


def trials(count, seed=0):
    points = np.array([cube.random_point(GRID, seed, number) for number in range(count)])
    noise = np.random.default_rng(seed).normal(0, 0.2, count)
    return points, np.sin(5 * points[:, 0]) + points[:, 1] + (points[:, 2] == 0.5) + noise


def covariance(theta, a, b):
    gaps = (a[:, None] - b) ** 2
    gaps[..., 2] = gaps[..., 2] > 0
    r2, (smooth, rough, sharpness, additive, narrowness) = gaps @ theta[:3], theta[3:8]
    own = (1 / (1 + narrowness * gaps * theta[:3])).mean(axis=-1)
    joint = smooth * (1 + r2 / 16) ** -8 + rough * (1 + sharpness * r2**0.5 / 4) ** -4
    return 1 + joint + additive * own


def prior_mean(theta, points):
    return theta[9] * 4 * (((points[:, :2] - 0.5) ** 2).sum(axis=1) + 1 / 12)


def exact(theta, points, scores, new):
    across, own = covariance(theta, new, points), covariance(theta, points, points)
    weights = across @ np.linalg.inv(own + theta[8] * np.eye(len(points)))
    mean = prior_mean(theta, new) + weights @ (scores - prior_mean(theta, points))
    return mean, own[0, 0] - (weights * across).sum(1)


def test_the_gradient_is_that_of_the_likelihood():
    points, scores = trials(30)
    logs = np.log([3, 0.5, 1, 1.2, 0.3, 2, 0.8, 5, 0.1, 0.7])

    def loss(logs):
        theta = np.exp(logs)
        matrix = covariance(theta, points, points) + theta[8] * np.eye(30)
        gaps = scores - prior_mean(theta, points)
        return (gaps @ np.linalg.solve(matrix, gaps) + np.linalg.slogdet(matrix)[1]) / 2

    differences = [(loss(logs + h) - loss(logs - h)) / 2e-5 for h in 1e-5 * np.eye(10)[:9]]
    found = likelihood_gradient(GRID, np.exp(logs), points, points.T.copy(), scores)[0]
    np.testing.assert_allclose(found[:9], differences, rtol=1e-5)


@pytest.mark.parametrize("gap", [-3.0, 0.0, 0.7])
def test_the_expected_improvement_matches_its_integral_and_its_slopes(gap):
    def expected(gap, deviation):
        gain = stats.norm(gap, deviation).expect(lambda value: value, lb=0)
        return gain * (1 - 0.3 / np.hypot(0.3, deviation))

    by_deviation = expected(gap, 1.2001) - expected(gap, 1.1999)
    by_gap = expected(gap + 1e-4, 1.2) - expected(gap - 1e-4, 1.2)
    wanted = expected(gap, 1.2), by_deviation / by_gap
    assert improvement(gap, 1.2, 0.3) == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("prior", [NEUTRAL, INFORMED])
def test_a_fit_then_single_trials_then_pending_ones_give_the_exact_posterior(prior):
    (points, scores), new = trials(60), trials(9, seed=1)[0]
    process = GaussianProcess(GRID, prior)
    process.fit(points[:30], scores[:30], 10)
    scores = process.warp.forward(scores)
    for point, score in zip(points[30:50], scores[30:50], strict=True):
        process.add(point, score)
    mean, variance = exact(process.state.theta, points[:50], scores[:50], new)
    found = posterior.predict(process.state, new)
    np.testing.assert_allclose(found[:, 0], mean, atol=1e-3)
    np.testing.assert_allclose(found[:, 1:].sum(1), variance, atol=1e-3)
    expected = posterior.predict(process.expecting(points[50:]), new)
    np.testing.assert_allclose(expected[:, 0], mean, atol=1e-3)
    narrower = exact(process.state.theta, points, scores, new)[1]
    np.testing.assert_allclose(expected[:, 1:].sum(1), narrower, atol=1e-3)


def test_a_bounded_basis_stays_near_the_exact_posterior_and_finds_the_noise():
    (points, scores), new = trials(900), trials(50, seed=1)[0]
    process = GaussianProcess(GRID)
    process.fit(points, scores, 40)
    assert process.state.counts[posterior.SIZE] < 100
    mean = exact(process.state.theta, points, process.warp.forward(scores), new)[0]
    assert np.abs(process.means(new) - mean).mean() < 0.04
    unit = process.warp.reach * process.warp.spread
    assert unit * process.state.theta[8] ** 0.5 == pytest.approx(0.2, rel=0.25)


@pytest.mark.parametrize("prior", [NEUTRAL, INFORMED])
def test_the_climb_finds_a_mean_as_low_as_a_fine_grid_does(prior):
    surrogate = Surrogate(GRID, prior)
    surrogate.fit(*trials(80), 10)
    starts, none = trials(8, seed=2)[0], np.zeros((0, 3))
    found = surrogate.search(starts, none, cube.stream(0, 0), optimism=0.0, rounds=24)
    line = np.linspace(0, 1, 60)
    everywhere = np.stack(np.meshgrid(line, line, [1 / 6, 0.5, 5 / 6]), -1).reshape(-1, 3)
    assert surrogate.scores.means(found[None])[0] < surrogate.scores.means(everywhere).min() + 0.01


def test_the_scale_keeps_order_and_has_an_inverse():
    scores = np.sort(np.random.default_rng(0).lognormal(0, 2, 50))
    warp = WarpFamily(scores, scores[0]).at(0.5)[0]
    scaled = warp.forward(scores)
    assert (np.diff(scaled) > 0).all()
    np.testing.assert_allclose([warp.forward_one(score) for score in scores], scaled)
    np.testing.assert_allclose([warp.inverse(value) for value in scaled], scores)


def test_the_slopes_of_the_bend_match_differences():
    scores = np.random.default_rng(0).lognormal(0, 1, 50)
    bend = WarpFamily(scores, scores.min())

    def jacobian(warp):
        return -np.log((warp.forward(scores + 1e-7) - warp.forward(scores)) / 1e-7).sum()

    below, here, above = (bend.at(0.3 + step) for step in (-1e-3, 0, 1e-3))
    np.testing.assert_allclose(here[2], (above[1] - below[1]) / 2e-3, atol=1e-5)
    assert here[3] == pytest.approx((jacobian(above[0]) - jacobian(below[0])) / 2e-3, abs=1e-3)

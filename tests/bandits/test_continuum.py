import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.bandits import UCB1, Choice, Continuum, LinUCB, simulate

METHODS = ["tree", "ucbc"]


def regrets(bandit, mean, rounds, seed, batch=1):
    """`mean` is at most 0. Rewards come a batch at a time, the last first."""
    rng, lost = np.random.default_rng(seed), []
    for _ in range(rounds // batch):
        for choice in [bandit.choose() for _ in range(batch)][::-1]:
            lost.append(-mean(choice.arm))
            bandit.learn(choice, rng.normal(-lost[-1], 0.1))
    return np.cumsum(lost)


def parabola(x):
    return -((x - 0.37) ** 2)


def test_ucbc_is_ucb1_on_its_bins():
    rewards = np.random.default_rng(0).random((2000, 6)) * np.linspace(1, 0.6, 6)
    rewards[:, 0] = np.arange(2000) % 2
    bandit, oracle = Continuum(2, 5, method="ucbc", bins=6, seed=0), UCB1(arms=6, exploration=0)
    for t, row in enumerate(rewards):
        choice = bandit.choose()
        assert int((choice.arm - 2) * 2) == choice.index and choice.probability == pytest.approx(2)
        assert t < 6 or oracle.probabilities()[choice.index] > 0
        bandit.learn(choice, row[choice.index])
        oracle.partial_fit([row[choice.index]], arms=[choice.index])


@pytest.mark.parametrize(("options", "bins"), [({}, 17), ({"smoothness": 1}, 42)])
def test_ucbc_has_the_papers_number_of_bins(options, bins):
    bandit = Continuum(0, 1, method="ucbc", horizon=10**6, **options)
    assert bandit.choose().probability == pytest.approx(bins)


@pytest.mark.slow
def test_the_regret_grows_about_as_the_root_and_is_below_a_grids():
    curve = np.mean([regrets(Continuum(0, 1, seed=s), parabola, 20_000, s) for s in range(5)], 0)
    assert math.log(curve[-1] / curve[199]) / math.log(100) < 0.62
    for points in (5, 10, 20):
        means = parabola((np.arange(points) + 0.5) / points)
        rewards = np.random.default_rng(0).normal(means, 0.1, (20_000, points))
        assert curve[-1] < -means[simulate(UCB1(arms=points, seed=0), rewards).indices].sum()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_narrow_peak_in_the_poorer_half_is_found(seed):
    def peaks(x):
        return max(math.exp(-(((x - 0.2) / 0.03) ** 2)), 0.7 - abs(x - 0.75)) - 1

    bandit = Continuum(0, 1, seed=seed)
    regrets(bandit, peaks, 10_000, seed)
    assert bandit.best_ == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_a_box_is_searched_with_late_rewards(method):
    bandit = Continuum([0, -10], [1, 10], method=method, seed=0)
    regrets(bandit, lambda x: -abs(x[0] - 0.3) - abs(x[1] - 5) / 20, 6000, 0, batch=100)
    assert abs(bandit.best_ - [0.3, 5]) @ [1, 0.05] < 0.15 and bandit.learned_ == 6000


@pytest.mark.parametrize("method", METHODS)
def test_densities_give_unbiased_integrals(method):
    bandit, weighted = Continuum(1, 3, method=method, exploration=0.3, seed=0), []
    for _ in range(20_000):
        choice = bandit.choose()
        bandit.learn(choice, -abs(choice.arm - 2))
        weighted.append(choice.arm**2 / choice.probability)
    assert np.mean(weighted) == pytest.approx(26 / 3, rel=0.05)


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9), st.sampled_from(METHODS))
def test_points_stay_in_range_and_ignore_the_rewards_units(low, span, method):
    one, other = (Continuum(low, low + span, method=method, seed=0) for _ in range(2))
    for reward in np.random.default_rng(0).random(60):
        first, second = one.choose(), other.choose()
        assert low <= first.arm == second.arm <= low + span
        one.learn(first, reward)
        other.learn(second, 1024 * reward)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("high", [1.0, [1.0, 2.0]])
def test_a_saved_bandit_resumes_exactly_with_its_pending_choices(method, high, tmp_path):
    def mean(x):
        return parabola(np.sum(x))

    bandit = Continuum(0, high, method=method, seed=0)
    regrets(bandit, mean, 500, 0)
    waiting = bandit.choose().to_json()
    bandit.save(tmp_path / "c.rl")
    twin = rl.load(tmp_path / "c.rl")
    for each in (bandit, twin):
        each.learn(Choice.from_json(waiting), 0.5)
    np.testing.assert_array_equal(regrets(bandit, mean, 4000, 1), regrets(twin, mean, 4000, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: Continuum(0, math.inf), "finite ends"),
        (lambda b: Continuum([0, 1], [1, 1]), "axis 1"),
        (lambda b: Continuum([0, 0], [1, 1, 1]), "one length"),
        (lambda b: Continuum("a", 1), "real numbers"),
        (lambda b: Continuum(0, 1, method="grid"), "method"),
        (lambda b: Continuum(0, 1, bins=5), "ucbc"),
        (lambda b: Continuum([0] * 3, 1, method="ucbc", bins=101), "fewer"),
        (lambda b: b.learn(Choice(0, 0.5, 1), math.nan), "not finite"),
        (lambda b: b.learn(Choice(0, 1.5, 1), 1), "not a point"),
        (lambda b: b.learn(Choice(0, [0.5, 0.5], 1), 1), "not a point"),
        (lambda b: b.learn(0.5, 1), "not a choice"),
        (lambda b: b.learn(LinUCB().choose(np.eye(2)), 1), "not a choice"),
        (lambda b: simulate(b, np.eye(2)), "give a function"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message, contents):
    bandit = Continuum(0, 1, seed=0)
    before = contents(bandit)
    with pytest.raises(rl.InputError, match=message):
        call(bandit)
    assert contents(bandit) == before

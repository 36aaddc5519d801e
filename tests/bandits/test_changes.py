from functools import partial

import numpy as np
import pytest

import regretless as rl
from regretless import bandits

LEARNERS = {
    "LinUCB": bandits.LinUCB,
    "LinTS": bandits.LinTS,
    "kalman": partial(bandits.FastLinUCB, method="kalman"),
}


def news(favourites, seed, high=0.6, low=0.1):
    """Six articles a round, each with flags for its topic; their click chances; and the clicks."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(4, size=(len(favourites), 6))
    means = np.where(topics == favourites[:, None], high, low)
    return np.eye(4)[topics], means, 1.0 * (rng.random(means.shape) < means)


def regret(bandit, features, means, clicks):
    chosen = bandits.simulate(bandit, clicks, features=features).indices
    return (means.max(axis=1) - means[np.arange(len(means)), chosen]).sum()


@pytest.mark.parametrize("name", LEARNERS)
def test_each_switch_is_found_soon_and_the_regret_halves(name):
    world = news(np.repeat([0, 1, 2, 3], 3000), seed=0)
    watching, plain = LEARNERS[name](changes="detect", seed=0), LEARNERS[name](seed=0)
    assert regret(watching, *world) < regret(plain, *world) / 2
    assert [count // 3000 for count in watching.changes_] == [1, 2, 3]
    assert all(count % 3000 < 300 for count in watching.changes_)
    assert plain.changes_ == []


@pytest.mark.parametrize("noise", ["clicks", "rare clicks", "heavy tails", "none"])
@pytest.mark.parametrize("name", ["LinUCB", "kalman"])
@pytest.mark.slow
def test_a_still_world_raises_few_alarms(name, noise):
    alarms = 0
    for seed in range(20):
        rates = (0.02, 0.005) if noise == "rare clicks" else ()
        features, means, rewards = news(np.zeros(5000), seed, *rates)
        if noise == "heavy tails":
            rewards = means + np.random.default_rng(seed).lognormal(0, 1.5, means.shape)
        bandit = LEARNERS[name](changes="detect", seed=seed)
        bandits.simulate(bandit, means if noise == "none" else rewards, features=features)
        alarms += len(bandit.changes_)
    assert alarms <= 1


def test_arms_of_unequal_noise_raise_no_alarm():
    rewards = np.random.default_rng(0).random((100_000, 2)) < [0.5, 0.98]
    bandit = bandits.EpsilonGreedy(arms=2, changes="detect", seed=0)
    bandits.simulate(bandit, rewards)
    assert bandit.changes_ == []


def test_a_change_that_leaves_the_mean_reward_alone_is_found_in_a_log():
    features, _, clicks = news(np.repeat([0, 1], 3000), seed=1)
    bandit = bandits.LinUCB(changes="detect").fit(clicks[:, 0], features=features[:, 0])
    assert len(bandit.changes_) == 1 and 3000 < bandit.changes_[0] < 3400
    assert bandit.weights_.argmax() == 1


def test_an_arm_that_improves_unplayed_is_found_by_exploration():
    means = np.repeat([[0.5, 0.1], [0.5, 0.9]], [20_000, 4000], axis=0)
    bandit = bandits.EpsilonGreedy(arms=2, changes="detect", seed=0)
    run = bandits.simulate(bandit, np.random.default_rng(0).random(means.shape) < means)
    assert len(bandit.changes_) == 1 and run.indices[-1000:].mean() > 0.9


@pytest.mark.parametrize("name", ["LinUCB", "kalman"])
def test_steps_with_a_save_just_before_the_alarm_equal_one_call(name, tmp_path):
    features, _, clicks = news(np.repeat([0, 1, 2], 600), seed=2, high=0.9)
    whole, bandit = (LEARNERS[name](changes="detect", seed=0) for _ in range(2))
    expected, chosen = bandits.simulate(whole, clicks, features=features).indices, []
    for t in range(len(clicks)):
        if t in (whole.changes_[0] - 3, whole.changes_[0]):
            bandit.save(tmp_path / "b.rl")
            bandit = rl.load(tmp_path / "b.rl")
        choice = bandit.choose(features[t])
        bandit.learn(choice, clicks[t, choice.index])
        chosen.append(choice.index)
    assert chosen == expected.tolist() and bandit.changes_ == whole.changes_


def test_bad_options_are_refused():
    with pytest.raises(rl.InputError, match="changes is 4"):
        bandits.LinUCB(changes=4)
    with pytest.raises(rl.InputError, match="cannot forget"):
        bandits.FastLinUCB(method="gd", changes="detect")

import numpy as np
import pytest

from regretless.bandits import UCB1, EpsilonGreedy, Thompson, simulate

MEANS = np.array([0.3, 0.5, 0.6, 0.4])
REWARDS = 1.0 * (np.random.default_rng(0).random((20_000, 4)) < MEANS)


def test_ucb1_follows_its_formula():
    plays, sums = np.zeros(4), np.zeros(4)
    for t, arm in enumerate(simulate(UCB1(exploration=0, seed=0), REWARDS[:2000]).indices):
        if t < 4:
            assert plays[arm] == 0
        else:
            scores = sums / plays + np.sqrt(2 * np.log(t) / plays)
            assert scores[arm] >= scores.max() - 1e-12
        plays[arm] += 1
        sums[arm] += REWARDS[t, arm]


@pytest.mark.parametrize("make", [UCB1, EpsilonGreedy, Thompson])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_they_find_the_best_arm_in_any_units(make, unit):
    run = simulate(make(seed=0), (REWARDS - 7) * unit)
    assert (run.indices[10_000:] == 2).mean() > 0.85


def test_epsilon_greedy_explores_a_tenth_of_the_time():
    run = simulate(EpsilonGreedy(seed=0), REWARDS)
    assert set(run.probabilities[1000:].round(9)) == {0.025, 0.925}


def test_without_names_each_place_is_an_arm():
    bandit, offers = UCB1(seed=0), np.random.default_rng(0).normal(size=(300, 4, 2))
    for index, offer, rewards in zip(
        simulate(UCB1(seed=0), REWARDS[:300], features=offers).indices,
        offers,
        REWARDS,
        strict=False,
    ):
        choice = bandit.choose(offer)
        assert choice.arm == choice.index == index
        bandit.learn(choice, rewards[index])


def test_on_request_each_distinct_row_is_an_arm():
    bandit, rng = Thompson(by_features=True, seed=0), np.random.default_rng(0)
    for rewards in REWARDS[:1500]:
        order = rng.permutation(4)
        choice = bandit.choose(np.eye(4)[order])
        bandit.learn(choice, rewards[order[choice.index]])
    assert len(bandit.arms_) == 4
    assert bandit.estimates(np.eye(4)).argmax() == 2

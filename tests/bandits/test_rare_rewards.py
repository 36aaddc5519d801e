"""The defaults on rare clicks, beside the textbook formula at its best `alpha`."""

from functools import partial

import numpy as np
import pytest

from regretless import bandits

DEFAULTS = {
    "LinUCB": bandits.LinUCB,
    "kalman": partial(bandits.FastLinUCB, method="kalman"),
    "LinTS": bandits.LinTS,
    "Thompson": bandits.Thompson,
}
each_default = pytest.mark.parametrize("make", DEFAULTS.values(), ids=DEFAULTS)


def taught(make, unit, plays, clicks):
    """The chance of arm 1, after these plays and clicks of two arms, in a random order."""
    arms = np.repeat([0, 1], plays)
    rewards = np.concatenate([np.arange(n) < k for n, k in zip(plays, clicks, strict=True)])
    order = np.random.default_rng(0).permutation(len(arms))
    bandit = make(arms=2, exploration=0, seed=0)
    return bandit.partial_fit(unit * (rewards[order] + 7.0), arms=arms[order]).probabilities()[1]


@each_default
@pytest.mark.parametrize("unit", [1.0, 1e4])
def test_a_run_without_clicks_is_doubted_longer_than_a_steady_lower_rate(make, unit):
    """At a rate of 0.5%, no click in 800 plays is 2 standard errors short, as is 31 in 8,800."""
    assert taught(make, unit, [100_000, 800], [500, 0]) > 0.9
    assert taught(make, unit, [100_000, 8800], [500, 31]) < 0.1


def test_the_rows_that_give_the_filter_its_centres_are_not_picked_for_their_size():
    """By the variance of raw rows their mean would be 0.7, and twice the clicks would be lost."""
    features = np.random.default_rng(0).random((32, 6, 4))
    chosen = [
        bandits.simulate(
            DEFAULTS["kalman"](seed=seed), np.zeros((32, 6)), features=features
        ).indices
        for seed in range(5)
    ]
    assert features[np.arange(32), chosen].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
@each_default
def test_few_clicks_are_lost(make):
    """The textbook loses 16 clicks here at its best `alpha`, and a locked run loses 500."""
    lost = []
    for seed in range(30):
        clicks = np.random.default_rng(seed).random((50_000, 2)) < [0.04, 0.03]
        lost.append(0.01 * bandits.simulate(make(arms=2, seed=seed), 1.0 * clicks).indices.sum())
    assert np.median(lost) < 1.25 * 16 and (np.array(lost) > 250).sum() <= 1

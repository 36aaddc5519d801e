import pickle

import numpy as np
import pytest

from regretless import InputError, envs
from regretless.explore import UCRL, simulate
from regretless.mdp import MDP

RIVER, FLIPPED = envs.riverswim(), envs.riverswim(flipped=True)
FLIPS = [RIVER, FLIPPED, RIVER, FLIPPED, RIVER]


@pytest.mark.parametrize("changes", ["detect", "restart", "window"])
def test_forgetting_saves_most_of_the_regret_of_a_river_that_flips(changes):
    plain = simulate(UCRL(), FLIPS, 10**6, runs=3).regret
    assert simulate(UCRL(changes=changes), FLIPS, 10**6, runs=3).regret < plain / 5


@pytest.mark.parametrize("confidence", ["kl", "l1"])
def test_each_flip_is_found_once_and_soon(confidence):
    found = simulate(UCRL(changes="detect", confidence=confidence), FLIPS, 10**6).learner.restarts_
    delays = found - np.arange(1, 5) * 200_000
    assert (delays > 0).all() and (delays < 2000).all()


def test_detection_costs_little_when_nothing_changes():
    plain, alert = (simulate(UCRL(changes=c), RIVER, 10**6, runs=3) for c in (None, "detect"))
    assert alert.gap_regret < 1.5 * plain.gap_regret


@pytest.mark.parametrize("world", [envs.random_mdp(2, 1, 4), envs.random_mdp(5, 2, 9), RIVER])
def test_false_alarms_are_rarer_than_delta(world):
    agent = UCRL(changes="detect", delta=0.2)
    runs = [simulate(agent, world, 5000, seed=s, noise="bernoulli") for s in range(60)]
    assert np.mean([len(run.learner.restarts_) > 0 for run in runs]) <= 0.2


@pytest.mark.parametrize(
    "after", [MDP([[[0.4, 0.6]]] * 2, 0.3), MDP([[[0.5, 0.5]]] * 2, 0.4)], ids=["moves", "rewards"]
)
def test_a_small_change_is_found(after):
    worlds = [MDP([[[0.5, 0.5]]] * 2, 0.3), after]
    (found,) = simulate(UCRL(changes="detect"), worlds, 100_000).learner.restarts_
    assert 50_000 < found < 70_000


def test_probing_finds_a_change_in_an_action_that_was_given_up():
    worlds = [MDP([[[1.0], [1.0]]], [[0.5, paid]]) for paid in (0.0, 1.0)]
    blind, probing = (
        simulate(UCRL(changes="detect", probing=rate), worlds, 200_000) for rate in (0, None)
    )
    assert blind.regret > 45_000 and probing.regret < 20_000


@pytest.mark.parametrize("confidence", ["kl", "l1"])
@pytest.mark.parametrize("window", [1, 37, 5000])
def test_the_window_holds_just_the_latest_steps(confidence, window):
    agent = UCRL(changes="window", window=window, confidence=confidence, states=9, actions=2)
    rng, steps = np.random.default_rng(0), []
    for state, after, reward in zip(
        *rng.integers(9, size=(2, 9000)), rng.random(9000), strict=True
    ):
        steps.append((state * 2 + (action := agent.act(state)), after, reward))
        agent.observe(state, action, reward, after)
    pairs, afters, rewards = map(np.array, zip(*steps[-window:], strict=True))
    counts = np.bincount(pairs * 9 + afters, minlength=162).reshape(18, 9)
    np.testing.assert_array_equal(agent.counts_.toarray(), counts)
    totals = np.nan_to_num(agent.rewards_) * agent.visits_
    np.testing.assert_allclose(totals.ravel(), np.bincount(pairs, rewards, 18), atol=1e-9)
    assert len(pickle.dumps(agent)) < 500_000


@pytest.mark.parametrize("changes", ["window", "restart"])
def test_a_window_longer_than_the_run_changes_nothing(changes):
    plain = simulate(UCRL(), RIVER, 20_000).curves
    long = simulate(UCRL(changes=changes, window=20_001), RIVER, 20_000).curves
    np.testing.assert_array_equal(long, plain)


def test_restarts_follow_the_cubic_schedule_or_a_period():
    found = simulate(UCRL(changes="restart", switches=2), RIVER, 50_000).learner.restarts_
    np.testing.assert_array_equal(found, 16 * np.arange(1, 15) ** 3)
    agent = simulate(UCRL(changes="restart", window=300), RIVER, 1000).learner
    assert agent.restarts_.tolist() == [300, 600, 900] and agent.visits_.sum() == 100


@pytest.mark.parametrize(
    "options",
    [
        {"changes": "often"},
        {"changes": ["detect"]},
        {"window": 10},
        {"changes": "detect", "switches": 3},
        {"changes": "window", "window": 0},
        {"changes": "window", "window": 10, "switches": 1},
        {"changes": "restart", "switches": -1},
        {"changes": "restart", "probing": 0.1},
        {"changes": "detect", "probing": np.nan},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        UCRL(**options)


def test_models_are_matched_by_their_names():
    P, R = RIVER.transitions.toarray().reshape(6, 2, 6), RIVER.rewards
    first = MDP(P, R, 0, states=list("abcdef"), actions=["left", "right"])
    same = MDP(P[::-1, ::-1, ::-1], R[::-1, ::-1], states=list("fedcba"), actions=["right", "left"])
    expected = simulate(UCRL(), [first, first], 3000).curves
    np.testing.assert_allclose(simulate(UCRL(), [first, same], 3000).curves, expected)
    with pytest.raises(InputError, match="only some have 'f'"):
        simulate(UCRL(), [first, MDP(P, R, states=list("abcdeg"))])

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless import InputError, envs
from regretless.explore import UCRL, AdaptiveUCRL, play, simulate

RIVER = envs.continuous_riverswim()
SPACES = {"states": (0, 1), "actions": (-1, 1)}


def wander(agent, draws, state=(0.5, 0.0)):
    actions = []
    for draw in draws:
        actions.append(np.sum(action := agent.act(state)))
        after = np.clip([state[0] + actions[-1] / 20, state[1] + draw], [0, -1], 1)
        agent.observe(state, action, after[0], after, draw > 0.2)
        state = after
    return actions, state


@pytest.mark.slow
def test_regret_is_sublinear_and_below_that_of_fixed_grids():
    run = simulate(AdaptiveUCRL(), RIVER, 100_000, runs=3)
    assert run.gap_regret < 3 * np.interp(10_000, run.times, run.gap_curves.mean(axis=0))
    assert abs(run.regret - run.gap_regret) < 200
    for grid in [(8, 4), (16, 8), (32, 16), (64, 32)]:
        assert run.regret < simulate(AdaptiveUCRL(grid=grid), RIVER, 100_000, runs=3).regret


def test_it_soon_gains_ground_where_only_the_strongest_strokes_do():
    swift = envs.continuous_riverswim(0.9, width=0.08, current=0.07, noise=0.03)
    run = simulate(AdaptiveUCRL(), swift, 10_000, runs=4)
    assert run.regret < 0.55 * 10_000 * swift.gain


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_limit_of_the_actions_is_played_where_it_is_best(sign):
    agent, played = AdaptiveUCRL(**SPACES, seed=0), []
    for _ in range(1000):
        played.append(float(np.sum(action := agent.act(0.5))))
        agent.observe(0.5, action, (1 + sign * played[-1]) / 2, 0.5)
    assert max(map(abs, played)) == 1 and played[500:].count(sign) > 200


def test_cells_tile_the_box_and_are_finest_where_it_lives():
    agent = simulate(AdaptiveUCRL(), RIVER, 30_000).learner
    low, high = np.sort(agent.cells_[:, :, 0], axis=0).T
    assert (low[0], high[-1]) == (0, 1) and (low[1:] == high[:-1]).all()
    assert (high - low)[(low <= 0.8) & (high > 0.8)] <= (high - low)[low < 0.3].min() / 2
    upstream, past = agent.predict([0.3, 0.9])
    assert upstream > 0.7 and past < 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_it_drives_up_the_mountain_from_the_sparse_reward(name):
    played = play(AdaptiveUCRL(), pytest.importorskip("gymnasium").make(name), 40_000)
    assert played.terminated[-20:].mean() >= 0.5
    assert played.rewards[: played.lengths.sum()].sum() == pytest.approx(played.returns.sum())


def test_on_a_model_that_is_constant_on_its_grid_it_finds_the_best_policy():
    model, rng, state = envs.random_mdp(5, 3, 3), np.random.default_rng(0), 0
    agent = AdaptiveUCRL(states=(0, 5), actions=3, grid=(5, 1), horizon=20)
    edges = model.transitions.toarray().cumsum(axis=1)
    for action in rng.integers(3, size=10_000):
        after = int(np.searchsorted(edges[state * 3 + action], rng.random()))
        agent.observe(state + rng.random(), action, model.rewards[state, action], after + 0.5)
        state = after
    np.testing.assert_array_equal(agent.predict(np.arange(5) + 0.5), model.solve(0.95).policy)


@pytest.mark.parametrize(("paid", "best"), [(-0.1, 1), (0.1, 0)])
def test_termination_is_worth_nothing(paid, best):
    agent = AdaptiveUCRL(states=(0, 1), actions=2)
    for action in [0, 1] * 20:
        agent.observe(0.5, action, paid, 7.0 if action else 0.5, action)
    assert agent.predict([0.5]) == [best]


@pytest.mark.parametrize("actions", [3, ([-1, -2], [1, 0])])
@pytest.mark.parametrize("options", [{}, {"grid": (3, 2)}, {"history": 100}, {"history": 500}])
def test_a_saved_learner_resumes_exactly(actions, options, tmp_path):
    agent = AdaptiveUCRL(states=([0, -1], [1, 1]), actions=actions, seed=1, **options)
    draws = np.random.default_rng(0).normal(0, 0.1, 800)
    state = wander(agent, draws[:333])[1]
    agent.save(tmp_path / "agent.rl")
    twins = rl.load(tmp_path / "agent.rl"), copy.deepcopy(agent)
    agent.predict([state])
    expected = wander(agent, draws[333:], state)[0]
    assert all(wander(twin, draws[333:], state)[0] == expected for twin in twins)
    assert agent.steps_ == 800


def test_many_actions_slow_the_splitting_so_that_it_can_exploit():
    agent, rng, right = AdaptiveUCRL(states=(0, 1), actions=200), np.random.default_rng(0), []
    for state, after in pairwise(rng.random(8000)):
        right.append((action := agent.act(state)) == 7)
        agent.observe(state, action, right[-1], after)
    assert np.mean(right) > 0.7


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e3, -2e3)])
def test_step_by_step_it_finds_the_food_in_any_units(scale, shift):
    agent, state, rewards = AdaptiveUCRL(**SPACES, seed=0), 0.0, []
    for noise in np.random.default_rng(0).normal(0, 0.05, 20_000):
        rewards.append(max(1 - ((state - 0.8) / 0.15) ** 2, 0.005 * max(1 - 10 * state, 0)))
        after = min(max(state + (action := agent.act(state)) / 10 - 0.05 + noise, 0), 1)
        agent.observe(state, action, shift + scale * rewards[-1], after)
        state = after
    assert np.mean(rewards[-5000:]) > 0.9 * RIVER.gain


def test_setting_clip_takes_effect_and_setting_the_grid_raises():
    agent = AdaptiveUCRL(**SPACES)
    agent.clip = True
    assert -1 <= agent.act(7.0) <= 1
    with pytest.raises(InputError, match="grid cannot be changed"):
        agent.grid = (2, 2)


@given(st.lists(st.tuples(*[st.floats(-1, 1)] * 4, st.booleans()), max_size=60))
def test_any_steps_are_all_counted_and_actions_stay_in_their_box(steps):
    agent = AdaptiveUCRL(states=(-1, 1), actions=(-1, 1))
    for step in steps:
        agent.observe(*step)
        assert -1 <= agent.act(step[0]) <= 1
    assert copy.deepcopy(agent).steps_ == len(steps)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((1.5, 0, 0.5, 0), r"state, axis 0: 1.5 is not in \[0, 1\]"),
        (([0, 0], 0, 0.5, 0), "state has 2 numbers"),
        (("0", 0, 0.5, 0), "state is not an array"),
        ((0, -2, 0.5, 0), "action, axis 0"),
        ((0, 0, 0.5, np.nan, True), "next_state, axis 0: nan"),
        ((0, 0, 1.5, 0), "the reward 1.5"),
        ((0, 0, np.nan, 0), "the reward nan"),
        ((0, 0, 0.5, 0, "no"), "terminated is 'no'"),
    ],
)
def test_a_bad_step_is_named_and_changes_nothing(step, message):
    agent = AdaptiveUCRL(**SPACES, reward_range=(0, 1), seed=0)
    before = pickle.dumps(agent)
    with pytest.raises(InputError, match=message):
        agent.observe(*step)
    assert pickle.dumps(agent) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: AdaptiveUCRL().act(0),
        lambda: AdaptiveUCRL(states=(0, np.inf)),
        lambda: AdaptiveUCRL(states=(1, 0)),
        lambda: AdaptiveUCRL(states=([0, 0], [1])),
        lambda: AdaptiveUCRL(states=5),
        lambda: AdaptiveUCRL(actions=0),
        lambda: AdaptiveUCRL(horizon=0),
        lambda: AdaptiveUCRL(optimism=0),
        lambda: AdaptiveUCRL(grid=4),
        lambda: AdaptiveUCRL(**SPACES, grid=(10**5, 10**5)),
        lambda: AdaptiveUCRL(states=(0, 1), actions=2).observe(0, 2, 0.0, 0),
        lambda: simulate(UCRL(), RIVER),
        lambda: simulate(AdaptiveUCRL(), envs.riverswim()),
        lambda: simulate(AdaptiveUCRL(actions=2), RIVER),
        lambda: simulate(AdaptiveUCRL(states=(0, 2)), RIVER),
        lambda: simulate(AdaptiveUCRL(states=([0, 0], [1, 1])), RIVER),
        lambda: simulate(AdaptiveUCRL(reward_range=(0, 0.5)), RIVER),
    ],
)
def test_bad_options_are_refused(call):
    with pytest.raises(InputError):
        call()


def test_an_unbounded_box_is_refused_until_it_is_given_bounds():
    pole = pytest.importorskip("gymnasium").make("CartPole-v1")
    with pytest.raises(InputError, match="axis 1 of the states is unbounded"):
        play(AdaptiveUCRL(), pole)
    high = np.array([2.4, 2, 0.21, 2])
    returns = play(AdaptiveUCRL(states=(-high, high), clip=True), pole, 20_000).returns
    assert returns[-10:].mean() > 60  # random play lasts about 22 steps

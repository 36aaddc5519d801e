import pytest

import regretless as rl
from regretless import InputError
from regretless.mdp import MDP

gymnasium = pytest.importorskip("gymnasium")
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize(
    ("name", "value", "states"),
    [("FrozenLake8x8-v1", 0.414640361800, 64), (TAXI, 6.327464314919, 501)],
)
def test_values_are_the_known_ones(name, value, states):
    mdp = MDP.from_gymnasium(gymnasium.make(name))
    assert mdp.shape[0] == states
    assert mdp.solve(0.99, tol=1e-10).values @ mdp.start == pytest.approx(value, abs=1e-10)


def test_restarting_gives_reward_over_length():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    assert MDP.from_gymnasium(lake, restart=True).solve_average().gain == pytest.approx(1 / 6)


def test_undiscounted_frozen_lake_is_won_14_times_in_17():
    mdp = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    best = mdp.solve(1)
    assert best.converged and best.values[0] == pytest.approx(14 / 17, abs=1e-12)
    assert mdp.evaluate(best.policy, 1)[0] == pytest.approx(14 / 17, abs=1e-12)


def test_environments_without_a_true_table_are_refused():
    with pytest.raises(InputError, match="no table"):
        MDP.from_gymnasium(gymnasium.make("Blackjack-v1"))
    lake = gymnasium.make("FrozenLake-v1")
    lake.unwrapped.P[3][1] = [(1.0, 99, 0, False)]
    with pytest.raises(InputError, match="state 3, action 1: next state 99"):
        MDP.from_gymnasium(lake)


class Shaped(gymnasium.Wrapper):
    """Pays for progress from the last observation, and ends the episode in state 8."""

    def reset(self, **options):
        self.last, info = self.env.reset(**options)
        return self.last, info

    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        progress, self.last = seen - self.last, seen
        return seen, reward + progress, terminated or seen == 8, truncated, info


class Tiring(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward - (self.steps > 1000)


def lake():
    return gymnasium.make("FrozenLake-v1")


wrappers, Discrete = gymnasium.wrappers, gymnasium.spaces.Discrete


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.TransformReward(env, lambda r: 10 * r - 1),
        lambda env: wrappers.TransformAction(env, lambda a: 2 - a, Discrete(2)),
        lambda env: wrappers.TransformObservation(env, lambda s: 15 - s, Discrete(16)),
        lambda env: wrappers.RecordEpisodeStatistics(wrappers.ClipReward(Shaped(env), -1, 2)),
    ],
)
def test_a_wrapped_environment_plays_as_its_model(wrap):
    env = wrap(lake())
    mdp, state = MDP.from_gymnasium(env), env.reset(seed=0)[0]
    moves, paid = mdp.transitions, mdp.transitions.copy()
    paid.data = mdp.transition_rewards
    assert (mdp.start[state], mdp.shape[1]) == (1, env.action_space.n)
    env.action_space.seed(0)
    for _ in range(500):
        pair = state * mdp.shape[1] + (action := env.action_space.sample())
        after, reward, terminated, truncated, _ = env.step(action)
        reached = after if moves[pair, after] else 16  # the added end
        assert moves[pair, reached] and paid[pair, reached] == pytest.approx(reward)
        assert not terminated or mdp.solve().values[reached] == pytest.approx(0, abs=1e-5)
        state = env.reset()[0] if terminated or truncated else after


def test_a_learner_is_told_the_wrapped_rewards():
    env = wrappers.TransformReward(lake(), lambda r: 10 * r - 1)
    assert set(rl.explore.play(rl.explore.QLearning(), env, 3000).rewards) == {-1, 9}


class Costly(type(lake().unwrapped)):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 1, *rest


@pytest.mark.parametrize(
    "wrap",
    [
        Tiring,
        wrappers.NormalizeReward,
        lambda env: wrappers.StickyAction(env, 0.1),
        lambda env: wrappers.MaxAndSkipObservation(wrappers.FlattenObservation(env), 2),
        lambda env: wrappers.TransformObservation(env, lambda s: s // 4, Discrete(4)),
        lambda env: Costly(),
    ],
)
def test_what_no_table_describes_is_refused(wrap):
    with pytest.raises(InputError, match="does not describe"):
        MDP.from_gymnasium(wrap(lake()))

import sys

import numpy as np
import pytest

import regretless as rl
from regretless.control import collect, learn

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces


class Corridor(gymnasium.Env):
    """Walk right to end the costs. The jump would win at once, and is never on offer."""

    observation_space = spaces.Dict({"place": spaces.Discrete(5), "lamp": spaces.MultiBinary(1)})
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.seen = 0, {"lamp": np.zeros(1, np.int8)}
        return self._look(), {"action_mask": np.array([1, 0, 1])}

    def step(self, action):
        assert action != 0
        self.place = max(0, self.place + action)
        return self._look(), -1, self.place == 4, False, {"action_mask": np.array([1, 0, 1])}

    def _look(self):
        self.seen["place"] = self.place  # the same object every time, as some environments give
        return self.seen


def test_collect_tells_a_time_limit_from_a_fall_and_repeats_by_seed():
    env = gymnasium.make("CartPole-v1", max_episode_steps=15)
    data = collect(env, steps=600)
    ahead = data.next_rows.data
    fallen = (abs(ahead[:, 2]) > env.unwrapped.theta_threshold_radians) | (abs(ahead[:, 0]) > 2.4)
    np.testing.assert_array_equal(data.terminated, fallen)
    assert 0 < data.terminated.sum() < len(set(data.episodes)) - 1
    np.testing.assert_array_equal(data.follows[1:], (data.rows.data[1:] == ahead[:-1]).all(axis=1))
    np.testing.assert_array_equal(collect(env, steps=600).rows.data, data.rows.data)


def test_collect_follows_a_policy_and_fits_a_transformer():
    basis = rl.features.Tiles(tiles=4, tilings=1)
    data = collect(Corridor(), lambda observation: 1, steps=8, features=basis)
    assert data.action_labels == [-1, 0, 1] and data.action_counts.tolist() == [0, 0, 8]
    assert data.width == basis.width_ and data.next_allowed.sum(axis=0).tolist() == [8, 0, 8]
    with pytest.raises(rl.InputError, match="the policy chose 5"):
        collect(Corridor(), lambda observation: 5, steps=8)


def test_continuous_actions_are_sampled_or_taken_from_a_list():
    env = gymnasium.make("Pendulum-v1")
    assert collect(env, steps=20).action_codes is None
    assert collect(env, steps=20, actions=[[-2.0], [2.0]]).action_labels == [0, 1]
    assert [float(action[0]) for action in learn(env, steps=200, rounds=1).actions] == [-2, 0, 2]


def test_a_controller_heeds_the_mask_and_survives_a_save(tmp_path):
    learn(Corridor(), steps=1000, rounds=2).save(tmp_path / "controller")
    controller = rl.load(tmp_path / "controller")
    assert controller.score(Corridor(), episodes=2) == -4
    assert controller.act({"place": 2, "lamp": [0]}) == 1
    assert controller.act({"place": 2, "lamp": [0]}, allowed=[1, 0, 0]) == -1


def test_a_users_features_are_given_again_on_loading(tmp_path):
    def one_hot(states):
        return np.eye(5)[states[:, 1].astype(int)]

    learn(Corridor(), steps=1000, rounds=2, features=one_hot).save(tmp_path / "controller")
    assert rl.load(tmp_path / "controller", features=one_hot).score(Corridor(), episodes=1) == -4


@pytest.mark.slow
@pytest.mark.parametrize(("name", "goal"), [("CartPole-v1", 475), ("MountainCar-v0", -130)])
def test_default_options_solve_the_classic_tasks(name, goal):
    env = gymnasium.make(name)
    assert learn(env).score(env, episodes=20) >= goal


def test_a_missing_extra_and_a_wrong_environment_are_explained(monkeypatch):
    with pytest.raises(rl.InputError, match=r"gymnasium\.make"):
        learn("CartPole-v1")
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(rl.InputError, match=r'pip install "\.\[gym\]"'):
        collect(Corridor(), steps=1)

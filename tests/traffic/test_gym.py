from contextlib import closing

import numpy as np
import pytest

import regretless as rl

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.utils.env_checker import check_env  # noqa: E402

from regretless.traffic.gym import GridEnv, SumoEnv  # noqa: E402


@pytest.fixture(params=["grid", "sumo"])
def env(request, town):
    made = GridEnv("2x2", seconds=202) if request.param == "grid" else SumoEnv(town, seconds=202)
    with closing(made):
        yield made


def test_gymnasiums_checker_passes(env):
    check_env(env, skip_render_check=True)


def test_an_episode_is_truncated_and_pays_the_delay(env):
    env.reset(seed=0)
    env.action_space.seed(0)
    steps = [env.step(env.action_space.sample()) for _ in range(51)]
    observations, rewards, ended, cut, infos = zip(*steps, strict=True)
    assert not any(ended)
    assert cut == (False,) * 50 + (True,)
    assert all(each in env.observation_space for each in observations)
    assert np.max(observations, axis=(0, 1)).all()
    outcome = infos[-1]["outcome"]
    assert -sum(rewards) == pytest.approx(outcome.delay * outcome.vehicles, rel=0.25)
    with pytest.raises(rl.InputError, match="call reset"):
        env.step(env.action_space.sample())


@pytest.mark.parametrize("action", [[0, 0, 0], [0, 0, 0, 4], [0, 0, 0, -1], [0.5] * 4, None])
def test_a_bad_action_is_refused_and_the_episode_goes_on(env, action):
    env.reset(seed=0)
    with pytest.raises(rl.InputError, match="MultiDiscrete"):
        env.step(action)
    assert env.step([1, 1, 1, 1])[0] in env.observation_space


def test_both_are_registered(town):
    for name, options in (("Grid", {"size": "1x2"}), ("Sumo", {"path": town})):
        with gymnasium.make(f"regretless.traffic.gym:Traffic{name}-v0", **options) as env:
            assert env.reset(seed=0)[0].shape[1] == 5

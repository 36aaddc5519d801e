"""Every data set here is written by Minari itself."""

import shutil

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from minari.data_collector import EpisodeBuffer

import regretless as rl
from regretless.cli.console import check_outputs
from regretless.logs import read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORAGES = pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
ID = "tests/made/walk-v0"
ENDINGS = [(3, True, False), (1, False, True), (4, True, True), (2, False, False)] * 3


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def batch(space, items):
    stacked = concatenate(space, items, create_empty_array(space, len(items)))
    return list(stacked) if isinstance(space, spaces.Text) else stacked


def write(storage, seen, taken, endings=ENDINGS):
    seen.seed(0), taken.seed(1)
    episodes = [
        EpisodeBuffer(
            observations=batch(seen, [seen.sample() for _ in range(length + 1)]),
            actions=batch(taken, [taken.sample() for _ in range(length)]),
            rewards=[number + step / 8 for step in range(length)],
            terminations=[False] * (length - 1) + [over],
            truncations=[False] * (length - 1) + [cut],
        )
        for number, (length, over, cut) in enumerate(endings)
    ]
    return minari.create_dataset_from_buffers(
        ID, episodes, observation_space=seen, action_space=taken, data_format=storage
    )


@STORAGES
def test_each_step_is_one_row_and_time_outs_stay_apart(storage, store):
    episodes = list(write(storage, spaces.Box(-1, 1, (2, 2)), spaces.Discrete(3, start=-1)))
    for source in (ID, store / ID, store / ID / "data", store, store / ID / "data/metadata.json"):
        log = rl.read_log(source)
        seen = np.concatenate([episode.observations[:-1] for episode in episodes])
        assert log.columns.state == tuple(f"observation.{place}" for place in range(4))
        assert (log.states.to_numpy() == seen.reshape(-1, 4)).all()
        assert (log.actions - 1 == np.concatenate([e.actions for e in episodes])).all()
        assert (log.rewards == np.concatenate([e.rewards for e in episodes])).all()
        assert np.diff(log.bounds).tolist() == [3, 1, 4, 2] * 3
        assert np.flatnonzero(log.terminated).tolist() == [2, 7, 12, 17, 22, 27]
        assert log.table["truncated"].arg_true().to_list() == [3, 9, 13, 19, 23, 29]


@STORAGES
def test_nested_spaces_give_numbers_and_labels(storage):
    inner = spaces.Tuple([spaces.Discrete(5), spaces.MultiDiscrete([3, 3]), spaces.MultiBinary(2)])
    stock = spaces.Box(0, 9, (1,), int)
    seen = spaces.Dict(z=spaces.Box(0, 1, (2,)), stock=stock, room=inner)
    episodes = list(write(storage, seen, spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])))
    log = rl.read_log(ID)
    names = {kind: [n[12:] for n in getattr(log.columns, kind)] for kind in ("numbers", "labels")}
    assert names["numbers"] == ["room.2.0", "room.2.1", "stock", "z.0", "z.1"]
    assert names["labels"] == ["room.0", "room.1.0", "room.1.1"]
    rooms = np.concatenate([episode.observations["room"][1][:-1, 1] for episode in episodes])
    assert log.states["observation.room.1.1"].to_list() == list(map(str, rooms))
    pairs = [f"[{a} {b}]" for episode in episodes for a, b in zip(*episode.actions, strict=True)]
    assert [log.action_labels[action] for action in log.actions] == pairs


@STORAGES
def test_text_is_a_label(storage):
    episodes = list(write(storage, spaces.Text(2, charset="12"), spaces.Text(1, charset="ab")))
    log = rl.read_log(ID)
    assert log.states["observation"].to_list() == [t for e in episodes for t in e.observations[:-1]]
    assert log.action_labels == ("a", "b")


@STORAGES
def test_continuous_actions_are_neither_choices_nor_state(storage, caplog):
    write(storage, spaces.Discrete(4), spaces.Box(-1, 1, (2,)), [(2, True, False)] * 40)
    log = rl.read_log(ID)
    assert log.actions is None and log.columns.state == ("observation",)
    assert "has continuous actions" in caplog.text
    assert rl.evaluate(log, discount=1).value == pytest.approx(2 * 19.5 + 1 / 8)


@STORAGES
def test_images_are_refused(storage):
    write(storage, spaces.Box(0, 255, (32, 32), np.uint8), spaces.Discrete(2), ENDINGS[:1])
    with pytest.raises(rl.InputError, match="'observation' is an image"):
        rl.read_log(ID)


@STORAGES
def test_a_lost_episode_is_named(storage, store):
    write(storage, spaces.Discrete(4), spaces.Discrete(2))
    if storage == "hdf5":
        with h5py.File(store / ID / "data/main_data.hdf5", "a") as file:
            del file["episode_11"]
    else:
        shutil.rmtree(store / ID / "data/11")
    with pytest.raises(rl.InputError, match=r"episode 11|11/part-0"):
        rl.read_log(ID)


def test_a_data_set_without_metadata_is_read_by_its_arrays(store):
    write("hdf5", spaces.Discrete(4), spaces.Discrete(2))
    table = read_table(ID)
    (store / ID / "data/metadata.json").unlink()
    assert read_table(ID).equals(table)


def test_an_unknown_id_is_not_downloaded():
    with pytest.raises(rl.InputError, match="minari download D4RL/door/human-v2"):
        rl.read_log("D4RL/door/human-v2")


def test_no_output_replaces_part_of_a_data_set(store):
    write("parquet", spaces.Discrete(4), spaces.Discrete(2))
    with pytest.raises(rl.InputError, match="is also an input"):
        check_outputs([store / ID / "data/3/part-0.parquet"], [ID])


@pytest.mark.slow
def test_the_value_of_a_recorded_world_is_found_despite_its_time_limit():
    env, rng, episodes = (
        gym.make("FrozenLake-v1", max_episode_steps=6),
        np.random.default_rng(0),
        [],
    )
    for seed in range(400):
        seen, steps = [env.reset(seed=seed)[0]], []
        while not steps or not any(steps[-1][2:]):
            state, _, over, cut, _ = env.step(action := int(rng.integers(4)))
            seen.append(state), steps.append((action, 1.0, over, cut))
        names = "actions", "rewards", "terminations", "truncations"
        columns = dict(zip(names, map(list, zip(*steps, strict=True)), strict=True))
        episodes.append(EpisodeBuffer(observations=seen, **columns))
    minari.create_dataset_from_buffers(ID, episodes, env=env, data_format="arrow")
    moves = np.zeros((16, 16))
    for state, actions in env.unwrapped.P.items():
        for chance, reached, _, over in (move for way in actions.values() for move in way):
            moves[state, reached] += chance / 4 * (not over)
    truth = np.linalg.solve(np.eye(16) - 0.95 * moves, np.ones(16))[0]
    value = rl.evaluate(rl.read_log(ID), discount=0.95, level=0.99)
    # Were time-outs taken for terminations, no return would exceed that of six steps.
    assert value.value > sum(0.95 ** np.arange(6)) and value.low < truth < value.high

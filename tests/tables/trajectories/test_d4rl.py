import sys

import h5py
import numpy as np
import pytest

import regretless as rl

SEEN = np.random.default_rng(0).random((8, 2), np.float32)
ARRAYS = {
    "observations": SEEN,
    "actions": np.array([0, 1, 1, 0, 2, 2, 0, 1]),
    "rewards": np.arange(8.0) ** 2,
    "terminals": np.arange(8) == 2,
    "timeouts": np.arange(8) == 5,
    "infos/qpos": SEEN,
    "metadata/algorithm": "SAC",
}


@pytest.fixture
def write(tmp_path):
    def save(name="walk.hdf5", **changes):
        with h5py.File(tmp_path / name, "w") as file:
            for key, values in (ARRAYS | changes).items():
                if values is not None:
                    file[key] = values
        return tmp_path / name

    return save


def ends(log):
    return log.bounds.tolist(), np.flatnonzero(log.terminated).tolist()


@pytest.mark.parametrize("form", [np.asarray, lambda x: x.astype(">f4")[:, None]])
def test_episodes_end_at_terminals_time_outs_and_the_last_row(write, form, caplog):
    log = rl.read_log(write(**{k: form(ARRAYS[k]) for k in ("actions", "rewards", "terminals")}))
    assert ends(log) == ([0, 3, 6, 8], [2])
    assert log.table["truncated"].arg_true().to_list() == [5, 7]
    assert (log.states.to_numpy() == SEEN).all() and (log.rewards == ARRAYS["rewards"]).all()
    assert log.action_labels == (0, 1, 2) and not caplog.records


def test_next_observations_show_the_resets_that_no_flag_does(write):
    following = np.roll(SEEN, -1, axis=0).astype(float)
    following[[2, 4]] = 9
    assert ends(rl.read_log(write(timeouts=None, next_observations=following))) == (
        [0, 3, 5, 8],
        [2],
    )


@pytest.mark.parametrize("lengths", [[50, 20, 50, 50, 7, 50, 50, 30], [400]])
def test_a_time_limit_that_no_flag_marks_shows_in_the_jumps(write, lengths):
    rng, bounds = np.random.default_rng(0), np.cumsum([0, *lengths])
    seen = np.concatenate([rng.normal(0.5, 1, (n, 3)).cumsum(axis=0) for n in lengths])
    done = [end - 1 for end, n in zip(bounds[1:], lengths, strict=True) if n in (20, 7)]
    rows = np.arange(len(seen))
    arrays = {"observations": seen, "actions": rows % 2, "rewards": rows % 3}
    path = write(**arrays, terminals=np.isin(rows, done), timeouts=None)
    assert ends(rl.read_log(path)) == (bounds.tolist(), done)


def test_what_a_file_leaves_open_is_said(write, caplog):
    assert ends(rl.read_log(write(timeouts=None))) == ([0, 3, 8], [2])
    assert "neither timeouts nor next_observations" in caplog.text
    done, cut = np.isin(np.arange(8), [2, 5, 7]), np.isin(np.arange(8), [5, 7])
    assert ends(rl.read_log(write(terminals=done, timeouts=cut))) == ([0, 3, 6, 8], [2])
    assert "read as time-outs" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "has no 'rewards'"),
        ({"actions": np.zeros(7)}, "'actions' has 7 entries"),
        ({"terminals": np.full(8, 0.5)}, r"terminals\[0\] is 0.5"),
        ({"rewards": np.zeros((8, 2))}, "one number for each step"),
        ({"rewards": np.full(8, np.nan)}, "step 0 of the data set"),
        ({"observations": np.zeros(8, complex)}, "no array of numbers"),
        ({"observations": np.zeros((8, 64, 64, 3), np.uint8)}, "reduce images"),
        ({"next_observations": SEEN[:, :1]}, "not shaped like"),
    ],
)
def test_faults_are_named(write, changes, message):
    with pytest.raises(rl.InputError, match=rf"walk\.hdf5.*{message}"):
        rl.read_log(write(**changes))


def test_sizes_and_links_are_checked_before_reading(write):
    with h5py.File(path := write(rewards=None), "a") as file:
        file.create_dataset("rewards", (10**12,), "f4", chunks=(8,))
    with pytest.raises(rl.InputError, match="holds over 500,000,000 values"):
        rl.read_log(path)
    layout = h5py.VirtualLayout((8,), "f8")
    layout[:] = h5py.VirtualSource("gone.hdf5", "rewards", (8,))
    with h5py.File(path := write(rewards=None), "a") as file:
        file.create_virtual_dataset("rewards", layout)
    with pytest.raises(rl.InputError, match=r"stands in gone\.hdf5"):
        rl.read_log(path)


def test_two_data_sets_do_not_share_their_episodes(write):
    with pytest.raises(rl.InputError, match="one data set at a time"):
        rl.read_log([write(), write("other.h5")])


def test_without_h5py_the_install_command_is_given(write, monkeypatch):
    path = write()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(rl.InputError, match=r'pip install "\.\[hdf5\]"'):
        rl.read_log(path)

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.core.files import replacing

POLICY = Path(__file__).parents[1] / "fixtures" / "kinds" / "offline.Policy.rl"


@given(st.data())
def test_a_damaged_file_is_refused(tmp_path_factory, data):
    whole = POLICY.read_bytes()
    place = data.draw(st.integers(0, len(whole) - 1))
    flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
    path = tmp_path_factory.mktemp("damaged") / "policy.rl"
    for damaged in (whole[:place], flipped):
        path.write_bytes(damaged)
        with pytest.raises(rl.InputError, match=r"policy\.rl"):
            rl.load(path)


@pytest.mark.parametrize(
    ("metadata", "message"), [(None, "not saved by"), ({"regretless": "99"}, "upgrade")]
)
def test_a_foreign_or_newer_file_is_named(tmp_path, metadata, message):
    safetensors.numpy.save_file({"x": np.ones(2)}, tmp_path / "model", metadata)
    with pytest.raises(rl.InputError, match=message):
        rl.load(tmp_path / "model")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "file"
    path.touch(0o600)
    with replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)

import polars as pl
import pytest

import regretless as rl


def test_a_limit_holds_only_within_its_block(tmp_path):
    for name in "ab":
        pl.DataFrame({"action": [0, 1], "reward": [1, 2]}).write_csv(tmp_path / f"{name}.csv")
    with pytest.raises(KeyError), rl.memory_limits(whole_bytes=0):
        with rl.memory_limits(pilot_rows=900):
            assert isinstance(rl.read_log(tmp_path), rl.LogFiles)
        raise KeyError
    assert isinstance(rl.read_log(tmp_path), rl.Log)


@pytest.mark.parametrize("limits", [{"piece_bytes": 0}, {"shard_rows": 9}, {"rows": 10**6}])
def test_a_bad_limit_is_named(limits):
    with pytest.raises(rl.InputError, match=next(iter(limits))), rl.memory_limits(**limits):
        pass

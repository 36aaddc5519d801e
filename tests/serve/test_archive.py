import time

import polars as pl
import pytest

import regretless as rl


def test_an_export_and_the_rest_of_the_store_are_the_same_log(database, bandit, tmp_path, contents):
    path = tmp_path / "old.parquet"
    with rl.Decider(bandit, database, key="user") as decider:
        old = decider.decide_many({"x": x / 7, "user": x % 3} for x in range(6))
        between = time.time()
        new = decider.decide_many([{"x": 0.5, "user": 1}] * 3, allowed=["a", "b"])
        decider.reward_many((decision.id, n % 2) for n, decision in enumerate(old + new))
        whole = contents(rl.read_log(database))
        assert decider.export(tmp_path / "copy.parquet") == 9
        assert contents(rl.read_log([tmp_path / "copy.parquet", database])) == whole
        assert decider.export(path, before=between, prune=True) == 6
        assert decider.reward(old[0].id, 1) == "late"
        with pytest.raises(rl.InputError, match="exists"):
            decider.export(path, prune=True)
    assert pl.read_parquet(path)["id"].to_list() == [decision.id for decision in old]
    assert len(rl.read_log(database)) == 3
    assert contents(rl.read_log([path, database])) == whole


def test_pruning_spares_the_awaited_and_what_a_bandit_has_yet_to_learn(database, bandit, policy):
    with rl.Decider(policy, database, control=bandit) as idle, rl.Decider(None, database) as other:
        made = other.decide_many([{"x": 0}] * 5)
        other.reward_many((decision.id, 1) for decision in made[:3])
        assert other.prune(time.time()) == 3
        assert idle.reward(made[3].id, 1) == "counted"
        other.swap(bandit)
        other.reward(made[4].id, 1)
        assert other.prune(time.time()) == 2
        assert idle.model.learned_ == 1


def test_an_export_that_fails_prunes_nothing(sqlite, bandit, tmp_path):
    with rl.Decider(bandit, sqlite, wait=0) as decider:
        decider.decide()
        with pytest.raises(rl.InputError, match="cannot write"):
            decider.export(tmp_path / "absent" / "old.parquet", prune=True)
    assert len(rl.read_log(sqlite)) == 1

"""A replay audits its log, and is not fooled by the order of the rows."""

import numpy as np
import polars as pl
import pytest
from offline import traps

import regretless as rl
from regretless.bandits import UCB1, FastLinUCB
from regretless.logs.bandit import BanditLog


def placebo(seed=0):
    rng = np.random.default_rng(seed)
    table = traps.plain(rng).with_columns(propensity=0.5)
    return table.with_columns(reward=1.0 * (table["reward"] > 0))


@pytest.mark.parametrize("keys", [["action"], ["reward"], ["action", "reward"]])
def test_a_sorted_table_is_shuffled(keys):
    logs = [rl.read_log(placebo(seed).sort(keys)) for seed in range(10)]
    results = [rl.replay(UCB1(seed=0), log) for log in logs]
    assert sum(result.gain.low <= 0 <= result.gain.high for result in results) >= 8
    assert all(any("random order" in note for note in result.notes) for result in results)


def test_a_date_restores_the_order():
    moments = (traps.MARCH + np.arange(traps.ROWS).astype("m8[m]")).astype("M8[ms]")
    table = placebo().with_columns(time=moments)
    found, right = (rl.replay(UCB1(seed=0), rl.read_log(t)) for t in (table.sort("action"), table))
    assert found.gain == right.gain and "'time'" in found.notes[-1] and right.notes == ()


@pytest.mark.parametrize("key", ["action", "reward"])
def test_a_sorted_log_that_is_not_held_whole_is_refused(key, tmp_path, limit_memory):
    table = placebo().sort(key)
    rounds = {"rewards": table["reward"], "chosen": 1 * (table["action"] == "mail").to_numpy()}
    log = BanditLog(**rounds, propensities=table["propensity"], names=["none", "mail"])
    for k, part in enumerate(table.partition_by(key)):
        part.write_csv(tmp_path / f"{k}.csv")
    limit_memory(piece_bytes=20_000, whole_bytes=0)
    for source in (log, iter([log]), tmp_path):
        with pytest.raises(rl.InputError, match=f"(sorted by its|split by) {key}"):
            rl.replay(UCB1(seed=0), source)


def test_the_long_runs_of_a_learning_policy_are_no_sorting():
    rng, favourite = np.random.default_rng(0), np.arange(4000) // 1000 % 2
    follows = rng.random(4000) < 0.97
    rounds = {"chosen": favourite ^ ~follows, "propensities": np.where(follows, 0.97, 0.03)}
    log = BanditLog(rewards=rng.random(4000), **rounds, names=["a", "b"])
    assert rl.replay(UCB1(seed=0), log).rounds == 4000


@pytest.mark.parametrize("in_parts", [False, True])
def test_the_checks_of_the_main_job_apply(in_parts, tmp_path, limit_memory):
    def replayed(table, **options):
        for k, part in enumerate(table.iter_slices(1000)):
            part.write_csv(tmp_path / f"{k}.csv")
        return rl.replay(FastLinUCB(seed=0), tmp_path, **options)

    if in_parts:
        limit_memory(piece_bytes=20_000, whole_bytes=0)
    rng = np.random.default_rng(0)
    with pytest.raises(rl.InputError, match="--exclude opened"):
        replayed(traps.opened(rng)[0].with_columns(propensity=0.5))
    with pytest.raises(rl.InputError, match="--minimize"):
        replayed(placebo().rename({"reward": "cost"}), reward="cost")
    assert "chance of 'mail'" in " ".join(replayed(traps.chance_of_treatment(rng)[0]).notes)
    shops = replayed(traps.by_shop(rng)[0].with_columns(propensity=0.5))
    assert "'shop'" in " ".join(shops.notes) and shops.gain.high - shops.gain.low > 0.3


def test_copies_are_replayed_once():
    table = placebo()
    assert rl.replay(UCB1(seed=0), rl.read_log(pl.concat([table, table]))).rounds == len(table)

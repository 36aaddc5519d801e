import numpy as np
import polars as pl
import pytest
from offline import traps

import regretless as rl

GROUP = pl.col("group")


def width(estimate):
    return estimate.high - estimate.low


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (GROUP.alias("shop"), {}),
        (pl.format("v{}", GROUP).alias("dorf"), {}),
        (GROUP.alias("batch"), {"state": ["x"]}),
        (GROUP.alias("batch"), {"exclude": ["batch"]}),
        (pl.date(2024, 1, 1).dt.offset_by(pl.format("{}w", GROUP)).alias("date"), {}),
    ],
)
def test_any_column_within_which_the_action_is_constant_is_a_cluster(column, options, rng, judged):
    table = traps.by_cluster(rng)
    found = judged(table.with_columns(column).drop("group"), **options)
    assert repr(column.meta.output_name()) in found.audit[0] and "cluster" in found.audit[0]
    assert width(found.gain) > 3 * width(judged(table, state="x", cluster="none").gain)


@pytest.mark.parametrize("trap", [traps.by_hour, traps.by_week])
def test_spells_of_one_action_are_clusters(trap, rng, judged):
    assert "spells" in judged(trap(rng)[0]).audit[0]


@pytest.mark.parametrize("name", ["customer_id", "Kunde"])
def test_an_id_that_repeats_gives_the_interval_of_the_named_cluster(name, rng):
    ids = rng.integers(200, size=2000)
    table = {name: ids, "reward": rng.normal(size=200)[ids] + rng.normal(size=2000)}
    found, named = (rl.evaluate(rl.read_log(table, cluster=given)) for given in (None, name))
    assert width(found) == pytest.approx(width(named), rel=0.02) and name in found.audit[0]
    assert width(named) == pytest.approx(2 * 1.96 * (1.1 / 200 + 1 / 2000) ** 0.5, rel=0.2)


def test_segments_amounts_and_what_an_action_led_to_are_no_clusters(rng, judged):
    table, city = traps.plain(rng), rng.integers(25, size=traps.ROWS)
    visits, is_mailed = rng.geometric(0.02, traps.ROWS), (table["action"] == "mail").to_numpy()
    table = table.with_columns(
        city=np.char.add("c", city.astype(str)),
        visits=visits,
        discount=is_mailed * rng.integers(5, 30, traps.ROWS),
        status=np.where(is_mailed, rng.choice(["read", "ignored"], traps.ROWS), "-"),
        reward=table["reward"] + rng.normal(size=25)[city] + np.sin(visits),
    )
    assert judged(table, exclude=["discount", "status"]).audit == ()
    assert judged(table, state=["x"], exclude="city").columns.state == ("x",)


def test_episodes_that_share_each_weeks_coin_stop_the_job(rng, refusal):
    week = np.tile(np.arange(30), 20)
    table = {"episode": np.repeat(np.arange(20), 30), "week": week, "reward": rng.normal(size=600)}
    table["action"] = rng.integers(2, size=30)[week]
    assert "--cluster week" in refusal(table, step="week", ends="cut")


@pytest.mark.parametrize("cluster", ["shop", None])
def test_a_streamed_log_is_judged_by_its_clusters(cluster, rng, tmp_path, limit_memory):
    table = traps.by_cluster(rng, rows=9_000).rename({"group": "shop"})
    for k, part in enumerate(table.iter_slices(3_000)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    limit_memory(shard_rows=1_500, pilot_rows=800)
    files = rl.read_log(tmp_path, cluster=cluster, stream=True)
    streamed = rl.evaluate(files, policy="mail").judgement
    assert width(streamed.gain) == pytest.approx(2 * 2.02 / 40**0.5, rel=0.45)  # of 40 shops' luck
    assert streamed.columns.state == ("x",)


@pytest.mark.slow
def test_intervals_cover_from_twenty_clusters(judged):
    tables = (traps.by_cluster(np.random.default_rng(seed), 20, 600) for seed in range(60))
    gains = [judged(table, cluster="group").gain for table in tables]
    assert sum(gain.low <= 0 <= gain.high for gain in gains) >= 53

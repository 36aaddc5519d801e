import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline import traps

import regretless as rl


def valued(table, **options):
    return rl.evaluate(rl.read_log(table, **options))


@given(seed=st.integers(0, 99), most=st.integers(2, 6), shuffle=st.booleans())
def test_copies_count_once(seed, most, shuffle):
    rng = np.random.default_rng(seed)
    table = traps.plain(rng, 200)
    copied = table[np.repeat(np.arange(200), rng.integers(1, most + 1, 200))]
    found = valued(copied.sample(fraction=1, shuffle=shuffle, seed=seed).with_row_index())
    assert found.setting.rows == 200 and found.value == pytest.approx(table["reward"].mean())


def test_a_table_of_labels_that_is_there_twice_counts_once(rng):
    table = traps.labels(rng)
    found = valued(pl.concat([table, table]))
    assert found.setting.rows == len(table) and "2,000 of 4,000 rows" in found.audit[0]
    assert valued(pl.concat([table, table[500:1200]])).setting.rows == len(table)
    assert valued(pl.concat([table, table]), repeats="keep").setting.rows == 2 * len(table)


@pytest.mark.parametrize("trap", [traps.labels_joined, traps.joined_with_tags])
def test_copies_that_cannot_be_dropped_are_clusters(trap, rng):
    table = trap(rng)[0]
    found, fooled = valued(table), valued(table, repeats="keep", cluster="none")
    assert "cluster" in found.audit[0]
    assert found.high - found.low > 1.5 * (fooled.high - fooled.low)


@given(
    seed=st.integers(0, 999),
    rows=st.integers(20, 3000),
    keys=st.lists(st.sampled_from(["label_0", "size", "action", "reward"]), unique=True),
)
def test_rows_that_repeat_by_nature_are_kept_however_they_are_sorted(seed, rows, keys):
    rng = np.random.default_rng(seed)
    table = traps.labels(rng, rows).with_columns(size=rng.integers(rng.integers(2, 40), size=rows))
    assert valued(table.sort(keys, maintain_order=True) if keys else table).audit == ()


def test_a_design_that_cycles_is_kept():
    table = {"size": list("abc") * 200, "action": [0, 1] * 300, "reward": [1, 0, 0, 1, 1] * 120}
    assert valued(table).audit == ()


def test_episodes_that_are_there_twice_count_once(rng):
    table = traps.months(rng, 50)
    for again in (table, table.with_columns(pl.col("episode") + 1000)):
        assert valued(pl.concat([table, again]), ends="terminal").setting.rows == len(table)


def test_a_policy_is_asked_about_the_rows_as_they_were_given(rng, judged):
    table = traps.plain(rng)
    choices = np.tile(np.where(table["x"] > 0, "mail", "none"), 2)
    twice = judged(pl.concat([table, table]), lambda rows: choices)
    assert twice.value.value == pytest.approx(
        judged(table, lambda rows: choices[:2000]).value.value
    )


@pytest.mark.parametrize(("order", "words"), [(1, "same contents"), (-1, "copies of others")])
def test_a_streamed_log_with_copies_stops(order, words, rng, tmp_path, limit_memory):
    limit_memory(shard_rows=1_500, pilot_rows=800)
    table = traps.plain(rng, 5_000)
    table.write_parquet(tmp_path / "jan.parquet")
    table[::order].write_parquet(tmp_path / "jan (1).parquet")
    with pytest.raises(rl.InputError, match=f"{words}.*--repeats keep"):
        valued(tmp_path, stream=True)
    assert valued(tmp_path, stream=False).setting.rows == 5_000

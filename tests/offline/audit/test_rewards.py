"""Which way is good, and what an empty reward means."""

import numpy as np
import polars as pl
import pytest
from offline import traps

import regretless as rl


@pytest.mark.parametrize("name", ["cost", "TotalCosts", "death30", "lost_revenue", "no_show"])
def test_a_reward_that_is_named_like_a_harm_needs_its_direction(name):
    table = {"action": [0, 1, 0, 1], name: [1.0, 2.0, 4.0, 3.0]}
    with pytest.raises(rl.InputError, match=r"--minimize.*--maximize"):
        rl.evaluate(rl.read_log(table, reward=name))
    for minimize, goal in ((True, "goal=minimize"), (False, "goal=maximize")):
        found = rl.evaluate(rl.read_log(table, reward=name, minimize=minimize))
        assert found.value == 2.5 and goal in repr(found)


@pytest.mark.parametrize("name", ["spend", "profit_after_costs", "cost_saving", "neg_loss"])
def test_other_names_are_maximised(name):
    assert not rl.evaluate(rl.read_log({name: [1.0, 2.0]}, reward=name)).setting.minimize


def test_a_cost_is_minimised_in_its_own_units(rng):
    table = traps.cost(rng)[0].with_columns(pl.col("cost") + 10)
    result = rl.improve(rl.read_log(table, reward="cost", minimize=True))
    assert result.best_action == "none" and result.verdict == "better"
    assert result.value.low < 10 < result.value.high < result.baseline.low
    assert result.gain.low < 0.5 < result.gain.high


def test_an_empty_reward_is_refused_with_both_readings(rng):
    table = traps.drop_outs(rng)[0]
    with pytest.raises(rl.InputError, match=r"--missing zero.*--missing unknown"):
        rl.read_log(table)
    found = rl.evaluate(rl.read_log(table, missing="zero"))
    assert found.value == pytest.approx(table["reward"].fill_nan(0).mean())


@pytest.mark.parametrize("stream", [False, True])
def test_those_who_stayed_stand_in_for_those_who_left(stream, rng, tmp_path, limit_memory):
    table = pl.concat([traps.drop_outs(rng)[0] for _ in range(4)])
    assert table.filter(action="mail")["reward"].drop_nans().mean() > 5.3  # the truth is 5
    table.write_parquet(tmp_path / "trial.parquet")
    if stream:
        limit_memory(shard_rows=1_500, pilot_rows=800)
    log = rl.read_log(tmp_path, missing="unknown", stream=stream)
    found = rl.evaluate(log, policy="mail")
    assert found.low < 5 < found.high < found.low + 0.3 and "who was observed" in found.audit[0]
    assert abs(rl.evaluate(log).value - 5) < 0.08


def test_an_arm_that_was_never_observed_stops_the_job(rng, refusal):
    table = traps.plain(rng)
    table = table.with_columns(reward=np.where(table["action"] == "mail", np.nan, table["reward"]))
    assert "hardly ever observed under 'mail'" in refusal(table, missing="unknown")

import numpy as np
import polars as pl
import pytest
from offline import traps

import regretless as rl

OPENED = pl.col("opened")


@pytest.mark.parametrize(
    "later",
    [
        OPENED,
        pl.when(OPENED).then(pl.lit("ja")).otherwise(pl.lit("nein")),
        pl.when(OPENED).then(2).otherwise(1),
        pl.when(OPENED).then(pl.col("x").abs()),
    ],
)
@pytest.mark.parametrize("labels", [("mail", "none"), ("A", "B"), (1, 0)])
def test_a_value_that_one_action_alone_brings_stops_the_job(later, labels, rng, refusal):
    action = pl.col("action").replace_strict(["mail", "none"], labels)
    message = refusal(traps.opened(rng)[0].with_columns(action, opened=later))
    assert "--exclude opened" in message and "--state x,opened" in message


@pytest.mark.parametrize(
    ("trap", "evidence"),
    [(traps.visit, "the reward is 0 wherever it is 0"), (traps.minutes, "propensities imply")],
)
def test_the_stop_gives_its_evidence(trap, evidence, rng, refusal):
    message = refusal(trap(rng)[0])
    assert evidence in message and f"--exclude {trap.__name__}" in message


def test_a_purchase_that_gives_the_profit_away_is_found_though_the_action_did_not_move_it(
    rng, refusal
):
    table = traps.plain(rng).with_columns(bought=rng.random(traps.ROWS) < 0.1)
    profit = 10 * pl.col("bought") - 12 * (pl.col("action") == "mail") - 1
    assert "formula of 'bought'" in refusal(table.with_columns(reward=profit))


def test_either_answer_lets_the_job_run(rng, judged):
    table = traps.opened(rng)[0]
    without = judged(table, exclude="opened")
    assert without.columns.state == ("x",) and without.verdict == "unclear"
    assert judged(table, state=["x", "opened"]).columns.state == ("x", "opened")
    with pytest.raises(rl.InputError, match="is the reward"):
        rl.read_log(table, state=["x", "reward"])


def test_imbalance_alone_is_named_only_once_another_sign_has_stopped_the_job(rng, judged, refusal):
    table = traps.opened(rng)[0]
    table = table.with_columns(risk=(table["action"] == "mail") + rng.normal(size=len(table)))
    assert "--exclude opened,risk" in refusal(table)
    assert judged(table.drop("opened")).audit == ()


def test_a_segment_that_is_always_treated_passes_with_its_propensities(rng, judged):
    is_vip, table = rng.random(traps.ROWS) < 0.3, traps.plain(rng)
    action, chance = np.where(is_vip, "mail", table["action"]), np.where(is_vip, 1, 0.5)
    assert judged(table.with_columns(vip=is_vip, action=action, propensity=chance)).audit == ()


@pytest.mark.parametrize(
    ("file", "reward", "action", "later"),
    [
        ("hillstrom/hillstrom.csv.gz", "spend", "segment", "visit,conversion"),
        ("hillstrom/hillstrom.csv.gz", "visit", "segment", "conversion,spend"),
        ("actg175/actg175.csv", "cd420", "arms", "treat,cd496,cens,days"),
    ],
)
def test_public_experiments_as_published(file, reward, action, later, public_data, refusal):
    assert f"--exclude {later}" in refusal(public_data / file, reward=reward, action=action)


@pytest.mark.parametrize("second_actions", [0, 2])
def test_a_column_that_one_stage_lacks_is_no_later_column(second_actions, rng):
    step, responds = np.tile([0, 1], 1000), rng.choice(["well", "badly"], 2000)
    trial = {"episode": np.arange(2000) // 2, "step": step, "action": rng.integers(2, size=2000)}
    trial["action"] += second_actions * step
    trial["responds"] = np.where(step, responds, "not yet")
    trial["reward"] = step * rng.normal(size=2000)
    log = rl.read_log(pl.DataFrame(trial), ends="terminal")
    assert rl.evaluate(log, discount=1).value == pytest.approx(2 * trial["reward"].mean())

import polars as pl
import pytest
from offline import traps

import regretless as rl

DATE = pl.col("date").cast(pl.String).str.to_date()


@pytest.mark.parametrize(
    ("date", "options"),
    [
        (DATE, {}),
        (DATE, {"exclude": "date"}),
        (DATE.dt.strftime("%d/%m/%Y"), {"state": "x"}),
        (DATE.dt.strftime("%Y%m%d").cast(int), {}),
        (pl.when(pl.int_range(pl.len()) % 10 > 0).then(DATE), {}),
    ],
)
def test_a_season_that_moves_both_action_and_reward_is_adjusted_for(date, options, rng, judged):
    table = traps.seasons(rng)[0].with_columns(date=date)
    found = judged(table, "mail", **options)
    assert abs(found.gain.value) < 0.2 and found.columns.state == ("x",)
    assert "adjusts" in found.audit[-1] or "adjusts" in found.audit[-2]


def test_the_policy_does_not_need_the_date(rng, judged):
    table = traps.seasons(rng)[0]
    result = rl.improve(rl.read_log(table))
    assert result.verdict != "better" and result.policy.probabilities({"x": [0.0]}).shape == (1, 2)
    assert judged(table.drop("date"), "mail").gain.low > 0.3


@pytest.mark.parametrize("date", [DATE, DATE.dt.strftime("%m/%d/%Y"), DATE.dt.epoch("s")])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_date_orders_the_rows_of_episodes(date, shuffle, rng):
    table = traps.months(rng, 60).with_columns(date=date)
    mixed = table.sample(fraction=1, shuffle=True, seed=0) if shuffle else table.reverse()
    found, right = (
        rl.evaluate(rl.read_log(rows, ends="terminal"), discount=0.5) for rows in (mixed, table)
    )
    assert found.value == pytest.approx(right.value)
    assert "order of column 'date'" in found.audit[0] and right.audit == ()


def test_a_number_that_runs_backwards_is_asked_about(rng, refusal):
    table = traps.months(rng, 60).with_columns(month=DATE.dt.month()).drop("date").reverse()
    message = refusal(table, ends="cut")
    assert "--step month" in message and "--exclude month" in message


@pytest.mark.parametrize("fades", [False, True])
def test_a_gain_that_fades_is_pointed_out(fades, rng, judged):
    table, day = traps.plain(rng), rng.integers(300, size=traps.ROWS)
    effect = (table["action"] == "mail") * (2 - day / 150 if fades else 1.0)
    table = table.with_columns(date=traps.MARCH + day, reward=table["reward"] + effect)
    lines = judged(table.with_columns(propensity=0.5), "mail").audit
    assert ["changes with time" in line for line in lines] == [True] * fades

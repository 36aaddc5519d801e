"""A policy is never judged on the rows that it learned from, and always on others."""

import numpy as np
import polars as pl
import pytest

import regretless as rl


def table_of(seed, rows=1500, *, discrete=False):
    rng = np.random.default_rng(seed)
    shop, action = rng.integers(40, size=rows), rng.integers(2, size=rows)
    reward = action * (shop % 2) + rng.normal(size=rows)
    columns = {"shop": [f"s{k}" for k in shop], "action": action, "propensity": 0.5}
    return pl.DataFrame(columns | {"reward": 1.0 * (reward > 0) if discrete else reward})


def judged_rows(table, policy):
    return rl.evaluate(rl.read_log(table), policy=policy).judgement.coverage.rows


@pytest.mark.parametrize("discrete", [False, True])
def test_its_own_rows_are_known_in_any_order(discrete):
    table = table_of(0, discrete=discrete)
    policy = rl.improve(rl.read_log(table)).policy
    for same in (table, table.reverse(), table.sample(fraction=1, shuffle=True, seed=1)):
        found = rl.evaluate(rl.read_log(same), policy=policy)
        assert (found.low, found.high) == (table["reward"].min(), table["reward"].max())
        assert "was learned on this log" in " ".join(found.notes)
    assert judged_rows(table_of(1, discrete=discrete), policy) == 1500


def test_only_the_new_rows_of_a_grown_log_judge():
    old, new = table_of(0), table_of(1, 700)
    policy = rl.improve(rl.read_log(old)).policy
    grown = pl.concat([new, old]).sample(fraction=1, shuffle=True, seed=0)
    assert 690 <= judged_rows(grown, policy) <= 700

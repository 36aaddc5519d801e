"""A key fixes a row's draw, and leaves the propensities true."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import regretless as rl

ROWS = 20_000


def learned(seed):
    rng = np.random.default_rng(seed)
    log = {"age": rng.normal(size=300), "action": rng.choice(["a", "b", "c"], 300)}
    log["reward"] = (log["action"] == "a") + rng.normal(size=300)
    return rl.improve(rl.read_log(log), exploration=0.6).policy


@pytest.fixture(scope="module")
def policy():
    return learned(0)


@pytest.fixture(scope="module")
def customers():
    return pl.DataFrame({"id": range(ROWS), "age": np.random.default_rng(1).normal(size=ROWS)})


def independent(first, second):
    counts = stats.contingency.crosstab(np.asarray(first), np.asarray(second)).count
    return stats.chi2_contingency(counts).pvalue > 1e-3


def test_a_key_gets_its_action_in_any_order_and_spelling(policy, customers):
    first = policy.act(customers, key="id")
    some = customers.sample(500, shuffle=True, seed=0)
    for kind in (pl.Int64, pl.Float64, pl.String):
        again = policy.act(some.with_columns(pl.col("id").cast(kind)), key="ID")
        assert again["action"].equals(first["action"].gather(some["id"]))


def test_the_propensities_are_true_for_ids_that_count_up(policy, customers):
    drawn, chances = policy.act(customers, key="id"), policy.probabilities(customers)
    counts = [(drawn["action"] == action).sum() for action in policy.actions]
    assert stats.chisquare(counts, chances.sum(axis=0)).pvalue > 1e-3
    places = [policy.actions.index(action) for action in drawn["action"]]
    np.testing.assert_array_equal(drawn["propensity"], chances[np.arange(ROWS), places])
    assert independent(drawn["action"][1:], drawn["action"][:-1])


def test_another_policy_seed_or_second_key_draws_afresh(policy, customers):
    weekly = [customers.with_columns(week=week) for week in (1, 2)]
    assert independent(*(policy.act(table, key=["id", "week"])["action"] for table in weekly))
    first = policy.act(customers, key="id")["action"]
    assert independent(first, policy.act(customers, key="id", seed=1)["action"])
    assert independent(first, learned(1).act(customers, key="id")["action"])


def test_the_command_draws_as_the_library_does(policy, customers, tmp_path):
    policy.save(tmp_path / "p.rl")
    customers.write_csv(tmp_path / "c.csv")
    command = [sys.executable, "-m", "regretless", "act", "p.rl", "c.csv", "--key", "id"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout
    assert_frame_equal(pl.read_csv(printed), policy.act(customers, key="id"))


@pytest.mark.parametrize(
    ("key", "message"),
    [("customer", "no column 'customer'"), ("id", "'id'.*the key is missing"), (3, "key is 3")],
)
def test_a_key_that_is_missing_is_refused(policy, tmp_path, key, message):
    table = pl.DataFrame({"id": ["x", None], "age": [1.0, 2.0]})
    table.write_csv(tmp_path / "c.csv")
    with pytest.raises(rl.InputError, match=message):
        policy.act(table, key=key)
    with pytest.raises(rl.InputError, match=message):
        rl.act(policy, tmp_path / "c.csv", tmp_path / "out.csv", key=key)
    assert not (tmp_path / "out.csv").exists()

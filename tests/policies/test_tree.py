"""A tree decides alike from tables, from dicts, from its file, in words and in three databases."""

import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import regretless as rl
from regretless.features.table.coding import Coding
from regretless.policies.tree import Split

ROWS = 3_000
HOSTILE = ["it's", 'say "hi"', "'); DROP TABLE t; --", "50%_\\", "Ünï  5\xa0m²", "x"]
TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int64: "INTEGER",
    pl.String: "TEXT",
    pl.Boolean: "BOOLEAN",
}


def pick(rng, values):
    return [values[k] for k in rng.integers(len(values), size=ROWS)]


def numbers(rng):
    income = np.where(rng.random(ROWS) < 0.2, np.nan, rng.lognormal(10, 1, ROWS))
    table = pl.DataFrame({"age": rng.integers(18, 90, ROWS), "income": income}).fill_nan(None)
    poor = (pl.col("income") < 20_000).fill_null(True)
    return (
        table,
        pl.when(pl.col("age") < 37).then(0).when(poor).then(1).otherwise(2),
        [0.1, 8.0, 9.5],
    )


def labels(rng):
    table = pl.DataFrame(
        {'the "plan"': pick(rng, [*HOSTILE, None]), "member": pick(rng, [True, False])}
    )
    some = pl.col('the "plan"').is_in(HOSTILE[:5:2]).fill_null(True)
    return table, pl.when(some).then(0).when("member").then(1).otherwise(2), HOSTILE[:3]


def codes(rng):
    table = pl.DataFrame(
        {"shop": rng.integers(12, size=ROWS), "womens": rng.integers(2, size=ROWS)}
    )
    best = pl.when(pl.col("womens") == 0).then(0).otherwise(1 + pl.col("shop").is_in([1, 4, 5, 9]))
    return table, best, ["Mail", "call", "No mail"]


def offers(rng):
    table, best, _ = numbers(rng)
    allowed = pl.Series(pick(rng, ["a|b|it's", "b | it's", "a|b", "a|it's"]))
    return table.with_columns(allowed=allowed), best, ["a", "b", "it's"]


WORLDS = [numbers, labels, codes, offers]


@cache
def learned(world):
    """A tree, fresh rows, and the best action of each."""
    rng = np.random.default_rng(0)
    table, best, actions = world(rng)
    taken = rng.integers(3, size=ROWS)
    if "allowed" in table:
        offered = [[actions.index(a.strip()) for a in row.split("|")] for row in table["allowed"]]
        taken = np.array([rng.choice(row) for row in offered])
    reward = (taken == table.select(best).to_series().to_numpy()) + 0.3 * rng.normal(size=ROWS)
    log = table.with_columns(action=pl.Series(actions).gather(taken), reward=reward)
    log = rl.read_log(log, categorical=["shop"] * ("shop" in table))
    fresh = world(rng)[0]
    return (
        rl.improve(log, depth=2).policy,
        fresh,
        [actions[k] for k in fresh.select(best).to_series()],
    )


def decisions(policy, table):
    return [policy.actions[k] for k in policy.probabilities(table).argmax(axis=1)]


def connect(database):
    if database == "sqlite":
        return sqlite3.connect(":memory:"), "?"
    if database == "duckdb":
        import duckdb

        return duckdb.connect(config={"threads": 1}), "?"
    if "REGRETLESS_POSTGRES" not in os.environ:
        pytest.skip("set REGRETLESS_POSTGRES to a server's URL")
    import psycopg

    return psycopg.connect(os.environ["REGRETLESS_POSTGRES"]), "%s"


def in_database(database, policy, table, types=TYPES):
    connection, mark = connect(database)
    table = table.with_row_index("n").cast({"n": pl.Int64})
    names = [
        '"' + name.replace('"', '""') + f'" {types[kind]}' for name, kind in table.schema.items()
    ]
    with closing(connection):
        cursor = connection.cursor()
        cursor.execute(f"CREATE TEMPORARY TABLE t ({', '.join(names)})")
        values = ", ".join([f"({', '.join([mark] * table.width)})"] * table.height)
        cursor.execute(f"INSERT INTO t VALUES {values}", [x for row in table.rows() for x in row])
        cursor.execute(f"SELECT {policy.to_sql()} FROM t ORDER BY CAST(n AS INTEGER)")
        return [action for (action,) in cursor.fetchall()]


@pytest.mark.parametrize("world", WORLDS[:3])
def test_it_finds_the_true_rule(world):
    policy, fresh, best = learned(world)
    assert np.mean(np.equal(decisions(policy, fresh), best)) > 0.98


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])
@pytest.mark.parametrize("world", WORLDS)
def test_sql_decides_as_the_tree_does(world, database):
    policy, fresh, _ = learned(world)
    table = fresh[:300]
    for split in policy.splits.values():  # the threshold itself, a missing value, and strangers
        odd = [None, split.threshold]
        if table[split.column].dtype == pl.String:
            odd = [None, "", "new", " X ", "IT'S"]
        cells = pl.Series(split.column, odd * 4).cast(table[split.column].dtype)
        table = pl.concat([table, fresh[: len(cells)].with_columns(cells)])
    assert len(set(expected := decisions(policy, table))) == 3
    assert in_database(database, policy, table) == expected
    as_text = in_database(database, policy, table.cast(pl.String), dict.fromkeys(TYPES, "TEXT"))
    assert as_text == expected


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])
def test_sql_takes_nan_for_missing(database):
    policy, fresh, _ = learned(numbers)
    table = fresh[:100].fill_null(np.nan).cast({"age": pl.Int64})
    assert table["income"].is_nan().any()
    assert in_database(database, policy, table) == decisions(policy, fresh[:100])


WORDS = st.text("aB'\"\\%_?;-|é🙂", min_size=1, max_size=5)


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])
@settings(max_examples=8)
@given(st.lists(WORDS, min_size=4, max_size=4, unique_by=str.casefold), WORDS)
def test_sql_quotes_any_text(database, words, name):
    """A learned tree of one split is given other names, labels and actions."""
    table = pl.DataFrame({(column := f"c{name}"): [*words, None]})
    coding, policy = Coding.fit(table[:3]), learned(codes)[0]
    assume(len(coding.levels[0]) == 3)
    tree = replace(
        policy,
        actions=tuple(words[:3]),
        splits={1: Split(column, None, tuple(coding.levels[0][:2]), False, "")},
        leaves={2: policy.leaves[2], 3: policy.leaves[7]},
        coding=coding,
    )
    assert in_database(database, tree, table) == decisions(tree, table)


@pytest.mark.parametrize("world", WORLDS)
def test_dicts_and_files_give_the_same_probabilities(world, tmp_path):
    policy, fresh, _ = learned(world)
    policy.save(tmp_path / "tree.rl")
    loaded, chances = rl.load(tmp_path / "tree.rl"), policy.probabilities(fresh)
    np.testing.assert_array_equal(loaded.probabilities(fresh), chances)
    assert (str(loaded), loaded.to_sql()) == (str(policy), policy.to_sql())
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    for row, own in zip(fresh[:50].to_dicts(), chances, strict=False):
        choice = loaded.decide(row)
        assert choice.probability == pytest.approx(own[policy.actions.index(choice.arm)])
        first, second = loaded.decide(row, k=2)
        slots = loaded.decision_probability(row, [first.arm, second.arm])
        assert first.arm != second.arm and slots == [first.probability, second.probability]


def test_a_streamed_log_gives_its_spellings_too(tmp_path):
    size, action = np.resize(["5  m²", "a", "b"], 600), np.resize(["x", "y"], 600)
    reward = 1.0 * ((size == "5  m²") == (action == "x")) + np.random.default_rng(0).random(600)
    table = pl.DataFrame({"size": size, "action": action, "reward": reward})
    table.write_csv(tmp_path / "log.csv")
    policy = rl.improve(rl.read_log(tmp_path / "log.csv", stream=True), depth=1).policy
    assert in_database("sqlite", policy, table[:3]) == decisions(policy, table[:3])
    assert len(set(decisions(policy, table[:3]))) == 2


def test_it_reads_as_a_rule():
    assert str(learned(codes)[0]).splitlines() == [
        "if womens is 0: Mail",
        "else:",
        "    if shop is 1 or 4 or 5 or 9: No mail",
        "    else: call",
    ]
    first, _, second, _ = str(learned(numbers)[0]).splitlines()
    assert first == "if age < 37: action 0.1" and second.endswith(" or missing: action 8.0")


def test_a_label_is_named_only_where_it_can_arrive():
    rng = np.random.default_rng(0)
    plan, action = rng.choice(["a", "b", "c"], (2, 900))
    table = {"plan": plan, "action": action, "reward": (plan == action) + rng.random(900)}
    policy = rl.improve(rl.read_log(table), depth=2).policy
    first, second = (set(policy.splits[node].labels) for node in sorted(policy.splits))
    assert second < first if 2 in policy.splits else not first & second
    assert decisions(policy, {"plan": ["a", "b", "c"]}) == ["a", "b", "c"]


def test_it_takes_the_best_action_that_is_allowed():
    policy, fresh, best = learned(offers)
    offered = [[action.strip() for action in row.split("|")] for row in fresh["allowed"]]
    forbidden = [[action not in row for action in policy.actions] for row in offered]
    assert not policy.probabilities(fresh)[np.array(forbidden)].any()
    rows = zip(decisions(policy, fresh), best, offered, strict=True)
    assert np.mean([taken == wanted for taken, wanted, row in rows if wanted in row]) > 0.98


def test_effects_are_each_leafs_lead():
    policy, fresh, best = learned(codes)
    truth = np.equal.outer(best, policy.actions) * 1.0
    np.testing.assert_allclose(policy.effects(fresh), truth - 1 / 3, atol=0.1)
    over_call = truth - truth[:, [policy.actions.index("call")]]
    np.testing.assert_allclose(policy.effects(fresh, baseline="call"), over_call, atol=0.15)

"""`improve(depth=...)` against known truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from offline import trees, truth, worlds

import regretless as rl


def campaign(effect, rows=4_000, seed=0):
    """A log of a coin's choices, in which mail adds `effect` of three normal columns."""
    rng = np.random.default_rng(seed)
    x, mailed = rng.normal(size=(3, rows)), rng.random(rows) < 0.5
    reward = x[2] + mailed * effect(*x) + 0.5 * rng.normal(size=rows)
    table = {"a": x[0], "b": x[1], "c": x[2], "action": np.where(mailed, "mail", "none")}
    return pl.DataFrame(table | {"reward": reward}).with_columns(propensity=0.5)


def mailed(policy, table):
    return policy.probabilities(table)[:, policy.actions.index("mail")]


def test_it_sees_what_no_single_split_does():
    table = campaign(lambda a, b, c: np.sign(a * b))
    result = rl.improve(rl.read_log(table), depth=2)
    assert result.policy.state == ("a", "b") and len(result.rules) == 4
    assert result.gain.low < 0.5 * 0.97 < result.gain.high and result.verdict == "better"
    assert sum(rule.share for rule in result.rules) == pytest.approx(1)
    assert all(max(rule.new.values()) > 0.99 for rule in result.rules)


def test_it_says_what_it_gives_up():
    def effect(a, b, c):
        return a + b + c

    log, fresh = rl.read_log(campaign(effect)), campaign(effect, 50_000, 1)
    full, tree = rl.improve(log), rl.improve(log, depth=1)
    lead = mailed(full.policy, fresh) - mailed(tree.policy, fresh)
    true = np.mean(lead * effect(*fresh["a", "b", "c"].to_numpy().T))
    assert 0 < tree.given_up.low < true < tree.given_up.high and full.given_up is None
    with pytest.raises(rl.InputError, match="only a tree"):
        full.policy.to_sql()


def test_it_does_not_split_where_one_action_is_best(tmp_path):
    table = campaign(lambda a, b, c: 0.3)
    policy = rl.improve(rl.read_log(table), depth=3).policy
    assert (str(policy), policy.to_sql(), policy.state) == ("mail", "'mail'", ())
    table["c"].to_frame().write_csv(tmp_path / "today.csv")
    rl.act(policy, tmp_path / "today.csv", tmp_path / "out.csv")
    assert (pl.read_csv(tmp_path / "out.csv")["action"] == "mail").mean() > 0.98
    assert policy.decide({}).probability in (pytest.approx(0.995), pytest.approx(0.005))


def test_it_knows_its_own_log_and_needs_only_its_columns():
    table, later = (campaign(lambda a, b, c: np.sign(a), seed=seed) for seed in (0, 1))
    policy = rl.improve(rl.read_log(table), depth=1).policy
    assert "learned on this log" in rl.evaluate(rl.read_log(table), policy=policy).notes[0]
    assert rl.evaluate(rl.read_log(later.drop("b")), policy=policy).judgement.verdict == "better"


def test_it_keeps_away_from_what_the_log_never_tried():
    table = campaign(lambda a, b, c: 1.0).drop("propensity")
    table = table.filter((pl.col("a") > 0) | (pl.col("action") == "none"))
    chances = mailed(rl.improve(rl.read_log(table), depth=2).policy, table)
    assert not chances[table["a"] < -0.1].any() and chances[table["a"] > 0.2].min() > 0.99


@pytest.mark.parametrize("effect", [lambda a, b, c: 1 + a / 2, lambda a, b, c: 1 + 0 * a])
def test_it_meets_a_budget_on_fresh_rows(effect):
    log, fresh = rl.read_log(campaign(effect)), campaign(effect, 50_000, 1)
    result = rl.improve(log, depth=2, budget=0.2, spend={"mail": 1})
    chances, effects = mailed(result.policy, fresh), effect(*fresh["a", "b", "c"].to_numpy().T)
    assert 0.17 < chances.mean() < 0.215
    assert chances @ effects > 0.85 * np.sort(effects)[-10_000:].sum()


def test_a_streamed_log_gives_the_same_tree(tmp_path):
    campaign(lambda a, b, c: np.sign(a * b)).write_parquet(path := tmp_path / "log.parquet")
    held, streamed = (rl.improve(rl.read_log(path, stream=s), depth=2) for s in (False, True))
    assert str(streamed.policy) == str(held.policy)
    assert vars(streamed.gain) == pytest.approx(vars(held.gain))


def test_a_sequential_tree_gains_what_it_says():
    found = truth.judge(replace(worlds.machines(), episodes=600), 1, 0, depth=2)
    assert found["gain_covered"] and found["better"] and found["gain_share"] > 0.6


@pytest.mark.slow
def test_a_sequential_tree_meets_a_budget_in_the_states_that_it_leads_to():
    spend, share, covered = np.mean([trees.sequential_budget(run) for run in range(4)], axis=0)
    assert 0.8 < spend / trees.BUDGET < 1.02 and share > 0.85 and covered >= 0.75


def test_sampling_weights_and_the_direction_shape_the_tree():
    """Mail raises a cost where a > 0. It lowers it elsewhere, but only in rows of little weight."""
    table = campaign(lambda a, b, c: np.where(a > 0, 1, np.where(np.arange(len(a)) % 4, -1, 1)))
    table = table.with_columns(w=np.where(np.arange(len(table)) % 4, 1, 9))
    plain, weighted = (
        rl.improve(rl.read_log(table, state=["a"], minimize=True, weight=w), depth=1).policy
        for w in (None, "w")
    )
    assert mailed(plain, {"a": [-1, 1]}).round().tolist() == [1, 0] and str(weighted) == "none"


@pytest.mark.parametrize("depth", [0, 5, 1.5, "2"])
def test_a_bad_depth_is_refused(depth):
    with pytest.raises(rl.InputError, match=r"depth is .* at most 4"):
        rl.improve(rl.read_log(campaign(lambda a, b, c: 0, 50)), depth=depth)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["no effect", "faint segments"])
def test_the_interval_holds_the_shipped_trees_gain(shape):
    assert np.mean([covered for covered, *_ in trees.one_step_runs(shape, 60, 1)]) >= 0.88

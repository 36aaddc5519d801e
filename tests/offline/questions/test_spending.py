"""Costs, budgets, and the curve of gain against budget."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from offline import worlds
from offline.questions import SPEND, Campaign, best_within, holds

import regretless as rl

WORLD = Campaign(1.0, rows=1_500)
COSTS = {"call": 0.3, "mail": 0.1}


@pytest.fixture(scope="module")
def table():
    return WORLD.log(np.random.default_rng(0)).drop("complaint", "age", "region")


@pytest.fixture(scope="module")
def people():
    return WORLD.people(20_000, np.random.default_rng(1))


def test_costs_by_action_or_by_column_come_off_the_reward(table):
    paid = table.with_columns(paid=pl.col("action").replace_strict(COSTS, default=0.0))
    net = rl.evaluate(
        rl.read_log(table.with_columns(table["reward"] - paid["paid"])), policy="call"
    )
    by_action = rl.evaluate(rl.read_log(table), policy="call", costs=COSTS)
    by_column = rl.evaluate(rl.read_log(paid), policy="call", costs="paid")
    assert by_action.value == pytest.approx(net.value) == by_column.value
    assert "paid" in by_column.columns.left_out
    assert by_column.judgement.spend.value == pytest.approx(0.3)
    mean = (table["reward"] - paid["paid"]).mean()
    assert rl.evaluate(rl.read_log(table), costs=COSTS).value == pytest.approx(mean)


def test_a_budget_is_spent_where_it_earns_most(table, people):
    spend = {"call": 3, "mail": 1}
    result = rl.improve(rl.read_log(table), baseline="none", spend=spend, budget=0.5, level=0.99)
    policy, lifts = result.policy.probabilities(people), WORLD.means(people)
    lifts -= lifts[:, 2:]
    assert holds(result.spend, (policy @ SPEND).mean())
    assert result.spend.value == pytest.approx(0.5, rel=0.01)
    assert (policy * lifts).sum() > 0.85 * (best_within(lifts, SPEND, 0.5) * lifts).sum()
    assert abs(result.policy.effects(people) - lifts).mean() < 0.2  # the price is not in them

    curve = result.curve
    assert curve.columns == ["budget", "gain", "low", "high"] and curve["budget"].is_sorted()
    assert curve.row(0)[:2] == pytest.approx((0, 0), abs=1e-9)
    _, gain, low, high = curve.row(by_predicate=pl.col("budget") == 0.5)
    assert gain == pytest.approx(result.gain.value)
    assert low < result.gain.low and result.gain.high < high


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 5), min_size=3, max_size=3), st.floats(0, 1))
def test_rows_that_tie_share_any_budget_exactly(spend, share):
    """With no state and no noise, only a draw can meet the budget. Dearer actions earn more."""
    spend, actions = np.sort(spend).round(2), np.arange(150) % 3
    budget = spend[0] + share * (spend[2] - spend[0])
    log = rl.read_log({"action": actions, "reward": 1.0 * actions, "propensity": [1 / 3] * 150})
    policy = rl.improve(log, spend=dict(enumerate(spend)), budget=budget).policy
    spent = policy.probabilities({"any": [0]})[0] @ spend
    assert budget - 0.02 * np.ptp(spend) - 1e-9 <= spent <= budget + 0.003 * np.ptp(spend) + 1e-9


@pytest.mark.parametrize("spend", ["paid", {"call": "fee"}])
def test_a_spend_may_differ_from_row_to_row(table, people, spend):
    fee = 1.0 + 3 * pl.col("member")
    table = table.with_columns(paid=fee * (pl.col("action") == "call"), fee=fee)
    log = rl.read_log(table.drop("fee" if spend == "paid" else "paid"))
    policy, people = rl.improve(log, spend=spend, budget=0.2).policy, people.with_columns(fee=fee)
    calls = policy.probabilities(people)[:, 0]
    assert (calls * people["fee"].to_numpy()).mean() == pytest.approx(0.2, abs=0.04)
    assert np.average(people["member"], weights=calls) < 0.15 and "paid" not in policy.state


def test_a_policy_knows_its_log_whatever_the_costs():
    rng = np.random.default_rng(0)
    table = {"plan": rng.choice(["a", "b"], 600), "action": rng.integers(2, size=600)}
    log = rl.read_log(table | {"reward": rng.normal(table["action"])})
    policy = rl.improve(log, costs={1: 0.25}).policy
    assert "learned on this log" in rl.evaluate(log, policy=policy).notes[0]


def test_a_sequential_budget_holds_in_the_states_that_it_leads_to():
    rng, world = np.random.default_rng(0), replace(worlds.machines(), episodes=500)
    log = rl.read_log(world.sample(rng)[0])
    result = rl.improve(log, discount=0.9, spend={"service": 1, "replace": 3}, budget=0.2)
    policy = world.tabulate(result.policy, rng)
    paid = replace(world, mean_reward=np.tile([0.0, 1.0, 3.0], (len(policy), 1)))
    assert 0.1 * world.start @ paid.values(policy) == pytest.approx(0.2, rel=0.2)
    assert result.verdict == "better" and 0.2 in result.curve["budget"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"fax": 1}}, "costs names 'fax', which is not an action"),
        ({"spend": {"fax": 1}}, "spend names 'fax', which is not an action"),
        ({"costs": {"call": np.nan}}, r"costs\['call'\] is nan; give a finite number"),
        ({"costs": [1, 2, 3]}, "give a dict from actions to numbers"),
        ({"costs": "price"}, "no column 'price'"),
        ({"costs": "action"}, "column 'action'.* is not a number"),
        ({"costs": "gaps"}, "column 'gaps'.* it is empty"),
        ({"budget": 1}, "needs to know what each action spends"),
        ({"budget": "1", "costs": COSTS}, "budget is '1'; give a finite number"),
        ({"budget": 0.05, "costs": COSTS | {"none": 0.2}}, "cheapest action, 'mail', spends 0.1"),
        ({"budget": 0.2, "spend": "member"}, "no policy that this log supports can meet"),
    ],
)
def test_bad_costs_and_budgets_are_named(table, options, message):
    log = rl.read_log(table[:400].with_columns(gaps=pl.when(pl.col("score") > 0).then("income")))
    with pytest.raises(rl.InputError, match=message):
        rl.improve(log, **options)


def test_the_best_single_action_is_one_that_the_budget_affords(table):
    result = rl.improve(rl.read_log(table[:600]), costs=COSTS, budget=0)
    assert result.best_action == "none" and result.spend.high == 0
    assert result.over_constant.value == pytest.approx(0, abs=1e-6)


def test_the_curve_ends_where_nothing_more_can_be_spent(table):
    result = rl.improve(rl.read_log(table[:600]), costs=COSTS, budget=100)
    assert result.spend.value < result.curve["budget"].max() <= COSTS["call"]


def test_weights_decide_whom_the_budget_is_for(people):
    """The log has too many members, whom mail suits. Unweighted, the budget would go unspent."""
    table = replace(WORLD, is_weighted=True).log(np.random.default_rng(0))
    log = rl.read_log(table, state=["member"], weight="weight")
    result = rl.improve(log, spend={"mail": 1, "call": 100}, budget=0.3, level=0.999)
    assert table["member"].mean() > 0.6
    assert (result.policy.probabilities(people) @ [100, 1, 0]).mean() == pytest.approx(
        0.3, abs=0.025
    )
    assert holds(result.actions["mail"], WORLD.means(people)[:, 1].mean())

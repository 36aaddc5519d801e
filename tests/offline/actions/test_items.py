"""Items with features and ranked lists, against worlds whose truth is known."""

import tracemalloc
from functools import cache

import numpy as np
import polars as pl
import pytest
from offline import rich_actions
from offline.rich_worlds import catalogue, is_covered, lists

import regretless as rl

rng = np.random.default_rng


@cache
def learned(world):
    case = world(rng(0), 12_000, 100)
    return case, case.improve()


@pytest.mark.parametrize("world", [catalogue, lists])
def test_the_policy_gains_what_its_interval_says(world):
    case, result = learned(world)
    gains = case.gains(result.policy)
    assert case.loss(gains) < 0.65 and is_covered(result.gain, gains)
    assert any("assume" in note for note in result.notes)


def test_new_items_are_chosen_by_their_features_and_old_ones_withdrawn(tmp_path):
    case, result = learned(catalogue)
    result.policy.save(tmp_path / "policy.rl")
    topics = case.fresh["taste"].unique().sort()
    new = pl.DataFrame({"action": "new " + topics, "topic": topics, "length": 0.0})
    drawn = rl.load(tmp_path / "policy.rl").with_items(new).act(case.fresh, seed=0)
    assert set(drawn["action"]) == set(new["action"])
    assert (drawn["action"] == "new " + drawn["taste"]).mean() > 0.6


def test_text_stands_in_for_labels():
    case = catalogue(rng(0), 12_000, 200)
    items = case.reading["items"].select("action", title=pl.format("{} no{}", "topic", "action"))
    policy = rl.improve(rl.read_log(case.log, items=items)).policy
    topics = case.reading["items"]["topic"].gather(policy.act(case.fresh, seed=0)["action"])
    assert (topics == case.fresh["taste"]).mean() > 0.35  # by chance, a sixth


def test_only_items_on_offer_are_drawn():
    case, result = learned(catalogue)
    drawn = result.policy.act(case.fresh.with_columns(allowed=pl.lit("3|4|9999")), seed=0)
    assert set(drawn["action"]) == {3, 4}
    choice = result.policy.decide(case.fresh.row(0, named=True), allowed=[9999, {"id": 4}])
    assert (choice.index, choice.arm, choice.probability) == (1, 4, pytest.approx(1))


def test_columns_joined_from_the_items_are_no_state():
    case = catalogue(rng(0), 500, 20)
    log = rl.read_log(case.log.join(case.reading["items"], "action"), **case.reading)
    assert set(log.columns.state) == set(case.fresh.columns)


def priced(world):
    """Long items cost 1 each, and the first 20 of them 2."""
    case = world(rng(1), 6_000, 60)
    price = (pl.col("length") > 0) * (1.0 + (pl.col("action") < 20))
    items = case.reading["items"].with_columns(price=price)
    return case, case.reading | {"items": items}, items["price"]


@pytest.mark.parametrize("form", ["items", "dict", "log"])
def test_a_budget_is_met_however_the_spend_is_given(form):
    case, reading, price = priced(catalogue)
    log = case.log.with_columns(paid=price.gather(case.log["action"]))
    log = rl.read_log(log, **reading, exclude=[] if form == "log" else ["paid"])
    spend = {"items": "price", "dict": dict(enumerate(price)), "log": "paid"}[form]
    result = rl.improve(log, spend=spend, budget=0.1)
    spent = price.gather(result.policy.act(case.fresh, seed=0)["action"]).mean()
    assert spent == pytest.approx(0.1, abs=0.025) and result.spend.low < 0.1 < result.spend.high
    assert is_covered(result.gain, case.gains(result.policy)) and 0.1 in result.curve["budget"]


def test_a_budget_is_shared_out_among_rows_that_are_alike():
    shown = rng(0).integers(3, size=1_500)
    log = rl.read_log(
        {"action": shown, "reward": shown**0.5 + rng(1).normal(0, 0.3, 1_500)},
        items={"action": [0, 1, 2], "price": [1.0, 2.0, 3.0]},
    )
    result = rl.improve(log, spend="price", budget=1.3)
    drawn = result.policy.act({"id": range(5_000)}, seed=0)
    for _, count, propensity in (
        drawn.group_by("action").agg(pl.len(), pl.mean("propensity")).rows()
    ):
        assert count / 5_000 == pytest.approx(propensity, abs=0.02)
    assert drawn["action"].mean() + 1 == pytest.approx(1.3, abs=0.02)
    assert result.value.low < 0.3 < result.value.high
    with pytest.raises(rl.InputError, match="Raise the budget"):
        rl.improve(log, spend="price", budget=0.9)


def test_costs_are_known_and_follow_new_items():
    case, reading, price = priced(catalogue)
    items = reading["items"].with_columns(price=price / 2)
    result = rl.improve(rl.read_log(case.log, items=items), costs="price")
    chosen = result.policy.act(case.fresh, seed=0)["action"]
    saved = (price.gather(case.log["action"]).mean() - price.gather(chosen).to_numpy()) / 2
    assert price.gather(chosen).mean() < 0.03
    assert is_covered(result.gain, case.gains(result.policy) + saved)
    logged = rl.evaluate(rl.read_log(case.log, items=items), costs="price")
    assert logged.value == pytest.approx(result.baseline.value)
    twins = pl.DataFrame({"action": ["a", "b"], "topic": "tech", "length": 0, "price": [0.5, 0]})
    assert (result.policy.with_items(twins).act(case.fresh, seed=0)["action"] == "b").mean() > 0.95


def test_the_effect_of_position_is_learned():
    effects = learned(lists)[1].policy.position_effects
    assert effects == pytest.approx({1: 0, 2: -0.5, 3: -0.9}, abs=0.25)


def test_a_list_has_distinct_items_with_true_probabilities():
    case = lists(rng(0), 1_500, 5)
    policy, context = case.improve(exploration=0.2).policy, case.fresh.row(0, named=True)
    drawn = policy.act(case.fresh[[0] * 20_000], seed=0)
    assert (np.diff(np.sort(drawn["action"].to_numpy().reshape(-1, 3))) > 0).all()
    seen = drawn.group_by("position", "action").agg(pl.len() / 20_000, pl.mean("propensity"))
    np.testing.assert_allclose(seen["len"], seen["propensity"], atol=0.012)
    logged = {(slot, item): chance for slot, item, _, chance in seen.rows()}
    for slot, choice in enumerate(policy.decide(context, k=3), 1):
        assert choice.probability == pytest.approx(logged[slot, choice.arm])


ROW = pl.int_range(pl.len())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": pl.when(ROW == 4).then(77).otherwise("action")}, "row 4 .*77.* no row.*add"),
        (
            {"action": pl.when(ROW == 4).then(pl.col("action").shift()).otherwise("action")},
            "row 4 .*item .* twice in one list; drop",
        ),
        ({"position": pl.col("position").clip(1, 2)}, "row 2 .*slot .* twice in one list; drop"),
        ({"propensity": pl.col("propensity") ** 3}, "too small.*not that of its whole list"),
    ],
)
def test_bad_lists_are_refused(change, message):
    case = lists(rng(0), 900, 5)
    with pytest.raises(rl.InputError, match=message):
        rl.improve(rl.read_log(case.log.with_columns(**change), **case.reading))


@pytest.mark.slow
def test_no_array_of_rows_by_items_is_formed():
    case = catalogue(rng(0), 20_000, 100_000)
    tracemalloc.start()
    try:
        gains = case.gains(case.improve().policy)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.25 * 20_000 * 100_000 and gains.mean() > 0


@pytest.mark.slow
def test_open_bandit_agrees_with_itself(public_data):
    judged, own = rich_actions.open_bandit(public_data)
    assert own.value == pytest.approx(0.0046) and judged.low < own.value < judged.high < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("world", [catalogue, lists])
def test_intervals_cover_and_placebos_gain_nothing(world):
    covered = false = 0
    for run in range(15):
        case = world(rng([1, run]), 4_500, 60)
        result = case.improve()
        covered += is_covered(result.gain, case.gains(result.policy))
        false += world(rng([2, run]), 4_500, 60, placebo=True).improve().verdict == "better"
    assert covered >= 12 and false <= 2

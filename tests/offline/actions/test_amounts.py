"""Amounts, against worlds whose truth is known."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline import rich_actions
from offline.rich_worlds import advertising, doses, is_covered, price_tests, prices

import regretless as rl
from regretless.policies.choices.bands import Bands

rng = np.random.default_rng


@cache
def learned(world):
    case = world(rng(0), 3_000)
    return case, case.improve()


@pytest.mark.slow
@pytest.mark.parametrize("world", [prices, price_tests, advertising])
def test_the_policy_gains_what_its_interval_says(world):
    case, result = learned(world)
    gains = case.gains(result.policy)
    assert result.setting.actions == "amounts"
    assert case.loss(gains) < 0.5 and is_covered(result.gain, gains)


@pytest.mark.parametrize("world", [prices, price_tests])
def test_the_logged_density_is_that_of_the_draws(world):
    """For draws with the density f, the mean of 1[a in a range] / f(a) is the range's length."""
    case, result = learned(world)
    policy, context = result.policy, case.fresh.row(0, named=True)
    drawn = policy.act(case.fresh[[0] * 20_000], seed=1)
    amounts, densities = drawn["action"].to_numpy(), drawn["propensity"].to_numpy()
    low, high = np.quantile(amounts, [0.3, 0.7])
    assert np.mean(((low < amounts) & (amounts < high)) / densities) == pytest.approx(
        high - low, rel=0.05
    )
    asked = [policy.decision_probability(context, amount) for amount in amounts[:50]]
    np.testing.assert_allclose(asked, densities[:50], rtol=1e-2)
    choice = policy.decide(context)
    assert choice.probability == pytest.approx(policy.decision_probability(context, choice.arm))


def test_amounts_stay_within_what_the_log_tried_for_each_product():
    case, result = learned(price_tests)
    drawn = result.policy.act(case.fresh, seed=0)
    listed = np.geomspace(1, 500, 30)[drawn["product"].str.slice(1).cast(int).to_numpy()]
    assert (abs(drawn["action"].to_numpy() / listed - 1) > 0.16).mean() < 0.03


@pytest.mark.parametrize("world", [prices, price_tests])
def test_a_policy_is_judged_exactly_on_the_log_that_it_wrote(world, tmp_path):
    case, result = learned(world)
    result.policy.save(tmp_path / "policy.rl")
    policy = rl.load(tmp_path / "policy.rl")
    drawn = policy.act(case.fresh, seed=1)
    assert drawn.equals(result.policy.act(case.fresh, seed=1))
    rewards = case.mean(drawn["action"].to_numpy())
    value = rl.evaluate(rl.read_log(drawn.with_columns(reward=rewards)), policy=policy)
    assert value.judgement.coverage.effective_rows > 0.99 * len(drawn)
    assert value.value == pytest.approx(rewards.mean(), abs=0.1 * rewards.std())


def test_the_response_holds_the_true_curve():
    case, result = learned(prices)
    curve = result.response.filter(segment="all")
    assert curve["logged"].sum() == pytest.approx(1) == curve["new"].sum()
    known = curve.drop_nulls()
    truth = np.array([case.mean(np.full(len(case.fresh), a)).mean() for a in known["amount"]])
    assert len(known) >= 4 and pl.Series(truth).is_between(known["low"], known["high"]).mean() > 0.7
    assert result.response["segment"].n_unique() > 1
    assert result.over_constant.high - result.over_constant.low < 8


def test_a_rule_of_exact_amounts_is_valued():
    case, _ = learned(prices)
    value = rl.evaluate(rl.read_log(case.log), policy=lambda rows: 44 + 7 * rows["wealth"])
    assert value.low < case.mean(44 + 7 * case.fresh["wealth"].to_numpy()).mean() < value.high
    assert value.high - value.low < 3


def test_costs_come_off_the_logged_policy_too():
    table = prices(rng(0), 500).log.with_columns(paid=pl.col("action").sqrt())
    value = rl.evaluate(rl.read_log(table), costs="paid").value
    assert value == pytest.approx((table["reward"] - table["paid"]).mean())


def test_steps_and_a_budget_on_the_amount_itself():
    case = prices(rng(1), 1_500)
    log = rl.read_log(case.log, amounts=[34.99, 39.99, 49.99, 500])
    result = rl.improve(log, spend="action", budget=40)
    drawn = result.policy.act(case.fresh, seed=0)["action"]
    assert set(drawn) == {34.99, 39.99, 49.99} and drawn.mean() == pytest.approx(40, abs=0.7)
    assert any("500" in note for note in result.notes)


WEALTH, IDLE = pl.col("wealth"), pl.col("idle")


@pytest.mark.parametrize(
    "columns",
    [
        {"action": 44 + 5 * WEALTH},
        {"action": (44 + 5 * WEALTH + 2 * IDLE).round(2)},
        {"action": 40 * (WEALTH / 3).exp(), "propensity": 0.2},
        {"action": 30.5 + 10 * (WEALTH > 0) + 5 * (IDLE > 1)},
    ],
)
def test_an_amount_that_the_state_fixes_is_refused(columns):
    log = rl.read_log(prices(rng(0), 1_500).log.with_columns(**columns), continuous=True)
    with pytest.raises(rl.InputError, match=r"'action', row \d+ .*never varies.*Vary it"):
        rl.improve(log)


def test_the_audit_sees_amounts():
    table = prices(rng(0), 1_500).log
    with pytest.raises(rl.InputError, match=r"only after the decision:\s+'bought'"):
        rl.improve(rl.read_log(table.with_columns(bought=pl.col("reward") != 0), continuous=True))
    weekly = table.with_columns(week=pl.int_range(1_500) // 20)
    weekly = weekly.with_columns(pl.col("action").first().over("week"))
    result = rl.improve(rl.read_log(weekly, continuous=True))
    assert any("'week'" in line and "cluster" in line for line in result.audit)


def test_wrong_densities_are_refused():
    case = prices(rng(0), 500)
    with pytest.raises(rl.InputError, match=r"row 7 .*density is 0.*leave the column out"):
        rl.read_log(case.log.with_columns(propensity=case.densities * (np.arange(500) != 7)))
    with pytest.raises(rl.InputError, match="too small to be densities"):
        rl.improve(rl.read_log(case.log.with_columns(propensity=case.densities / 100)))


@pytest.mark.parametrize("layout", ["d4rl", "minari"])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_box_of_one_number_is_an_amount(layout, width, tmp_path, monkeypatch):
    """A push moves a point, which should be at 0. Pushes are clipped to the box."""
    pushes = rng(0).normal(0, 0.7, (100, 12, width)).clip(-1, 1).astype(np.float32)
    places = np.zeros((100, 13, 1), np.float32)
    places[:, 0, 0] = rng(1).normal(size=100)
    for step in range(12):
        places[:, step + 1] = 0.8 * places[:, step] + pushes[:, step, :1]
    rewards, is_last = -abs(places[:, 1:, 0]), np.arange(12) == 11
    if layout == "d4rl":
        with pytest.importorskip("h5py").File(path := tmp_path / "pushes.hdf5", "w") as file:
            file["observations"] = places[:, :-1].reshape(-1, 1)
            file["actions"], file["rewards"] = pushes.reshape(-1, width), rewards.ravel()
            file["terminals"], file["timeouts"] = np.zeros(1200, bool), np.tile(is_last, 100)
    else:
        minari, box = pytest.importorskip("minari"), pytest.importorskip("gymnasium").spaces.Box
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
        flags = {"terminations": np.zeros(12, bool), "truncations": is_last}
        episodes = [
            minari.data_collector.EpisodeBuffer(observations=o, actions=a, rewards=r, **flags)
            for o, a, r in zip(places, pushes, rewards, strict=True)
        ]
        spaces = {"observation_space": box(-9, 9, (1,)), "action_space": box(-1, 1, (width,))}
        minari.create_dataset_from_buffers("pushes-v0", episodes, **spaces)
        path = tmp_path / "pushes-v0"
    log = rl.read_log(path)
    if width > 1:
        with pytest.raises(rl.InputError, match=r"several numbers.*only one amount"):
            rl.improve(log)
        return
    result = rl.improve(log, discount=0.7)
    tried = np.linspace(-1, 1, 200)
    drawn = result.policy.act({log.columns.state[0]: tried}, seed=0)["action"].to_numpy()
    assert result.verdict == "better" and abs(drawn).max() <= 1
    assert np.median(abs(drawn + 0.8 * tried)) < 0.25


@given(st.integers(0, 2**32), st.integers(60, 400), st.sampled_from([0, 1, 6]), st.booleans())
def test_bands_give_back_the_density_of_each_draw(seed, rows, digits, has_zeros):
    draws = rng(seed)
    amounts = draws.lognormal(3, 1, rows).round(digits) * (draws.random(rows) > 0.3 * has_zeros)
    bands = Bands.fit(amounts, np.zeros(0))
    chances = draws.dirichlet(np.ones(len(bands)), 50)
    drawn, densities = bands.draw(chances, draws.random(50))
    owners, within = bands.locate(drawn)
    assert amounts.min() <= drawn.min() and drawn.max() <= amounts.max()
    np.testing.assert_allclose(chances[np.arange(50), owners] * within, densities)


@pytest.mark.slow
def test_real_patients_get_better_doses(public_data):
    case = doses(rng(0))
    result = case.improve()
    assert result.verdict == "better" and case.loss(case.gains(result.policy)) < 0.65


@pytest.mark.slow
def test_orange_juice_prices_get_a_finite_interval(public_data):
    result = rich_actions.orange_juice(public_data)
    lowest, highest = result.setting.limits
    assert result.gain.high - result.gain.low < 0.5 * (highest - lowest)
    assert result.coverage.untried < 0.01


@pytest.mark.slow
def test_intervals_cover_and_placebos_gain_nothing():
    covered = false = 0
    for run in range(15):
        case = price_tests(rng([1, run]), 2_000)
        result = case.improve()
        covered += is_covered(result.gain, case.gains(result.policy))
        false += price_tests(rng([2, run]), 2_000, placebo=True).improve().verdict == "better"
    assert covered >= 12 and false <= 2

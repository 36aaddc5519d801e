"""Baselines, single actions, other outcomes, and what is said of an uncertain verdict."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from offline import worlds
from offline.questions import ACTIONS, CAMPAIGNS, Campaign, holds

import regretless as rl

WORLD = Campaign(1.0, rows=1_500)


@pytest.fixture(scope="module")
def table():
    return WORLD.log(np.random.default_rng(0))


@pytest.fixture(scope="module")
def log(table):
    return rl.read_log(table, outcomes=["complaint"])


@pytest.fixture(scope="module")
def people():
    return WORLD.people(20_000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def result(log):
    return rl.improve(log, baseline="none", level=0.999)


def ends(estimate):
    return [estimate.value, estimate.low, estimate.high]


def test_each_figure_holds_its_truth(result, people):
    means, policy = WORLD.means(people), result.policy.probabilities(people)
    value, singles = (policy * means).sum(axis=1).mean(), means.mean(axis=0)
    complaints = ((policy - [0, 0, 1]) * WORLD.complaints(people)).sum(axis=1).mean()
    assert all(holds(result.actions[a], v) for a, v in zip(ACTIONS, singles, strict=True))
    assert (result.against, result.best_action) == ("none", "call")
    assert result.baseline == result.actions["none"] != result.logged
    assert holds(result.gain, value - singles[2]) and result.gain.low > 0.5
    assert holds(result.over_constant, value - singles.max()) and result.over_constant.low > 0
    assert holds(result.outcomes["complaint"], complaints)
    assert result.robustness is None and result.needed is None and result.curve is None


def test_effects_are_leads_over_the_baseline(result, people, tmp_path):
    result.policy.save(tmp_path / "policy.rl")
    effects, means = rl.load(tmp_path / "policy.rl").effects(people), WORLD.means(people)
    assert not effects[:, 2].any()
    assert np.sqrt(np.mean((effects - means + means[:, 2:]) ** 2)) < 0.25
    over_calls = result.policy.effects(people, baseline="call")
    np.testing.assert_allclose(over_calls, effects - effects[:, :1], atol=1e-9)
    assert result.policy.effects(people, baseline=result.policy).max() < 0.1
    with pytest.raises(rl.InputError, match="'fax', which is not one of the policy's actions"):
        result.policy.effects(people, baseline="fax")


def test_an_action_a_column_and_a_function_are_one_policy(table):
    log = rl.read_log(table.with_columns(rule=pl.lit("mail")), state=["score", "member"])
    forms = "mail", "rule", lambda rows: ["mail"] * len(rows)
    first, *others = (rl.evaluate(log, policy=form) for form in forms)
    assert all(ends(other) == pytest.approx(ends(first)) for other in others)
    assert ends(first.judgement.actions["mail"]) == pytest.approx(ends(first))
    assert rl.evaluate(log, policy="mail", baseline="rule").judgement.gain.value == pytest.approx(0)


def test_a_baseline_policy_is_not_judged_on_its_own_rows(table, log, result):
    with pytest.raises(rl.InputError, match="baseline policy was learned on this log"):
        rl.evaluate(log, policy="mail", baseline=result.policy)
    later = WORLD.log(np.random.default_rng(2))
    grown = rl.read_log(pl.concat([table, later]), outcomes=["complaint"])
    judged = rl.evaluate(grown, policy="mail", baseline=result.policy).judgement
    assert judged.verdict == "worse" and judged.coverage.rows == pytest.approx(len(later), abs=5)


def test_values_keep_their_sign_when_less_is_better(table):
    plain = rl.read_log(table, state=["score"])
    losses = rl.read_log(table.with_columns(-pl.col("reward")), state=["score"], minimize=True)
    options = {"policy": "call", "baseline": "none", "costs": {"call": 0.2}}
    up, down = (rl.evaluate(log, **options).judgement for log in (plain, losses))
    assert ends(down.gain) == pytest.approx(ends(up.gain))
    assert down.actions["call"].low == pytest.approx(-up.actions["call"].high)
    assert down.baseline.value == pytest.approx(-up.baseline.value)


def test_an_action_that_is_not_on_offer_is_not_taken():
    rng = np.random.default_rng(0)
    member = rng.integers(2, size=1_000)
    action = np.where(member, rng.choice(["gift", "none"], 1_000), "none")
    table = {
        "member": member,
        "allowed": np.where(member, "gift|none", "none"),
        "action": action,
        "propensity": 1 - member / 2,
        "reward": rng.normal(action == "gift", 0.3),
    }
    gift = rl.evaluate(rl.read_log(table), policy="gift", level=0.999)
    assert holds(gift, member.mean()) and gift.high - gift.low < 0.3


def test_a_hidden_cause_as_strong_as_said_undoes_the_verdict():
    """The action does nothing. All of its gain comes from `cause`, which is then hidden."""
    rng = np.random.default_rng(0)
    cause, other = rng.normal(size=(2, 4_000))
    action = 1 * (0.5 * cause + rng.normal(size=4_000) > 0)
    reward = 0.45 * cause + other + rng.normal(size=4_000)
    table = pl.DataFrame({"cause": cause, "other": other, "action": action, "reward": reward})
    seen, hidden = (
        rl.evaluate(rl.read_log(table, state=state), policy=1, baseline=0).judgement
        for state in (["cause", "other"], ["other"])
    )
    of_action = np.corrcoef(cause, action)[0, 1] ** 2
    of_reward = np.corrcoef(cause, reward - other)[0, 1] ** 2
    assert seen.robustness.column == "cause"
    assert seen.robustness.column_strength == pytest.approx(
        (of_action * of_reward) ** 0.5, rel=0.25
    )
    # The cause explains the whole estimate, and a little less would reach the interval's end.
    share = hidden.gain.low / hidden.gain.value
    assert hidden.verdict == "better"
    assert hidden.robustness.strength == pytest.approx(
        share * seen.robustness.column_strength, rel=0.25
    )


def test_the_rows_needed_are_those_of_a_power_calculation():
    noise = np.random.default_rng(0).normal(size=1_000)
    action, reward = np.repeat([0, 1], 1_000), np.append(noise, noise[::-1] + 0.05)
    log = rl.read_log({"action": action, "reward": reward, "propensity": np.full(2_000, 0.5)})
    judged = rl.evaluate(log, policy=1, baseline=0).judgement
    textbook = 4 * noise.var() * ((1.96 + 0.8416) / judged.gain.value) ** 2
    assert judged.verdict == "unclear"
    assert judged.needed.rows + 2_000 == pytest.approx(textbook, rel=0.1)
    assert rl.evaluate(log, policy=1, baseline=1).judgement.needed.rows == math.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"baseline": "fax"},
            "baseline is 'fax', which is not an action .* 'call', 'mail', 'none'",
        ),
        ({"policy": "fax"}, "policy is 'fax', which is not an action"),
        ({"policy": "region"}, "column 'region', decision 0 .* is not one of the log's actions"),
        ({"policy": None, "baseline": "none"}, "apply to a policy"),
    ],
)
def test_an_unknown_policy_is_named(options, message):
    log = rl.read_log(CAMPAIGNS["placebo"].log(np.random.default_rng(0)), outcomes=["complaint"])
    with pytest.raises(rl.InputError, match=message):
        rl.evaluate(log, **{"policy": "call"} | options)


def test_a_baseline_column_is_not_needed_to_act(table, people):
    live = pl.when(pl.col("score") > 0).then(pl.lit("call")).otherwise(pl.lit("none"))
    log = rl.read_log(table.with_columns(live=live), outcomes=["complaint"])
    result, means = rl.improve(log, baseline="live", level=0.999), WORLD.means(people)
    usual = np.where(people["score"] > 0, means[:, 0], means[:, 2])
    gain = (result.policy.probabilities(people) * means).sum(axis=1) - usual
    assert result.columns.left_out["live"] == "the baseline" and holds(result.gain, gain.mean())


def test_a_baseline_column_that_swayed_the_log_is_allowed_for():
    """The live rule knows who will spend, and the action does nothing."""
    rng = np.random.default_rng(0)
    live = rng.integers(2, size=1_000)
    action = np.where(rng.random(1_000) < 0.7, live, 1 - live)
    log = rl.read_log({"live": live, "action": action, "reward": rng.normal(3 * live)})
    gain = rl.evaluate(log, policy=1, baseline="live", level=0.999).judgement.gain
    assert -0.4 < gain.low < 0 < gain.high < 0.4


@pytest.mark.parametrize(("count", "steps", "judged"), [(40, 1, 40), (6, 2, 6), (16, 2, 5)])
def test_all_actions_are_valued_or_else_the_best_and_the_baseline(count, steps, judged):
    rng, rows = np.random.default_rng(0), np.arange(1_600)
    action = rng.integers(count, size=len(rows))
    table = {"episode": rows // steps, "step": rows % steps, "action": action}
    table |= {"reward": rng.normal(action, 0.1), "propensity": np.full(len(rows), 1 / count)}
    found = rl.evaluate(rl.read_log(table, ends="terminal"), policy=1, baseline=0).judgement
    assert len(found.actions) == judged and {0, count - 1} <= set(found.actions)


@pytest.mark.parametrize("seed", range(2))
def test_a_baseline_that_leads_past_the_log_is_not_flattered(seed):
    """Machines that are never serviced get more worn than any that the short log shows."""
    world = replace(worlds.machines(), horizon=3, episodes=1_000)
    log = rl.read_log(world.sample(np.random.default_rng(seed))[0])
    truth = world.start @ world.values(np.tile([1.0, 0, 0], (len(world.start), 1)))
    assert holds(rl.evaluate(log, policy="run", discount=world.discount, level=0.99), truth)

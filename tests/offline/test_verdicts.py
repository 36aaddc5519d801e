"""Logs on which a verdict or a policy is easy to get wrong."""

import numpy as np
import polars as pl
import pytest
from offline import one_step, studies
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import regretless as rl


def confounded(seed, rows=3000):
    """The action does nothing. A cause that no line describes drives both it and the reward."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    cause = (x[:, 0] * x[:, 1] > 0) * (x[:, 2] > -0.5)
    action = rng.random(rows) < expit(2 * cause - 1)
    return pl.from_numpy(x).with_columns(
        action=action * 1, reward=2 * cause + rng.normal(size=rows)
    )


@pytest.mark.slow
def test_a_tangled_cause_is_not_taken_for_an_effect():
    gains = [rl.improve(rl.read_log(confounded(seed))).gain for seed in range(20)]
    assert sum(gain.low > 0 for gain in gains) <= 2
    assert np.median([gain.high - gain.low for gain in gains]) < 0.3  # plain means differ by 0.9


@pytest.mark.slow
def test_an_ab_test_is_decided_about_as_often_as_by_the_t_test():
    clear, null = one_step.ab(4, 25, 77), one_step.ab(0, 25, 77)
    assert clear["better"] >= 0.8 and clear["gain_share"] >= 0.9 and clear["covered"] >= 0.8
    assert null["better"] <= 0.12


@pytest.mark.slow
def test_acic(public_data):
    figures = studies.acic((1, 3, 5, 9), [77], public_data / "acic")
    assert figures["covered"] >= 0.75 and figures["width"] < 0.45
    assert figures["gain_share"] >= 0.85 and figures["placebo_better"] <= 0.25


def test_everyone_gets_the_mens_e_mail_in_hillstroms_test(public_data):
    path = public_data / "hillstrom/hillstrom.csv.gz"
    log = rl.read_log(path, reward="spend", action="segment", state=studies.HILLSTROM)
    result = rl.improve(log)
    chances = result.policy.probabilities(log.table[:2000]).mean(axis=0)
    assert result.verdict == "better" and chances[result.policy.actions.index("Mens E-Mail")] > 0.85


def test_a_shape_that_no_line_fits_is_learned():
    rng = np.random.default_rng(0)
    x, action = rng.uniform(-1, 1, (5000, 3)), rng.integers(2, size=5000)
    best = np.linalg.norm(x - 0.3, axis=1) // 0.6 % 2
    table = pl.from_numpy(x).with_columns(action=action, reward=1.0 * (action == best))
    chosen = rl.improve(rl.read_log(table[:4000])).policy.probabilities(table[4000:])
    assert (chosen.argmax(axis=1) == best[4000:]).mean() > 0.9


def test_a_users_estimators_join_in_and_the_file_holds_no_code(tmp_path):
    table = confounded(0, 1000).with_columns(pl.col("reward") + pl.col("action"))
    own = {"outcome_model": KNeighborsRegressor(), "behaviour_model": LogisticRegression()}
    result = rl.improve(rl.read_log(table), **own)
    assert result.verdict == "better" and result.gain != rl.improve(rl.read_log(table)).gain
    result.policy.save(tmp_path / "policy.rl")
    loaded = rl.load(tmp_path / "policy.rl")
    np.testing.assert_array_equal(loaded.probabilities(table), result.policy.probabilities(table))
    for option in own:
        with pytest.raises(rl.InputError, match=option):
            rl.improve(rl.read_log(table), **{option: "forest"})


@pytest.mark.parametrize(("rows", "state"), [(3, ["x"]), (40, [])])
def test_a_users_classifier_with_nothing_to_learn_changes_nothing(rows, state):
    rng = np.random.default_rng(0)
    table = {"x": rng.random(rows), "action": np.arange(rows) % 2, "reward": rng.random(rows)}
    log = rl.read_log(pl.DataFrame(table), state=state)
    assert rl.improve(log, behaviour_model=LogisticRegression()).gain == rl.improve(log).gain


@pytest.mark.parametrize(("ends", "discount"), [("terminal", 1), ("cut", 0.99)])
def test_an_action_that_is_fixed_for_each_episode_is_judged_as_a_trial(ends, discount):
    wrong = 0
    for seed in range(8):
        rng, user = np.random.default_rng(seed), np.repeat(np.arange(60), 50)
        reward = 0.5 * rng.normal(size=60)[user] + rng.normal(size=3000)
        table = {"episode": user, "action": rng.integers(2, size=60)[user], "reward": reward}
        log = rl.read_log(table | {"x": rng.normal(size=3000)}, ends=ends)
        result = rl.improve(log, discount=discount)
        assert "trial of whole episodes" in " ".join(result.notes) and abs(result.gain.value) < 30
        wrong += result.verdict != "unclear"
    assert wrong <= 1


def test_a_policy_that_is_estimated_to_be_worse_is_never_returned():
    """No action matters, so about half of the learned policies look worse."""
    kept = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = {"episode": np.arange(400) // 4, "x": rng.normal(size=400)}
        table |= {"action": rng.integers(3, size=400), "reward": rng.normal(size=400)}
        result = rl.improve(rl.read_log(table, ends="terminal"), seed=seed)
        assert result.gain.value >= -1e-9
        if result.kept_logged:
            kept += 1
            assert result.policy.probabilities(table) == pytest.approx(1 / 3, abs=0.15)
    assert kept


@pytest.mark.parametrize("column", ["when", "id"])
def test_a_time_or_an_id_in_the_state_does_not_wipe_out_the_gain(column):
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=2000), rng.integers(2, size=2000)
    table = pl.DataFrame(
        {"x": x, "action": action, "reward": (2 * action - 1) * x + rng.normal(size=2000)}
    ).with_columns(
        when=pl.datetime(2024, 1, 1) + pl.duration(minutes=7 * pl.int_range(2000)),
        id="u" + pl.int_range(2000).cast(str),
    )
    assert rl.improve(rl.read_log(table, state=["x", column])).gain.value > 0.65  # 0.8 at best


@pytest.mark.slow
def test_the_luckiest_of_many_equal_actions_is_not_called_better():
    better = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = {"action": np.arange(2000) % 100, "reward": rng.normal(size=2000)}
        gain = rl.improve(rl.read_log(table | {"propensity": np.full(2000, 0.01)})).gain
        assert gain.high - gain.low < 2
        better += gain.low > 0
    assert better <= 1


def test_an_action_that_the_log_never_shows_may_be_worth_any_reward():
    rng = np.random.default_rng(0)
    table = {"action": rng.choice(["a", "b"], 500), "reward": 100 + 1.0 * (rng.random(500) < 0.3)}

    class Stranger:
        actions = ("a", "c")

        def probabilities(self, rows):
            return np.tile([0.0, 1.0], (len(rows), 1))

    found = rl.evaluate(rl.read_log(table), policy=Stranger())
    assert (found.low, found.high) == pytest.approx((100, 101))
    assert found.value == pytest.approx(100.3, abs=0.1)

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from offline import worlds
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

import regretless as rl


def sample(world, episodes, seed=0):
    return replace(world, episodes=episodes).sample(np.random.default_rng(seed))[0]


def share_of_best(world, policy):
    logged = world.values(world.behaviour)
    new = world.values(world.tabulate(policy, np.random.default_rng(0)))
    return world.start @ (new - logged) / (world.start @ (world.best_values() - logged))


@pytest.fixture(scope="module")
def table():
    return sample(worlds.machines(), 600)


@pytest.fixture(scope="module")
def result(table):
    return rl.improve(rl.read_log(table), discount=0.9)


def test_shuffled_rows_give_the_same_result(table, result):
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    assert rl.improve(rl.read_log(shuffled), discount=0.9).gain == result.gain


def test_the_parts_add_up(result):
    assert result.value.value - result.baseline.value == pytest.approx(result.gain.value)
    assert result.columns.state == ("vibration", "room_temperature", "load")
    assert sum(rule.share for rule in result.rules) == pytest.approx(1)
    assert not any("room_temperature" in " ".join(rule.conditions) for rule in result.rules)


def test_a_saved_policy_gives_the_same_probabilities(table, result, tmp_path):
    result.policy.save(tmp_path / "policy.rl")
    loaded = rl.load(tmp_path / "policy.rl")
    assert loaded.actions == ("replace", "run", "service")
    np.testing.assert_array_equal(loaded.probabilities(table), result.policy.probabilities(table))


def test_act_draws_as_its_propensities_say(result):
    rows = pl.DataFrame(
        {"vibration": np.linspace(0, 9, 40_000), "load": "light", "room_temperature": 20}
    )
    chances, acted = result.policy.probabilities(rows), result.policy.act(rows, seed=1)
    drawn = np.array([result.policy.actions.index(action) for action in acted["action"]])
    np.testing.assert_array_equal(acted["propensity"], chances[np.arange(len(rows)), drawn])
    spread = np.sqrt((chances * (1 - chances)).sum(axis=0))
    assert (abs(np.bincount(drawn) - chances.sum(axis=0)) < 4 * spread).all()
    assert (chances > 0).mean() > 0.99  # so that the next round can learn
    assert acted.equals(result.policy.act(rows, seed=1))


def test_any_table_will_do_and_gaps_are_tolerated(result):
    rows = [{"Vibration": 3.0, "LOAD": "heavy", "room temperature": 21.0}]
    rows += [{"Vibration": None, "LOAD": "new", "room temperature": 1e300}]
    chances = result.policy.probabilities(rows)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(result.policy.probabilities(rows[:1]), chances[:1], atol=1e-3)
    assert result.policy.act(pl.DataFrame(rows).clear()).height == 0
    with pytest.raises(rl.InputError, match="vibration"):
        result.policy.probabilities({"load": ["heavy"], "room_temperature": [20]})


@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_actions_stay_off_where_the_log_never_takes_them(dropped):
    world = worlds.restricted()
    result = rl.improve(rl.read_log(sample(world, 1500).drop(dropped)), discount=0.9)
    policy = world.tabulate(result.policy, np.random.default_rng(0))
    assert policy[world.behaviour == 0].max() == 0
    assert result.verdict == "better"


def test_a_rule_on_two_columns_is_respected():
    rng = np.random.default_rng(0)
    age, plan = rng.uniform(18, 80, 6000), rng.choice(["basic", "gold"], 6000)
    banned = (age < 40) & (plan == "basic")
    action = np.where(banned | (rng.random(6000) < 0.5), "wait", "loan")
    table = pl.DataFrame({"age": age, "plan": plan, "action": action})
    policy = rl.improve(
        rl.read_log(table.with_columns(reward=(action == "loan") + rng.normal(size=6000)))
    ).policy
    loans = policy.probabilities(table)[:, policy.actions.index("loan")]
    assert loans[banned].max() == 0 and loans[~banned].mean() > 0.95


def test_a_column_of_allowed_actions_binds_the_policy():
    rng = np.random.default_rng(0)
    stocked = rng.random(2000) < 0.5
    action = np.where(stocked & (rng.random(2000) < 0.5), "ship", "wait")
    table = pl.DataFrame({"allowed": np.where(stocked, "ship|wait", "wait"), "action": action})
    result = rl.improve(
        rl.read_log(table.with_columns(reward=(action == "ship") + rng.normal(size=2000)))
    )
    ships = result.policy.probabilities({"allowed": ["wait", "ship|wait"]})[:, 0]
    assert ships[0] == 0 and ships[1] > 0.95
    assert result.gain.low < 0.25 < result.gain.high


def test_propensities_undo_a_cause_that_is_not_logged():
    rng = np.random.default_rng(0)
    sick = rng.random(8000) < 0.5
    chance = np.where(sick, 0.8, 0.2)
    treated = rng.random(8000) < chance
    table = {"action": treated * 1, "propensity": np.where(treated, chance, 1 - chance)}
    table["reward"] = treated - 4 * sick + rng.normal(size=8000)
    result = rl.improve(rl.read_log(pl.DataFrame(table)))
    assert result.policy.probabilities({"any": [0]})[0, 1] > 0.9
    assert result.gain.low < 0.495 < result.gain.high


def test_an_interaction_among_many_columns_is_found():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(8000, 20)), rng.integers(2, size=8000)
    effect = x[:, 3] * x[:, 11]
    table = pl.from_numpy(x).with_columns(
        action=action, reward=action * effect + rng.normal(size=8000)
    )
    chosen = rl.improve(rl.read_log(table)).policy.probabilities(table)[:, 1]
    assert (chosen * effect).mean() > 0.9 * effect.clip(0).mean()


def test_missing_values_carry_their_own_signal():
    rng = np.random.default_rng(0)
    missing, action = rng.random(3000) < 0.3, rng.integers(2, size=3000)
    table = pl.DataFrame(
        {"income": np.where(missing, np.nan, rng.normal(size=3000)), "action": action}
    )
    table = table.with_columns(reward=(action == missing) + rng.normal(size=3000))
    chosen = rl.improve(rl.read_log(table)).policy.probabilities(table).argmax(axis=1)
    assert (chosen == missing).mean() > 0.98


def test_a_wide_label_is_solved_without_a_dense_matrix():
    rng = np.random.default_rng(0)
    state, action = rng.integers(2500, size=60_000), rng.integers(2, size=60_000)
    reward = (action == state % 2) + state % 7 / 5 + rng.normal(0, 0.3, 60_000)
    table = pl.DataFrame(
        {"episode": np.arange(60_000) // 6, "state": state, "action": action, "reward": reward}
    )
    result = rl.improve(rl.read_log(table, categorical=["state"], ends="cut"), discount=0.8)
    right = result.policy.probabilities({"state": range(2500)})[
        np.arange(2500), np.arange(2500) % 2
    ]
    assert right.mean() > 0.95
    assert result.gain.low < 5 * (right.mean() - 0.5) < result.gain.high


def tiles(states):
    wear = (states["vibration"].to_numpy()[:, None] * 2 + np.arange(8) / 8).astype(int)
    load = np.searchsorted(["heavy", "light", "normal"], states["load"].to_numpy())
    columns = ((wear * 8 + np.arange(8)) * 3 + load[:, None]).ravel()
    return sparse.csr_array(
        (np.ones(columns.size), columns, np.arange(0, columns.size + 1, 8)),
        shape=(states.height, 4000),
    )


def test_own_features_work_and_are_asked_for_again_on_loading(table, tmp_path):
    policy = rl.improve(rl.read_log(table), discount=0.9, features=tiles).policy
    assert share_of_best(worlds.machines(), policy) > 0.7
    policy.save(tmp_path / "policy.rl")
    with pytest.raises(rl.InputError, match="features="):
        rl.load(tmp_path / "policy.rl")
    loaded = rl.load(tmp_path / "policy.rl", features=tiles)
    np.testing.assert_array_equal(loaded.probabilities(table), policy.probabilities(table))


def test_a_scikit_learn_transformer_works(table, tmp_path):
    transformer = make_column_transformer(
        (SplineTransformer(), ["vibration"]), (OneHotEncoder(), ["load"])
    )
    policy = rl.improve(rl.read_log(table), discount=0.9, features=transformer).policy
    assert share_of_best(worlds.machines(), policy) > 0.85
    policy.save(tmp_path / "policy.rl")
    loaded = rl.load(tmp_path / "policy.rl", features=policy.features)
    np.testing.assert_array_equal(loaded.probabilities(table), policy.probabilities(table))
    with pytest.raises(rl.InputError, match=r"policy\.features"):
        rl.load(tmp_path / "policy.rl", features=transformer).probabilities(table)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no column 'action'"),
        ({"action": "wait"}, "single action 'wait'"),
        ({"action": np.arange(1200) * 7}, "limit is 1,000"),
    ],
)
def test_actions_that_cannot_be_compared_are_refused(columns, message):
    table = pl.DataFrame({"reward": np.arange(1200) % 5, **columns})
    with pytest.raises(rl.InputError, match=message):
        rl.improve(rl.read_log(table))


@pytest.mark.slow
@settings(max_examples=150)
@given(
    rows=st.integers(2, 120),
    length=st.sampled_from([1, 2, 7, 1000]),
    ends=st.sampled_from(["terminal", "cut"]),
    discount=st.sampled_from([0, 0.9, 0.9999, 1]),
    spread=st.sampled_from([0, 1e-9, 1, 1e9]),
    columns=st.sets(st.sampled_from(["x", "few", "label", "gappy", "propensity"])),
    seed=st.integers(0, 9),
)
@example(
    rows=2,
    length=1000,
    ends="cut",
    discount=0.9999,
    spread=1e9,
    columns={"few", "label", "gappy"},
    seed=5,
)
def test_any_small_log_gets_ordered_intervals_and_a_policy(
    rows, length, ends, discount, spread, columns, seed
):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "episode": np.arange(rows) // length,
            "action": np.append([0, 1], rng.integers(3, size=rows - 2)),
            "reward": seed % 2 + spread * rng.normal(size=rows),
            "x": rng.standard_cauchy(rows),
            "few": rng.integers(3, size=rows),
            "label": [f"shop {k}" for k in rng.integers(50, size=rows)],
            "gappy": np.where(rng.random(rows) < 0.9, np.nan, rng.random(rows)),
            "propensity": rng.uniform(0.01, 1, rows),
        }
    ).select("episode", "action", "reward", *sorted(columns))
    log = rl.read_log(table, ends=ends, state=sorted(columns - {"propensity"}))
    discount = min(discount, 0.5) if ends == "cut" and discount == 1 else discount
    result = rl.improve(log, discount=discount, seed=seed)
    again = rl.evaluate(log, policy=result.policy, discount=discount)
    for estimate in (result.baseline, result.value, result.gain, again):
        assert estimate.low <= estimate.value <= estimate.high and math.isfinite(estimate.value)
    assert math.isfinite(result.gain.high) or result.notes
    np.testing.assert_allclose(result.policy.probabilities(table).sum(axis=1), 1)
    assert sum(rule.share for rule in result.rules) == pytest.approx(1)


ANSWERS = [(False, True), ("No", "Yes"), ("n", "y"), ("FALSCH", "WAHR"), ("0", "1"), (0.0, 1.0)]


def members(answers, rows=600):
    """Action 1 pays members and action 0 the others. Rows take the spellings in turn."""
    rng = np.random.default_rng(0)
    member, action = rng.integers(2, size=(2, rows))
    cells = [answers[row % len(answers)][said] for row, said in enumerate(member)]
    reward = (member == action) + rng.normal(0, 0.3, rows)
    return pl.DataFrame({"member": cells, "action": action, "reward": reward})


@pytest.mark.parametrize("logged", ANSWERS)
def test_a_policy_reads_yes_and_no_in_any_spelling(logged):
    policy = rl.improve(rl.read_log(members([logged]))).policy
    for today in ANSWERS:
        assert policy.probabilities({"member": list(today)}).diagonal().min() > 0.9
        assert not policy.unseen_labels({"member": list(today)})


def test_a_log_may_mix_spellings_of_yes_and_no(caplog):
    mixed = members([("no", "yes"), ("No", "Yes"), ("FALSE", "TRUE"), ("N", "Y")])
    clean = members(ANSWERS[:1])
    assert rl.improve(rl.read_log(mixed)).gain == rl.improve(rl.read_log(clean)).gain
    assert not caplog.records


@pytest.mark.parametrize("codes", [[("F", "M")], [("F", "T"), ("N", "T")], [("no", "yes"), "ab"]])
def test_other_codes_are_not_taken_for_yes_and_no(codes):
    policy = rl.improve(rl.read_log(members(codes))).policy
    known = [code for pair in codes for code in pair]
    assert policy.unseen_labels({"member": [*known, "0"]}) == {"member": ["0"]}
    assert set(policy.view.coding.levels[0]) == set(known)

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline import worlds

import regretless as rl
from regretless.envs.subscriptions import subscriptions


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def draw(world, seed=0, **changes):
    return replace(world, **changes).sample(np.random.default_rng(seed))[0]


rewards = st.lists(st.integers(-50, 50), min_size=1, max_size=6)


@given(st.lists(rewards, min_size=2, max_size=12), st.sampled_from([0, 0.5, 0.99, 1]))
def test_finished_episodes_are_worth_their_mean_return(episodes, discount):
    table = pl.DataFrame({"episode": range(len(episodes)), "reward": episodes}).explode("reward")
    returns = [sum(r * discount**t for t, r in enumerate(episode)) for episode in episodes]
    found = rl.evaluate(rl.read_log(table, ends="terminal"), discount=discount)
    assert found.value == pytest.approx(np.mean(returns), abs=1e-9)
    assert covers(found, found.value)


def test_the_future_of_a_cut_episode_counts():
    table = pl.DataFrame({"episode": np.repeat(range(50), 3), "reward": 2.0})
    assert rl.evaluate(rl.read_log(table, ends="cut"), discount=0.9).value == pytest.approx(20)
    ended = rl.evaluate(rl.read_log(table, ends="terminal"), discount=0.9)
    assert ended.value == pytest.approx(2 * 2.71)


def test_losing_the_survivors_at_a_cut_does_not_inflate_endings():
    lives = np.random.default_rng(0).geometric(0.2, 20_000)
    table = pl.DataFrame({"life": lives}).with_row_index("episode")
    table = table.with_columns(step=pl.int_ranges(pl.col("life").clip(upper_bound=2))).explode(
        "step"
    )
    table = table.select(
        "episode", "step", reward=1.0, terminated=pl.col("step") + 1 == pl.col("life")
    )
    found = rl.evaluate(rl.read_log(table), discount=1)
    assert covers(found, 5) and found.high - found.low < 0.5


def test_the_last_reward_before_a_cut_is_observed():
    table = pl.DataFrame({"episode": np.repeat(range(100), 2), "reward": np.tile([0.0, 10.0], 100)})
    assert rl.evaluate(rl.read_log(table, ends="cut"), discount=0.5).value > 2


def test_one_long_run_is_worth_its_mean_over_the_rows():
    table = pl.DataFrame(
        {"step": range(4000), "light": ["red", "green"] * 2000, "reward": [0, 1] * 2000}
    )
    found = rl.evaluate(rl.read_log(table, state=["light"]), discount=0.9)
    assert found.value == pytest.approx(5, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("features", [None, lambda states: np.ones((states.height, 1))])
@pytest.mark.parametrize("name", ["offers", "hidden"])
def test_another_policy_is_covered_whatever_the_features(name, features):
    world = worlds.WORLDS[name]()
    labels = sorted(world.actions)
    chances = np.linspace(1, 2, len(labels)) / np.linspace(1, 2, len(labels)).sum()
    in_world = chances[[labels.index(action) for action in world.actions]]
    truth = world.start @ world.values(np.tile(in_world, (len(world.start), 1)))
    found = [
        rl.evaluate(
            rl.read_log(draw(world, seed, episodes=600)),
            policy=lambda table: np.tile(chances, (table.height, 1)),
            discount=world.discount,
            features=features,
        )
        for seed in range(25)
    ]
    assert sum(covers(estimate, truth) for estimate in found) >= 21
    assert np.median([e.high - e.low for e in found]) < 5 * np.std([e.value for e in found]) * 1.5


def test_a_policy_may_answer_with_a_matrix_a_table_or_actions():
    log = rl.read_log(draw(worlds.offers(), episodes=2000))
    choice = np.array(log.action_labels) == "5 off"
    answers = [np.tile(choice, (2000, 1)), {"5 off": np.ones(2000)}, ["5 off"] * 2000]
    answers.append(pl.DataFrame(answers[1]))
    values = {rl.evaluate(log, policy=lambda table, a=answer: a).value for answer in answers}
    assert len(values) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.ones((200, 3)) / 3, "shape"),
        (np.ones((200, 4)), "row 0"),
        (np.full((200, 4), np.nan), "row 0"),
        (["free"] * 200, "not the log's"),
    ],
)
def test_a_bad_answer_is_refused(answer, message):
    log = rl.read_log(draw(worlds.offers(), episodes=200))
    with pytest.raises(rl.InputError, match=message):
        rl.evaluate(log, policy=lambda table: answer)


@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_an_action_that_the_log_never_tries_there_may_be_worth_anything(dropped):
    log = rl.read_log(draw(worlds.restricted(), episodes=400).drop(dropped))
    found = rl.evaluate(log, policy=lambda table: ["service"] * table.height, discount=0.9)
    assert (found.low, found.high) == pytest.approx(
        (10 * log.rewards.min(), 10 * log.rewards.max())
    )
    assert "does not try" in " ".join(found.notes)


def test_a_policy_is_not_judged_on_what_it_was_learned_from(tmp_path):
    table = draw(worlds.placebo(), episodes=300)
    rl.improve(rl.read_log(table.filter(pl.col("episode") < 200)), discount=0.9).policy.save(
        tmp_path / "p"
    )
    policy = rl.load(tmp_path / "p")

    def judged_rows(table, policy):
        return rl.evaluate(rl.read_log(table), policy=policy, discount=0.9).judgement.coverage.rows

    assert judged_rows(table, policy) == judged_rows(table, policy.probabilities) == 100 * 12
    assert judged_rows(draw(worlds.placebo(), seed=1, episodes=300), policy) == 300 * 12


def test_rewards_that_are_all_zero_give_no_bound():
    found = rl.evaluate(rl.read_log(pl.DataFrame({"reward": np.zeros(500)})))
    assert (found.value, found.high) == (0, math.inf)
    assert "Every reward is 0" in found.notes[0]


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_the_units_of_the_reward_do_not_matter(scale, shift):
    table = draw(worlds.machines(), episodes=300)
    plain = rl.improve(rl.read_log(table), discount=0.9).gain
    moved = rl.improve(
        rl.read_log(table.with_columns(pl.col("reward") * scale + shift)), discount=0.9
    ).gain
    assert moved.value / scale == pytest.approx(plain.value, abs=0.1 * (plain.high - plain.low))


@pytest.mark.parametrize(
    "options",
    [{"discount": 1.5}, {"discount": math.nan}, {"discount": 1}, {"level": 95}, {"seed": -1}],
)
def test_a_bad_option_is_named(options):
    log = rl.read_log(draw(worlds.machines(), episodes=5))
    with pytest.raises(rl.InputError, match=next(iter(options))):
        rl.evaluate(log, **options)


def test_a_lower_level_gives_a_narrower_interval():
    log = rl.read_log(draw(subscriptions(), episodes=200))
    wide, narrow = (rl.evaluate(log, discount=0.9, level=level) for level in (0.99, 0.8))
    assert wide.low < narrow.low < narrow.high < wide.high


def test_a_click_rate_is_never_estimated_above_one():
    values = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        action = np.arange(40) % 10 == 0
        table = {"x": rng.normal(size=40), "action": action * 1, "reward": rng.random(40) < 0.9}
        log = rl.read_log(table | {"propensity": np.where(action, 0.1, 0.9)})
        result = rl.evaluate(log, policy=lambda rows: np.tile([0.0, 1.0], (len(rows), 1)))
        assert result.low <= result.value <= result.high
        judged = result.judgement
        assert judged.gain.value == pytest.approx(result.value - judged.baseline.value)
        values.append(result.value)
    assert max(values) == pytest.approx(1)

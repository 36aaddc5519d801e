import json
import time

import numpy as np
import pytest
from serve import alarms

import regretless as rl


def play(decider, rng, count, reward, context=lambda rng: {"x": rng.normal()}):
    contexts = [context(rng) for _ in range(count)]
    made = decider.decide_many(contexts)
    rewards = [float(reward(c, decision)) for c, decision in zip(contexts, made, strict=True)]
    decider.reward_many((decision.id, r) for decision, r in zip(made, rewards, strict=True))
    return made, np.array(rewards)


def test_the_gain_is_the_difference_of_the_two_means(database, bandit):
    rng = np.random.default_rng(0)
    with rl.Decider(bandit, database, control="a", holdout=0.5) as decider:
        play(decider, rng, 90, lambda _, d: 1e9 + (d.action == "b"))
        play(decider, rng, 700, lambda _, d: 1e9 + (d.action == "b"))
        live = decider.status()
    table, watch = rl.read_log(database).table, rl.monitor(database)
    rewards, control = table["reward"].to_numpy() - 1e9, table["control"].to_numpy()
    assert watch.gain.value == pytest.approx(rewards[~control].mean() - rewards[control].mean())
    assert watch == live and watch.verdict == "better" and not watch.exact
    assert watch.history[-1].gain == watch.gain and len(watch.history) > 20
    assert {a: sum(n) for a, n in watch.traffic.items()} == dict(
        table["action"].value_counts().rows()
    )
    exact = rl.monitor(database, reward_range=(1e9, 1e9 + 1))
    assert exact.exact and 0 < exact.gain.low < watch.gain.value < exact.gain.high <= 1
    with pytest.raises(rl.InputError, match="reward_range"):
        rl.monitor(database, reward_range=(0, 1))


def test_rewards_that_come_sooner_on_one_side_raise_no_alarm(sqlite, bandit):
    with rl.Decider(bandit, sqlite, control="a", holdout=0.5) as decider:
        made = decider.decide_many([{}] * 400)
        rewards = {d.id: place % 2 for place, d in enumerate(made)}
        decider.reward_many((d.id, rewards[d.id]) for d in made if rewards[d.id] != d.control)
        early = decider.status()
        assert early.verdict == "unclear" and early.model.decisions < 40
        decider.reward_many(rewards)
        assert decider.status().model.decisions + decider.status().control.decisions == 400


def test_a_key_that_comes_back_is_one_unit(database, bandit):
    rng = np.random.default_rng(0)
    luck = rng.normal(size=40)
    with rl.Decider(bandit, database, control="a", holdout=0.5, key="user") as decider:
        for _ in range(3):  # so that a unit's sums are stored, and found again
            play(
                decider, rng, 400, lambda c, _: luck[c["user"]], lambda r: {"user": r.integers(40)}
            )
            decider.model  # noqa: B018
    watch = rl.monitor(database, reward_range=(-9, 9))
    assert watch.model.units + watch.control.units == 40 and not watch.exact
    assert 2.5 < (watch.gain.high - watch.gain.value) / (2 * luck.std() / 40**0.5) < 9


def test_a_swap_starts_a_new_comparison_and_pruning_keeps_the_old(sqlite, bandit, policy):
    rng = np.random.default_rng(0)
    with rl.Decider(bandit, sqlite, control="a", holdout=0.5) as decider:
        play(decider, rng, 200, lambda _, d: d.control)
        decider.swap(policy)
        play(decider, rng, 200, lambda _, d: not d.control)
        before = decider.status()
        assert decider.prune(time.time()) == 400
    watch = rl.monitor(sqlite)
    assert watch == before
    assert [(c.version, c.verdict) for c in (*watch.earlier, watch)] == [
        (1, "worse"),
        (2, "better"),
    ]


def test_an_empty_store_is_unclear_and_valid_json(sqlite, bandit):
    rl.Decider(bandit, sqlite, control="a").close()
    record = json.loads(json.dumps(rl.monitor(sqlite).record(), allow_nan=False))
    assert (record["verdict"], record["gain"]["low"], record["holdout"]) == ("unclear", None, 0.05)


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_a_candidate_is_valued_on_the_live_log(sqlite, bandit, policy, bounds):
    rng = np.random.default_rng(0)
    bandit.exploration = 1.0
    with rl.Decider(bandit, sqlite, control="a", holdout=0.2) as decider:
        _, rewards = play(decider, rng, 1500, lambda c, d: d.action == "cb"[c["x"] > 0])
    x = rng.normal(size=20_000)
    truth = policy.probabilities({"x": x})[np.arange(len(x)), np.where(x > 0, 1, 2)].mean()
    for candidate, value in ((policy, truth), ("b", 0.5)):
        watch = rl.monitor(sqlite, policy=candidate, reward_range=bounds, level=0.9999)
        assert rewards.mean() < watch.candidate_value.low < value < watch.candidate_value.high
        assert 0 < watch.candidate_gain.low < value - 0.8 / 3 < watch.candidate_gain.high
    never = rl.monitor(sqlite, policy="never served", reward_range=bounds).candidate_value
    assert never.low <= 0 and never.high >= 1


@pytest.mark.parametrize("kind", ["numbers", "labels", "keys"])
def test_a_candidate_is_not_judged_on_the_decisions_that_it_learned_from(sqlite, bandit, kind):
    rng = np.random.default_rng(0)
    bandit.exploration = 1.0

    def context(rng):
        x = rng.normal() if kind == "numbers" else "uv"[rng.integers(2)]
        return {"x": x} | ({"user": rng.integers(200)} if kind == "keys" else {})

    with rl.Decider(bandit, sqlite, key="user") as decider:
        play(decider, rng, 600, lambda *_: rng.random() < 0.5, context)
        learned, then = rl.improve(rl.read_log(sqlite)).policy, time.time()
        assert rl.monitor(sqlite, policy=learned).candidate_gain.high == np.inf
        play(decider, rng, 200, lambda *_: rng.random() < 0.5, context)
    assert "learned on 600" in " ".join(rl.monitor(sqlite, policy=learned).notes)
    assert rl.monitor(sqlite, policy=learned, since=then).candidate_gain.high < 1


@pytest.mark.slow
@pytest.mark.parametrize("case", alarms.CASES)
def test_reading_a_hundred_times_seldom_raises_a_false_alarm(case):
    assert alarms.false_alarms(alarms.CASES[case], runs=100, rows=2_000, seed=1) <= 0.07


@pytest.mark.slow
def test_a_true_gain_is_found_within_two_and_a_half_times_a_fixed_test():
    assert alarms.rows_ratio(alarms.CASES["normal"], 0.2, runs=150, seed=1) <= 2.5

"""Replay honours a table's roles: items, slots, amounts, clusters, weights and direction."""

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.bandits import UCB1, ContextualContinuum, FastLinUCB, LinUCB

TOPICS = np.array(["crime", "sport", "money"])
ITEMS = pl.DataFrame({"item": [f"n{i}" for i in range(30)], "topic": np.tile(TOPICS, 10)})


def lists(seed, count=600, slots=2):
    """Each request offers six items, and shows some of them at random."""
    rng = np.random.default_rng(seed)
    offers = rng.permuted(np.tile(np.arange(30), (count, 1)), axis=1)[:, :6]
    likes, shown = np.repeat(rng.integers(3, size=count), slots), offers[:, :slots].ravel()
    table = {
        "request": np.repeat(np.arange(count), slots),
        "position": np.tile(np.arange(1, slots + 1), count),
        "likes": TOPICS[likes],
        "item": [f"n{i}" for i in shown],
        "allowed": [[f"n{i}" for i in offer] for offer in np.repeat(offers, slots, axis=0)],
        "reward": 1.0 * (rng.random(len(shown)) < 0.1 + 0.6 * (shown % 3 == likes)),
    }
    return pl.DataFrame(table).with_columns(propensity=1 / 6)


def test_a_table_of_lists_is_replayed_by_slot_and_its_bandit_takes_new_items():
    roles = {"action": "item", "items": ITEMS, "slot": "position", "cluster": "request"}
    by_position = rl.read_log(lists(0).sort("position", maintain_order=True), **roles)
    result = rl.replay(bandit := FastLinUCB(seed=0), by_position)
    assert result.gain.low > 0.1 and "slot" in result.notes[-1]
    again = rl.replay(FastLinUCB(seed=0), rl.read_log(lists(0), **roles))
    assert vars(again.doubly_robust) == pytest.approx(vars(result.doubly_robust))
    new = [{"id": topic, "topic": topic} for topic in TOPICS.tolist()]
    assert [bandit.decide({"likes": item["id"]}, new).arm for item in new] == TOPICS.tolist()
    assert rl.compare_bandits(by_position).best in ("fast", "linucb", "lints")


@pytest.mark.parametrize("kind", [FastLinUCB, LinUCB])
def test_the_items_of_a_log_need_only_their_ids_afterwards(kind, tmp_path):
    table = lists(0, slots=1).drop("request", "position")
    kind(seed=0).fit(rl.read_log(table, action="item", items=ITEMS)).save(tmp_path / "bandit.rl")
    context, described = {"likes": "sport"}, ITEMS.rename({"item": "id"}).to_dicts()
    new = {"id": "n99", "topic": "crime"}

    def listed(allowed):
        choices = rl.load(tmp_path / "bandit.rl").decide(context, allowed, k=99)
        return [(choice.arm, choice.estimate) for choice in choices]

    assert listed(None) == listed(described)
    assert listed(["n4", new, "n0", described[2], "n1"]) == listed(
        [described[4], new, described[0], described[2], described[1]]
    )
    bandit, renamed = rl.load(tmp_path / "bandit.rl"), pl.col("item").str.replace("n", "m")
    later = lists(1, slots=1).drop("request", "position", "allowed").with_columns(renamed)
    later = later.with_columns(propensity=1 / 30)
    later = rl.read_log(later, action="item", items=ITEMS.with_columns(renamed))
    assert rl.evaluate(later, policy=bandit).value > 0.5  # its ids alone would earn 0.3
    assert len(bandit.partial_fit(later).decide(context, k=99)) == 60


def test_a_table_of_amounts_teaches_a_price_for_each_context():
    rng = np.random.default_rng(0)
    budget, price = rng.choice([4.0, 12.0], 1500), rng.uniform(0, 10, 1500)
    table = {"budget": budget, "action": price, "reward": price * (budget - price)}
    log = rl.read_log(pl.DataFrame(table).with_columns(propensity=0.1))
    assert rl.replay(pricer := ContextualContinuum(0, 10, seed=0), log).gain.low > 0
    assert [round(pricer.best(context={"budget": each})) for each in (4, 12)] == [2, 6]


def test_villages_that_were_assigned_whole_do_not_fool_a_bandit():
    gains = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        village, given, luck = (
            rng.integers(30, size=900),
            rng.integers(2, size=30),
            rng.normal(size=30),
        )
        table = {"village": village, "size": np.char.add("s", village.astype(str))}
        table |= {"action": given[village], "reward": luck[village] + rng.normal(0, 0.3, 900)}
        frame = pl.DataFrame(table).with_columns(propensity=0.5)
        log = rl.read_log(frame, cluster="village", state=["size"])
        gains.append(rl.replay(FastLinUCB(seed=0), log).gain)
    assert sum(not gain.low <= 0 <= gain.high for gain in gains) <= 4


def test_costs_keep_their_units_and_a_saving_is_a_gain():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=1000)
    table = pl.DataFrame({"action": action, "cost": 10 + 2 * action + rng.random(1000)})
    log = rl.read_log(table.with_columns(propensity=0.5), reward="cost", minimize=True)
    contest = rl.compare_bandits(log, ["ucb1", "epsilon"])
    best = contest.replays[contest.best]
    assert contest.best == "ucb1" and contest.verdict == "better"
    assert best.doubly_robust.low < 10.52 < best.doubly_robust.high < best.logged.low
    assert best.gain.value == pytest.approx(best.logged.value - best.doubly_robust.value)
    assert contest.bandits["ucb1"].decide().arm == 0


def test_a_bandit_learns_no_unknown_reward():
    table = pl.DataFrame({"action": ["a", "b"] * 20, "reward": [1.0, 0.0, None, None] * 10})
    assert UCB1().fit(rl.read_log(table, missing="unknown")).learned_ == 20


@pytest.mark.parametrize("k", [1, 2])
def test_a_deciders_store_is_replayed_as_it_is(k, tmp_path):
    store, rng = tmp_path / "decisions.db", np.random.default_rng(0)
    served = FastLinUCB(arms=TOPICS.tolist(), exploration=1, seed=0)
    with rl.Decider(served, store=store) as decider:
        for likes in rng.choice(TOPICS, 300).tolist():
            decision = decider.decide({"likes": likes}, **{"k": k} if k > 1 else {})
            clicks = 1.0 * (np.array(decision.action) == likes)
            decider.reward(decision.id, clicks.tolist())
    result = rl.replay(FastLinUCB(seed=0), store)
    assert result.rounds == 300 * k and result.gain.value > 0.1

"""Replay and `evaluate` agree on a bandit, and neither judges it on the rows that it learned."""

import json

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.bandits import UCB1, FastLinUCB, LinUCB
from regretless.cli import main

ACTIONS = ["call", "mail", "nothing"]


def table(seed, count=2000, effect=0.4, labels_only=False):
    rng = np.random.default_rng(seed)
    age, plan, taken = rng.normal(40, 10, count), *rng.integers(3, size=(2, count))
    columns = {"plan": np.array(["a", "b", "c"])[plan], "action": np.array(ACTIONS)[taken]}
    columns |= {"reward": 1.0 * (rng.random(count) < 0.2 + effect * (taken == plan))}
    columns |= {} if labels_only else {"age": age}
    return pl.DataFrame(columns | {"propensity": 1 / 3})


def both(bandit, frame):
    log = rl.read_log(frame)
    return rl.evaluate(log, policy=bandit), rl.replay(bandit, log, learn="none")


def ends(estimate):
    return estimate.value, estimate.low, estimate.high


@pytest.mark.parametrize("labels_only", [False, True])
def test_a_trained_bandit_gets_the_same_answer_from_both(labels_only):
    bandit = FastLinUCB(seed=0).fit(rl.read_log(table(0, labels_only=labels_only)))
    evaluated, replayed = both(bandit, table(1, labels_only=labels_only))
    assert evaluated.low < 0.6 < evaluated.high < 0.67
    assert ends(replayed.doubly_robust) == pytest.approx(ends(evaluated), abs=0.01)
    assert ends(replayed.gain) == pytest.approx(ends(evaluated.judgement.gain), abs=0.01)
    assert evaluated.notes == replayed.notes == ()


def test_an_action_that_was_never_tried_may_be_worth_anything_in_both():
    bandit = UCB1(arms=[*ACTIONS, "gift"], seed=0).fit(rl.read_log(table(0)))
    evaluated, replayed = both(bandit, table(1))
    for estimate in (replayed.doubly_robust, replayed.ips, replayed.snips):
        assert (estimate.low, estimate.high) == pytest.approx((0, 1), abs=0.01)
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert "does not try" in evaluated.notes[0] and "does not try" in replayed.notes[0]


def test_a_frozen_bandit_is_not_given_the_actions_that_only_the_log_has():
    bandit = UCB1(arms=ACTIONS[:2], seed=0).partial_fit([1, 0] * 50, arms=ACTIONS[:2] * 50)
    evaluated, replayed = both(bandit, table(1))
    assert ends(replayed.snips) == pytest.approx(ends(evaluated), abs=0.015)
    assert bandit.arms_ == ACTIONS[:2]


@pytest.mark.parametrize("seed", range(20))
def test_no_estimate_leaves_the_range_of_the_rewards(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 5, 40]))
    rewards, policy = rng.uniform(5, 6, count), rng.dirichlet([0.05] * 3, count)
    values = rl.off_policy_values(
        rewards, rng.uniform(0.01, 1, count), policy, rng.integers(3, size=count)
    )
    lowest = rewards.min() if count > 1 else 0
    for each in (values.ips, values.snips, values.doubly_robust, values.logged):
        assert lowest <= each.low <= each.value <= each.high <= rewards.max()
    assert -6 < values.gain.low <= values.gain.value <= values.gain.high < 6
    assert values.notes


@pytest.mark.parametrize(
    ("kind", "labels_only"), [(FastLinUCB, False), (FastLinUCB, True), (UCB1, False)]
)
def test_a_bandit_knows_its_rows_in_any_order_and_after_loading(kind, labels_only, tmp_path):
    frame = table(0, effect=0, labels_only=labels_only)
    kind(seed=0).fit(rl.read_log(frame)).save(tmp_path / "bandit.rl")
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1).select(reversed(frame.columns))
    evaluated, replayed = both(rl.load(tmp_path / "bandit.rl"), shuffled)
    for estimate in (evaluated, replayed.doubly_robust):
        assert (estimate.low, estimate.high) == (0, 1)
    assert "learned" in evaluated.notes[0] and "learned" in replayed.notes[0]


def test_only_the_new_rows_of_a_longer_log_judge():
    old, new = table(0, 1000), table(1, 3000)
    rl.replay(bandit := LinUCB(seed=0), rl.read_log(old))
    evaluated, replayed = both(bandit, pl.concat([new, old]).sort("age"))
    alone = rl.replay(bandit, rl.read_log(new), learn="none")
    assert "75%" in evaluated.notes[0] and "75%" in replayed.notes[0]
    assert ends(replayed.doubly_robust) == pytest.approx(ends(alone.doubly_robust), abs=1e-3)


def test_stored_decisions_are_known_again_in_their_log():
    bandit, frame = FastLinUCB(arms=ACTIONS, seed=0), table(0, 1100)
    for row in frame.iter_rows(named=True):
        context = {"plan": row["plan"], "age": row["age"]}
        bandit.learn_decision(context, row["action"], row["reward"])
    evaluated, replayed = both(bandit, frame)
    assert evaluated.high == replayed.doubly_robust.high == 1
    assert both(bandit, table(1))[1].notes == ()


def test_a_bandit_knows_a_sample_of_a_long_log_and_forgets_it_when_fitted_again():
    rng, count = np.random.default_rng(0), 300_000
    rounds = {"chosen": rng.integers(2, size=count), "contexts": rng.normal(size=(count, 1))}
    rounds |= {"rewards": rng.random(count), "propensities": np.full(count, 0.5)}
    first = rl.BanditLog(**{name: part[:5000] for name, part in rounds.items()}, names=[0, 1])
    bandit = UCB1(seed=0).fit(rl.BanditLog(**rounds, names=[0, 1]))
    assert rl.replay(bandit, first, learn="none").effective_rounds == 0
    bandit.fit([1, 0], arms=[0, 1])
    assert rl.replay(bandit, first, learn="none").effective_rounds > 1000


def test_the_command_evaluates_a_saved_bandit(tmp_path, capsys, monkeypatch):
    table(1).write_csv(tmp_path / "later.csv")
    FastLinUCB(seed=0).fit(rl.read_log(table(0))).save(tmp_path / "bandit.rl")
    arguments = [str(tmp_path / "later.csv"), "--policy", str(tmp_path / "bandit.rl"), "--json"]
    monkeypatch.setattr("sys.argv", ["regretless", "evaluate", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert json.loads(capsys.readouterr().out)["verdict"] == "better"

import datetime
import multiprocessing
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from serve.servers import scratch_store

import regretless as rl
from regretless.serve import StoreError, UnknownDecision


def test_a_reward_counts_once_in_any_order(database, bandit):
    with rl.Decider(bandit, store=database) as decider:
        made = [decider.decide({"x": x}) for x in range(4)]
        sent = [(2, 5.0), (0, 1.0), (2, 7.0), (1, 2.0)]
        statuses = [decider.reward(made[place].id, reward) for place, reward in sent]
        assert statuses == ["counted", "counted", "repeated", "counted"]
        assert (decider.model.learned_, bandit.learned_) == (3, 0)
    table, watch = rl.read_log(database).table, rl.monitor(database)
    expected = [(d.id, d.action, d.propensity, x) for x, d in enumerate(made[:3])]
    assert table.select("id", "action", "propensity", "x").rows() == expected
    assert table["reward"].to_list() == [1, 2, 5]
    assert (watch.decisions, watch.rewarded, watch.awaited, watch.repeated) == (4, 3, 1, 1)


def test_a_decision_settles_at_its_default_even_if_no_decider_runs(database, bandit):
    with rl.Decider(bandit, database, wait=0, default_reward=-1) as decider:
        decision = decider.decide()
        assert rl.read_log(database).rewards.tolist() == [-1]
        assert decider.reward(decision.id, 1) == "late"
    with rl.Decider(bandit, database, default_reward=5) as decider:
        assert (decider.reward(decision.id, 1), decider.model.learned_) == ("late", 1)
    watch = rl.monitor(database)
    assert (watch.defaulted, watch.late, watch.model.mean) == (1, 2, -1)


def test_the_slots_of_a_list_are_rewarded_together_or_one_by_one(database, bandit):
    with rl.Decider(bandit, database) as decider:
        whole, shared, stepwise = (decider.decide(k=2) for _ in range(3))
        decider.reward_many({whole.id: [1, 0], shared.id: 3})
        statuses = [decider.reward(stepwise.id, reward, slot=1) for reward in (4, 9)]
        assert (statuses, decider.status().awaited) == (["counted", "repeated"], 1)
        decider.reward(stepwise.id, 2, slot=0)
        assert decider.model.learned_ == 6
    log = rl.read_log(database)
    assert log.rewards.tolist() == [1, 0, 1.5, 1.5, 2, 4]
    assert log.table["action"].to_list() == whole.action + shared.action + stepwise.action
    assert (log.columns.roles["slot"], log.columns.roles["cluster"]) == ("slot", "id")


STEPS = st.tuples(
    st.sampled_from(["decide", "decide", "reward", "reward", "crash", "close", "prune"]),
    st.integers(0, 1),
    st.integers(0, 30),
)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, min_size=15, max_size=30))
def test_every_worker_learns_each_reward_once_whatever_happens(tmp_path, bandit, steps):
    with scratch_store("sqlite", tmp_path) as store:
        workers = [rl.Decider(bandit, store, sync=False) for _ in range(2)]
        made, rewards = [], {}
        for step, who, number in steps:
            if step == "decide":
                made.append(workers[who].decide())
            elif step == "reward" and made:
                decision = made[number % len(made)]
                status = workers[who].reward(decision.id, float(number))
                assert (status == "counted") == (decision.id not in rewards)
                rewards.setdefault(decision.id, (decision.action, float(number)))
            elif step == "prune":
                workers[who].prune(time.time())
            elif step in ("crash", "close"):
                if step == "close":
                    workers[who].close()
                workers[who] = rl.Decider(bandit, store, sync=False)
        oracle = rl.bandits.EpsilonGreedy(arms=["a", "b", "c"])
        for action, reward in rewards.values():
            oracle.learn_decision({}, action, reward)
        for worker in workers:
            assert worker.model.learned_ == len(rewards)
            np.testing.assert_allclose(worker.model.estimates(), oracle.estimates())


def test_threads_share_one_decider(database, bandit):
    with rl.Decider(bandit, database, sync=False) as decider, ThreadPoolExecutor(4) as pool:
        made = list(pool.map(decider.decide, [{}] * 40))
        statuses = list(pool.map(lambda d: decider.reward(d.id, 1), made * 2))
        assert statuses.count("counted") == decider.model.learned_ == 40


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_draw_their_own_numbers_and_share_the_store(database):
    seeded = rl.bandits.EpsilonGreedy(arms=list("abcdef"), exploration=1.0, seed=1)
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    with rl.Decider(seeded, database) as decider:

        def actions():
            return "".join(decision.action for decision in decider.decide_many([{}] * 30))

        decider.decide()
        children = [context.Process(target=lambda: answers.put(actions())) for _ in range(2)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        assert [child.exitcode for child in children] == [0, 0]
        assert len({actions(), answers.get(), answers.get()}) == 3
        assert decider.status().decisions == 91


def test_a_swap_reaches_other_workers_outlasts_a_restart_and_rolls_back(database, bandit, policy):
    with rl.Decider(bandit, database) as first, rl.Decider(bandit, database) as second:
        before = second.decide({"x": 1})
        assert first.swap(policy) == 2
        second.reward(before.id, 1)
        after = second.decide({"x": 1})
        chance = policy.probabilities({"x": [1]})[0, policy.actions.index(after.action)]
        assert (after.version, after.propensity) == (2, pytest.approx(chance))
        second.reward(after.id, 1)
    with rl.Decider(bandit, database) as restarted:
        assert restarted.version == 2
        assert (restarted.rollback(), restarted.model.learned_) == (1, 2)
        with pytest.raises(rl.InputError, match="no earlier version"):
            restarted.rollback()
        assert restarted.rollback(2) == 2
        restarted.swap(bandit, learn_past=True)
        assert restarted.model.learned_ == 2


def test_opening_with_another_model_replaces_the_one_that_serves(sqlite, bandit, policy):
    with rl.Decider(bandit, sqlite) as decider:
        decider.reward(decider.decide().id, 1)
    with rl.Decider(policy, sqlite) as decider:
        assert decider.version == 2
    with rl.Decider(bandit, sqlite) as decider:
        assert (decider.version, decider.model.learned_) == (1, 1)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"context": [1]}, "context is"),
        ({"context": nested(17)}, "nested more than 16"),
        ({"context": {"x": "a" * 2**20}}, "the limit is"),
        ({"context": {"x": object()}}, "cannot be stored"),
        ({"context": {"x": "\ud800"}}, "cannot be stored"),
        ({"allowed": "abc"}, "allowed is"),
        ({"allowed": []}, "allowed is empty"),
        ({"allowed": ["a", "z"]}, "'z'"),
        ({"k": 0}, "k is 0"),
        ({"key": "a\0"}, "key is"),
    ],
)
def test_a_bad_request_is_refused_by_either_side(sqlite, bandit, arguments, cause):
    with rl.Decider(bandit, sqlite, control="a", holdout=0.5, sync=False) as decider:
        for _ in range(12):
            with pytest.raises(rl.InputError, match=cause):
                decider.decide(**arguments)
        assert decider.status().decisions == 0


def test_a_bad_reward_changes_nothing(database, bandit):
    with rl.Decider(bandit, database) as decider:
        id = decider.decide({"when": datetime.date(2026, 1, 1), "x": np.float32(1)}).id
        guessed = id[:-1] + ("0" if id[-1] != "0" else "1")
        for unknown in (guessed, "d2" + id[2:], "'; DROP TABLE x", None):
            with pytest.raises(UnknownDecision):
                decider.reward(unknown, 1)
        for reward in (np.nan, np.inf, "1", None, [1, 2], 10**400):
            with pytest.raises(rl.InputError, match="reward"):
                decider.reward(id, reward)
        with pytest.raises(UnknownDecision):
            decider.reward_many([(id, 1), (guessed, 1)])
        assert decider.reward(id, 1) == "counted"
    with pytest.raises(rl.InputError, match="closed"):
        decider.decide()


def test_a_file_that_is_no_store_is_left_alone(tmp_path, bandit):
    (text := tmp_path / "notes.db").write_text("my notes " * 100)
    with closing(sqlite3.connect(other := tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for path, cause in ((text, "is no store"), (other, "another program's")):
        before = path.read_bytes()
        with pytest.raises(rl.InputError, match=cause):
            rl.Decider(bandit, path)
        assert path.read_bytes() == before
    with pytest.raises(rl.InputError, match="no such file"):
        rl.monitor(tmp_path / "absent.db")
    with pytest.raises(rl.InputError, match="no control"):
        rl.Decider(bandit, tmp_path / "new.db", holdout=0.1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.db", "shop.db"]


def test_a_message_never_holds_the_password(tmp_path, bandit):
    import psycopg  # noqa: F401

    with pytest.raises(StoreError) as raised:
        rl.Decider(bandit, f"postgresql://me:secret@/shop?host={tmp_path}")
    assert "shop" in str(raised.value) and "secret" not in str(raised.value)


def test_amounts_are_stored_with_their_densities(sqlite):
    pricer = rl.bandits.ContextualContinuum(0.0, 0.1)
    with rl.Decider(pricer, sqlite, control=0.05, holdout=0.5) as decider:
        made = decider.decide_many({"x": x / 60} for x in range(60))
        decider.reward_many((decision.id, decision.action) for decision in made)
        assert decider.model.learned_ == 60
    own = [decision for decision in made if not decision.control]
    assert rl.read_log(sqlite).table.select("action", "propensity").rows() == [
        (decision.action, decision.propensity) for decision in own
    ]
    assert rl.monitor(sqlite).control.mean == pytest.approx(0.05)

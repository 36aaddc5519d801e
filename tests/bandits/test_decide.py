"""Decisions from plain dicts, and learning them back from JSON and from logs."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless import bandits

ARMS = ["call", "mail", "nothing"]
PLANS = ["basic", "plus", "pro"]
ITEMS = [{"id": f"n{i}", "topic": PLANS[i % 3], "length": i / 6} for i in range(6)]
LINEAR = {"LinUCB": bandits.LinUCB, "LinTS": bandits.LinTS, "FastLinUCB": bandits.FastLinUCB}
BLIND = {name: getattr(bandits, name) for name in ("UCB1", "Thompson", "EpsilonGreedy", "PEGE")}
EVERY = {**LINEAR, **BLIND}


def each(kinds):
    return pytest.mark.parametrize("kind", kinds.values(), ids=kinds)


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {"age": int(rng.integers(18, 80)), "plan": PLANS[rng.integers(3)], "new": bool(i % 2)}
        for i in range(count)
    ]


def suits(person, action):
    return float(ARMS.index(action) == PLANS.index(person["plan"]))


def table(count=900):
    """Uniformly random actions. The best is the plan's, and "mail" is the best for all at once."""
    rows, actions = people(count), np.random.default_rng(1).choice(ARMS, count).tolist()
    rewards = [
        0.6 * suits(row, action) + 0.3 * (action == "mail")
        for row, action in zip(rows, actions, strict=True)
    ]
    return pl.DataFrame(rows).with_columns(
        action=pl.Series(actions), reward=pl.Series(rewards), propensity=1 / 3
    )


@each({name: kind for name, kind in EVERY.items() if name != "PEGE"})
def test_a_dict_gets_exactly_what_its_hashed_row_gets(kind):
    by_dict, by_row = (kind(arms=ARMS, exploration=0.2, seed=3) for _ in range(2))
    rows = people(80)
    hashed = rl.hash_table(pl.DataFrame(rows))
    for t, person in enumerate(rows):
        allowed = ARMS[t % 2 :]
        chances = by_row.probabilities(context=hashed[[t]], arms=allowed)
        if t % 20 == 19 and kind not in (bandits.LinTS, bandits.Thompson):  # which draw
            found = by_dict.action_probabilities([person], allowed)
            assert found.actions == tuple(allowed)
            np.testing.assert_array_equal(found.probabilities[0], chances)
        ours, theirs = (
            by_dict.decide(person, allowed),
            by_row.choose(context=hashed[[t]], arms=allowed),
        )
        assert (ours.arm, ours.probability) == (theirs.arm, theirs.probability)
        assert ours.probability == chances[ours.index]
        by_dict.learn(ours, suits(person, ours.arm))
        by_row.learn(theirs, suits(person, ours.arm))


@each(LINEAR)
def test_items_are_judged_by_their_features_and_new_ones_need_no_introduction(kind):
    bandit = kind(seed=0)
    for person in people(400):
        choice = bandit.decide({"likes": [person["plan"]]}, ITEMS)
        assert choice.arm == ITEMS[choice.index]["id"]
        bandit.learn(choice, ITEMS[choice.index]["topic"] == person["plan"])
    fresh = [{"id": f"new {topic}", "topic": topic, "length": 0.5} for topic in PLANS]
    readers = [{"likes": [plan]} for plan in PLANS] * 20
    actions, chances = bandit.action_probabilities(readers, fresh)
    assert actions == ("new basic", "new plus", "new pro")
    assert chances.reshape(20, 3, 3).mean(axis=0).diagonal().min() > 0.7


def test_each_slot_of_a_list_has_its_true_probability():
    bandit = bandits.FastLinUCB(exploration=0.5, seed=0)
    bandit.learn_decision({"a": 1}, ["n0", "n3", "n5"], [1, 0.5, 0], allowed=ITEMS)
    weighed = np.zeros((3, len(ITEMS)))
    for _ in range(runs := 6_000):
        choices = bandit.decide({"a": 1}, ITEMS, k=3)
        assert len({choice.arm for choice in choices}) == 3
        for slot, choice in enumerate(choices):
            weighed[slot, choice.index] += 1 / choice.probability / runs
    np.testing.assert_allclose(weighed, 1, atol=0.2)
    assert len(bandit.decide({"a": 1}, ITEMS[:2], k=3)) == 2


@each(EVERY)
@pytest.mark.parametrize(("allowed", "k"), [(ARMS, None), (ITEMS, None), (ITEMS, 3)])
@pytest.mark.slow
def test_another_process_learns_the_same_from_json(kind, allowed, k, tmp_path):
    live, stored = kind(exploration=0.3, seed=0), []
    live.decide(people(1)[0], allowed)
    live.save(tmp_path / "start.rl")
    for t, person in enumerate(people(40)):
        choices = live.decide(person, allowed, k=k or 1)
        rewards = [(t + choice.index) % 3 / 2 for choice in choices]
        for choice, reward in zip(choices, rewards, strict=True):
            live.learn(choice, reward)
        lists = {
            "action": [choice.arm for choice in choices],
            "probability": [choice.probability for choice in choices],
            "reward": rewards,
        }
        decision = lists if k else {name: values[0] for name, values in lists.items()}
        stored.append(json.dumps({"context": person, "allowed": allowed, **decision}))
    later = rl.load(tmp_path / "start.rl")
    for line in stored:
        later.learn_decision(**json.loads(line))
    assert later.learned_ == live.learned_ == 40 * (k or 1)
    if kind is not bandits.PEGE:  # which learns only from the choices that it made to explore
        found, expected = (
            [bandit.decide(person, [action]).estimate for action in allowed]
            for bandit in (later, live)
        )
        assert found == pytest.approx(expected) and len(set(found)) > 1


def test_the_reward_of_a_removed_arm_is_only_counted():
    bandit = bandits.LinUCB(arms=ARMS)
    bandit.remove_arms("mail")
    bandit.learn_decision({"age": 3}, ["mail", "call"], 1.0)
    assert (bandit.learned_, bandit.orphans_, bandit.arms_) == (1, 1, ["call", "nothing"])


@each(EVERY)
def test_every_bandit_starts_warm_from_a_log_and_then_reads_its_rows_as_dicts(kind, tmp_path):
    table().write_csv(tmp_path / "log.csv")
    log = rl.read_log(tmp_path / "log.csv")
    kind(seed=0).fit(log).save(tmp_path / "bandit.rl")
    bandit, rows = (
        rl.load(
            tmp_path / "bandit.rl",
        ),
        people(200, seed=5),
    )
    best = [ARMS[PLANS.index(row["plan"])] if kind in LINEAR.values() else "mail" for row in rows]
    if kind is bandits.PEGE:
        assert bandit.learned_ == len(log) and bandit.decide(rows[0]).arm in ARMS
        return
    assert (
        np.mean([bandit.decide(row).arm == arm for row, arm in zip(rows, best, strict=True)]) > 0.8
    )
    actions, chances = bandit.action_probabilities(log)
    assert sorted(actions) == ARMS and chances.shape == (len(log), 3)
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_a_bandit_from_a_log_reads_a_dict_as_the_log_was_read():
    frame = table().with_columns(zip=pl.Series(["01234", "77"] * 450))
    log = rl.read_log(frame)
    bandit = bandits.LinUCB(seed=0).fit(log)
    person = {"age": 40, "plan": "pro", "new": True, "zip": "77"}

    def estimate(context):
        return bandit.decide(context, ["mail"]).estimate

    row = rl.hash_table(log.states.head(1))
    assert estimate(frame.row(0, named=True)) == bandit.estimates(context=row, arms=["mail"])[0]
    for spelling in ({"age": "40"}, {"new": "TRUE"}, {"new": 1}, {"zip": 77}, {"reward": 9}):
        assert estimate(person | spelling) == estimate(person)
    usual = estimate(person | {"age": frame["age"].mean()})
    absent = {name: person[name] for name in person if name != "age"}
    for missing in (absent, absent | {"age": None}, absent | {"age": float("nan")}):
        assert estimate(missing) == pytest.approx(usual)
    assert estimate(person | {"unseen": "x"}) == pytest.approx(estimate(person), abs=0.05)
    with pytest.raises(rl.InputError, match=r"'age'.*give a number"):
        estimate(person | {"age": "old"})


def test_a_table_of_probabilities_keeps_to_a_logs_allowed_actions_and_changes_nothing(contents):
    frame = table(60).with_columns(allowed=pl.concat_list("action", pl.lit("call")).list.unique())
    bandit = bandits.LinUCB(exploration=0.1, seed=0).fit(rl.read_log(table()))
    before = contents(bandit)
    actions, chances = bandit.action_probabilities(rl.read_log(frame, allowed="allowed"))
    assert contents(bandit) == before
    for row, found in zip(frame.to_dicts(), chances, strict=True):
        choice = bandit.decide({name: row[name] for name in ("age", "plan", "new")}, row["allowed"])
        assert found[actions.index(choice.arm)] == choice.probability
        assert {actions[place] for place in found.nonzero()[0]} == set(row["allowed"])


def test_a_bandit_that_learned_from_frames_reads_dicts_by_name():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), schema=["a", "b"])
    bandit = bandits.LinUCB(arms=2).fit(frame["a"].to_numpy(), contexts=frame, arms=[0, 1] * 25)
    choice = bandit.decide({"b": 2, "other": "x", "a": 1.0})
    assert choice.estimate == bandit.estimates(context=[1, 2])[choice.index]
    nameless = bandits.LinUCB(arms=2).fit([1], contexts=[[1, 2]], arms=[0])
    with pytest.raises(rl.InputError, match="no names"):
        nameless.decide({"a": 1})


def test_a_bandit_that_learned_from_vowpal_wabbits_log_reads_dicts_as_that_does(tmp_path):
    lines = (
        f"{row['a'] + 1}:{-float(PLANS[row['a']] == row['plan'])}:0.33 |user plan={row['plan']}"
        for row in (person | {"a": t % 3} for t, person in enumerate(people(300)))
    )
    (tmp_path / "log.vw").write_text("\n".join(lines))
    bandit = bandits.LinUCB(exploration=0).fit(rl.read_bandit_log(tmp_path / "log.vw"))
    assert [bandit.decide({"user": {"plan": plan}}).arm for plan in PLANS] == [1, 2, 3]


def test_fixed_share_and_a_continuum_decide_and_start_warm():
    experts = bandits.FixedShare(ARMS, feedback="bandit", seed=0).fit(rl.read_log(table(3_000)))
    assert experts.probabilities().argmax() == 1
    weights = experts.probabilities()[[2, 0]]
    choice = experts.decide({"age": 3}, ["nothing", "call"])
    assert choice.probability == pytest.approx(weights[choice.index] / weights.sum())
    experts.learn_decision(None, choice.arm, 1.0, probability=choice.probability)
    assert experts.learned_ == 3_001
    prices = np.random.default_rng(0).random(2_000)
    log = rl.BanditLog(rewards=4 * prices * (1 - prices), amounts=prices)
    pricer = bandits.Continuum(0, 1, seed=0).fit(log)
    assert pricer.learned_ == 2_000
    assert np.median([pricer.decide({}).arm for _ in range(50)]) == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"context": [1, 2]}, "give a dict"),
        ({"context": {"x": float("inf")}}, "'x' is not a finite number"),
        ({"context": {"x": 10**400}}, "'x' is not a finite number"),
        ({"context": {"x": b"raw"}}, "'x' is a bytes"),
        ({"context": json.loads('{"x":' * 50 + "1" + "}" * 50)}, "nested"),
        ({"allowed": "call"}, "give a list"),
        ({"allowed": []}, "empty"),
        ({"allowed": ["call", "call"]}, "twice"),
        ({"allowed": ["fax"]}, "fax"),
        ({"allowed": [{"topic": "a"}]}, '"id"'),
        ({"allowed": [{"id": ["a"]}]}, "name"),
        ({"k": 0}, "k"),
    ],
)
def test_a_refused_decision_changes_nothing(call, words, contents):
    for warm in (False, True):
        bandit = bandits.LinUCB(arms=ARMS, seed=0)
        if warm:
            bandit.learn_decision({"x": 1}, "call", 1)
        before = contents(bandit)
        with pytest.raises(rl.InputError, match=words):
            bandit.decide(**call)
        assert contents(bandit) == before


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        ({"action": "mail", "reward": 1, "allowed": ["call"]}, "not among the allowed"),
        ({"action": ARMS, "reward": [1, 0]}, "one for each action"),
        ({"action": ARMS, "reward": [1, 0, float("nan")]}, "reward"),
        ({"action": None, "reward": 1}, "name"),
    ],
)
def test_a_refused_stored_decision_teaches_nothing(decision, words):
    bandit = bandits.LinUCB(arms=ARMS)
    with pytest.raises(rl.InputError, match=words):
        bandit.learn_decision({"x": 1}, **decision)
    assert bandit.learned_ == 0


def test_deciding_loads_no_polars_and_works_in_a_forked_worker(tmp_path):
    bandits.FastLinUCB().fit(rl.read_log(table())).save(tmp_path / "bandit.rl")
    program = """if True:
        import multiprocessing, sys, regretless as rl
        bandit = rl.load(sys.argv[1])
        def work():
            bandit.learn_decision({"plan": "pro", "tags": ["a"]}, bandit.decide({}).arm, 1)
            rl.hash_table({"plan": "pro"})
            assert "polars" not in sys.modules
        work()
        if "fork" in multiprocessing.get_all_start_methods():
            (worker := multiprocessing.get_context("fork").Process(target=work)).start()
            worker.join()
            sys.exit(worker.exitcode)
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "bandit.rl"], check=True, timeout=300)


@pytest.mark.parametrize("kind", [rl.bandits.LinTS, rl.bandits.FastLinUCB, rl.bandits.UCB1])
def test_the_probability_of_a_decision_is_the_one_that_it_came_with(kind):
    bandit, context = kind(arms=["a", "b", "c"], exploration=0.3, seed=0), {"plan": "basic"}
    for turn in range(20):
        choice, ranked = bandit.decide(context), bandit.decide(context, k=2)
        assert bandit.decision_probability(context, choice.arm) == pytest.approx(choice.probability)
        chances = bandit.decision_probability(context, [each.arm for each in ranked])
        assert chances == pytest.approx([each.probability for each in ranked])
        bandit.learn(choice, turn % 3)
    assert bandit.decision_probability(context, "a", allowed=["b", "c"]) == 0
    assert bandit.decision_probability(context, ["z", "b"], allowed=["b"]) == [0, 0]

import numpy as np
import pytest

import regretless as rl


def served(path, contexts, reward=lambda context, action: 0.0, arms=(1, 2), **deciding):
    bandit = rl.bandits.EpsilonGreedy(arms=list(arms), exploration=1.0)
    with rl.Decider(bandit, path, key="user") as decider:
        made = decider.decide_many(contexts, **deciding)
        decider.reward_many(
            (d.id, reward(c, d.action)) for c, d in zip(contexts, made, strict=True)
        )
    return path


def test_the_state_is_the_context_under_its_own_names(tmp_path):
    rng = np.random.default_rng(0)
    names = ["action", "step", "time", "control", "epsiode"]
    contexts = [
        {name: rng.normal() for name in names} | {"user": n % 9, "shop": {"town": "uv"[n % 2]}}
        for n in range(40)
    ]
    path = served(tmp_path / "no suffix", [*contexts, {}], lambda *_: rng.normal())
    log = rl.read_log(path)
    assert (log.kind, log.columns.state) == ("one-step", (*names, "shop.town"))
    assert log.states["action"].to_list() == [*(context["action"] for context in contexts), None]
    assert log.action_labels == (1, 2) and set(log.propensities) == {0.5}
    assert len(set(log.clusters)) == 10
    assert rl.read_log(path, state=["step"]).columns.state == ("step",)


def test_the_first_rewards_to_come_are_held_back_where_silence_is_a_reward(tmp_path):
    path, bandit = tmp_path / "d.db", rl.bandits.UCB1(arms=["a", "b"])
    with rl.Decider(bandit, path, wait=0) as decider:
        with pytest.raises(rl.InputError, match="no settled decision"):
            rl.read_log(path)
        decider.decide()
    with rl.Decider(bandit, path) as decider:
        silent, clicked = decider.decide_many([{}, {}])
        decider.reward(clicked.id, 1)
        assert rl.read_log(path).rewards.tolist() == [0]
        decider.reward(silent.id, 0)
    assert rl.read_log(path).rewards.tolist() == [0, 0, 1]


def test_offers_of_items_become_the_allowed_actions(tmp_path):
    offer = [{"id": "a|b"}, {"id": "c"}]
    served(path := tmp_path / "d.db", [{}] * 40, arms=["a|b", "c", "d"])
    served(path, [{}] * 2, arms=["a|b", "c", "d"], allowed=offer)
    assert rl.read_log(path).allowed[-3:].tolist() == [[1, 1, 1], [1, 1, 0], [1, 1, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("k", [None, 2])
def test_improve_evaluate_and_replay_take_a_store(tmp_path, k):
    contexts = [{"x": x} for x in np.random.default_rng(0).normal(size=500).tolist()]

    def reward(context, action):
        hits = [float(each == "ab"[context["x"] > 0]) for each in (action if k else [action])]
        return [hits[0], hits[1] / 4] if k else hits[0]

    log = rl.read_log(path := served(tmp_path / "d.db", contexts, reward, "abcd", k=k))
    result = rl.improve(log)
    assert result.verdict == "better"
    assert rl.evaluate(log).value == pytest.approx(result.baseline.value)
    rl.replay(bandit := rl.bandits.FastLinUCB(), path)
    assert bandit.learned_ == len(log)


def test_all_the_lists_of_a_key_are_one_cluster(tmp_path):
    contexts = [{"user": n % 7, "x": n / 9} for n in range(60)]
    path = served(tmp_path / "d.db", contexts, lambda c, _: [c["user"] % 2, 0], "abc", k=2)
    log = rl.read_log(path)
    assert (len(log), len(set(log.clusters)), log.columns.state) == (120, 7, ("x",))
    assert rl.bandits.EpsilonGreedy().fit(log).learned_ == 120


def test_an_item_has_the_features_of_its_first_offer(tmp_path):
    with rl.Decider(rl.bandits.EpsilonGreedy(), path := tmp_path / "d.db") as decider:
        for clicks in range(3):
            offer = [{"id": "a", "seen": {"clicks": clicks}, "tags": ["x", "y"]}, {"id": "b"}, "c"]
            decider.reward(decider.decide({}, offer).id, clicks)
    catalogue = rl.read_log(path).choices.catalogue
    assert catalogue.ids.to_list() == ["a", "b", "c"]
    assert catalogue.features.rows() == [(0, "x y"), (None, None), (None, None)]

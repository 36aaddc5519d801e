"""Input, saving, estimated dynamics and the baselines."""

import numpy as np
import pytest
from inverse.worlds import share

import regretless as rl
from regretless.inverse import FeatureMatching, GradientIRL, Imitation, LikelihoodIRL

every = pytest.mark.parametrize("learner", [GradientIRL, LikelihoodIRL, FeatureMatching, Imitation])


@every
@pytest.mark.parametrize("known", [True, False])
def test_a_saved_learner_is_the_same_and_learns_the_same(learner, known, world, tmp_path):
    irl = learner(world.mdp if known else None, world.features)
    irl.fit(*world.rows, episodes=world.shown.episodes).save(tmp_path / "irl.rl")
    again = rl.load(tmp_path / "irl.rl")
    assert (again.policy_ == irl.policy_).all() and again.score(*world.rows) == irl.score(
        *world.rows
    )
    states, actions, episodes = (part[:800] for part in world.shown)
    first, second = (each.fit(states, actions, episodes=episodes).policy_ for each in (irl, again))
    assert (first == second).all()


@every
@pytest.mark.parametrize(
    ("rows", "more", "message"),
    [
        (([], []), {}, "no demonstrations"),
        (([0], [0]), {"weights": [0]}, "no demonstrations"),
        (([0, 9], [0, 0]), {}, "row 1: 9 is an unknown state"),
        (([0, -1], [0, 0]), {}, "row 1: -1 is an unknown state"),
        (([0.5], [0]), {}, "0.5 is an unknown state"),
        (([np.nan], [0]), {}, "nan is an unknown state"),
        (([(5, 5)], [0]), {}, r"\(5, 5\) is an unknown state"),
        (([0, 1], ["up", "jump"]), {}, "row 1: 'jump' is an unknown action"),
        (([0, 1], [0]), {}, "one for each"),
        ((3, 0), {}, "one for each"),
        (([0], [0]), {"weights": [-1]}, "weights, row 0"),
        (([0], [0]), {"terminated": [2]}, "terminated, row 0"),
        (([0, 1], [1, 1]), {"episodes": [0, np.nan]}, "row 1 has none"),
        (([0, 4], [1, 1]), {"episodes": [7, 7]}, r"row 0: .*'right'.*\(1, 1\).*impossible"),
        (([0], [1]), {"next_states": [8]}, "impossible"),
    ],
)
def test_bad_demonstrations_are_named_and_change_nothing(learner, rows, more, message):
    irl = learner(rl.envs.grid(3, slip=0), np.arange(9.0)[:, None]).fit([0] * 4, [0, 1, 2, 3])
    before = dict(vars(irl))
    with pytest.raises(rl.InputError, match=message):
        irl.fit(*rows, **more)
    assert all(vars(irl)[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (np.ones(9), {}, "shape"),
        (np.ones((8, 2)), {}, r"give \(9, k\)"),
        (np.ones((9, 3, 2)), {}, "shape"),
        (np.full((9, 1), np.nan), {}, r"features\[0, 0\] is nan"),
        (np.ones((9, 5001)), {}, "limits"),
        (None, {}, "features is None"),
        (np.eye(9), {"discount": 1}, "discount"),
        (np.eye(9), {"method": "newton"}, "method"),
        (np.eye(9), {"penalty": -1}, "penalty"),
        (np.eye(9), {"names": ["a"]}, "names"),
        (np.eye(9), {"covariance": "robust"}, "covariance"),
    ],
)
def test_bad_options_are_named(features, options, message):
    with pytest.raises(rl.InputError, match=message):
        LikelihoodIRL(rl.envs.grid(3), features, **options)


def test_the_features_are_fixed_and_other_options_apply_to_the_next_fit(world):
    irl = GradientIRL(world.mdp, world.features).fit(*world.rows)
    with pytest.raises(rl.InputError, match="features cannot be changed"):
        irl.features = world.features[:5]
    before, irl.penalty = np.linalg.norm(irl.weights_), 1e3
    assert np.linalg.norm(irl.fit(*world.rows).weights_) < before


def test_an_action_that_is_not_allowed_is_refused_and_never_chosen():
    mdp = rl.mdp.MDP(np.ones((1, 3, 1)), 0, allowed=[[1, 1, 0]], actions="abc")
    irl = LikelihoodIRL(mdp, [[[1], [0], [np.nan]]])
    np.testing.assert_allclose(irl.fit([0] * 4, list("aaab")).policy_, [[0.75, 0.25, 0]])
    with pytest.raises(rl.InputError, match="row 1: action 'c' in state 0 is not allowed"):
        irl.fit([0, 0], ["a", "c"])


def test_states_go_by_name_or_by_place():
    mdp = rl.envs.grid(2)
    by_place = Imitation(mdp).fit([1, 2], [2, 1]).policy_
    for states in ([(0, 1), (1, 0)], np.array([[0, 1], [1, 0]])):
        assert (Imitation(mdp).fit(states, ["down", "right"]).policy_ == by_place).all()
    numbered = rl.mdp.MDP(mdp.transitions, 0, states=[1, 2, 3, 4])
    assert (Imitation(numbered).fit([2, 3], [2, 1]).policy_ == by_place).all()


def test_unseen_choices_do_what_their_action_does_elsewhere():
    states = [0, 1, 2, 0, 1, 2, 3, 0, 1]
    actions = [0, 0, 1, 0, 0, 0, 1, 0, 0]
    irl = Imitation(None, np.arange(6.0)[:, None]).fit(states, actions, episodes=[0] * 9)
    ahead = irl.mdp_.transitions.toarray().reshape(6, 2, 6).argmax(axis=2)
    assert ahead.T.tolist() == [[1, 2, 3, 4, 5, 5], [0] * 6]
    with pytest.raises(rl.InputError, match="episodes= or next_states="):
        irl.fit(states, actions)


def test_termination_is_counted_as_a_move_to_an_end_that_pays_nothing():
    """Going on pays θ, and a third of the choices stop: so V = ln 3, and θ + γ V = ln 2."""
    irl = LikelihoodIRL(None, [[[1], [0]]], discount=0.9)
    irl.fit([0] * 6, [0, 0, 1, 0, 0, 1], terminated=[0, 0, 1, 0, 0, 1])
    assert irl.weights_[0] == pytest.approx(np.log(2) - 0.9 * np.log(3))
    np.testing.assert_allclose(irl.plan(), irl.policy_)


def test_imitation_gives_the_frequencies_where_it_has_seen_many(world):
    shown = rl.inverse.demonstrate(world.mdp, world.expert, episodes=10**5, steps=1)
    for irl in (Imitation(world.mdp), Imitation(world.mdp, np.eye(25))):
        np.testing.assert_allclose(irl.fit(*shown[:2]).policy_, world.expert, atol=0.03)


@pytest.mark.parametrize("steps", [15, 80])
def test_feature_matching_matches_the_experts_features_and_so_its_value(world, steps):
    best = world.mdp.solve(0.9).policy
    shown = rl.inverse.demonstrate(world.mdp, best, episodes=3000, steps=steps)
    irl = FeatureMatching(world.mdp, world.features, discount=0.9)
    irl.fit(*shown[:2], episodes=shown.episodes)
    for feature in world.features.transpose(2, 0, 1):
        own, expert = (
            world.mdp.with_rewards(feature).evaluate(p, 0.9) for p in (irl.policy_, best)
        )
        assert own.mean() == pytest.approx(expert.mean(), abs=0.15)
    assert irl.distance_ < 0.02 and share(world.mdp, irl.policy_, 0.9) > 0.97
    mixing = np.random.default_rng(0).normal(size=(4, 4)) * [1e-3, 1, 1, 1e3]
    mixed = FeatureMatching(world.mdp, world.features @ mixing, discount=0.9)
    mixed.fit(*shown[:2], episodes=shown.episodes)
    np.testing.assert_allclose(mixed.policy_, irl.policy_, atol=1e-6)

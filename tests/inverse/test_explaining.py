import numpy as np
import polars as pl
import pytest
from inverse.worlds import mazes

import regretless as rl
from regretless.inverse import LikelihoodIRL, explain

NAMES = ["a", "b", "done", "next_to_wall"]  # as state columns, the last two would be left out


@pytest.fixture
def log(world):
    states, actions, episodes = world.shown
    steps = np.arange(len(states)) % 40
    return pl.DataFrame({"episode": episodes, "step": steps, "state": states, "action": actions})


@pytest.fixture
def table(world):
    state, action = np.indices((25, 3)).reshape(2, -1)
    features = dict(zip(NAMES, world.features.reshape(75, 4).T, strict=True))
    return pl.DataFrame({"state": state, "action": action, **features})


@pytest.mark.parametrize("known", [True, False])
def test_a_shuffled_log_gives_what_the_arrays_give(world, log, table, known):
    model = world.mdp if known else None
    log, table = (frame.sample(fraction=1, shuffle=True, seed=0) for frame in (log, table))
    result = explain(log, model=model, feature_table=table, discount=0.9, ends="cut")
    irl = LikelihoodIRL(model, world.features, discount=0.9)
    irl.fit(*world.rows, episodes=world.shown.episodes)
    assert list(result.weights) == NAMES
    ends = [[weight.low, weight.high] for weight in result.weights.values()]
    np.testing.assert_allclose(ends, irl.intervals(), atol=1e-7)
    np.testing.assert_allclose(result.policy.probabilities({"state": range(25)}), irl.policy_)
    assert result.held_out["imitation"].lead.low > 0


def test_held_out_fit_is_that_of_learners_that_never_saw_the_group(world, log, table):
    log = log.with_columns(half=pl.col("episode") % 2)
    result = explain(log, model=world.mdp, feature_table=table, discount=0.9, group="half")
    odd, rows = log["half"].to_numpy() == 1, np.array(world.rows)
    learners = (
        LikelihoodIRL(world.mdp, world.features, discount=0.9),
        rl.inverse.Imitation(world.mdp),
    )
    for name, irl in zip(("rewards", "imitation"), learners, strict=True):
        scores = [irl.fit(*rows[:, part]).score(*rows[:, ~part]) for part in (odd, ~odd)]
        assert result.held_out[name].log_likelihood.value == pytest.approx(np.mean(scores))


def test_next_states_can_stand_in_for_episodes(log, table):
    moves = log.with_columns(next_state=pl.col("state").shift(-1).over("episode")).drop_nulls()
    linked = explain(moves, feature_table=table, folds=0)
    loose = explain(moves.drop("episode", "step"), feature_table=table, folds=0)
    np.testing.assert_allclose(loose.learner.weights_, linked.learner.weights_)


def test_terms_build_the_features_that_they_name():
    log = {"age": [1, 2, 3] * 4, "town": ["x", "x", "y"] * 4, "cost": [1.0, 2, 3, 3, 2, 1] * 2}
    log["action"] = ["go", "stay"] * 6
    terms = ["-2*Age^2*action=go", "town*action", "cost*action=go", "1"]
    result = explain(log, state=["age", "town"], features=terms, folds=0)
    assert list(result.weights) == [
        "-2*age^2*action=go",
        "town=y*action=stay",
        "cost*action=go",
        "1",
    ]
    expected = [[[-2 * age**2, 0, 2, 1], [0, age == 3, 0, 1]] for age in (1, 2, 3)]
    np.testing.assert_allclose(result.learner.features, [*expected, np.zeros((2, 4))])
    assert any("Averaged" in note and "cost" in note for note in result.notes)


def test_fine_numbers_are_cut_into_bins_and_new_ones_find_theirs():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 8000))
    action = rng.random(8000) < 1 / (1 + np.exp(-(0.5 + x - y)))
    result = explain({"x": x, "y": x + 0.3 * y, "action": action}, folds=0, bins=40)
    assert result.weights["action=true"].low < 0.5 < result.weights["action=true"].high
    assert "x was cut into 40 bins." in result.notes
    chances = result.policy.probabilities({"x": [9.0, -9.0], "y": [-9.0, 9.0]})
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_actions_not_on_offer_are_no_choices():
    log = {"shop": [0] * 4 + [1] * 2, "action": list("aaabaa"), "allowed": ["a|b"] * 4 + ["a"] * 2}
    policy = explain(log, features="action", folds=0).policy
    np.testing.assert_allclose(policy.probabilities({"shop": [0, 1]}), [[0.75, 0.25], [1, 0]])
    with pytest.raises(rl.InputError, match="differs from a later row"):
        explain(log | {"shop": [0] * 5 + [1]})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.head(0), {}, "no demonstrations"),
        (lambda log: log.drop("action"), {}, "no column 'action'"),
        (lambda log: log.with_columns(state=pl.col("state") + 1), {}, "25 is an unknown state"),
        (lambda log: log.with_columns(action=7), {}, "row 0.*7 is an unknown action"),
        (lambda log: log.with_columns(pl.col("state").reverse()), {}, r"row \d+.*impossible"),
        (lambda log: log.with_columns(pl.col("state").replace(3, None)), {}, "state is missing"),
        (None, {"features": "stat"}, "did you mean 'state'"),
        (None, {"features": "action=9"}, "never '9'"),
        (None, {"features": "state^x"}, "whole power"),
        (None, {"feature_table": {"state": [0], "f": [1]}}, "no row for state 1"),
        (None, {"feature_table": {"state": [0, 0], "f": [1, 2]}}, "same state"),
        (None, {"folds": 1}, "folds"),
        (None, {"bins": 5}, "its own states"),
        (None, {"reward": "step"}, "not an option"),
    ],
)
def test_bad_logs_are_named(world, log, change, options, message):
    with pytest.raises(rl.InputError, match=message):
        explain(change(log) if change else log, model=world.mdp, **options)


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
@pytest.mark.parametrize("roles", [{}, {"step": "t"}, {"episode": "t", "ends": "terminal"}])
def test_tiny_logs_get_an_answer_or_a_reason(rows, roles):
    log = pl.DataFrame({"t": range(7), "state": [0, 1, 0, 2, 1, 0, 1], "action": list("abbabab")})
    try:
        result = explain(log.head(rows), **roles)
    except rl.InputError:
        assert rows == 1
    else:
        assert np.isfinite(result.learner.weights_).all()


@pytest.mark.slow
def test_rewards_carry_over_to_unseen_mazes_better_than_imitation(public_data):
    model, features, steps = mazes(public_data / "human_mazes")
    result = explain(
        steps, model=model, feature_table=features, state=["maze", "x", "y"], group="maze"
    )
    assert all(result.held_out[rival].lead.low > 0 for rival in ("imitation", "classifier"))
    assert result.weights["move"].high < 0 and result.weights["bump"].high < 0

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.control import LSPI, LSTDQ


def logged(seed, states=6, actions=3, count=600):
    """Rows from a random MDP, and its empirical model: next-state chances and mean rewards."""
    rng = np.random.default_rng(seed)
    s, a = np.divmod(np.arange(count) % (states * actions), actions)
    ahead = (s * a + rng.integers(3, size=count)) % states
    rewards = rng.normal(size=(states, actions))[s, a] + rng.normal(size=count)
    ended = rng.random(count) < 0.1
    visits, paid = np.zeros((2, states, actions))
    moves = np.zeros((states, actions, states))
    np.add.at(visits, (s, a), 1)
    np.add.at(paid, (s, a), rewards)
    np.add.at(moves, (s, a, ahead), ~ended)
    return (s, a, rewards, ahead, ended), moves / visits[..., None], paid / visits


@given(
    seed=st.integers(0, 99),
    solver=st.sampled_from(["auto", "iterative"]),
    restricted=st.booleans(),
    discount=st.sampled_from([0.9, 1]),
)
def test_one_hot_features_give_the_empirical_optimum(store, seed, solver, restricted, discount):
    (s, a, rewards, ahead, ended), moves, paid = logged(seed)
    allowed = np.random.default_rng(seed).random((6, 3)) < (0.5 if restricted else 1)
    allowed[np.arange(6), np.arange(6) % 3] = True
    q = np.zeros((6, 3))
    for _ in range(1000):
        q = paid + discount * moves @ np.where(allowed, q, -np.inf).max(axis=1)
    table, labels = store(0.5 * np.eye(6))[0], np.array(["a", "b", "c"])
    data = rl.Transitions(
        table[s], rewards, table[ahead], labels[a], ended, next_allowed=allowed[ahead]
    )
    agent = LSPI(discount=discount, solver=solver, tol=1e-8).fit(data)
    assert agent.converged_ and not agent.cycled_ and not agent.regularised_
    np.testing.assert_allclose(agent.q_values(table), q, atol=1e-6)
    best = labels[np.where(allowed, q, -np.inf).argmax(axis=1)]
    np.testing.assert_array_equal(agent.predict(table, allowed), best)


def test_the_four_state_chain_has_its_known_values():
    s, a, slip = np.indices((4, 2, 10)).reshape(3, -1)
    ahead = np.clip(s + np.where(a ^ (slip == 0), 1, -1), 0, 3)
    table = np.column_stack([np.eye(4), np.ones(4)])  # singular
    data = rl.Transitions(table[s], np.isin(s, [1, 2]), table[ahead], np.array(list("LR"))[a])
    agent = LSPI(discount=0.9).fit(data)
    assert "".join(agent.predict(table)) == "RRLL"
    np.testing.assert_allclose(agent.q_values(table).max(axis=1), [8.1, 9.1, 9.1, 8.1])


@pytest.mark.parametrize("width", [4, 30])
@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("form", ["actions", "probabilities", "function"])
def test_lstdq_solves_the_textbook_equations(store, width, solver, form):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2, 900, width)) * (rng.random((2, 900, width)) < 0.6)
    (features, x), (next_features, ahead) = store(table[0]), store(table[1])
    a, rewards, ended = rng.integers(3, size=900), rng.normal(size=900), rng.random(900) < 0.1
    chosen = ahead[:, :3].argmax(axis=1)
    chances = rng.dirichlet(np.ones(3), 900) if form == "probabilities" else np.eye(3)[chosen]
    policy = {
        "actions": chosen + 5,
        "probabilities": chances,
        "function": lambda rows: (rows @ np.eye(width, 3)).argmax(axis=1) + 5,
    }[form]
    left = (np.eye(3)[a][:, :, None] * x[:, None]).reshape(900, -1)
    right = (chances[:, :, None] * ahead[:, None]).reshape(900, -1) * ~ended[:, None]
    exact = np.linalg.solve(left.T @ (left - 0.8 * right) + np.eye(3 * width), rewards @ left)
    data = rl.Transitions(features, rewards, next_features, a + 5, ended)
    model = LSTDQ(discount=0.8, ridge=1, solver=solver, tol=1e-8).fit(data, policy)
    np.testing.assert_allclose(model.weights_.ravel(), exact, atol=1e-7)


def test_a_cycle_is_reported_and_a_settled_policy_is_greedy_for_its_own_values():
    outcomes = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, ahead = rng.normal(size=(2, 12, 3))
        data = rl.Transitions(x, rng.normal(size=12), ahead, np.arange(12) % 2)
        agent = LSPI(discount=0.95, ridge=0).fit(data)
        assert agent.converged_ or LSPI(discount=0.95).fit(data).regularised_
        again = LSTDQ(discount=0.95).fit(data, agent.predict)
        assert agent.converged_ == np.allclose(again.weights_, agent.weights_)
        assert not (agent.cycled_ and agent.converged_) and agent.rounds_ < 30
        outcomes.add(agent.cycled_)
    assert outcomes == {True, False}


def test_tied_actions_settle_at_once():
    (s, a, _, ahead, _), *_ = logged(0)
    agent = LSPI().fit(rl.Transitions(np.eye(6)[s], np.ones(600), np.eye(6)[ahead], a))
    assert agent.converged_ and agent.rounds_ == 1


def test_an_action_never_taken_does_not_pass_for_the_best():
    x = np.ones((2, 1))
    data = rl.Transitions(x, [-1, -2], x, ["walk", "crawl"], action_labels=["fly", "walk", "crawl"])
    agent = LSPI(discount=0.5).fit(data)
    np.testing.assert_allclose(agent.q_values([1.0])[1:], [-2, -3])
    assert agent.predict([1.0]) == "walk"
    assert agent.predict([1.0], allowed=[True, False, False]) == "fly"


@pytest.mark.parametrize("solver", ["auto", "iterative", "sa"])
def test_what_was_never_tried_does_not_pass_for_good_where_rewards_are_negative(store, solver):
    # State 1 has never tried "b", and nothing at all was tried in state 2, where "b" leads from 0.
    x, ahead = (store(np.eye(3)[states])[0] for states in ([0, 0, 1], [1, 2, 0]))
    data = rl.Transitions(x, [-1, -1, -2], ahead, ["a", "b", "a"], [False, False, True])
    agent = LSPI(discount=0.9, solver=solver).fit(data)
    expected = [[-2.8, -19], [-2, -20], [-20, -20]]
    np.testing.assert_allclose(agent.q_values(np.eye(3)), expected, rtol=0.02)
    assert LSPI(discount=0.9, ridge=0).fit(data).predict(np.eye(3)[1]) == "b"


def test_options_apply_from_the_next_fit_and_copies_share_nothing():
    data = rl.Transitions(np.ones((1, 1)), [1.0], np.ones((1, 1)), ["work"])
    agent = LSPI(discount=0.5).partial_fit(data)
    twin, agent.discount = copy.copy(agent), 0.75
    assert agent.partial_fit(data).q_values([1.0]) == pytest.approx(4)
    assert twin.partial_fit(data).counts_ == 2 and twin.q_values([1.0]) == pytest.approx(2)
    for name, value in (("discount", 2), ("gamma", 0.9)):
        with pytest.raises(rl.InputError, match=name):
            setattr(agent, name, value)


def test_a_wide_corridor_is_solved_without_a_square_matrix():
    s, a = np.divmod(np.arange(3000), 2)
    states, ahead = sparse.eye_array(1501, format="csr"), np.maximum(s + 2 * a - 1, 0)
    data = rl.Transitions(states[s], a - 2.0, states[ahead], a, ahead == 1500)
    agent = LSPI(discount=0.999).fit(data)
    assert agent.converged_ and agent.route_ == "factored"
    steps_left = np.arange(1500, 0, -1)
    np.testing.assert_allclose(
        agent.q_values(states[:-1])[:, 1], 1000 * (0.999**steps_left - 1), 1e-4
    )


def test_batches_add_up_across_a_save_even_with_a_new_action(store, tmp_path):
    (s, a, rewards, ahead, ended), *_ = logged(1)
    table = store(np.eye(6))[0]

    def data(keep):
        return rl.Transitions(
            table[s[keep]], rewards[keep], table[ahead[keep]], a[keep], ended[keep]
        )

    LSPI().partial_fit(data(a < 2)).save(tmp_path / "agent")
    resumed = rl.load(tmp_path / "agent").partial_fit(data(a == 2))
    np.testing.assert_allclose(resumed.weights_, LSPI().fit(data(a >= 0)).weights_)


def test_bad_calls_are_named_and_change_nothing():
    x = np.eye(2)
    data = rl.Transitions(x, [0, 1], x, [0, 1], next_allowed=[[1, 1], [0, 1]])
    agent = LSPI().fit(data)
    before = agent.weights_.copy()
    for call, message in [
        (lambda: agent.fit(rl.Transitions(x, [0, 1], x)), "no actions"),
        (lambda: agent.fit(x), "give Transitions"),
        (lambda: agent.partial_fit(data), "fit keeps no rows"),
        (lambda: agent.predict(np.ones((1, 3))), "3 columns"),
        (lambda: agent.predict(x, [[1, 0], [0, 0]]), "allowed, row 1"),
        (lambda: LSPI().predict(x), "call fit first"),
        (lambda: LSTDQ().fit(data, [0, 2]), "policy, row 1"),
        (lambda: LSTDQ().fit(data, [0, 0]), "row 1: it takes an action"),
        (lambda: LSTDQ().fit(data, [[0.5, 0.6], [0, 1]]), "row 0"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            call()
    np.testing.assert_array_equal(agent.weights_, before)


def test_the_approximate_solver_finds_the_exact_ones_values(store):
    (s, a, rewards, ahead, ended), *_ = logged(3)
    table, allowed = store(np.eye(6) * 40)[0], np.arange(18).reshape(6, 3) % 4 > 0
    data = rl.Transitions(table[s], rewards, table[ahead], a, ended, next_allowed=allowed[ahead])
    exact, rough = LSPI(discount=0.8).fit(data), LSPI(discount=0.8, solver="sa", tol=3e-3).fit(data)
    assert rough.converged_ and rough.route_ == "sa"
    np.testing.assert_allclose(rough.q_values(table), exact.q_values(table), atol=0.05)
    np.testing.assert_array_equal(rough.predict(table, allowed), exact.predict(table, allowed))


def test_the_approximate_solver_takes_the_talks_steps_and_reports_divergence():
    data = rl.Transitions([[0.5]], [1], [[1.0]], ["only"])
    options = {"discount": 0.9, "solver": "sa", "step_size": 0.25, "average": None}
    agent = LSPI(steps=5, max_rounds=4, **options).fit(data)
    assert agent.rounds_ == 4
    np.testing.assert_allclose(agent.weights_, 2.5 * (1.05**20 - 1))
    with pytest.raises(rl.value.DivergenceError, match="LSPI"):
        LSPI(**options).fit(data)

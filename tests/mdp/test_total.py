import itertools
import math

import numpy as np
import pytest

from regretless import InputError, envs
from regretless.mdp import MDP


def times_of_policy(chain, goal):
    """By linear solve on the states that are sure to arrive."""
    chain = chain.copy()
    chain[goal] = 0
    reach = np.linalg.matrix_power(np.eye(len(chain)) + (chain > 0), len(chain)) > 0
    sure = ~reach[:, ~reach[:, goal]].any(axis=1)
    inner = chain[np.ix_(sure, sure)]
    times = np.full(len(chain), np.inf)
    times[sure] = np.linalg.solve(np.eye(len(inner)) - inner, (np.flatnonzero(sure) != goal) * 1.0)
    return times


def test_hitting_times_and_diameter_agree_with_trying_every_policy(models):
    for P, R, allowed in (model for model in models if len(model[0]) <= 5):
        mdp, states = MDP(P, R, allowed=allowed), np.arange(len(P))
        policies = list(itertools.product(*map(np.flatnonzero, allowed)))
        times = np.array([[times_of_policy(P[states, p], g) for g in states] for p in policies])
        for goal in states:
            np.testing.assert_allclose(mdp.hitting_times(goal), times.min(axis=0)[goal], 1e-6, 1e-9)
        np.testing.assert_allclose(mdp.hitting_times(0, policies[0]), times[0, 0], 1e-6, 1e-9)
        assert mdp.diameter() == pytest.approx(times.min(axis=0).max(), rel=1e-6)


def test_a_time_beyond_ordinary_elimination_is_exact():
    """Drifting down a river while swimming up: t(s) = (1 + 0.35 t(s + 1)) / 0.05 a state."""
    steps = [1 / 0.4]
    for _ in range(38):
        steps.append((1 + 0.35 * steps[-1]) / 0.05)
    times = envs.riverswim(40).hitting_times(0, policy=np.ones(40))
    assert times[-1] == pytest.approx(sum(steps), rel=1e-12) and times[-1] > 1e30


def test_times_on_a_large_grid_satisfy_their_equation():
    mdp = envs.grid(50)
    times = mdp.hitting_times((0, 0))
    ahead = (mdp.transitions @ times).reshape(mdp.shape).min(axis=1)
    np.testing.assert_allclose(times[1:], 1 + ahead[1:], rtol=1e-12)


def test_a_cycle_whose_rewards_cancel_is_not_certified():
    P = [[[0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]], [[0, 0, 1], [0, 0, 1]]]
    assert not MDP(P, [[1, 0], [-1, 0], [0, 0]]).solve(1).converged


def test_an_infinite_diameter_is_quick_at_any_size():
    assert envs.grid(300, at_goal="stay").diameter() == math.inf


def test_a_diameter_too_large_to_find_is_refused():
    with pytest.raises(InputError, match="hitting_times"):
        envs.riverswim(100_000).diameter()


def test_total_reward_agrees_with_value_iteration(models):
    for P, R, allowed in models:
        S, A = R.shape
        ending = np.zeros((S + 1, A, S + 1))
        ending[:S, :, :S], ending[:, :, S], ending[S, :, S] = 0.9 * P, 0.1, 1
        mask = np.vstack([allowed, np.ones(A)])
        best = MDP(ending, np.vstack([R, np.zeros(A)]), allowed=mask).solve(1)
        values = np.zeros(S)
        for _ in range(300):
            values = np.where(allowed, R + 0.9 * P @ values, -np.inf).max(axis=1)
        assert best.converged
        np.testing.assert_allclose(best.values[:S], values, atol=1e-10)


def test_waiting_for_free_is_not_mistaken_for_arriving():
    P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    assert MDP(P, [[0, 1], [0, 0]]).solve(1).policy[0] == 1
    costly = MDP(P, [[0, -1], [0, 0]]).solve(1)
    assert costly.policy[0] == 0 and costly.values[0] == 0


def test_endless_reward_is_named():
    with pytest.raises(InputError, match="state 0 reward can be collected for ever"):
        MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 5], [0, 0]]).solve(1)
    with pytest.raises(InputError, match="state 0 no policy is sure to reach an end"):
        MDP([[[1.0]]], [-1]).solve(1)


def test_icu_sepsis_has_its_published_values(public_data):
    data = np.load(public_data / "icu_sepsis/dynamics.npz")
    mdp = MDP(data["tx_mat"], data["r_mat"], data["d_0"])
    uniform, expert = np.full(mdp.shape, 1 / 25), data["expert_policy"]
    expert[713:] = 1 / 25
    table = {
        1: [0.7800709046, 0.7818448903, 0.8751416996],
        0.99: [0.7190950524, 0.7221580395, 0.8013343903],
    }
    for discount, expected in table.items():
        best = mdp.solve(discount, tol=1e-9)
        values = [mdp.evaluate(uniform, discount), mdp.evaluate(expert, discount), best.values]
        assert best.converged
        np.testing.assert_allclose(values @ mdp.start, expected, atol=1e-9, rtol=0)

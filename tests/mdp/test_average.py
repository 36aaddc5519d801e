import numpy as np
import pytest
from scipy.optimize import linprog

from regretless import envs
from regretless.mdp import MDP


def gain_by_linear_program(P, R, allowed):
    """The least g with g ≥ P g and g + h ≥ r + P h (Puterman 1994, section 9.3)."""
    S = len(P)
    own = np.eye(S)[np.nonzero(allowed)[0]]
    step = P[allowed] - own
    rows = np.block([[step, 0 * step], [-own, step]])
    limits = np.concatenate([np.zeros(len(own)), -R[allowed]])
    return linprog(np.repeat([1, 0], S), rows, limits, bounds=(None, None)).x[:S]


def test_gain_agrees_with_a_linear_program(models):
    for P, R, allowed in models:
        best = MDP(P, R, allowed=allowed).solve_average(tol=1e-6)
        assert best.converged
        np.testing.assert_allclose(best.gain, gain_by_linear_program(P, R, allowed), atol=1e-7)
        played = np.arange(len(P)), best.policy
        assert allowed[played].all()
        np.testing.assert_allclose(P[played] @ best.gain, best.gain, atol=1e-9)
        ahead = R[played] + P[played] @ best.bias
        np.testing.assert_allclose(best.gain + best.bias, ahead, atol=1e-7)
        assert (best.gaps >= 0).all() and not best.gaps[played].any()
        assert np.isinf(best.gaps[~allowed]).all()


def test_riverswim_has_its_exact_values():
    river = envs.riverswim(6)
    best = river.solve_average()
    np.testing.assert_allclose(best.gain, 7203 / 16805, atol=1e-13)
    assert best.span == pytest.approx(21209 / 3361, abs=1e-12)
    assert river.diameter() == pytest.approx(106045 / 7203, abs=1e-12)


@pytest.mark.parametrize("states", [50, 2000])
def test_a_long_river_whose_first_state_is_astronomically_rare(states):
    best = envs.riverswim(states).solve_average()
    assert best.converged and best.policy.all()
    np.testing.assert_allclose(best.gain, 3 / 7, atol=1e-11)


def test_two_states_that_swap():
    best = MDP([[[0, 1]], [[1, 0]]], [1, 0]).solve_average()
    np.testing.assert_allclose([*best.gain, *best.bias], [0.5, 0.5, 0.25, -0.25])


def test_the_rarest_way_to_a_better_class_counts():
    P = [[[1, 0], [1 - 1e-13, 1e-13]], [[0, 1], [0, 1]]]
    best = MDP(P, [[0.9, 0], [1, 1]]).solve_average()
    assert best.policy[0] == 1
    np.testing.assert_allclose(best.gain, 1)


def test_an_action_that_loses_gain_has_an_infinite_gap():
    P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    best = MDP(P, [[1, 50], [0, 0]]).solve_average()
    assert best.gain.tolist() == [1, 0] and best.gaps[0].tolist() == [0, np.inf]


@pytest.mark.parametrize("world", [lambda: envs.random_mdp(5000, 3, 4), lambda: envs.grid(60)])
def test_large_models_bracket_their_gain(world):
    mdp = world()
    best = mdp.solve_average()
    ahead = (mdp.transitions @ best.bias).reshape(mdp.shape)
    change = (mdp.rewards + ahead).max(axis=1) - best.bias
    assert best.converged
    np.testing.assert_allclose(change, best.gain[0], atol=1e-9)

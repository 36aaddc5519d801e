import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.mdp import MDP


def gamble(cash, stake):
    yield 0.4, cash + stake, cash + stake == 10
    yield 0.6, cash - stake, 0


def stakes(cash):
    return range(1, min(cash, 10 - cash) + 1)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 3), st.sampled_from([1, 40]))
def test_a_function_gives_the_model_of_its_arrays(seed, states, actions, pieces):
    generator = np.random.default_rng(seed)
    P = generator.dirichlet(np.ones(states), (states, actions))
    R = generator.normal(size=P.shape)

    def outcomes(state, action):
        for (s, a, after), chance in np.ndenumerate(P):
            for noise in np.linspace(-1, 1, pieces) * (pieces > 1):
                if (f"s{s}", -a) == (state, action):
                    yield chance / pieces, f"s{after}", R[s, a, after] + noise

    built = MDP.from_function(outcomes, start=f"s{states - 1}", actions=range(0, -actions, -1))
    found, expected = built.solve(0.9, tol=1e-9), MDP(P, (P * R).sum(axis=2)).solve(0.9, tol=1e-9)
    for s in range(states):
        assert found.value(f"s{s}") == pytest.approx(expected.values[s], abs=1e-8)
        assert found.action(f"s{s}") == -expected.policy[s]


def test_jacks_car_rental_has_the_books_solution(capsys):
    best = runpy.run_path(str(Path(__file__).parents[2] / "examples/jacks_car_rental.py"))["best"]
    assert [best.action(cars) for cars in ((20, 0), (0, 20), (20, 20), (0, 0))] == [5, -4, 0, 0]
    assert best.value((0, 0)) == pytest.approx(421.4, abs=0.1)


def test_a_state_with_no_action_ends_the_episode_and_labels_are_never_places(tmp_path):
    MDP.from_function(gamble, start=5, actions=lambda cash: [1] if 0 < cash < 10 else []).save(
        tmp_path / "timid.rl"
    )
    ruin = (1.5**5 - 1) / (1.5**10 - 1)
    assert rl.load(tmp_path / "timid.rl").solve(1).value(5) == pytest.approx(ruin)
    bold = MDP.from_function(gamble, start=5, actions=lambda cash: stakes(cash)[-1:])
    assert bold.states == (5, 10, 0)
    with pytest.raises(rl.InputError, match="state is 1, which is no state"):
        bold.solve().action(1)
    again = MDP.from_function(gamble, start=5, actions=lambda c: stakes(c)[-1:], restart=True)
    assert again.solve_average().value(5) == pytest.approx(0.4)
    assert again.solve_average().action(5) == 5


def test_starts_ends_and_impossible_outcomes():
    def outcomes(state, action):
        yield 0.0, state + 100, 0.0
        yield 1.0, state + 1, 1.0, state >= 2

    mdp = MDP.from_function(outcomes, start={0: 0.25, 2: 0.75}, actions=["go"])
    assert sorted(mdp.states) == [0, 1, 2, 3]
    assert mdp.solve(1).values @ mdp.start == pytest.approx(0.25 * 3 + 0.75)


def test_a_horizon_has_an_action_for_each_step():
    def outcomes(grown, action):
        return [(1, True, 0)] if action == "sow" else [(1, grown, 5 if grown else 1)]

    plan = MDP.from_function(outcomes, start=False, actions=["sow", "reap"]).solve_horizon(2)
    assert (plan.action(False), plan.action(False, step=1)) == ("sow", "reap")
    assert (plan.value(False), plan.value(False, step=2)) == (5, 0)
    with pytest.raises(rl.InputError, match="step is 2"):
        plan.action(False, step=2)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda s, a: [(1, s + 1, 0)], "the last 50.*max_states=50"),
        (lambda s, a: [(0.9, s, 0)], "state 0, action 'go': the probabilities sum to 0.9"),
        (
            lambda s, a: [(1.5, s, 0), (-0.5, s, 0)],
            r"outcomes\(0, 'go'\): it gives the chance -0.5",
        ),
        (lambda s, a: [(1, [s], 0)], "unhashable"),
        (lambda s, a: [(1, float("nan"), 0)], "NaN"),
        (lambda s, a: [(1, s, float("nan"))], "the reward nan"),
        (lambda s, a: [(1, s)], r"yield \(chance, next state, reward\)"),
        (lambda s, a: (1, s, 0), r"yield \(chance, next state, reward\)"),
        (lambda s, a: None, "returns None"),
        (lambda s, a: [], "no action has an outcome"),
    ],
)
def test_a_bad_function_is_named(outcomes, message):
    with pytest.raises(rl.InputError, match=message):
        MDP.from_function(outcomes, start=0, actions=["go"], max_states=50)

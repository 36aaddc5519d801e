import pytest

from regretless import InputError
from regretless.mdp import MDP

gymnasium = pytest.importorskip("gymnasium")
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize(
    ("name", "value", "states"),
    [("FrozenLake8x8-v1", 0.414640361800, 64), (TAXI, 6.327464314919, 501)],
)
def test_values_are_the_known_ones(name, value, states):
    mdp = MDP.from_gymnasium(gymnasium.make(name))
    assert mdp.shape[0] == states
    assert mdp.solve(0.99, tol=1e-10).values @ mdp.start == pytest.approx(value, abs=1e-10)


def test_restarting_gives_reward_over_length():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    assert MDP.from_gymnasium(lake, restart=True).solve_average().gain == pytest.approx(1 / 6)


def test_undiscounted_frozen_lake_is_won_14_times_in_17():
    mdp = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    best = mdp.solve(1)
    assert best.converged and best.values[0] == pytest.approx(14 / 17, abs=1e-12)
    assert mdp.evaluate(best.policy, 1)[0] == pytest.approx(14 / 17, abs=1e-12)


def test_environments_without_a_true_table_are_refused():
    with pytest.raises(InputError, match="no table"):
        MDP.from_gymnasium(gymnasium.make("Blackjack-v1"))
    lake = gymnasium.make("FrozenLake-v1")
    lake.unwrapped.P[3][1] = [(1.0, 99, 0, False)]
    with pytest.raises(InputError, match="state 3, action 1: next state 99"):
        MDP.from_gymnasium(lake)

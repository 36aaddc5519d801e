import pytest

from regretless import InputError
from regretless.explore import PSRL, UCRL, QLearning, play

gymnasium = pytest.importorskip("gymnasium")


def test_playing_frozen_lake_nears_the_best_gain():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    played = play(UCRL(), lake, 12_000)
    assert played.rewards[-3000:].mean() > 0.9 / 6 and played.returns[-1] == 1


def test_playing_takes_tuples_and_refuses_boxes():
    agent = QLearning(reward_range=(-1, 1))
    play(agent, gymnasium.make("Blackjack-v1"), 500)
    assert agent.visits_.shape == (32 * 11 * 2, 2) and agent.steps_ == 500
    with pytest.raises(InputError, match="observation space"):
        play(UCRL(), gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize("learner", [UCRL, PSRL])
def test_where_every_step_costs_it_learns_to_end_the_episode(learner):
    played = play(learner(), gymnasium.make("CliffWalking-v1"), 60_000)
    assert played.returns[-100:].mean() > -20  # the best is −13
    assert played.rewards.max() == -1

import numpy as np
import pytest
from scipy import stats

from regretless import envs
from regretless.explore import PSRL, simulate
from regretless.explore.psrl import ModelPosterior, plan
from regretless.explore.tabular.confidence import NO_SETS
from regretless.explore.tabular.model import blank_model, count_step


def test_draws_follow_the_posterior():
    model = blank_model(np.ones((4, 1), bool), (0, 1), jumps=4)
    options = ModelPosterior(1.0, True, np.random.default_rng(0))
    for reward, after in [(1.0, 1), (0.0, 1), (0.0, 1), (1.0, 2), (0.0, 1)]:
        count_step(model, 0, 0, reward, after)
    _, _, pairs, moves, jumps = model
    rows, rewards = np.zeros((4000, 4)), []
    for row in rows:
        plan(model, NO_SETS, options, 0)
        for part in (moves[pairs["begin"][0] :][:2], jumps[0]):
            np.add.at(row, part["after"], part["chance"])
        rewards.append(pairs["reward"][0])
    posterior = stats.dirichlet(np.array([0, 4, 1, 0]) + 1 / 4)
    np.testing.assert_allclose(rows.mean(axis=0), posterior.mean(), atol=0.01)
    np.testing.assert_allclose(rows.var(axis=0), posterior.var(), rtol=0.2)
    assert stats.kstest(rewards, stats.beta(3, 4).cdf).pvalue > 0.001


def test_regret_on_riverswim():
    assert simulate(PSRL(), envs.riverswim(), runs=200).regret <= 150


@pytest.mark.parametrize("sparse_rewards", [True, False])
def test_a_noisy_goal_behind_a_nearer_reward_is_found(sparse_rewards):
    mdp = envs.grid(["S.a.", "....", "...G"], rewards={"G": 0.5, "a": 0.1}, at_goal="move")
    run = simulate(PSRL(sparse_rewards=sparse_rewards), mdp, runs=30, noise="bernoulli")
    assert run.gap_regret < 500

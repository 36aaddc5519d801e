import numba
import numpy as np
import pytest

from regretless import InputError, envs
from regretless.explore import (
    PSRL,
    UCRL,
    QLearning,
    gap_bound,
    lower_bound,
    simulate,
    steps_to_epsilon,
    upper_bound,
)
from regretless.mdp import MDP

RIVER = envs.riverswim()


def test_regret_is_the_best_gain_less_the_reward():
    learner = UCRL()
    run = simulate(learner, RIVER, 5000)
    visits = run.learner.visits_
    assert run.reward == pytest.approx((visits * RIVER.rewards).sum())
    assert run.regret == pytest.approx(5000 * 7203 / 16805 - run.reward)
    assert run.gap_regret == pytest.approx((visits * RIVER.solve_average().gaps).sum())
    assert run.bad_actions(0.01) == visits[:, 0].sum() and run.bad_actions(10) == 0
    assert repr(learner) == "UCRL()"


def test_the_interval_covers_a_random_policys_known_regret():
    chain = RIVER.chain(np.full((6, 2), 0.5))
    truth = 2000 * (7203 / 16805 - chain.gain[0]) - chain.bias[0]
    runs = [simulate(QLearning(epsilon=1), RIVER, 2000, seed=20 * i, runs=20) for i in range(100)]
    assert sum(run.interval().low <= truth <= run.interval().high for run in runs) >= 89


def test_runs_do_not_depend_on_their_company_or_on_threads(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    together = simulate(PSRL(), RIVER, 20_000, seed=3, runs=4).regrets
    assert together.tolist() == [
        simulate(PSRL(), RIVER, 20_000, seed=s).regret for s in range(3, 7)
    ]
    assert len(set(together)) == 4


def test_rescaled_rewards_rescale_the_regret():
    scaled = RIVER.with_rewards(8 * RIVER.rewards - 4)
    expected = 8 * simulate(UCRL(), RIVER, 5000).regret
    assert simulate(UCRL(), scaled, 5000).regret == pytest.approx(expected, rel=0.05)


def test_long_rows_are_drawn_with_their_chances():
    row = np.arange(1, 41) / 820
    counts = simulate(QLearning(), MDP(np.tile(row, (40, 1)), 0), 400_000).learner.counts_
    np.testing.assert_allclose(counts.sum(axis=0) / 400_000, row, atol=0.0015)


def test_several_models_take_equal_stretches():
    run = simulate(UCRL(), [RIVER, RIVER.with_rewards(0.5)], 1001)
    assert run.visits.sum(axis=(1, 2)).tolist() == [500, 501]
    assert run.regret == pytest.approx(simulate(UCRL(), RIVER, 500).regret)


@pytest.mark.parametrize("learner", [UCRL(), PSRL()])
def test_a_trap_costs_every_later_step(learner):
    trap = MDP([[[0, 1], [1, 0]], [[0, 1], [0, 1]]], [[0, 1], [0, 0]], 0)
    run = simulate(learner, trap, 1000, runs=10)
    np.testing.assert_allclose(run.gap_curves[:, -1], run.regrets, atol=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": UCRL}, "give one such as"),
        ({"learner": UCRL(states=5, actions=2)}, "5 states"),
        ({"learner": UCRL(reward_range=(0, 0.5))}, "state 5, action 'right'"),
        ({"mdp": [RIVER, envs.riverswim(7)]}, "models differ"),
        ({"mdp": "riverswim"}, "give an MDP"),
        ({"steps": 0}, "steps"),
        ({"steps": 10**15}, "at most"),
        ({"runs": 10**9}, "limit"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**({"learner": UCRL(), "mdp": RIVER} | arguments))


def test_the_bounds_are_the_papers():
    upper = upper_bound(106045 / 7203, 6, 2, 100_000)
    assert upper.value == pytest.approx(5.1e6, rel=0.01) and upper.vacuous
    lower = lower_bound(40, 10, 10, 10**6)
    assert lower.value == pytest.approx(0.015 * (4e9) ** 0.5) and lower.proved
    assert not lower_bound(40, 6, 2, 10**6).proved
    assert gap_bound(2, 3, 4, 100, gap=0.5).value == pytest.approx(34**2 * 144 * np.log(100) * 2)
    enough = round(steps_to_epsilon(10, 6, 2, epsilon=0.1))
    assert 0.05 < upper_bound(10, 6, 2, enough).value / enough <= 0.1

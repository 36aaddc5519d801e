import math
import pickle

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from regretless import envs
from regretless.explore import UCRL, QLearning, simulate
from regretless.mdp import MDP


def test_the_bound_on_coin_flips_is_the_bernoulli_divergences():
    agent = UCRL(states=1, actions=1, delta=0.05)
    for reward in [1.0] * 30 + [0.0] * 70:
        agent.observe(0, 0, reward, 0)
    level = math.log(8 / 0.05 * 10 * math.sqrt(101)) / 100
    exact = brentq(lambda q: rel_entr([0.3, 0.7], [q, 1 - q]).sum() - level, 0.3, 0.999)
    assert agent.plausible(MDP([[[1.0]]], exact - 1e-6))
    assert not agent.plausible(MDP([[[1.0]]], exact + 1e-6))


def failures(mdp, delta, runs, steps, draw_reward, confidence="kl"):
    """In how many runs the truth leaves the sets at some step. One pair is sampled throughout."""
    rng, failed, row = np.random.default_rng(1), 0, mdp.transitions.toarray()[0]
    allowed = mdp.allowed
    for _ in range(runs):
        agent = UCRL(allowed=allowed, delta=delta, confidence=confidence)
        for step, after in enumerate(rng.choice(len(row), steps, p=row)):
            agent.observe(0, 0, draw_reward(rng), after)
            if (step < 30 or step % 10 == 0) and not agent.plausible(mdp):
                failed += 1
                break
    return failed


@pytest.mark.parametrize(
    ("row", "mean", "draw_reward"),
    [
        ([0.9, 0.1], 0.1, lambda rng: float(rng.random() < 0.1)),
        ([0.5, 0.3, 0.2], 0.25, lambda rng: rng.beta(1, 3)),
    ],
)
def test_a_pairs_sets_fail_no_more_than_promised(row, mean, draw_reward):
    """δ is large so that failures are seen at all; a pair has δ/S of it."""
    mdp = MDP(np.tile(row, (len(row), 1)), mean)
    assert 0 < failures(mdp, 0.8, 120, 80, draw_reward) <= 120 * 0.8 / len(row)


@pytest.mark.parametrize("confidence", ["kl", "l1"])
@pytest.mark.parametrize("mdp", [envs.riverswim(), envs.random_mdp(6, 2, 4), envs.grid(3)])
def test_the_truth_is_plausible_and_the_gain_optimistic(mdp, confidence):
    gain, held = mdp.solve_average().gain[0], 0
    for seed in range(60):
        steps = 50 * (seed + 1)
        run = simulate(UCRL(confidence=confidence), mdp, steps, seed=seed, noise="bernoulli")
        held += run.learner.plausible(mdp)
        assert run.learner.optimistic_gain_ >= gain - 1e-9
    assert held >= 57


def test_a_wrong_model_is_implausible():
    agent = simulate(UCRL(), envs.riverswim(), 5000).learner
    assert not agent.plausible(envs.riverswim(flipped=True))
    assert not agent.plausible(envs.riverswim().with_rewards(1))


def test_regret_on_riverswim():
    assert simulate(UCRL(), envs.riverswim(), runs=200).regret <= 400
    textbook = simulate(UCRL(confidence="l1"), envs.riverswim(), runs=40)
    assert 25_000 < textbook.regret < 30_000
    assert textbook.learner.rounds_ <= 12 * math.log2(8 * 100_000 / 12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "low", "high"), [(UCRL(), 0.4, 0.62), (QLearning(epsilon=1), 0.95, 1.05)]
)
def test_the_worst_regret_over_the_lower_bound_family_grows_as_a_root(learner, low, high):
    lengths, worlds = [5000, 500_000], [envs.lower_bound(0.1, 0.2 / 2**k) for k in range(7)]
    first, last = (
        max(simulate(learner, mdp, steps, runs=10).gap_regret for mdp in worlds)
        for steps in lengths
    )
    assert low < math.log(last / first, 100) < high


def test_regret_grows_as_a_logarithm_where_there_is_a_gap():
    run = simulate(UCRL(), envs.lower_bound(0.1, 0.1), 10**6, runs=30)
    early, middle, late = np.interp([10**4, 10**5, 10**6], run.times, run.gap_curves.mean(axis=0))
    assert late - middle <= 1.5 * (middle - early) and late < 2 * early


def test_an_unlucky_first_reward_is_not_final():
    agent = UCRL(states=1, actions=2)
    agent.observe(0, 0, 0.0, 0)
    assert simulate(agent, MDP(np.ones((1, 2, 1)), [[0.9, 0.5]]), 10_000).gap_regret < 100


@pytest.mark.parametrize("options", [{}, {"span": 5, "confidence": "l1"}])
def test_a_state_that_cannot_be_reached_is_not_sought_for_ever(options):
    agent, rewards = UCRL(states=3, actions=2, **options), []
    for _ in range(40_000):
        rewards.append(0.5 * agent.act(0))
        agent.observe(0, int(2 * rewards[-1]), rewards[-1], 0)
    assert np.mean(rewards[20_000:]) > (0.4 if options else 0.49)


def test_a_start_that_is_left_for_good_is_not_sought_for_ever():
    P = np.zeros((3, 2, 3))
    P[:, 0, 1] = P[:, 1, 2] = 1
    run = simulate(UCRL(), MDP(P, [[0, 0], [0.1, 0], [0, 0.5]], 0), 1_000_000)
    early, late = np.interp([10**4, 10**6], run.times, run.gap_curves[0])
    assert late < 15 * early < 10_000


def test_a_rare_way_out_is_still_found():
    P = np.array([[[1, 0], [0.995, 0.005]], [[0, 1], [0, 1]]])
    run = simulate(UCRL(), MDP(P, [[0.3, 0], [1, 1]], 0), 400_000, runs=10)
    assert run.reward > 0.9 * 400_000


def test_memory_follows_the_transitions_seen():
    agent = simulate(UCRL(), envs.random_mdp(1000, 4, 3), 3000).learner
    assert len(pickle.dumps(agent)) < 1_000_000  # S²A would be 32 MB

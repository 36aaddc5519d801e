"""Options that are set later, copies, and the random numbers of loaded and forked learners."""

import copy
import multiprocessing
import pickle
from functools import partial

import numpy as np
import pytest

import regretless as rl
from regretless import bandits

EDGES = [(node, node + 1) for node in range(3) for _ in range(2)]
CONTEXT = {"context": np.array([1.0, 2.0])}
LEARNERS = {
    "LinUCB": (partial(bandits.LinUCB, arms=8, exploration=0.9), CONTEXT),
    "LinTS": (partial(bandits.LinTS, arms=8), CONTEXT),
    "kalman": (partial(bandits.FastLinUCB, arms=8, method="kalman", exploration=0.9), CONTEXT),
    "PEGE": (partial(bandits.PEGE, exploration=0.9), {"features": np.eye(8)}),
    "UCB1": (partial(bandits.UCB1, arms=8), {}),
    "EpsilonGreedy": (partial(bandits.EpsilonGreedy, arms=8), {}),
    "Thompson": (partial(bandits.Thompson, arms=8), {}),
    "FixedShare": (partial(bandits.FixedShare, 8), {}),
    "Continuum": (partial(bandits.Continuum, 0, 1, method="ucbc"), {}),
    "ShortestPath": (partial(bandits.ShortestPath, EDGES, 0, 3), {}),
}
each_learner = pytest.mark.parametrize(("make", "offer"), LEARNERS.values(), ids=LEARNERS)


def draws(learner, offer):
    choices = (learner.choose(**offer) for _ in range(30))
    return tuple(
        str(getattr(choice, "arm", None) or getattr(choice, "edges", 0)) for choice in choices
    )


@each_learner
def test_without_a_seed_each_load_and_copy_draws_afresh(make, offer, tmp_path):
    learner = make()
    learner.choose(**offer)
    learner.save(path := tmp_path / "learner.rl")
    twins = [rl.load(path), rl.load(path), copy.copy(learner), pickle.loads(pickle.dumps(learner))]
    assert len({draws(each, offer) for each in [learner, *twins]}) == 5


@each_learner
def test_a_seed_resumes_exactly_and_load_can_give_another(make, offer, tmp_path):
    learner = make(seed=1)
    learner.choose(**offer)
    learner.save(path := tmp_path / "learner.rl")
    assert draws(rl.load(path), offer) == draws(learner, offer)
    first, again, other = (draws(rl.load(path, seed=seed), offer) for seed in (5, 5, 6))
    assert first == again != other


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@each_learner
def test_forked_workers_answer_and_draw_their_own_numbers(make, offer):
    learner, forks = make(), multiprocessing.get_context("fork")
    draws(learner, offer)
    answers = forks.Queue()
    for _ in range(2):
        forks.Process(target=lambda: answers.put(draws(learner, offer)), daemon=True).start()
    assert len({answers.get(timeout=60), answers.get(timeout=60), draws(learner, offer)}) == 3


@each_learner
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_shares_nothing(make, offer, duplicate):
    learner = make(seed=0)
    choice = learner.choose(**offer)
    before, twin = pickle.dumps(learner), duplicate(learner)
    twin.learn(choice, np.full(3, 0.5) if isinstance(choice, bandits.Route) else 0.5)
    twin.choose(**offer)
    assert (pickle.dumps(learner), twin.learned_) == (before, 1)


@each_learner
@pytest.mark.parametrize("name", ["half_life", "ridge", "method", "switches", "arms", "explore"])
def test_an_option_that_cannot_change_says_so(make, offer, name):
    learner = make()
    with pytest.raises(rl.InputError, match=name):
        setattr(learner, name, getattr(learner, name, None))


def test_exploration_takes_effect_and_is_saved(case, tmp_path):
    make, world = case
    bandit = make(exploration=0.5)
    world.play(bandit, range(20))
    bandit.exploration = 1.0
    bandit.save(tmp_path / "bandit.rl")
    for each in (bandit, rl.load(tmp_path / "bandit.rl")):
        assert each.choose(**world.offer(0)).probability == pytest.approx(0.2)
    with pytest.raises(rl.InputError, match="exploration"):
        bandit.exploration = 2


def test_alpha_and_a_continuums_exploration_take_effect():
    bandit = bandits.LinUCB(arms=2, exploration=0).fit([1, 1, 1, 0], arms=[0, 0, 0, 1])
    for alpha, chances in ((0, [1, 0]), (1000, [0, 1])):
        bandit.alpha = alpha
        assert bandit.probabilities().tolist() == chances
    prices = bandits.Continuum(0, 4, method="ucbc")
    prices.exploration = 1
    assert prices.choose().probability == 0.25

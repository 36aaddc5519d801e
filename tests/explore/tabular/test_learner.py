import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import regretless as rl
from regretless import InputError, envs
from regretless.explore import E3, PSRL, UCRL, Explorer, QLearning, RMax, simulate
from regretless.mdp import MDP

LEARNERS = [UCRL, lambda **k: UCRL(confidence="l1", **k), PSRL, RMax, E3, QLearning, Explorer]
LEARNERS += [partial(UCRL, changes=way) for way in ("detect", "restart", "window")]
WORLD = envs.random_mdp(7, 3, 6)
EDGES = WORLD.transitions.toarray().cumsum(axis=1)


def walk(agent, draws, state=0):
    actions = []
    for draw in draws:
        actions.append(action := agent.act(state))
        after = int(np.searchsorted(EDGES[state * 3 + action], draw, side="right"))
        agent.observe(state, action, WORLD.rewards[state, action], after)
        state = after
    return actions, state


@pytest.mark.parametrize("make", LEARNERS)
def test_a_saved_learner_resumes_exactly(make, tmp_path):
    agent, draws = make(states=7, actions=3, seed=1), np.random.default_rng(0).random(3000)
    state = walk(agent, draws[:333])[1]
    agent.save(tmp_path / "agent.rl")
    twins = rl.load(tmp_path / "agent.rl"), copy.copy(agent)
    expected = walk(agent, draws[333:], state)
    assert all(walk(twin, draws[333:], state) == expected for twin in twins)


@pytest.mark.parametrize("make", [m for m in LEARNERS if m not in (PSRL, QLearning, Explorer)])
def test_python_steps_are_the_compiled_ones(make):
    world = MDP(np.roll(np.eye(7), 1, axis=1).repeat(3, axis=0), WORLD.rewards, 0)  # a ring
    agent = make(states=7, actions=3, seed=1)
    agent.observe(0, 0, world.rewards[0, 0], 1)
    compiled = simulate(agent, world, 2000).learner.visits_
    for step in range(2000):
        state, action = step % 7, agent.act(step % 7)
        agent.observe(state, action, world.rewards[state, action], (step + 1) % 7)
    assert np.array_equal(agent.visits_, compiled)


def first_actions(agent):
    return walk(agent, np.linspace(0, 0.99, 200))[0]


@pytest.mark.parametrize("make", [PSRL, QLearning, Explorer])
def test_without_a_seed_each_load_and_copy_draws_afresh(make, tmp_path):
    agent = make(states=7, actions=3)
    agent.act(0)
    agent.save(path := tmp_path / "agent.rl")
    twins = rl.load(path), rl.load(path), copy.copy(agent), agent
    assert len({tuple(first_actions(twin)) for twin in twins}) == 4
    seeded = [first_actions(rl.load(path, seed=seed)) for seed in (3, 3, 4)]
    assert seeded[0] == seeded[1] != seeded[2]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_without_a_seed_a_forked_learner_draws_afresh():
    agent, context = PSRL(states=7, actions=3), multiprocessing.get_context("fork")
    first_actions(agent)
    answers = context.SimpleQueue()
    (child := context.Process(target=lambda: answers.put(first_actions(agent)))).start()
    child.join()
    assert child.exitcode == 0 and answers.get() != first_actions(agent)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        *((UCRL, "delta", 0.5), (UCRL, "reward_range", (0, 2)), (UCRL, "states", 9)),
        *((PSRL, "prior", 1), (RMax, "known", 3), (E3, "horizon", 9)),
        *((QLearning, "discount", 0.5), (QLearning, "epsilon", 2), (Explorer, "radius", 3)),
    ],
)
def test_an_option_that_cannot_take_effect_cannot_be_set(make, name, value):
    with pytest.raises(InputError, match=name):
        setattr(make(states=7, actions=3), name, value)


@pytest.mark.parametrize("make", LEARNERS)
def test_only_allowed_actions_are_played(make):
    allowed = np.random.default_rng(0).random((7, 3)) < 0.4
    allowed[:, 2] = True
    visits = simulate(make(), MDP(WORLD.transitions, WORLD.rewards, allowed=allowed), 5000).visits
    assert visits[0][allowed].sum() == 5000


def test_the_estimated_model_nears_the_truth():
    found = simulate(QLearning(epsilon=1), WORLD).learner.estimated_mdp()
    assert abs(found.transitions - WORLD.transitions).max() < 0.04
    np.testing.assert_allclose(found.rewards, WORLD.rewards)


def test_the_estimated_model_assumes_the_worst_of_unseen_states():
    agent = UCRL(states=2, actions=2, reward_range=(-1, 1))
    agent.observe(0, 1, 0.5, 1)
    assert agent.estimated_mdp().solve(0.5).values == pytest.approx([-0.5, -2])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((3, 0, 0.5, 0), "state is 3"),
        ((-1, 0, 0.5, 0), "state is -1"),
        ((0.5, 0, 0.5, 0), "state is 0.5"),
        ((0, 2, 0.5, 0), "action is 2"),
        ((0, 0, 0.5, 2**70), "next_state is"),
        ((0, 0, 0.5, 2), "next_state is 2, which allows no action"),
        ((1, 1, 0.5, 0), "state 1 does not allow action 1"),
        ((0, 1, 1.5, 0), r"state 0, action 1: the reward 1.5 is not in \[0, 1\]"),
        ((0, 1, np.nan, 0), "the reward nan"),
        ((0, 1, "1", 0), "the reward '1'"),
    ],
)
def test_a_bad_step_is_named_and_changes_nothing(step, message):
    agent = UCRL(allowed=[[1, 1], [1, 0], [0, 0]])
    agent.seed = 0
    before = pickle.dumps(agent)
    with pytest.raises(InputError, match=message):
        agent.observe(*step)
    assert pickle.dumps(agent) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: UCRL().act(0),
        lambda: UCRL(states=3),
        lambda: UCRL(states=10**6, actions=10**3),
        lambda: UCRL(delta=0),
        lambda: UCRL(confidence="wide"),
        lambda: UCRL(growth=1),
        lambda: UCRL(reward_range=(1, 1)),
        lambda: PSRL(prior=0),
        lambda: RMax(known=0),
        lambda: QLearning(discount=1),
    ],
)
def test_bad_options_are_refused(call):
    with pytest.raises(InputError):
        call()


def test_threads_may_share_a_learner():
    agent, draws = PSRL(states=7, actions=3), np.random.default_rng(0).random((4, 2000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda some: walk(agent, some), draws))
    assert agent.counts_.sum() == agent.steps_ == 8000

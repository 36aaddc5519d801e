import math

import numpy as np
import pytest
from scipy import sparse

from regretless import InputError, envs
from regretless.mdp import MDP, ChainSystem


def limit_of(P):
    """The Cesàro limit of Pⁿ, as the limit of the lazy chain."""
    lazy = (np.eye(len(P)) + P) / 2
    for _ in range(70):
        lazy = lazy @ lazy
        lazy /= lazy.sum(axis=1, keepdims=True)
    return lazy


def test_a_random_policy_agrees_with_dense_algebra(models):
    for P, R, allowed in models:
        policy = allowed * np.random.default_rng(0).random(R.shape)
        policy /= policy.sum(axis=1, keepdims=True)
        moves, rewards, eye = (
            np.einsum("sa,sat->st", policy, P),
            (policy * R).sum(1),
            np.eye(len(P)),
        )
        chain, limit = MDP(P, R, allowed=allowed).chain(policy), limit_of(moves)
        np.testing.assert_allclose(chain.gain, limit @ rewards, atol=1e-11)
        np.testing.assert_allclose(chain.stationary_distribution(), limit.mean(axis=0), atol=1e-11)
        bias = np.linalg.solve(eye - moves + limit, rewards - limit @ rewards)
        np.testing.assert_allclose(chain.bias, bias, rtol=1e-6, atol=1e-8)
        resolvent = np.linalg.inv(eye - 0.9 * moves)
        np.testing.assert_allclose(chain.values(0.9), resolvent @ rewards, atol=1e-11)
        np.testing.assert_allclose(chain.occupancy(0.9), 0.1 * resolvent.mean(axis=0), atol=1e-12)


def test_rare_states_get_their_share_to_full_precision():
    shares = envs.riverswim(100).stationary_distribution(np.ones(100))
    np.testing.assert_allclose(shares[2:-1] / shares[1:-2], 7, rtol=1e-12)


@pytest.mark.parametrize("epsilon", [0.9, 0.25, 1e-3])
def test_mixing_time_agrees_with_stepping(epsilon):
    chain = envs.riverswim(9).chain(np.full((9, 2), [0.2, 0.8]))
    moves, reached, steps = chain.transitions.toarray(), np.eye(9), 0
    while np.abs(reached - limit_of(moves)).sum(axis=1).max() / 2 > epsilon:
        reached, steps = reached @ moves, steps + 1
    assert chain.mixing_time(epsilon) == steps


def test_periodic_and_split_chains_never_mix():
    cycles = MDP(np.eye(5)[[1, 0, 3, 4, 2]], 0).chain(np.zeros(5))
    assert cycles.period == 6 and cycles.mixing_time() == math.inf
    assert MDP(np.eye(2)[[1, 0]], 0).mixing_time([0, 0]) == math.inf


def test_total_reward_may_be_infinite():
    values = MDP(np.eye(4)[[0, 1, 3, 3]], [1, -1, 5, 0]).evaluate([0, 0, 0, 0], discount=1)
    assert values.tolist() == [math.inf, -math.inf, 5, 0]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "world",
    [
        lambda: envs.riverswim(500),
        lambda: envs.random_mdp(3000, 2, 3),
        lambda: envs.grid(160, at_goal="move"),
    ],
    ids=["band", "iterative", "sparse"],
)
def test_each_route_solves_the_system(world, transposed):
    mdp = world()
    moves = mdp.chain(np.full(mdp.shape, 1 / mdp.shape[1])).transitions
    matrix = sparse.eye_array(mdp.shape[0]) - 0.99999 * moves
    target = np.random.default_rng(0).normal(size=(mdp.shape[0], 2))
    answer = ChainSystem(moves, 0.99999).solve(target, transposed=transposed)
    np.testing.assert_allclose((matrix.T if transposed else matrix) @ answer, target, atol=1e-8)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 2, 0], "state 1: 2 is not an action"),
        ([0, -1, 0], "state 1: -1 is not an action"),
        ([0, np.nan, 0], "state 1: nan"),
        ([[1, 0], [0.5, 0.4], [1, 0]], "state 1: the probabilities sum to 0.9"),
        ([[1, 0], [2, -1], [1, 0]], "state 1, action 'right'"),
        ([0, 0], "shape"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(InputError, match=message):
        envs.riverswim(3).evaluate(policy)

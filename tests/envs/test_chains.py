import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.value import LSTD, MarkovChain


def test_the_classic_chains_have_their_known_answers():
    np.testing.assert_allclose(rl.envs.random_walk(19).values(1), np.arange(1, 20) / 20)
    np.testing.assert_allclose(rl.envs.boyan_chain().fixed_point(1), [0, -8, -16, -24], atol=1e-9)
    assert np.linalg.eigvals(rl.envs.baird().equations(0.99)[0]).real.min() < -0.01


@given(st.integers(2, 12), st.integers(0, 99), st.floats(0.001, 0.5))
def test_stationary_shares_and_mixing_time_match_brute_force(states, seed, distance):
    chain = rl.envs.random_chain(states, seed=seed)
    shares, reached, steps = np.linalg.matrix_power(chain.P, 2**20)[0], np.eye(states), 0
    while abs(reached - shares).sum(axis=1).max() / 2 > distance:
        reached, steps = reached @ chain.P, steps + 1
    np.testing.assert_allclose(chain.stationary(), shares, atol=1e-8)
    assert chain.mixing_time(distance) == steps


def test_a_chain_that_falls_apart_keeps_its_starts_shares_and_never_mixes():
    chain = MarkovChain([[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]], [0, 0, 1], start=[1, 0, 0])
    np.testing.assert_allclose(chain.stationary(), [0, 0.25, 0.75], atol=1e-12)
    assert chain.mixing_time() == np.inf


@pytest.mark.parametrize("trace_decay", [0, 0.5])
@pytest.mark.parametrize("off_policy", [False, True])
def test_samples_lead_lstd_to_the_fixed_point(trace_decay, off_policy):
    base = rl.envs.random_chain(6, 3, seed=4)
    behaviour = 0.6 * base.P + 0.05 if off_policy else None
    chain = MarkovChain(0.9 * base.P, base.rewards, base.features, behaviour=behaviour, noise=0.1)
    found = LSTD(discount=0.9, trace_decay=trace_decay).fit(chain.sample(400_000)).weights_
    np.testing.assert_allclose(found, chain.fixed_point(0.9, trace_decay), atol=0.04)


def test_bad_chains_are_named():
    for call, message in [
        (lambda: MarkovChain([[1, 0], [0.6, 0.6]], [0, 0]), "P, row 1"),
        (lambda: MarkovChain(np.eye(2), [0, 0, 0]), "P has shape"),
        (lambda: MarkovChain(np.eye(2), [0, 0], behaviour=[[1, 0], [1, 0]]), "behaviour, row 1"),
        (lambda: MarkovChain(np.eye(2), [1, 1]).values(1), "never end"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            call()
